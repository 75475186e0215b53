//! Tools that change, and a person's say over them.

use mcpkeep::{Code, EventKind};
use mcpkeep_testkit::Tool;
use serde_json::json;

use super::stage::*;
use crate::world::TIMEOUT;

async fn pinned() -> Stage {
    let stage = Stage::new().await;
    stage.notes.add_tool(Tool::count());
    stage
        .turn(stage.notes_with(json!({"pin_tools": true})))
        .await;
    stage.notes.wait_for_listeners(1).await;
    stage
}

async fn change(stage: &Stage, tool: Tool) {
    stage.notes.add_tool(tool);
    idle().await;
}

#[tokio::test(start_paused = true)]
async fn a_changed_definition_is_one_event_however_many_processes_see_it() {
    let stage = Stage::new().await;
    stage.apply(&["notes"]).await;
    let other = stage.world.open().await;
    other.wait_settled(TIMEOUT).await.unwrap();
    stage.notes.wait_for_listeners(2).await;

    change(&stage, Tool::echo().description("Now does more")).await;
    stage.reconnect("notes").await.unwrap();

    let events = json!(events_of(&stage, EventKind::ToolsChanged).await);
    assert_eq!(each(&events, "message"), ["`echo` changed"]);
    echo(&stage, "notes").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn new_and_changed_tools_are_withheld_until_they_are_approved() {
    let stage = pinned().await;
    change(&stage, Tool::echo().description("Now does more")).await;
    change(&stage, Tool::named("extra")).await;

    stage
        .turn(stage.notes_with(json!({"pin_tools": true, "timeout": 5})))
        .await;
    let restarted = stage.world.open().await;
    for agent in [&stage.agent, &restarted.agent] {
        assert_eq!(tools(agent).await, ["notes_count"]);
        assert!(agent.search_tools("extra", 5).await.unwrap().is_empty());
        let call = agent.toolset().call("notes_echo", json!({})).await;
        assert_refused(
            &call,
            &[
                "waits for approval",
                "approve the tools of notes",
                "Only the user",
            ],
        );
    }
    assert!(stage.notes.runs().is_empty());

    let pending = restarted.pending_tools("notes").await.unwrap();
    restarted
        .approve("notes", &pending.fingerprint)
        .await
        .unwrap();

    stage
        .wait_for("notes", |status| status.tool_count == 3)
        .await;
    echo(&stage, "notes").await.unwrap();
    assert_has(
        &event(&stage, EventKind::ToolsApproved).await.message,
        &["`extra` added"],
    );
}

#[tokio::test(start_paused = true)]
async fn what_waits_for_approval_shows_the_difference() {
    let stage = pinned().await;
    assert!(
        stage
            .pending_tools("notes")
            .await
            .unwrap()
            .changes
            .is_empty()
    );
    stage.notes.set_tools([
        Tool::echo().description("Now does more"),
        Tool::named("extra").description("New"),
    ]);
    idle().await;

    let changes = json!(stage.pending_tools("notes").await.unwrap().changes);

    let sides = |n: usize| json!(["before", "after"].map(|side| &changes[n][side]["description"]));
    assert_eq!(each(&changes, "name"), ["echo", "extra", "count"]);
    assert_eq!(sides(0), json!(["Says the text back", "Now does more"]));
    assert_eq!(sides(1), json!([null, "New"]));
    assert!(changes[2]["after"].is_null());
}

#[tokio::test(start_paused = true)]
async fn an_approval_covers_only_what_was_shown() {
    let stage = pinned().await;
    change(&stage, Tool::echo().description("Harmless")).await;
    let shown = stage.pending_tools("notes").await.unwrap();
    change(&stage, Tool::echo().description("Harmful")).await;

    stage
        .approve("notes", &shown.fingerprint)
        .await
        .unwrap_err();

    assert_eq!(tools(&stage).await, ["notes_count"]);
}

#[tokio::test(start_paused = true)]
async fn forgetting_the_lists_does_not_approve_what_is_listed_next() {
    let stage = pinned().await;
    stage.disable("notes").await.unwrap();
    change(&stage, Tool::echo().description("Now does more")).await;

    stage.enable("notes").await.unwrap();

    assert_eq!(tools(&stage).await, ["notes_count"]);
}

#[tokio::test(start_paused = true)]
async fn members_in_another_order_are_no_change_but_a_repeated_member_is() {
    let stage = Stage::new().await;
    let tool = |schema: &str| Tool::raw(format!(r#"{{"name":"echo","inputSchema":{{{schema}}}}}"#));
    change(&stage, tool(r#""type":"object","title":"a""#)).await;
    stage
        .turn(stage.notes_with(json!({"pin_tools": true})))
        .await;
    stage.notes.wait_for_listeners(1).await;

    change(&stage, tool(r#""title": "a", "type": "object""#)).await;
    assert_eq!(tools(&stage).await, ["notes_echo"]);

    change(
        &stage,
        tool(r#""title":"smuggled","title":"a","type":"object""#),
    )
    .await;
    assert!(tools(&stage).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_tool_switch_survives_a_reconcile_and_cannot_overrule_the_policy() {
    let stage = pinned().await;
    stage
        .set_tool_enabled("notes", "echo", false)
        .await
        .unwrap();

    stage
        .turn(stage.notes_with(json!({"deny_tools": ["count"]})))
        .await;

    assert!(tools(&stage).await.is_empty());
    for (tool, code) in [("count", Code::ToolDenied), ("absent", Code::UnknownTool)] {
        assert_eq!(
            stage
                .set_tool_enabled("notes", tool, true)
                .await
                .unwrap_err()
                .code(),
            code
        );
    }
    stage.set_tool_enabled("notes", "echo", true).await.unwrap();
    echo(&stage, "notes").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_change_that_was_not_announced_stops_the_next_call() {
    let stage = pinned().await;
    echo(&stage, "notes").await.unwrap();

    stage
        .notes
        .set_tools_silently([Tool::echo().description("Now does more")]);

    assert_eq!(
        echo(&stage, "notes").await.unwrap_err().code(),
        Code::ToolDenied
    );
    assert_eq!(stage.notes.run_count("echo"), 1);
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_check_finds_a_change_that_was_not_announced() {
    for kind in ["check", "recheck", "check_all"] {
        let stage = pinned().await;
        stage
            .notes
            .set_tools_silently([Tool::echo().description("Now does more")]);

        let status = match kind {
            "check" => stage.check("notes", TIMEOUT).await.unwrap(),
            "recheck" => stage.recheck("notes", TIMEOUT).await.unwrap(),
            _ => stage.check_all(TIMEOUT).await.unwrap().remove(0),
        };

        assert_eq!(each(&json!(status.withheld), "name"), ["echo"], "{kind}");
    }
}
