use std::time::Duration;

use mcpkeep_testkit::{HANDSHAKE_REVISIONS, Outcome, Request, RunState, TestServer, Tool};
use serde_json::json;

use crate::client::{Http, Lines, call, fields, initialize, rpc, text};

#[tokio::test]
async fn the_older_of_the_two_revisions_is_agreed() {
    for revision in HANDSHAKE_REVISIONS {
        let server = TestServer::builder().revision(revision).build();
        let reply = Lines::to(&server).ask(&initialize("2025-06-18")).await;
        let agreed = &reply["result"]["protocolVersion"];
        assert_eq!(agreed, revision.min("2025-06-18"));
    }
}

#[tokio::test]
async fn a_call_with_a_header_missing_or_wrong_is_refused_and_not_run() {
    let server = TestServer::builder().start().await;
    let client = Http::in_session(&server).await;
    for (sloppy, status) in [
        (client.without("mcp-session-id"), 400),
        (client.with("mcp-session-id", "other"), 404),
        (client.without("mcp-protocol-version"), 400),
        (client.with("mcp-protocol-version", "2025-06-18"), 400),
        (client.with("accept", "application/json"), 406),
        (client.without("content-type"), 415),
    ] {
        assert_eq!(sloppy.post(&call("echo")).await.status, status);
    }
    assert_eq!(server.run_count("echo"), 0);
    assert_eq!(client.post(&call("echo")).await.status, 200);
    assert_eq!(server.run_count("echo"), 1);
}

#[tokio::test]
async fn a_forgotten_session_gets_the_chosen_status_and_no_challenge() {
    let server = TestServer::builder().start().await;
    for status in [404, 400, 401, 503] {
        let client = Http::in_session(&server).await;
        server.forget_sessions(status);
        let reply = client.post(&call("echo")).await;
        assert_eq!(reply.status, status);
        assert_eq!(reply.header("www-authenticate"), None);
    }
    assert!(server.runs().is_empty());
}

#[tokio::test]
async fn a_lost_reply_can_be_fetched_by_event_id_without_a_second_run() {
    let builder = TestServer::builder().resumable(Duration::from_millis(250));
    let server = builder.tool(Tool::gate()).start().await;
    let client = Http::in_session(&server).await;
    let first = client.begin("POST", call("gate").to_string());
    server.wait_for_runs("gate", 1).await;
    server.close_streams();
    let opening = first.await.unwrap().unwrap().body;
    assert_eq!(fields(&opening, "retry"), ["250"]);
    assert_eq!(fields(&opening, "data"), [""]);

    server.open_gate();
    let resuming = client.with("last-event-id", fields(&opening, "id")[0]);
    let rest = resuming.send("GET", "").await.unwrap().body;
    assert_eq!(text(&fields(&rest, "data")[0].parse().unwrap()), "opened");
    assert_eq!(server.run_count("gate"), 1);
}

#[tokio::test]
async fn a_changed_list_is_announced_on_the_get_stream() {
    let server = TestServer::builder().start().await;
    let client = Http::in_session(&server).await;
    let stream = client.begin("GET", String::new());
    server.wait_for_listeners(1).await;
    server.add_tool(Tool::count());
    server.close_streams();
    let events = stream.await.unwrap().unwrap().body;
    assert!(events.contains("tools/list_changed"), "{events}");
    assert_eq!(server.listeners(), 0);
}

#[tokio::test]
async fn hanging_up_does_not_cancel_a_call_but_a_notification_does() {
    let server = TestServer::builder().tool(Tool::gate()).start().await;
    let client = Http::in_session(&server).await;
    let pending = client.begin("POST", call("gate").to_string());
    server.wait_for_runs("gate", 1).await;
    pending.abort();
    (server.wait_for(|request: &Request| request.is_call() && request.is_closed())).await;
    assert_eq!(server.runs()[0].state, RunState::Running);

    let params = json!({"requestId": 1});
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
    assert_eq!(client.post(&cancel).await.status, 202);
    (server.wait_for_run(|run| run.state == RunState::Cancelled)).await;
}

#[tokio::test]
async fn an_http_sse_session_ends_with_its_stream() {
    let server = TestServer::builder().http_sse().start().await;
    let mut client = Http::new(&server);
    let stream = client.begin("GET", String::new());
    server.wait_for_listeners(1).await;
    server.close_streams();
    let events = stream.await.unwrap().unwrap().body;
    client.url = format!("{}{}", server.origin(), fields(&events, "data")[0]);
    assert_eq!(client.post(&initialize("2024-11-05")).await.status, 404);
}

#[tokio::test]
async fn raw_definitions_and_results_are_sent_byte_for_byte() {
    let definition = r#"{"z": 123456789012345678901234567890, "name": "odd"}"#;
    let result = r#"{"z":1.50,"content":[{"type":"hologram"}]}"#;
    let odd = Tool::raw(definition).returns(Outcome::raw(result));
    let server = TestServer::builder().tool(odd).page_size(1).start().await;
    let client = Http::in_session(&server).await;
    let first = client.post(&rpc("tools/list", json!({}))).await.json();
    let cursor = json!({"cursor": first["result"]["nextCursor"]});
    let second = client.post(&rpc("tools/list", cursor)).await.body;
    assert!(second.ends_with(&format!("[{definition}]}}}}")), "{second}");
    assert!(client.post(&call("odd")).await.body.contains(result));
}
