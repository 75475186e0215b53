//! Guarantee 12: only ids and what the era demands are rewritten.

use mcpkeep_core::Code;
use mcpkeep_testkit::Reply;
use mcpkeep_wire::{Json, Request};
use serde_json::json;

use crate::client::{DEADLINE, Kind, call, finish, object, verdict};

#[tokio::test(start_paused = true)]
async fn arguments_and_results_pass_through_unchanged() {
    const ARGUMENTS: &str =
        r#"{"z":123456789012345678901234567890,"a":[1.10,-0, 1E+2],"\u00e9":"世\u754c\/"}"#;
    for kind in Kind::ALL {
        let client = kind.open().await;
        let mut request = call("mirror", json!({}));
        request.params.set("arguments", ARGUMENTS.parse().unwrap());
        let result = client.request(request).reply().await.unwrap().unwrap();
        let returned = object(result.as_str()).remove("structuredContent");
        assert_eq!(returned.unwrap().as_str(), ARGUMENTS);
    }
}

#[tokio::test(start_paused = true)]
async fn pretty_printed_arguments_do_not_break_the_line() {
    let client = Kind::Pipe.open().await;
    let mut request = call("echo", json!({}));
    let pretty = "{\r\n  \"text\": \"a\\nb\"\n}";
    request.params.set("arguments", pretty.parse().unwrap());
    assert_eq!(finish(client.request(request)).await.unwrap(), "a\nb");
}

#[tokio::test(start_paused = true)]
async fn the_callers_protocol_meta_is_replaced_and_the_rest_is_kept() {
    let params = object(
        r#"{"name":"count","later":1,"_meta":{"traceparent":"t",
            "io.modelcontextprotocol/clientInfo":{"name":"caller","version":"1"},
            "io.modelcontextprotocol/logLevel":"debug"}}"#,
    );
    for kind in [Kind::Http, Kind::StatelessHttp] {
        let client = kind.open().await;
        let request = Request::new("tools/call", params.clone(), DEADLINE);
        finish(client.request(request)).await.unwrap();
        let sent = &client.server.rpcs("tools/call")[0];
        let mut meta = json!({"traceparent": "t", "progressToken": sent.id()});
        if kind == Kind::StatelessHttp {
            let info = json!({"name": "tests", "version": env!("CARGO_PKG_VERSION")});
            meta["io.modelcontextprotocol/clientInfo"] = info;
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
            meta["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
        }
        assert_eq!(
            *sent.params(),
            json!({"name": "count", "later": 1, "_meta": meta})
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_in_a_batch_or_with_its_id_as_a_string_is_understood() {
    for kind in [Kind::Http, Kind::Pipe] {
        let client = kind.open().await;
        client
            .server
            .intercept_rpc("tools/call")
            .reply_with(|request| {
                let id = request.id().to_string();
                Reply::json(200, json!([7, {"jsonrpc": "2.0", "id": id, "result": {}}]))
            });
        let reply = client.request(call("count", json!({}))).reply().await;
        assert_eq!(reply.unwrap(), Ok(Json::EMPTY_OBJECT));
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_name_in_another_case_is_refused() {
    let client = Kind::Pipe.open().await;
    let mut request = call("echo", json!({}));
    request.params.set("Name", Json::of("count"));
    let outcome = finish(client.request(request)).await;
    assert_eq!(verdict(outcome), (Code::InvalidArguments, true));
}

#[tokio::test(start_paused = true)]
async fn calls_share_a_pooled_connection_even_when_replies_are_streams() {
    let client = Kind::Http.setup_with(|b| b.sse_replies()).open().await;
    let before = client.server.connections();
    for _ in 0..50 {
        client.call("count").await.unwrap();
    }
    assert!(client.server.connections() <= before + 2);
}
