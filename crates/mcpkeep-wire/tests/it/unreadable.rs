//! Replies that are not quite JSON, and lists with an item that is over a limit.

use mcpkeep_core::Code;
use mcpkeep_testkit::{Reply, Tool};
use mcpkeep_wire::ListKind;
use tokio::time::Instant;

use crate::client::{Client, DEADLINE, Kind, verdict};

const KINDS: [Kind; 4] = [
    Kind::Pipe,
    Kind::StatelessPipe,
    Kind::Http,
    Kind::StatelessHttp,
];

/// Answers the next call with these bytes as its text.
fn answer_with(client: &Client, text: &'static [u8]) {
    let rule = client.server.intercept_rpc("tools/call").once();
    rule.reply_with(move |request| {
        let start = format!(
            r#"{{"jsonrpc":"2.0","id":{},"result":{{"content":[{{"text":"#,
            request.id()
        );
        let body = [start.as_bytes(), text, b"}]}}"].concat();
        Reply::status(200)
            .header("content-type", "application/json")
            .body(body)
    });
}

#[tokio::test(start_paused = true)]
async fn a_byte_that_is_not_utf8_is_replaced() {
    for kind in KINDS {
        let client = kind.open().await;
        answer_with(&client, b"\"caf\xE9 \xF0\x9F\"");
        assert_eq!(client.call("count").await.unwrap(), "caf\u{FFFD} \u{FFFD}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_cannot_be_parsed_fails_its_own_call_at_once() {
    for kind in KINDS {
        let client = kind.open().await;
        let (other, ()) = tokio::join!(client.call("gate"), async {
            client.server.wait_for_runs("gate", 1).await;
            for text in [&b"NaN"[..], b"\"a\"b\"", b"\"a\tb\"", b"\"\\x\"", b"\"cut"] {
                answer_with(&client, text);
                let sent = Instant::now();
                assert_eq!(verdict(client.call("count").await), (Code::Protocol, false));
                assert!(sent.elapsed() < DEADLINE / 10);
            }
            client.server.open_gate();
        });
        assert_eq!(other.unwrap(), "opened");
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_is_nested_too_deeply_costs_no_other() {
    for kind in Kind::ALL {
        for depth in [62, 500, 50_000] {
            let (open, close) = (r#"{"type":"object","properties":{"a":"#, "}}");
            let schema = format!("{}{{}}{}", open.repeat(depth), close.repeat(depth));
            let deep = Tool::raw(format!(r#"{{"name":"deep","inputSchema":{schema}}}"#));
            let tools = [Tool::echo(), deep, Tool::count()];
            let client = kind.setup_with(|server| server.tools(tools)).open().await;

            let list = client.list(ListKind::Tools, DEADLINE).await.unwrap();
            assert_eq!(
                Vec::from_iter(list.items.iter().map(|it| &it.key)),
                ["echo", "count"]
            );
            assert_eq!(
                Vec::from_iter(list.withheld.iter().map(|it| &it.name)),
                ["deep"]
            );
        }
    }
}
