//! The toolset for a model loop, and the two tools that it always has.

use mcpkeep::ElicitationAnswer::{Accept, Decline};
use mcpkeep::hint::Worded;
use mcpkeep::protocol::ModelReader;
use serde_json::json;

use super::stage::*;

const ALWAYS: [&str; 2] = ["mcp_list_servers", "mcp_force_reconnect"];

#[tokio::test(start_paused = true)]
async fn one_toolset_gives_definitions_instructions_and_calls() {
    let stage = Stage::new().await;
    stage
        .notes
        .reconfigure(|server| server.instructions("Keep notes short."));
    let model = stage.toolset();
    assert_eq!(offered(&model).await, ALWAYS);

    stage.apply(&["notes"]).await;

    assert_eq!(offered(&model).await, [ALWAYS[0], ALWAYS[1], "notes_echo"]);
    assert_has(
        &model.instructions().await.unwrap(),
        &["`notes`", "\n> Keep notes short."],
    );
    assert_eq!(
        model.call("notes_echo", json!({"text": "hi"})).await.text(),
        "hi"
    );
}

#[tokio::test(start_paused = true)]
async fn the_catalogs_tools_come_only_with_a_catalog_and_no_definition_names_a_server() {
    let stage = Stage::new().await;
    stage.apply(&["docs"]).await;
    let catalogs = [
        "mcp_search_servers",
        "mcp_enable_server",
        "mcp_disable_server",
        "mcp_reset_auth",
    ];

    let expected = [
        &ALWAYS[..],
        &catalogs,
        &["mcp_search_tools", "mcp_call_tool"],
    ]
    .concat();
    assert_eq!(offered(&stage.model()).await, expected);
    assert!(
        !json!(stage.model().definitions().await.unwrap())
            .to_string()
            .contains("docs")
    );
    for tool in catalogs {
        assert_refused(
            &run(&stage.toolset(), tool, "notes").await,
            &["unknown_tool"],
        );
    }
}

#[tokio::test(start_paused = true)]
async fn bad_arguments_are_an_error_result_that_names_what_is_needed() {
    let stage = Stage::new().await;
    for arguments in [json!({}), json!({"server": 7}), json!("notes"), json!(null)] {
        let result = stage.toolset().call("mcp_force_reconnect", arguments).await;
        assert_refused(&result, &["needs the string `server`"]);
    }
}

#[tokio::test(start_paused = true)]
async fn truthful_status_mcp_list_servers_gives_the_current_servers_at_each_call() {
    let stage = Stage::new().await;
    let model = stage.toolset();
    for (names, states) in [
        (&["docs", "notes"][..], &["needs_auth", "ready"][..]),
        (&["new"], &["ready"]),
    ] {
        stage.reconcile(stage.set(names)).await.unwrap();

        let listed = data(&model.call("mcp_list_servers", json!({})).await);

        assert_eq!(each(&listed["servers"], "state"), states);
        let statuses = stage.statuses().await.unwrap().worded(&ModelReader);
        assert_eq!(listed["servers"], json!(statuses));
    }
}

#[tokio::test(start_paused = true)]
async fn convergence_a_server_that_hangs_does_not_hold_up_mcp_list_servers() {
    let stage = Stage::new().await;
    stage.docs.intercept(|_| true).hold();
    stage
        .reconcile(stage.set(&["docs", "notes"]))
        .await
        .unwrap();

    let listed = data(&stage.toolset().call("mcp_list_servers", json!({})).await);

    assert_eq!(each(&listed["servers"], "state"), ["connecting", "ready"]);
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_mcp_force_reconnect_is_a_real_attempt_and_says_what_came_of_it() {
    let stage = Stage::new().await;
    let model = stage.toolset();
    stage
        .world
        .open()
        .await
        .reconcile(stage.set(&["notes"]))
        .await
        .unwrap();
    let reconnect = || run(&model, "mcp_force_reconnect", "notes");
    assert_outcome(&reconnect().await, "connected", &["`notes_`"]);

    stage.notes.stop().await;
    assert_outcome(&reconnect().await, "failed", &["retrying", "try again"]);

    stage.notes.start().await;
    assert_outcome(&reconnect().await, "connected", &[]);
}

#[tokio::test(start_paused = true)]
async fn a_call_gets_the_link_as_text_and_the_same_call_works_after_the_sign_in() {
    let stage = Stage::new().await;
    stage.apply(&["docs"]).await;
    let model = stage.toolset();
    let call = || model.call("docs_echo", json!({"text": "hi"}));

    let link = link_in(&run(&model, "mcp_force_reconnect", "docs").await);
    assert_refused(&call().await, &[&link, "repeat the call"]);
    stage.sign_in(&link).await;

    assert_eq!(call().await.text(), "hi");
}

#[tokio::test(start_paused = true)]
async fn mcp_force_reconnect_also_asks_the_handler_and_reports_a_decline() {
    let (stage, mut person) = Stage::with_person().await;
    stage.apply(&["docs"]).await;
    let model = stage.toolset();

    for (answer, outcome) in [(Decline, "declined"), (Accept(None), "sign_in_needed")] {
        let reconnect = run(&model, "mcp_force_reconnect", "docs");
        let (result, link) = tokio::join!(reconnect, person.answers(answer));
        assert_outcome(&result, outcome, &[&link]);
    }
}
