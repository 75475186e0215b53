//! Changing a server without reading its secrets.

use mcpkeep::{ServerSpec, Writes};
use mcpkeep_testkit::TestIssuer;
use serde_json::{Value, json};

use crate::client::{Answer, each, secret};
use crate::service::{AGENT, BOX, SERVERS, Service};

async fn patch(service: &Service, body: Value) -> Answer {
    service.send("PATCH", BOX, &body.to_string()).await
}

async fn settings(service: &Service) -> Value {
    service.get(&format!("{BOX}/settings")).await.ok()
}

#[tokio::test]
async fn a_patch_keeps_the_secrets_and_options_that_it_does_not_name() {
    let service = Service::start().await;
    let server = service.server("box", |it| it);
    let headers = json!({"X-Key": secret("key"), "X-Old": "1", "X-Team": "a"});
    let spec = json!({"url": "https://box.test/typo", "headers": headers, "deny_tools": ["fail"]});
    service.put(BOX, spec).await.in_state("failed");

    let headers = json!({"x-old": null, "x-team": "b"});
    let changes = json!({"url": server.url(), "headers": headers, "name": "New Box"});
    assert_eq!(patch(&service, changes).await.ok()["name"], "new-box");

    let renamed = format!("{SERVERS}/new-box");
    let status = service.act(&renamed, "check").await.in_state("ready");
    assert_eq!(status["tool_count"], 2);
    let request = server.rpcs("tools/list").pop().unwrap();
    let sent = ["x-key", "x-old", "x-team"].map(|name| request.header(name));
    assert_eq!(sent, [Some(&*secret("key")), None, Some("b")]);
    let shown = service.get(&format!("{renamed}/settings")).await.ok();
    assert_eq!(shown["headers"], json!(["X-Key", "x-team"]));
}

#[tokio::test]
async fn no_stored_secret_follows_a_server_to_another_origin() {
    let service = Service::start().await;
    let (server, other) = (
        service.server("box", |it| it),
        service.server("other", |it| it),
    );
    let client = json!({"client_id": "ours", "client_secret": secret("client")});
    let spec = json!({"url": server.url(), "headers": {"X-Key": secret("key")}, "oauth": client});
    service.put(BOX, spec).await.in_state("ready");
    let with_header = json!({"url": other.url(), "headers": {"X-Key": "new"}});

    for changes in [json!({"url": other.url()}), with_header.clone()] {
        patch(&service, changes).await.refused(400, "invalid_input");
    }
    assert!(other.requests().is_empty());

    service.delete(&format!("{BOX}/client")).await.ok();
    patch(&service, with_header).await.ok();
    service.act(BOX, "check").await.in_state("ready");
    assert_eq!(other.requests()[0].header("x-key"), Some("new"));
}

#[tokio::test]
async fn a_patch_that_is_refused_changes_nothing() {
    let service = Service::start().await;
    let server = service.add_box(|it| it).await;
    let taken = format!("{SERVERS}/taken");
    service.put(&taken, json!({"url": server.url()})).await.ok();

    for (mut changes, status, field) in [
        (json!({"name": "taken"}), 409, json!("name")),
        (json!({"name": "?"}), 400, json!("name")),
        (json!({"url": "no address"}), 400, json!("url")),
        (json!({"headers": {"Host": "a"}}), 400, json!(null)),
        (
            json!({"headers": {"A": "a".repeat(70_000)}}),
            400,
            json!(null),
        ),
    ] {
        changes["writes"] = json!("deny");
        assert_eq!(
            patch(&service, changes).await.is(status)["error"]["field"],
            field
        );
    }

    let unchanged =
        json!({"headers": [], "writes": "allow", "least_writes": "allow", "client_id": null});
    assert_eq!(settings(&service).await, unchanged);
}

