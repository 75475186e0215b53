//! Large messages, endless ones, floods and slow consumers.

use mcpkeep_core::Code;
use mcpkeep_testkit::{Reply, Request, Run, RunState, Tool};
use mcpkeep_wire::{ListKind, Step};
use serde_json::json;

use crate::client::{DEADLINE, Kind, call, finish, notifications, verdict, watched_call};

#[tokio::test(start_paused = true)]
async fn a_thousand_tools_in_one_event_are_accepted() {
    let words = "word ".repeat(420);
    let tool = |number| Tool::named(&format!("t{number}")).description(&words);
    for kind in [Kind::Http, Kind::Sse, Kind::Pipe] {
        let setup = kind.setup_with(|b| b.sse_replies().tools((0..1000).map(tool)));
        assert_eq!(setup.open().await.names(ListKind::Tools).await.len(), 1000);
    }
}

#[tokio::test(start_paused = true)]
async fn bytes_without_end_are_stopped_naming_the_limit() {
    let filler = "x".repeat(4096);
    let json = || {
        Reply::json(200, json!(null))
            .body("[\"")
            .then_endless(&filler)
    };
    let one_line = Reply::events("data: ").then_endless(&filler);
    let many_lines = Reply::events("").then_endless(&format!("data: {filler}\n"));
    for (kind, reply) in [
        (Kind::Http, json()),
        (Kind::Http, one_line),
        (Kind::StatelessHttp, many_lines),
        (Kind::Pipe, json()),
    ] {
        let mut setup = kind.setup();
        setup.wire.max_message_bytes = 1 << 20;
        let client = setup.open().await;
        client.server.intercept(Request::is_call).reply(reply);
        let failure = client.call("count").await.unwrap_err();
        assert!(failure.to_string().contains("limit of 1 MiB"), "{failure}");
        assert_eq!(verdict::<()>(Err(failure)), (Code::MessageTooLarge, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_on_a_shared_channel_loses_old_progress_and_stalls_nobody() {
    for kind in [Kind::Pipe, Kind::Sse] {
        let client = kind.open().await;
        let mut slow = client.request(watched_call("progress", json!({"steps": 5000})));
        assert!(matches!(slow.next().await, Ok(Step::Notification(_))));
        let finished = |run: &Run| run.state == RunState::Finished;
        client.server.wait_for_run(finished).await;
        assert_eq!(client.call("count").await.unwrap(), "1");
        tokio::time::sleep(DEADLINE * 2).await;
        let kept = notifications(slow).await;
        assert_eq!(kept.len(), 1024);
        assert_eq!(kept[1023]["progress"], 5000);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_with_its_own_stream_holds_the_server_back_and_loses_nothing() {
    for kind in [Kind::Http, Kind::StatelessHttp] {
        let client = kind.open().await;
        let mut slow = client.request(watched_call("progress", json!({"steps": 20_000})));
        assert!(matches!(slow.next().await, Ok(Step::Notification(_))));
        tokio::time::sleep(DEADLINE * 2).await;
        assert_eq!(client.server.runs()[0].state, RunState::Running);
        assert_eq!(notifications(slow).await.len(), 19_999);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_nested_too_deeply_fails_only_its_call() {
    for kind in [Kind::Http, Kind::Pipe] {
        let client = kind.open().await;
        let rule = client.server.intercept(Request::is_call).once();
        rule.reply_with(|request| {
            let (id, deep) = (request.id(), "[".repeat(200) + &"]".repeat(200));
            Reply::text(
                200,
                format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{deep}}}"#),
            )
        });
        assert_eq!(verdict(client.call("count").await), (Code::Protocol, false));
        assert_eq!(client.call("count").await.unwrap(), "1");
    }
}

#[tokio::test]
async fn an_endless_flood_on_a_pipe_stalls_no_other_call() {
    let client = Kind::Pipe.open().await;
    let params = json!({"progressToken": "nobody's", "progress": 1});
    let notice = json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params});
    let flood = Reply::text(200, "").then_endless(&format!("{notice}\n").repeat(500));
    let rule = client.server.intercept(Request::is_call).once();
    rule.reply(flood);
    let flooded = finish(client.request(call("echo", json!({}))));
    let other = async {
        client.server.wait_for(Request::is_call).await;
        client.call("count").await
    };
    tokio::select! {
        outcome = flooded => panic!("the flood ended: {outcome:?}"),
        outcome = other => assert_eq!(outcome.unwrap(), "1"),
    }
}
