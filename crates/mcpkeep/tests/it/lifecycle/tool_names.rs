//! Exposed names, names that are not known, and tools that cannot be offered.

use std::collections::BTreeSet;

use mcpkeep::Code;
use mcpkeep_testkit::Tool;
use serde_json::json;

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn odd_names_are_exposed_as_valid_distinct_ones_that_reach_their_own_tool() {
    let long = "x".repeat(100);
    let longer = format!("{long}y");
    let odd = ["a.b", "a_b", "a b", "A_B", "日本語", "_", &long, &longer];
    for shape in [Shape::Http, Shape::StatelessHttp] {
        let scene = Scene::with(shape, |server| server.tools(odd.map(Tool::named))).await;
        let process = scene.world.open().await;
        for name in ["My Docs", "7zip"] {
            assert_ready(&process.add(name, scene.spec.clone()).await.unwrap());
        }

        let restored = scene.world.open().await;
        let exposed: BTreeSet<_> = tool_names(&process).await.into_iter().collect();
        assert_eq!(exposed.len(), 2 * odd.len());
        assert!(exposed.contains("my-docs_a_b"));
        for tool in process.tools().await.unwrap() {
            let name = tool.name();
            assert!(name.len() <= 48 && name.as_bytes()[0].is_ascii_alphabetic());
            assert!(
                name.chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
            );
            let ran = restored.call(name, json!({})).await.unwrap();
            assert_eq!(ran.text(), tool.original_name());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_never_moves_to_another_tool() {
    let scene = Scene::with(Shape::Http, |server| server.tools([Tool::named("a.b")])).await;
    let process = scene.ready().await;
    let dotted = tool_names(&process).await.remove(0);

    scene.server.set_tools(["a_b", "a/b"].map(Tool::named));
    pass(SECOND).await;

    fails_with(Code::UnknownTool, process.call(&dotted, json!({})).await);
    assert!(scene.server.runs().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_mistyped_name_gets_the_nearest_one() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.ready().await;
    let none = || json!({});
    let mistakes = [
        (process.call("docs_ecko", none()).await, "docs_echo"),
        (process.call("dcs_echo", none()).await, "docs_echo"),
        (process.call_tool("docs", "ecko", none()).await, "echo"),
        (process.call_tool("doc", "echo", none()).await, "docs"),
    ];

    for (result, nearest) in mistakes {
        let wanted = format!("did you mean `{nearest}`?");
        assert_eq!(result.unwrap_err().hint(), Some(&*wanted));
    }
    for nonsense in ["", "_", "echo", "\u{1b}[2J_x"] {
        let error = fails_with(Code::UnknownTool, process.call(nonsense, none()).await);
        assert!(!error.message().contains('\u{1b}'));
    }
}

#[tokio::test(start_paused = true)]
async fn a_malformed_tool_is_withheld_alone_and_says_why() {
    let broken = Tool::raw(r#"{"name":"broken","inputSchema":"none"}"#);
    let scene = Scene::with(Shape::Http, |server| server.tool(broken)).await;

    for process in [scene.ready().await, scene.world.open().await] {
        let status = process.status(NAME).await.unwrap();
        assert_eq!((status.tool_count, status.withheld.len()), (1, 1));
        let withheld = &status.withheld[0];
        assert_eq!(withheld.name, "broken");
        assert!(withheld.reason.contains("inputSchema"), "{withheld:?}");

        let error = fails_with(Code::UnknownTool, call(&process, "broken").await);
        assert!(error.message().contains(&withheld.reason));
        assert_echoes(&process).await;
    }
}
