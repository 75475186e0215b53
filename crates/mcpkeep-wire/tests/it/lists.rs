//! Lists from servers that page badly or describe their tools badly.

use std::sync::atomic::{AtomicUsize, Ordering};

use mcpkeep_core::Code;
use mcpkeep_testkit::Tool;
use mcpkeep_wire::{Item, ListKind};
use serde_json::{Value, json};

use crate::client::{DEADLINE, Kind, verdict};

fn page(names: &[&str], cursor: Value) -> Value {
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    json!({"tools": Vec::from_iter(names.iter().map(tool)), "nextCursor": cursor})
}

#[tokio::test(start_paused = true)]
async fn all_pages_of_all_lists_come_in_the_servers_order() {
    for kind in Kind::ALL {
        let setup = kind.setup_with(|builder| {
            let builder = builder.tools(["c", "a", "b", "a"].map(Tool::named));
            let builder = builder.prompt("p", "").resource("note://1", "");
            builder.template("note://{id}").page_size(1)
        });
        let client = setup.open().await;
        assert_eq!(client.names(ListKind::Tools).await, ["c", "a", "b"]);
        assert_eq!(client.names(ListKind::Prompts).await, ["p"]);
        assert_eq!(client.names(ListKind::Resources).await, ["note://1"]);
        assert_eq!(client.names(ListKind::Templates).await, ["note://{id}"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_cursor_is_followed_and_a_repeated_one_is_the_end() {
    let client = Kind::Pipe.open().await;
    let rule = client.server.intercept_rpc("tools/list");
    rule.result_with(|request| match request.params()["cursor"].as_str() {
        None => page(&["a"], json!("")),
        Some("") => page(&["a", "b"], json!("x")),
        Some(_) => page(&["c"], json!("x")),
    });
    assert_eq!(client.names(ListKind::Tools).await, ["a", "b", "c"]);
    assert_eq!(client.count("tools/list"), 3);
}

#[tokio::test(start_paused = true)]
async fn a_list_without_end_is_cut_short_and_says_so() {
    for (limit, reason) in [(32 << 20, "1000 pages"), (2000, "the message limit")] {
        let mut setup = Kind::Pipe.setup();
        setup.wire.max_message_bytes = limit;
        let client = setup.open().await;
        let pages = AtomicUsize::new(0);
        client
            .server
            .intercept_rpc("tools/list")
            .result_with(move |_| {
                let number = pages.fetch_add(1, Ordering::SeqCst).to_string();
                page(&[&number], json!(number))
            });
        let list = client.list(ListKind::Tools, DEADLINE).await.unwrap();
        assert_eq!(list.items[0].key, "0");
        assert!(
            list.withheld[0].reason.ends_with(reason),
            "{:?}",
            list.withheld
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_list_method_is_an_empty_list() {
    for (kind, status) in [
        (Kind::Pipe, 200),
        (Kind::Http, 404),
        (Kind::StatelessHttp, 404),
    ] {
        let client = kind.open().await;
        let rule = client.server.intercept_rpc("tools/list");
        rule.error_with(status, -32601, "no such method", Value::Null);
        assert!(client.names(ListKind::Tools).await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn other_errors_are_not_an_empty_list() {
    let client = Kind::Http.open().await;
    let once = || client.server.intercept_rpc("tools/list").once();
    let code = async || verdict(client.list(ListKind::Tools, DEADLINE).await).0;
    once().error(-32603, "busy");
    assert_eq!(code().await, Code::ServerError);
    once().result(json!({"tools": "none"}));
    assert_eq!(code().await, Code::Protocol);
    let _held = once().hold();
    assert_eq!(code().await, Code::Timeout);
}

#[tokio::test(start_paused = true)]
async fn of_undeclared_lists_only_tools_are_asked_for() {
    let setup = Kind::Http.setup_with(|b| b.capabilities(json!({})).prompt("p", ""));
    let client = setup.open().await;
    assert!(client.names(ListKind::Prompts).await.is_empty());
    assert_eq!(client.count("prompts/list"), 0);
    assert_eq!(client.names(ListKind::Tools).await[0], "echo");
}

#[tokio::test(start_paused = true)]
async fn a_malformed_tool_alone_is_withheld_with_the_reason() {
    const GOOD: &str = r#"{"x":1e400,"name":"a.b","inputSchema":{"type":"object","$ref":"/s"}}"#;
    let tools = [
        r#"{"name":"no-schema"}"#,
        GOOD,
        r#"{"name":7}"#,
        r#"{"name":"odd","description":[],"inputSchema":{"type":"object"}}"#,
    ];
    let setup = Kind::Http.setup_with(|b| b.tools(tools.map(Tool::raw)));
    let list = setup
        .open()
        .await
        .list(ListKind::Tools, DEADLINE)
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(list.items.iter().map(|i| i.definition.as_str())),
        [GOOD]
    );
    let expected = json!([
        {"name": "no-schema", "reason": "its `inputSchema` is not a schema of type `object`"},
        {"name": "{\"name\":7}", "reason": "it has no `name`"},
        {"name": "odd", "reason": "its `description` is not a string"},
    ]);
    assert_eq!(json!(list.withheld), expected);
}

#[test]
fn a_null_optional_member_is_dropped_and_the_item_kept() {
    let definition = r#"{"name":"p","description":null,"x":null}"#.parse().unwrap();
    let item = Item::new(ListKind::Prompts, definition).unwrap();
    assert_eq!(item.definition.as_str(), r#"{"name":"p","x":null}"#);
}
