//! Administration of tenants.

use serde_json::json;

use crate::client::each;
use crate::mcp::Session;
use crate::service::{AGENT, SERVERS, Service};

#[tokio::test]
async fn an_admin_key_adds_and_lists_tenants_and_makes_one_by_naming_it() {
    let service = Service::start().await;
    let admin = service.admin().await;
    let added = admin.post("/v1/tenants", json!({"name": "a/b é"})).await;
    assert_eq!(
        admin.get("/v1/tenants/a%2Fb%20%C3%A9").await.ok(),
        added.is(201)
    );
    admin.with("mcpkeep-tenant", "bob").get(SERVERS).await.ok();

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
    assert_eq!(heir.get("/v1/events").await.ok()["events"], json!([]));
    service.get(SERVERS).await.is(401);
}