#[tokio::test]
async fn only_the_rule_for_writes_is_changed_without_losing_the_operators_trust() {
    let service = Service::start().await;
    let (server, agent) = (service.server("box", |it| it), service.agent());
    let spec = ServerSpec::remote(server.url()).trusted();
    let reading = spec.clone().with_header("X-Key", "${NEVER_SET:-none}");
    agent.add("box", reading).await.unwrap();
    let header = json!({"headers": {"X-Home": "${HOME}"}});

    patch(&service, header.clone())
        .await
        .refused(403, "not_allowed");
    patch(&service, json!({"writes": "ask"})).await.ok();
    assert!(agent.spec("box").await.unwrap().trusted);
    let call = service.act(AGENT, "tools/box_count/call").await;
    call.refused(409, "approval_needed");

    agent.replace("box", spec).await.unwrap();
    patch(&service, header).await.ok();
    assert!(!agent.spec("box").await.unwrap().trusted);
}

#[tokio::test]
async fn an_applied_or_managed_server_is_not_renamed() {
    let service = Service::start().await;
    let server = service.server("box", |it| it);
    for managed in [false, true] {
        let mut spec = ServerSpec::remote(server.url());
        spec.managed = managed;
        service.agent().reconcile([("box", spec)]).await.unwrap();
        let answer = patch(&service, json!({"name": "other"})).await;
        let why = answer.refused(403, "not_allowed")["message"].to_string();
        assert_eq!(why.contains("managed"), managed, "{why}");
    }
    let logs = service.get(&format!("{BOX}/logs")).await;
    logs.refused(403, "not_allowed");
}

#[tokio::test]
async fn a_mistyped_client_is_shown_and_cleared() {
    let service = Service::start().await;
    let issuer = service.issuer(TestIssuer::builder());
    let _server = service.add_box(|it| it.protected_by(&issuer)).await;
    let path = format!("{BOX}/client");
    let client = json!({"client_id": "oops", "client_secret": secret("client")});
    service.post(&path, client).await.ok();
    assert_eq!(settings(&service).await["client_id"], "oops");

    let status = service.delete(&path).await.in_state("needs_auth");

    assert_eq!(settings(&service).await["client_id"], json!(null));
    mcpkeep_testkit::get(&service.approve(&status).await).await;
    let servers = service.get(SERVERS).await.ok();
    assert_eq!(each(&servers["servers"], "state"), ["ready"]);
}

#[tokio::test]
async fn a_rule_for_writes_survives_a_reconcile_whose_own_rule_it_cannot_loosen() {
    let service = Service::start().await;
    let server = service.server("box", |it| it);
    let set = json!({"servers": {"box": {"url": server.url(), "writes": "ask"}}});
    let call = || service.act(AGENT, "tools/box_count/call");
    service.put(SERVERS, set.clone()).await.ok();

    patch(&service, json!({"writes": "deny"})).await.ok();
    service.put(SERVERS, set).await.ok();

    call().await.refused(403, "tool_denied");
    let shown = settings(&service).await;
    assert_eq!([&shown["writes"], &shown["least_writes"]], ["deny", "ask"]);
    let loosening = patch(&service, json!({"writes": "allow"})).await;
    loosening.refused(403, "not_allowed");
    patch(&service, json!({"writes": "ask"})).await.ok();
    call().await.refused(409, "approval_needed");
}

#[tokio::test]
async fn a_tenant_cannot_use_the_operators_secret_under_a_looser_rule() {
    let service = Service::start().await;
    let server = service.server("box", |it| it);
    let mut spec = ServerSpec::remote(server.url()).with_header("X-Key", secret("key"));
    spec.writes = Writes::Deny;
    let agent = service
        .manager
        .tenant("bob")
        .unwrap()
        .agent("default")
        .unwrap();
    agent.add("box", spec.trusted()).await.unwrap();
    let bob = service.tenant("bob").await;

    let loosening = bob.send("PATCH", BOX, r#"{"writes": "allow"}"#).await;
    loosening.refused(403, "not_allowed");
    let taking_over = bob.send("PATCH", BOX, r#"{"headers": {"A": "b"}}"#).await;
    taking_over.refused(400, "invalid_input");
}
