//! Administration of tenants.

use serde_json::json;

use crate::client::each;
use crate::mcp::Session;
use crate::service::{AGENT, SERVERS, Service};

#[tokio::test]
async fn an_admin_key_adds_and_lists_tenants_and_makes_one_by_giving_it_a_key() {
    let service = Service::start().await;
    let admin = service.admin().await;
    let added = admin.post("/v1/tenants", json!({"name": "a/b é"})).await;
    assert_eq!(
        admin.get("/v1/tenants/a%2Fb%20%C3%A9").await.ok(),
        added.is(201)
    );
    admin
        .with("mcpkeep-tenant", "bob")
        .act("/v1", "keys")
        .await
        .is(201);

    let first = admin.get("/v1/tenants?limit=2").await.ok();
    assert_eq!(each(&first["tenants"], "name"), ["a/b é", "bob"]);
    let rest = admin.get("/v1/tenants?after=bob").await.ok();
    assert_eq!(each(&rest["tenants"], "name"), ["default"]);
    assert_eq!(
        (&first["next"], &rest["next"]),
        (&json!("bob"), &json!(null))
    );

    let nameless = admin.post("/v1/tenants", json!({"name": ""})).await;
    nameless.refused(400, "invalid_name");
    for method in ["GET", "DELETE"] {
        let answer = admin.send(method, "/v1/tenants/nobody", "").await;
        answer.refused(404, "unknown_tenant");
    }
}

#[tokio::test]
async fn a_request_that_stores_nothing_makes_no_tenant() {
    let service = Service::start().await;
    let admin = service.admin().await;
    let mistyped = admin.with("mcpkeep-tenant", "defualt");
    for (method, path) in service.document.operations() {
        if method == "GET" {
            let status = mistyped.open("GET", &path).await.line().await.unwrap();
            assert!(
                status.contains(" 200 ") || status.contains(" 404 "),
                "{path}: {status}"
            );
        }
    }
    let dry_run = format!("{SERVERS}?dry_run=true");
    let set = json!({"servers": {"box": {"url": "https://box.test/mcp"}}});
    mistyped.put(&dry_run, set).await.ok();
    mistyped.act(AGENT, "check").await.ok();
    let session = Session::begin(&mistyped, "/mcp").await;
    session.request("tools/list", json!({})).await.ok();
    let host = session.client.with("accept", "text/event-stream");
    let status = host.open("GET", "/mcp").await.line().await.unwrap();
    assert!(status.contains(" 200 "), "{status}");

    let listed = admin.get("/v1/tenants").await.ok();
    assert_eq!(each(&listed["tenants"], "name"), ["default"]);
}

#[tokio::test]
async fn a_new_tenants_page_link_ends_with_that_tenant() {
    let service = Service::start().await;
    let admin = service.admin().await;
    let as_bob = admin.with("mcpkeep-tenant", "bob");
    let link = as_bob.act("/v1", "page-links").await.ok();
    admin.delete("/v1/tenants/bob").await.ok();
    let (_, ticket) = link["url"].as_str().unwrap().split_once('=').unwrap();
    let body = json!({"ticket": ticket}).to_string();
    service.visit("POST", "/page/login", &body).await.is(403);
}

#[tokio::test]
async fn removing_a_tenant_ends_its_keys_and_streams_for_good() {
    let service = Service::start().await;
    let (admin, _server) = (service.admin().await, service.add_box(|it| it).await);
    let host = Session::begin(&service, "/mcp").await.client;
    let events = format!("{AGENT}/events");
    let mut streams = [
        service.open("GET", &events).await,
        (host.with("accept", "text/event-stream").open("GET", "/mcp")).await,
    ];
    for stream in &mut streams {
        assert!(stream.line().await.unwrap().contains("200"));
    }

    admin.delete("/v1/tenants/default").await.ok();
    for stream in &mut streams {
        while stream.line().await.is_some() {}
    }
    let heir = service.tenant("default").await;
    assert_eq!(heir.get(SERVERS).await.ok()["servers"], json!([]));
    assert_eq!(
        each(&heir.get("/v1/events").await.ok()["events"], "kind"),
        ["key_created"]
    );
    service.get(SERVERS).await.is(401);
}
