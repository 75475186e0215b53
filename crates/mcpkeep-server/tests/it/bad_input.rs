//! Each bad message gets the error that the specification names, and disturbs no other call.

use mcpkeep_testkit::Tool;
use serde_json::{Value, json};

use crate::host::{Way, text};
use crate::world::{World, toolbox};

const LIMIT: usize = 20_000;

#[tokio::test]
async fn bad_messages_are_refused_while_another_call_goes_on() {
    let nested = format!("{}{}", "[".repeat(129), "]".repeat(129));
    let request = |rest: &str| format!(r#"{{"jsonrpc":"2.0","id":"bad",{rest}}}"#);
    let cases = [
        ("{not json".to_owned(), 400, -32700, Value::Null),
        ("[]".to_owned(), 400, -32600, Value::Null),
        (
            r#"{"id":"bad","method":"ping"}"#.to_owned(),
            400,
            -32600,
            json!("bad"),
        ),
        (
            r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.to_owned(),
            400,
            -32600,
            Value::Null,
        ),
        (request(r#""method":7"#), 400, -32600, json!("bad")),
        (
            request(r#""method":"ping","params":[]"#),
            400,
            -32600,
            json!("bad"),
        ),
        (
            request(&format!(r#""method":"ping","params":{{"a":{nested}}}"#)),
            400,
            -32700,
            json!("bad"),
        ),
        (
            request(&format!(r#""method":"{}""#, "x".repeat(LIMIT))),
            413,
            -32600,
            Value::Null,
        ),
    ];
    for way in Way::ALL {
        let world = World::with(|endpoint| endpoint.max_message_bytes(LIMIT)).await;
        let server = world.start("box", toolbox()).await;
        let mut host = world.host(way).await;
        let other = host.begin_call("box_gate", json!({})).await;
        server.wait_for_runs("gate", 1).await;

        for (number, (message, status, code, id)) in cases.iter().enumerate() {
            host.send(message).await;
            let refusal = host
                .wait_until(number + 1, |message| message["error"].is_object())
                .await;
            assert_eq!(
                (&refusal["error"]["code"], &refusal["id"]),
                (&json!(code), id),
                "case {number}"
            );
            if way.is_http {
                assert_eq!(
                    host.client.post(message).await.status,
                    *status,
                    "case {number}"
                );
            }
        }
        server.open_gate();
        assert_eq!(text(&host.response(other).await["result"]), "opened");
    }
}

#[tokio::test]
async fn a_byte_order_mark_and_windows_line_ends_are_taken() {
    for way in Way::ALL {
        let world = World::new().await;
        let mut host = world.host(way).await;
        let message = host.message("tools/list", json!({}));
        let id = host
            .begin_as(&message, format!("\u{feff}{message}\r"))
            .await;
        assert!(host.response(id).await["result"]["tools"].is_array());
    }
}

#[tokio::test]
async fn a_body_of_unstated_length_is_limited_too() {
    let world = World::with(|endpoint| endpoint.max_message_bytes(LIMIT)).await;
    let chunked = world.client.header("transfer-encoding", "chunked");
    assert_eq!(
        chunked.post(" ".repeat(LIMIT + 1)).await.refusal().await,
        (413, json!(-32600))
    );
}

#[tokio::test]
async fn wrong_parameters_and_unknown_names_are_protocol_errors() {
    for way in Way::ALL {
        let world = World::new().await;
        let server = world.start("box", toolbox()).await;
        let mut host = world.host(way).await;
        for (method, params) in [
            ("tools/call", json!({"name": "box_none"})),
            ("tools/call", json!({"name": "none_echo"})),
            ("tools/call", json!({"name": "mcp_none"})),
            ("tools/call", json!({"name": "?"})),
            ("tools/call", json!({"name": 7})),
            ("tools/call", json!({"name": "box_echo", "arguments": []})),
            ("tools/list", json!({"cursor": "made-up"})),
            ("prompts/get", json!({"name": "box_none"})),
            ("resources/read", json!({})),
            ("completion/complete", json!({"ref": 7})),
        ] {
            assert_eq!(
                host.error(method, params.clone()).await["code"],
                -32602,
                "{params}"
            );
        }
        assert_eq!(host.error("no/such", json!({})).await["code"], -32601);
        assert!(server.runs().is_empty());
    }
}

#[tokio::test]
async fn a_header_that_disagrees_with_the_body_stops_the_call() {
    let world = World::new().await;
    let mirrored = |kind, header| json!({"type": kind, "x-mcp-header": header});
    let properties =
        json!({"region": mirrored("string", "Region"), "count": mirrored("integer", "Count")});
    let server = world
        .start(
            "box",
            toolbox()
                .stateless()
                .tool(Tool::named("sql").properties(properties)),
        )
        .await;
    let mut host = world.host(Way::STATELESS_HTTP).await;
    let call = host.message(
        "tools/call",
        json!({"name": "box_sql", "arguments": {"region": "é", "count": 42}}),
    );
    let (region, count) = ("mcp-param-region", "mcp-param-count");
    let right = host
        .client_for(&call)
        .header(region, "=?base64?w6k=?=")
        .header(count, "42.0");

    let mut wrong = vec![
        right.clone().also("mcp-name", "box_sql"),
        right.header(region, "=?base64?!?="),
    ];
    for name in [
        "mcp-protocol-version",
        "mcp-method",
        "mcp-name",
        region,
        count,
    ] {
        wrong.extend([right.without(name), right.header(name, "2025-11-25")]);
    }
    for (number, client) in wrong.iter().enumerate() {
        assert_eq!(
            client.post(&call).await.refusal().await,
            (400, json!(-32020)),
            "case {number}"
        );
    }
    let without_arguments = host.message("tools/call", json!({"name": "box_sql"}));
    assert_eq!(
        right.post(without_arguments).await.refusal().await,
        (400, json!(-32020))
    );
    assert!(server.runs().is_empty());

    assert_eq!(text(&right.post(&call).await.json().await["result"]), "sql");
    let upstream = &server.runs()[0].request;
    assert_eq!(
        ["mcp-name", count].map(|name| upstream.header(name)),
        [Some("sql"), Some("42")]
    );
}

#[tokio::test]
async fn a_stateless_request_must_name_a_revision_and_a_log_level_that_we_know() {
    for way in [Way::STATELESS_STDIO, Way::STATELESS_HTTP] {
        let world = World::new().await;
        let mut host = world.host(way).await;
        let loud = json!({"_meta": {"io.modelcontextprotocol/logLevel": "loud"}});
        assert_eq!(host.error("tools/list", loud).await["code"], -32602);

        let message = host.message("tools/list", json!({}));
        host.client = host.client.header("mcp-protocol-version", "2031-01-01");
        let id = host
            .begin_as(
                &message,
                message.to_string().replace(way.revision, "2031-01-01"),
            )
            .await;
        let error = host.response(id).await["error"].take();
        assert_eq!(
            (&error["code"], &error["data"]["supported"][0]),
            (&json!(-32022), &json!(way.revision))
        );
    }
}

#[tokio::test]
async fn a_post_must_be_json_and_accept_a_form_of_reply() {
    let world = World::new().await;
    assert_eq!(
        world
            .client
            .header("content-type", "text/plain")
            .post("{}")
            .await
            .status,
        415
    );
    assert_eq!(
        world
            .client
            .header("accept", "text/html")
            .post("{}")
            .await
            .status,
        406
    );
}
