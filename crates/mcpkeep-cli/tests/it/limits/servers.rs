//! What a server may send.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mcpkeep_testkit::{Outcome, Reply, Request, TestServer, Tool};
use serde_json::{Value, json};

use super::{capped, nested, wide};
use crate::home::Home;

async fn server_with_endless_calls(start: Reply, filler: &str) -> (Home, TestServer) {
    let server = TestServer::builder().start().await;
    let reply = start.then_endless(filler);
    server.intercept(Request::is_call).reply(reply);
    (capped(Home::with(&server).await), server)
}

fn start_of_json() -> Reply {
    Reply::json(200, json!({})).body(r#"{"result": ""#)
}

#[tokio::test]
async fn an_endless_reply_is_refused_at_the_message_limit() {
    for (start, filler) in [
        (start_of_json(), "x"),
        (Reply::events("data: "), "x"),
        (Reply::events(""), &*format!("data: {}\n", "x".repeat(500))),
    ] {
        let (home, _server) = server_with_endless_calls(start, filler).await;
        let refused = home.run("--json call box echo").await.exits(1);
        assert_eq!(refused.json()["error"]["code"], "message_too_large");
        assert!(refused.shows("32 MiB") && refused.shows("--max-message-bytes"));
    }
}

#[tokio::test]
async fn without_the_message_limit_the_cap_on_memory_kills_the_process() {
    let (home, _server) = server_with_endless_calls(start_of_json(), "x").await;
    let killed = home
        .run("call box echo --max-message-bytes 1000000000")
        .await;
    assert!(
        killed.code.is_none() && killed.shows("memory allocation"),
        "{killed:?}"
    );
}

#[tokio::test]
async fn a_childs_endless_line_is_refused_at_the_message_limit() {
    let home = capped(Home::new());
    let status = home.json("add box -- cat /dev/zero").await;
    assert_eq!(status["error"]["code"], "message_too_large", "{status}");
}

#[tokio::test]
async fn a_reply_that_is_nested_too_deep_is_refused() {
    let with_levels = |name, levels| {
        let result = format!(r#"{{"content":[],"deep":{}}}"#, nested(levels));
        Tool::named(name).returns(Outcome::raw(result))
    };
    // The message and its result are two more levels.
    let tools = [("at", 126), ("past", 127), ("far", 1_000_000)];
    let tools = tools.map(|(name, levels)| with_levels(name, levels));
    let server = TestServer::builder().tools(tools).start().await;
    let home = capped(Home::with(&server).await);

    let passed = home.run("--json call box at").await.exits(0);
    assert!(passed.shows(&nested(126)));
    for tool in ["past", "far"] {
        let refused = home.run(format!("call box {tool}")).await.exits(1);
        assert!(refused.shows("nested past 128 levels"), "{refused:?}");
    }
}

#[tokio::test]
async fn a_reply_with_too_many_members_in_one_object_is_refused() {
    let with_members = |(name, count)| Tool::named(name).returns(Outcome::raw(wide(count)));
    let tools = [("at", 250_000), ("past", 250_001)].map(with_members);
    let server = TestServer::builder().tools(tools).start().await;
    let home = capped(Home::with(&server).await);

    let passed = home.start("--json call box at").finish().await.exits(0);
    assert!(passed.stdout.trim() == wide(250_000));
    let refused = home.run("call box past").await.exits(1);
    assert!(refused.shows("over 250000 members"), "{refused:?}");
}

#[tokio::test]
async fn a_reply_of_millions_of_blocks_is_shown_in_part() {
    let result = format!(r#"{{"content":[{}0]}}"#, "0,".repeat(6_000_000));
    let many = Tool::named("many").returns(Outcome::raw(result));
    let server = TestServer::builder().tool(many).start().await;
    let home = capped(Home::with(&server).await);

    let shown = home.start("call box many").finish().await.exits(0);
    assert_eq!(shown.stdout.lines().count(), 100_001);
    assert!(shown.stdout.ends_with("--json prints them all]\n"));
}

#[tokio::test]
async fn a_childs_reply_in_a_batch_past_a_limit_fails_its_call_at_once() {
    let notice = r#",{"jsonrpc":"2.0","method":"notifications/x"}"#;
    let too_deep = format!(",{}", nested(128));
    for (padding, limit) in [
        (notice.repeat(1000), "1000 messages"),
        (too_deep, "128 levels"),
    ] {
        let home = capped(Home::new());
        // It answers each request in its own id, and pads the reply to a call.
        let script = format!(
            r#"while read -r line; do
                id=${{line#*'"id":'}}; reply='{{"jsonrpc":"2.0","id":'${{id%%,*}}
                case $line in
                *server/discover*) echo "$reply"',"error":{{"code":-32601,"message":"no"}}}}';;
                *'"initialize"'*) echo "$reply"',"result":{{"protocolVersion":"2025-03-26","capabilities":{{}}}}}}';;
                *tools/list*) echo "$reply"',"result":{{"tools":[{{"name":"t","inputSchema":{{"type":"object"}}}}]}}}}';;
                *tools/call*) echo "[$reply"',"result":{{}}}}{padding}]';;
                esac
            done"#
        );
        std::fs::write(home.path("box.sh"), script).unwrap();
        home.json("add box -- sh box.sh").await;

        let refused = home.run("call box t").await.exits(1);
        assert!(refused.shows(limit), "{refused:?}");
    }
}

#[tokio::test]
async fn a_tool_whose_definition_is_too_large_is_withheld() {
    let large = Tool::named("large").description(&"x".repeat(1 << 20));
    let server = TestServer::builder().tool(large).start().await;
    let home = capped(Home::new());
    let status = home.json(format!("add box {}", server.url())).await;
    let reason = "its definition is over the limit of 1 MiB";
    assert_eq!(
        status["withheld"],
        json!([{"name": "large", "reason": reason}])
    );
    assert_eq!(status["tool_count"], 1);
}

/// Adds a server whose list never ends. Gives its status, and how many pages were fetched.
async fn list_without_end(per_page: usize, description: &str, options: &str) -> (Value, usize) {
    let server = TestServer::builder().start().await;
    let (pages, description) = (AtomicUsize::new(0), description.to_owned());
    server.intercept_rpc("tools/list").result_with(move |_| {
        let page = pages.fetch_add(1, SeqCst);
        let tool = |place| {
            let name = format!("t{page}_{place}");
            json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
        };
        json!({"tools": Vec::from_iter((0..per_page).map(tool)), "nextCursor": page.to_string()})
    });
    // On a loaded machine this takes longer than a command waits by default.
    let spec = json!({"url": server.url(), "startup_timeout": 110});
    let set = json!({"mcpServers": {"box": spec}}).to_string();
    let home = capped(Home::new());
    std::fs::write(home.path("set.json"), set).unwrap();
    let applied = home.json(format!("apply set.json --wait 110 {options}"));
    let status = applied.await["servers"][0].take();
    assert_eq!(status["state"], "ready", "{status}");
    (status, server.rpcs("tools/list").len())
}

#[track_caller]
fn assert_cut_short(status: &Value, tools: usize, limit: &str) {
    assert_eq!(status["tool_count"], tools);
    let reason = format!("it is over the limit of {limit}");
    let withheld = json!([{"name": "the rest of the list", "reason": reason}]);
    assert_eq!(status["withheld"], withheld);
}

#[tokio::test]
async fn a_list_is_cut_short_at_the_limit_on_tools() {
    let (status, pages) = list_without_end(2500, "", "").await;
    assert_cut_short(&status, 20_000, "20000 items");
    assert_eq!(pages, 9);
}

#[tokio::test]
async fn a_list_is_cut_short_at_the_limit_on_pages() {
    let (status, pages) = list_without_end(1, "", "").await;
    assert_cut_short(&status, 1000, "1000 pages");
    assert_eq!(pages, 1000);
}

#[tokio::test]
async fn a_list_is_cut_short_at_the_limit_on_its_bytes() {
    let description = "x".repeat(30_000);
    let (status, pages) = list_without_end(1, &description, "--max-message-bytes 100000").await;
    assert_cut_short(&status, 6, "2 times the message limit");
    assert_eq!(pages, 7);
}
