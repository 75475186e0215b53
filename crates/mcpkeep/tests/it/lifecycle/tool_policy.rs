//! `allow_tools` and `deny_tools`, on lists and on every way to call.

use mcpkeep::protocol::{Caller, Capabilities, Object};
use mcpkeep::{Code, Json, ListKind};
use mcpkeep_testkit::Tool;
use serde_json::json;

use super::scene::*;

async fn scene() -> Scene {
    let tools = ["read_file", "read_secret", "write"].map(Tool::named);
    let mut scene = Scene::with(Shape::Child, |server| server.tools(tools)).await;
    scene.spec.allow_tools = vec!["read_*".into()];
    scene.spec.deny_tools = vec!["*_secret".into()];
    scene
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_is_kept_out_is_not_listed_and_no_call_reaches_or_starts_it() {
    let scene = scene().await;
    let caller = Caller::new(Capabilities::none());

    for process in [scene.ready().await, scene.world.open().await] {
        assert_eq!(tool_names(&process).await, ["docs_read_file"]);
        for tool in ["read_secret", "write"] {
            fails_with(Code::ToolDenied, call(&process, tool).await);
            let exposed = format!("docs_{tool}");
            fails_with(Code::ToolDenied, process.call(&exposed, json!({})).await);
            let params = Object::new().with("name", Json::of(tool));
            let relay = process.relay(NAME, "tools/call", params, &caller).await;
            fails_with(Code::ToolDenied, relay.unwrap().next().await);
        }
    }

    assert!(scene.server.runs().is_empty());
    assert_eq!(scene.world.spawner.launches().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_changed_policy_applies_in_every_process_without_a_new_connection() {
    let mut scene = scene().await;
    let (process, watcher) = (scene.ready().await, scene.watcher().await);

    scene.spec.allow_tools.clear();
    scene.spec.deny_tools = vec!["read_*".into()];
    assert_eq!(scene.add(&process).await.tool_count, 1);

    let listed = list_becomes(&watcher, ListKind::Tools, &["docs_write"]);
    within(SECOND, listed).await;
    fails_with(Code::ToolDenied, call(&watcher, "read_file").await);
    assert_eq!(call(&watcher, "write").await.unwrap().text(), "write");
    assert_eq!(scene.world.spawner.launches().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_tool_denied_while_its_call_waits_for_a_connection_does_not_run() {
    let mut scene = scene().await;
    scene.ready().await.manager.shutdown().await;
    let slow = scene.server.intercept_rpc("initialize").hold();
    let process = scene.world.open().await;
    scene.spec.deny_tools = vec!["*".into()];

    let (waiting, _, ()) = tokio::join!(
        call(&process, "read_file"),
        async {
            slow.wait_for_hits(1).await;
            scene.add(&process).await
        },
        async {
            pass(5 * SECOND).await;
            slow.release();
        }
    );

    assert!(waiting.is_err());
    assert!(scene.server.runs().is_empty());
}
