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

#[tokio::test(start_paused = true)]
async fn a_deny_also_matches_the_exposed_name() {
    let tools = ["delete_all", "files.erase", "read"].map(Tool::named);
    let mut scene = Scene::with(Shape::Http, |server| server.tools(tools)).await;
    let process = scene.ready().await;
    let mended = tool_names(&process).await.remove(1);

    for erase in [mended.as_str(), "docs_files.*"] {
        scene.spec.deny_tools = vec!["docs_delete_all".into(), erase.into()];
        assert_eq!(scene.add(&process).await.warnings, [""; 0]);

        assert_eq!(tool_names(&process).await, ["docs_read"]);
        for tool in ["delete_all", "files.erase"] {
            fails_with(Code::ToolDenied, call(&process, tool).await);
        }
    }
    assert!(scene.server.runs().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_pattern_that_matches_no_tool_is_pointed_out_and_a_prefix_allows_nothing() {
    let mut scene = scene().await;
    scene.spec.allow_tools = vec!["docs_*".into(), "write".into()];
    scene.spec.deny_tools = vec!["delte_*".into(), "read_secret".into()];
    let process = scene.world.open().await;

    let status = scene.add(&process).await;

    assert_eq!(tool_names(&process).await, ["docs_write"]);
    let warnings = [
        "`delte_*` in `deny_tools` matches no tool",
        "`docs_*` in `allow_tools` matches no tool under the server's own names",
    ];
    assert_eq!(status.warnings, warnings);
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_is_only_for_an_apps_view_never_reaches_the_model() {
    let visible_to =
        |name, callers| Tool::named(name).with("_meta", json!({"ui": {"visibility": callers}}));
    let tools = [
        visible_to("cart_pay", json!(["app"])),
        visible_to("cart_show", json!(["app", "model"])),
    ];
    let scene = Scene::with(Shape::Http, |server| server.tools(tools)).await;
    let process = scene.ready().await;
    let (all, search) = (process.toolset(), process.toolset().with_search());

    let shown = [
        json!(all.definitions().await.unwrap()).to_string(),
        search
            .call("mcp_search_tools", json!({"query": "cart"}))
            .await
            .text(),
    ];
    let refusals = [
        all.call("docs_cart_pay", json!({})).await,
        search
            .call("mcp_call_tool", json!({"name": "docs_cart_pay"}))
            .await,
    ];

    for text in shown {
        assert!(
            text.contains("cart_show") && !text.contains("cart_pay"),
            "{text}"
        );
    }
    assert!(refusals.iter().all(|result| result.is_error()));
    assert!(scene.server.runs().is_empty());
    assert_eq!(call(&process, "cart_pay").await.unwrap().text(), "cart_pay");
}
