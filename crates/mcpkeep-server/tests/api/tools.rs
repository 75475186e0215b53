//! Listing, calling, switching and approving tools.

use mcpkeep_testkit::{Outcome, Reply, Request, Tool, eventually};
use serde_json::json;

use crate::client::each;
use crate::service::{AGENT, BOX, Service};

#[tokio::test]
async fn tools_are_searched_and_the_toolset_adds_our_own() {
    let service = Service::start().await;
    let _server = service.add_box(|it| it.instructions("Count first.")).await;
    let found = service
        .get(&format!("{AGENT}/tools?query=says+the+text"))
        .await
        .ok();
    assert_eq!(each(&found["tools"], "name")[0], "box_echo");

    let toolset = service.get(&format!("{AGENT}/toolset")).await.ok();
    let names = each(&toolset["tools"], "name");
    assert!(names.contains(&"box_echo") && names.contains(&"mcp_list_servers"));
    assert!(
        toolset["instructions"]
            .as_str()
            .unwrap()
            .contains("Count first.")
    );
    let listed = service.act(AGENT, "tools/mcp_list_servers/call").await.ok();
    assert!(
        listed["content"][0]["text"]
            .as_str()
            .unwrap()
            .contains("box")
    );
}

#[tokio::test]
async fn faithful_relay_holds_for_a_call() {
    const NUMBER: &str = "123456789012345678901234567890";
    let result = format!(r#"{{"content":[],"novel":{NUMBER}}}"#);
    let service = Service::start().await;
    let tool = Tool::named("big").returns(Outcome::raw(&result));
    let server = service.add_box(|it| it.tool(tool)).await;
    let arguments = format!(r#"{{"z":{NUMBER},"a":1.10}}"#);
    let (path, body) = (
        format!("{AGENT}/tools/box_big/call"),
        format!(r#"{{"arguments":{arguments}}}"#),
    );
    assert_eq!(service.send("POST", &path, &body).await.0.body, result);
    assert_eq!(
        server.rpcs("tools/call")[0].raw(&["params", "arguments"]),
        Some(&*arguments)
    );
}

#[tokio::test]
async fn each_way_for_a_call_to_fail_has_its_status() {
    let service = Service::start().await;
    let server = service.add_box(|it| it).await;
    assert_eq!(
        service.act(AGENT, "tools/box_fail/call").await.ok()["isError"],
        true
    );
    service
        .act(AGENT, "tools/box_nope/call")
        .await
        .refused(404, "unknown_tool");
    let path = format!("{AGENT}/tools/box_count/call");
    let error = service
        .post(&path, json!({"arguments": [1]}))
        .await
        .refused(400, "invalid_arguments");
    let streamed = format!("{AGENT}/tools/box_count/stream");
    let answer = service.post(&streamed, json!({"arguments": []})).await;
    answer.refused(400, "invalid_arguments");
    assert_eq!(error["field"], "arguments");

    let fault = server.intercept(Request::is_call).reply(Reply::status(502));
    service.post(&path, json!({})).await.is(424);
    assert_eq!(fault.hits(), 1);
}

#[tokio::test]
async fn a_tool_that_is_switched_off_is_neither_offered_nor_called() {
    let service = Service::start().await;
    let server = service.add_box(|it| it).await;
    let (switch, off) = (format!("{BOX}/tools/count"), json!({"enabled": false}));
    service.put(&switch, off.clone()).await.ok();
    service
        .put(&format!("{BOX}/tools/nope"), off)
        .await
        .refused(404, "unknown_tool");
    let offered = service.get(&format!("{AGENT}/tools")).await.ok();
    assert_eq!(each(&offered["tools"], "name"), ["box_echo", "box_fail"]);
    let all = service.get(&format!("{BOX}/tools")).await.ok();
    assert!(each(&all["tools"], "availability").contains(&"switched_off"));
    service
        .act(AGENT, "tools/box_count/call")
        .await
        .refused(403, "tool_denied");

    service.put(&switch, json!({"enabled": true})).await.ok();
    service.act(AGENT, "tools/box_count/call").await.ok();
    assert_eq!(server.run_count("count"), 1);
}

#[tokio::test]
async fn a_pinned_change_is_approved_only_as_it_was_shown() {
    let service = Service::start().await;
    let server = service.server("box", |it| it);
    service
        .put(BOX, json!({"url": server.url(), "pin_tools": true}))
        .await
        .in_state("ready");
    server.add_tool(Tool::named("novel"));
    service.act(BOX, "reconnect").await.ok();
    let pending = eventually("the change", || async {
        let pending = service.get(&format!("{BOX}/tools")).await.ok()["pending"].take();
        (each(&pending["changes"], "name") == ["novel"]).then_some(pending)
    })
    .await;

    let approve = format!("{BOX}/approve");
    service
        .post(&approve, json!({"fingerprint": "stale"}))
        .await
        .is(400);
    service
        .act(AGENT, "tools/box_novel/call")
        .await
        .refused(403, "tool_denied");
    service
        .post(&approve, json!({"fingerprint": pending["fingerprint"]}))
        .await
        .ok();
    service.act(AGENT, "tools/box_novel/call").await.ok();
}

#[tokio::test]
async fn changed_tools_are_approved_one_at_a_time() {
    let service = Service::start().await;
    let server = service.server("box", |it| it);
    let spec = json!({"url": server.url(), "pin_tools": true});
    service.put(BOX, spec).await.in_state("ready");
    let changed = Tool::count().description("Counts otherwise");
    server.set_tools_silently([Tool::echo(), changed, Tool::named("novel")]);
    service.act(BOX, "reconnect").await.ok();

    for (tool, waiting, offered) in [
        (
            "novel",
            &["count", "fail"][..],
            &["box_echo", "box_novel"][..],
        ),
        ("fail", &["count"], &["box_echo", "box_novel"]),
        ("count", &[], &["box_count", "box_echo", "box_novel"]),
    ] {
        let only = json!({"tools": [tool]});
        service.post(&format!("{BOX}/approve"), only).await.ok();
        let all = service.get(&format!("{BOX}/tools")).await.ok();
        assert_eq!(each(&all["pending"]["changes"], "name"), waiting);
        let listed = service.get(&format!("{AGENT}/tools")).await.ok();
        assert_eq!(each(&listed["tools"], "name"), offered);
    }
}

#[tokio::test]
async fn a_call_streams_its_progress_and_then_its_result_or_error() {
    let service = Service::start().await;
    let slow = Tool::new("slow", |call| async move {
        call.progress(1, 4).await;
        call.wait_for_gate().await;
        Outcome::text("done")
    });
    let server = service.add_box(|it| it.sse_replies().tool(slow)).await;
    let path = |tool| format!("{AGENT}/tools/box_{tool}/stream");
    let client = service.with("content-length", "0");

    let mut stream = client.open("POST", &path("slow")).await;
    let report = json!({"progress": 1.0, "total": 4.0});
    let seen = stream.until("progress", |_| true).await;
    assert_eq!(
        json!({"progress": seen["progress"], "total": seen["total"]}),
        report
    );
    server.open_gate();
    let result = stream.until("result", |_| true).await;
    assert_eq!(result["content"][0]["text"], "done");
    assert_eq!(stream.event().await, None);

    let mut stream = client.open("POST", &path("nope")).await;
    let failure = stream.until("error", |_| true).await;
    service.document.check("Failure", &failure);
    assert_eq!(failure["error"]["code"], "unknown_tool");
}
