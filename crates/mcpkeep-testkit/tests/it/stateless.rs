use mcpkeep_testkit::{RunState, TestServer, Tool};
use serde_json::json;

use crate::client::{Http, Lines, call, initialize, rpc, stateless, text};

#[tokio::test]
async fn every_mirrored_header_must_agree_with_the_body() {
    let tool = Tool::named("世界").properties(json!({
        "size": {"type": "integer", "x-mcp-header": "Size"},
        "place": {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}},
        "unused": {"type": "string", "x-mcp-header": "Unused"},
    }));
    let server = TestServer::builder().stateless().tool(tool).start().await;
    let mut message = stateless(call("世界"), json!({}));
    message["params"]["arguments"] = json!({"size": 42, "place": {"region": "west"}});
    let client = Http::for_stateless_call(&server, "=?base64?5LiW55WM?=")
        .with("mcp-param-size", "42.0")
        .with("mcp-param-region", "west");

    let mut sloppy = vec![client.with("mcp-param-unused", "x")];
    for name in [
        "protocol-version",
        "method",
        "name",
        "param-size",
        "param-region",
    ] {
        let name = format!("mcp-{name}");
        sloppy.extend([client.without(&name), client.with(&name, "7")]);
    }
    for client in sloppy {
        let reply = client.post(&message).await;
        assert_eq!(reply.status, 400);
        assert_eq!(reply.json()["error"]["code"], -32020);
    }
    assert!(server.runs().is_empty());
    assert_eq!(text(&client.post(&message).await.json()), "世界");
}

#[tokio::test]
async fn a_request_must_carry_a_supported_version_and_capabilities() {
    let server = TestServer::builder().stateless().build();
    let mut client = Lines::to(&server);
    for message in [
        initialize("2025-11-25"),
        stateless(call("echo"), json!(null)),
    ] {
        assert_eq!(client.ask(&message).await["error"]["code"], -32602);
    }
    let mut future = stateless(call("echo"), json!({}));
    future["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2099-01-01".into();
    let error = &client.ask(&future).await["error"];
    assert_eq!(error["code"], -32022);
    assert_eq!(error["data"]["supported"], json!(["2026-07-28"]));
}

#[tokio::test]
async fn a_server_request_needs_the_capability_and_then_a_retry_with_the_state() {
    let server = TestServer::builder()
        .stateless()
        .tool(Tool::roots())
        .build();
    let mut client = Lines::to(&server);
    let unable = client.ask(&stateless(call("roots"), json!({}))).await;
    assert_eq!(unable["error"]["code"], -32021);

    let mut message = stateless(call("roots"), json!({"roots": {}}));
    let asked = &client.ask(&message).await["result"];
    assert_eq!(asked["inputRequests"]["q0"]["method"], "roots/list");
    message["params"]["inputResponses"] = json!({"q0": {"roots": []}});
    let without_state = client.ask(&message).await;
    assert_eq!(without_state["result"]["resultType"], "input_required");
    message["params"]["requestState"] = asked["requestState"].clone();
    assert_eq!(text(&client.ask(&message).await), r#"{"roots":[]}"#);
}

#[tokio::test]
async fn a_subscription_hears_only_what_it_asked_for() {
    let server = TestServer::builder().stateless().build();
    let mut client = Lines::to(&server);
    let filter = json!({"notifications": {"promptsListChanged": true}});
    let listen = stateless(rpc("subscriptions/listen", filter), json!({}));
    let first = client.ask(&listen).await;
    assert_eq!(first["method"], "notifications/subscriptions/acknowledged");
    server.add_tool(Tool::count());
    server.add_prompt("greet", "Hello");
    server.end_subscriptions();
    let heard = client.next().await;
    assert_eq!(heard["method"], "notifications/prompts/list_changed");
    let meta = &heard["params"]["_meta"];
    assert_eq!(meta["io.modelcontextprotocol/subscriptionId"], 1);
    assert_eq!(client.next().await["result"]["resultType"], "complete");
}

#[tokio::test]
async fn hanging_up_cancels_a_call() {
    let builder = TestServer::builder().stateless().tool(Tool::gate());
    for builder in [builder.clone(), builder.sse_replies()] {
        let server = builder.start().await;
        let message = stateless(call("gate"), json!({})).to_string();
        let pending = Http::for_stateless_call(&server, "gate").begin("POST", message);
        server.wait_for_runs("gate", 1).await;
        assert_eq!(server.runs()[0].state, RunState::Running);
        pending.abort();
        (server.wait_for_run(|run| run.state == RunState::Cancelled)).await;
    }
}
