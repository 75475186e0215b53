//! Servers that only an admin may change.

use mcpkeep_testkit::{TestIssuer, get};
use serde_json::json;

use crate::service::{AGENT, BOX, SERVERS, Service};

#[tokio::test]
async fn only_an_admin_marks_a_server_as_managed() {
    let service = Service::start().await;
    let spec = json!({"url": "https://box.test/mcp", "managed": true, "disabled": true});
    service
        .put(BOX, spec.clone())
        .await
        .refused(403, "not_allowed");
    let set = service
        .put(SERVERS, json!({"servers": {"box": spec}}))
        .await;
    let error = set.refused(400, "invalid_spec");
    assert!(
        error["message"].to_string().contains("only an admin"),
        "{error}"
    );
    service.get(BOX).await.is(404);

    let admin = service.admin().await.with("mcpkeep-tenant", "default");
    assert_eq!(admin.put(BOX, spec).await.ok()["managed"], true);
    service.act(BOX, "enable").await.refused(403, "not_allowed");
    admin.delete(BOX).await.ok();
}

#[tokio::test]
async fn others_sign_in_to_a_managed_server_and_change_nothing() {
    let service = Service::start().await;
    let issuer = service.issuer(TestIssuer::builder());
    let server = service.server("box", |it| it.protected_by(&issuer));
    let admin = service.admin().await.with("mcpkeep-tenant", "default");
    let set = json!({"servers": {"box": {"url": server.url(), "managed": true}}});
    admin.put(SERVERS, set).await.ok();
    get(&service.approve(&service.act(BOX, "login").await.ok()).await).await;
    let before = service.agent().spec("box").await.unwrap();

    let spec = json!({"url": server.url()});
    for (method, path, body) in [
        ("PUT", BOX.to_owned(), spec.to_string()),
        (
            "PUT",
            SERVERS.to_owned(),
            json!({"servers": {"box": spec}}).to_string(),
        ),
        (
            "PUT",
            format!("{BOX}/tools/count"),
            json!({"enabled": false}).to_string(),
        ),
        (
            "POST",
            format!("{BOX}/client"),
            json!({"client_id": "mine"}).to_string(),
        ),
        ("POST", format!("{BOX}/disable"), String::new()),
        ("POST", format!("{BOX}/approve"), String::new()),
        ("DELETE", BOX.to_owned(), String::new()),
        ("DELETE", AGENT.to_owned(), String::new()),
    ] {
        service
            .send(method, &path, &body)
            .await
            .refused(403, "not_allowed");
    }
    let emptied = service
        .put(&format!("{SERVERS}?prune=true"), json!({"servers": {}}))
        .await;
    assert_eq!(emptied.ok()["removed"], json!([]));
    assert_eq!(service.agent().spec("box").await.unwrap(), before);
    service.act(AGENT, "tools/box_count/call").await.ok();
}

#[tokio::test]
async fn a_tenants_own_server_does_not_get_a_managed_servers_sign_in() {
    let service = Service::start().await;
    let issuer = service.issuer(TestIssuer::builder());
    let server = service.server("box", |it| it.protected_by(&issuer));
    let admin = service.admin().await.with("mcpkeep-tenant", "default");
    let spec = json!({"url": server.url(), "managed": true, "deny_tools": ["count"]});
    get(&service.approve(&admin.put(BOX, spec).await.ok()).await).await;

    for name in ["box", "box2"] {
        let own = json!({"url": server.url(), "account": "box"});
        let path = format!("/v1/agents/mine/servers/{name}");
        assert_eq!(service.put(&path, own).await.ok()["state"], "needs_auth");
        let call = format!("tools/{name}_count/call");
        service
            .act("/v1/agents/mine", &call)
            .await
            .refused(409, "sign_in_required");
    }
    assert_eq!(service.get(BOX).await.ok()["signed_in"], true);
    assert!(server.runs().is_empty());
}
