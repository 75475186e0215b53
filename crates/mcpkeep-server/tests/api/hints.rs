//! Each reader is told what to do next in its own terms: a route, a button or a tool.

use mcpkeep_testkit::TestIssuer;
use serde_json::{Value, json};

use crate::access::log_in;
use crate::client::Client;
use crate::mcp::Session;
use crate::service::{AGENT, BOX, SERVERS, Service};

#[track_caller]
fn assert_hint(error: &Value, words: &str) {
    let hint = error["hint"].as_str().unwrap_or_default();
    assert!(hint.contains(words), "no {words:?} in {error}");
}

/// Checks a status by itself, in a list and on the stream, and then the error of a request.
async fn assert_told(client: &Client, to_sign_in: &str, to_enable: &str) {
    assert_hint(&client.get(BOX).await.ok()["error"], to_sign_in);
    let list = client.get(SERVERS).await.ok();
    assert_hint(&list["servers"][0]["error"], to_sign_in);
    let mut stream = client.open("GET", &format!("{AGENT}/events")).await;
    let snapshot = stream.until("snapshot", |_| true).await;
    assert_hint(&snapshot["servers"][0]["error"], to_sign_in);

    client.act(BOX, "disable").await.ok();
    let refused = client.act(BOX, "login").await;
    assert_hint(&refused.refused(409, "disabled"), to_enable);
}

async fn signed_out() -> Service {
    let service = Service::start().await;
    let issuer = service.issuer(TestIssuer::builder());
    service.add_box(|server| server.protected_by(&issuer)).await;
    service.act(BOX, "cancel").await.in_state("needs_auth");
    service
}

#[tokio::test]
async fn an_api_caller_is_told_a_route() {
    let service = signed_out().await;
    let [login, enable] = ["login", "enable"].map(|verb| format!("`POST {BOX}/{verb}`"));
    assert_told(&service, &login, &enable).await;
}

#[tokio::test]
async fn a_person_on_the_page_is_told_a_button() {
    let service = signed_out().await;
    let page = log_in(&service, &service).await;
    assert_told(&page, "press Connect", "press Enable").await;
}

#[tokio::test]
async fn a_model_is_told_a_tool_or_to_ask_its_user() {
    let service = signed_out().await;
    let session = Session::begin(&service, "/mcp").await;
    let listed = session.call("mcp_list_servers").await.ok();
    let status = &listed["result"]["structuredContent"]["servers"][0];
    assert_hint(&status["error"], "call mcp_force_reconnect for box");

    service.act(BOX, "disable").await.ok();
    let disabled = session.request("prompts/get", json!({"name": "box_greet"}));
    assert_hint(
        &disabled.await.ok()["error"]["data"],
        "ask the user to enable box",
    );
}

#[tokio::test]
async fn no_caller_is_told_to_change_an_operators_setting() {
    let service = Service::start().await;
    for client in [&*service, &log_in(&service, &service).await] {
        let refused = client.put(BOX, json!({"command": "server"})).await;
        let error = refused.refused(403, "not_trusted");
        assert_hint(&error, "whoever runs mcpkeep");
    }
}
