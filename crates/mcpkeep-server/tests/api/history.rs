//! Notices, events and the stream of changes.

use mcpkeep::ServerSpec;
use mcpkeep_testkit::{Tool, eventually};
use serde_json::json;

use crate::client::each;
use crate::service::{AGENT, BOX, SERVERS, Service};

#[tokio::test]
async fn notices_are_read_on_from_a_cursor() {
    let service = Service::start().await;
    let _server = service.add_box(|it| it).await;
    service.delete(BOX).await.ok();
    let mut after = json!(0);
    for kinds in [&["attached"][..], &["detached"], &[], &[]] {
        let page = service
            .get(&format!("{AGENT}/notices?limit=1&after={after}"))
            .await
            .ok();
        assert_eq!(each(&page["notices"], "kind"), kinds);
        after = page["next"].clone();
    }
}

#[tokio::test]
async fn events_are_read_for_the_tenant_and_for_one_server() {
    let service = Service::start().await;
    let off = json!({"url": "https://box.test/mcp", "disabled": true});
    for path in [
        BOX,
        &format!("{SERVERS}/other"),
        "/v1/agents/second/servers/box",
    ] {
        service.put(path, off.clone()).await.ok();
    }
    let first = service.get("/v1/events?limit=3").await.ok();
    assert_eq!(first["events"][0]["kind"], "key_created");
    assert_eq!(each(&first["events"], "server"), ["", "box", "other"]);
    let rest = service
        .get(&format!("/v1/events?after={}", first["next"]))
        .await
        .ok();
    assert_eq!(each(&rest["events"], "agent"), ["second"]);
    let own = service.get(&format!("{BOX}/events")).await.ok();
    assert_eq!(own["events"], json!([first["events"][1]]));
}

#[tokio::test]
async fn a_cursor_that_the_store_cannot_continue_from_is_gone() {
    let service = Service::start().await;
    let _server = service.add_box(|it| it).await;
    for feed in ["/v1/events", &format!("{AGENT}/notices")] {
        let last = service.get(feed).await.ok()["next"].as_u64().unwrap();
        let from_a_later_state = format!("{feed}?after={}", last * 1000);
        service
            .get(&from_a_later_state)
            .await
            .refused(410, "cursor_lost");
    }
}

#[tokio::test]
async fn the_stream_gives_a_snapshot_and_then_changes_made_elsewhere() {
    let service = Service::start().await;
    let server = service.add_box(|it| it).await;
    let mut stream = service.open("GET", &format!("{AGENT}/events")).await;
    let (name, snapshot) = stream.event().await.unwrap();
    assert_eq!(
        (&*name, each(&snapshot["servers"], "name")),
        ("snapshot", vec!["box"])
    );

    let agent = service.agent();
    agent
        .add("more", ServerSpec::remote(server.url()))
        .await
        .unwrap();
    let status = stream
        .until("status", |it| {
            it["name"] == "more" && it["state"] == "ready"
        })
        .await;
    service.document.check("Status", &status);
    agent.disable("more").await.unwrap();
    let event = stream.until("event", |it| it["kind"] == "disabled").await;
    service.document.check("Event", &event);
    agent.remove("box").await.unwrap();
    assert_eq!(
        stream.until("removed", |_| true).await,
        json!({"name": "box"})
    );
}

#[tokio::test]
async fn the_stream_ends_with_its_key_and_with_the_service() {
    let service = Service::start().await;
    let (path, new) = (
        format!("{AGENT}/events"),
        service.act("/v1", "keys").await.is(201),
    );
    let mut revoked = service
        .with_key(new["key"].as_str().unwrap())
        .open("GET", &path)
        .await;
    let mut stopped = service.open("GET", &path).await;
    revoked.event().await.unwrap();
    stopped.event().await.unwrap();

    service
        .keys
        .revoke(new["id"].as_str().unwrap())
        .await
        .unwrap();
    assert_eq!(revoked.event().await, None);
    (stopped.until("event", |it| it["kind"] == "key_revoked")).await;
    service.stop.cancel();
    assert_eq!(stopped.event().await, None);
}

#[tokio::test]
async fn a_servers_log_and_history_are_read() {
    let service = Service::start().await;
    let _server = service
        .add_box(|it| it.revision("2025-11-25").sse_replies().tool(Tool::log()))
        .await;
    let (call, logs) = (format!("{AGENT}/tools/box_log/call"), format!("{BOX}/logs"));
    service
        .post(&call, json!({"arguments": {"text": "hello"}}))
        .await
        .ok();
    let page = eventually("the line", || async {
        let page = service.get(&logs).await.ok();
        (each(&page["lines"], "text") == ["hello"]).then_some(page)
    })
    .await;
    let rest = service.get(&format!("{logs}?after={}", page["next"])).await;
    assert_eq!(rest.ok()["lines"], json!([]));

    service.act(BOX, "disable").await.ok();
    let history = service.get(&format!("{BOX}/history")).await.ok();
    assert_eq!(each(&history["periods"], "state"), ["ready", "disabled"]);
    assert_eq!(
        each(&history["events"], "kind"),
        ["added", "state", "disabled"]
    );
}
