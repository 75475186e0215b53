//! A small fixed set of tools in place of every schema.

use mcpkeep::Toolset;
use mcpkeep_testkit::Tool;
use serde_json::{Value, json};

use super::stage::*;

async fn search(model: &Toolset, query: &str) -> Value {
    data(
        &model
            .call("mcp_search_tools", json!({"query": query}))
            .await,
    )["tools"]
        .take()
}

async fn crowded() -> (Stage, Toolset) {
    let stage = Stage::new().await;
    let filler =
        (0..300).map(|n| Tool::named(&format!("widget_{n}")).description("Handles a widget"));
    stage.notes.set_tools(filler.chain([
        Tool::echo(),
        Tool::mirror(),
        Tool::named("archive_page"),
        Tool::named("share").description("Invites a colleague"),
        Tool::named("remind").properties(json!({"timezone": {"type": "string"}})),
    ]));
    let model = stage.toolset().with_search();
    stage.reconcile(stage.set(&["notes"])).await.unwrap();
    (stage, model)
}

#[tokio::test(start_paused = true)]
async fn search_mode_offers_a_fixed_set_in_place_of_hundreds_of_schemas() {
    let (stage, model) = crowded().await;
    let fingerprint = model.fingerprint().await.unwrap();

    stage.apply(&["notes", "more"]).await;

    let fixed = [
        "mcp_list_servers",
        "mcp_force_reconnect",
        "mcp_search_tools",
        "mcp_call_tool",
    ];
    assert_eq!(offered(&model).await, fixed);
    assert_eq!(model.fingerprint().await.unwrap(), fingerprint);
    assert_has(&model.instructions().await.unwrap(), &fixed[2..]);
}

#[tokio::test(start_paused = true)]
async fn a_search_ranks_names_descriptions_and_parameters_and_takes_exact_names() {
    let (_stage, model) = crowded().await;
    for (query, best) in [
        ("archive a page", "notes_archive_page"),
        ("invite colleagues", "notes_share"),
        ("timezone", "notes_remind"),
        ("notes_widget_217", "notes_widget_217"),
        ("widget_42", "notes_widget_42"),
    ] {
        assert_eq!(search(&model, query).await[0]["name"], best, "{query}");
    }
    assert_eq!(each(&search(&model, "widget").await, "name").len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_search_gives_full_schemas_of_the_tools_that_there_are_now() {
    let (stage, model) = crowded().await;
    let found = search(&model, "remind").await;
    assert_eq!(
        found[0]["inputSchema"]["properties"],
        json!({"timezone": {"type": "string"}})
    );

    stage.apply(&["renamed"]).await;

    assert_eq!(search(&model, "remind").await[0]["name"], "renamed_remind");
}

#[tokio::test(start_paused = true)]
async fn faithful_relay_mcp_call_tool_passes_arguments_and_results_unchanged() {
    let (_stage, model) = crowded().await;
    let arguments = r#"{"z":123456789012345678901234567890,"a":null}"#;

    // Models also send an object inside a string.
    for sent in [arguments.to_owned(), json!(arguments).to_string()] {
        let call = format!(r#"{{"name":"notes_mirror","arguments":{sent}}}"#);
        let result = model
            .call("mcp_call_tool", call.parse::<mcpkeep::Json>().unwrap())
            .await;
        assert_has(result.json().as_str(), &[arguments]);
    }
}

#[tokio::test(start_paused = true)]
async fn mcp_call_tool_refuses_itself_an_unknown_name_and_arguments_that_are_no_object() {
    let (_stage, model) = crowded().await;
    for (call, why) in [
        (json!({"name": "mcp_call_tool"}), "invalid_arguments"),
        (
            json!({"name": "notes_echo", "arguments": [1]}),
            "invalid_arguments",
        ),
        (
            json!({"name": "notes_echo", "text": "hi"}),
            "in `arguments`",
        ),
        (json!({"name": "notes_ehco"}), "did you mean `notes_echo`"),
        (json!({"name": "mcp_enable_server"}), "unknown_tool"),
    ] {
        assert_refused(&model.call("mcp_call_tool", call).await, &[why]);
    }
}

#[tokio::test(start_paused = true)]
async fn policy_and_tool_switches_apply_to_both_search_and_call() {
    let (stage, model) = crowded().await;
    assert_eq!(search(&model, "share").await[0]["name"], "notes_share");
    stage
        .set_tool_enabled("notes", "echo", false)
        .await
        .unwrap();
    let policy = json!({"allow_tools": ["echo", "share", "widget_*"], "deny_tools": ["share"]});
    stage.turn(stage.notes_with(policy)).await;

    for name in ["notes_share", "notes_remind", "notes_echo"] {
        assert!(!each(&search(&model, name).await, "name").contains(&name.to_owned()));
        assert_refused(
            &model.call("mcp_call_tool", json!({"name": name})).await,
            &["tool_denied"],
        );
    }
    assert!(stage.notes.runs().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_search_names_the_servers_whose_tools_it_could_not_see() {
    let stage = Stage::new().await;
    stage.apply(&["notes", "docs"]).await;
    let model = stage.toolset().with_search();
    let search = async || {
        model
            .call("mcp_search_tools", json!({"query": "echo"}))
            .await
    };

    let before = search().await.text();
    assert_has(
        &before,
        &["searched: docs (needs_auth).", "mcp_force_reconnect"],
    );
    let link = link_in(&run(&model, "mcp_force_reconnect", "docs").await);
    stage.sign_in(&link).await;

    let after = data(&search().await);
    assert_eq!(each(&after["tools"], "name").len(), 2);
    assert!(after.get("note").is_none(), "{after}");
}
