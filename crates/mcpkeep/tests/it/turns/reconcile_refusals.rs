//! Sets that change nothing, and names that stay gone.

use mcpkeep::{Code, ServerSet};
use mcpkeep_testkit::{StoreCall, wait_until};
use serde_json::json;

use super::stage::*;
use crate::world::spec;

#[tokio::test(start_paused = true)]
async fn a_name_that_clashes_with_a_manual_or_catalog_server_is_an_error_that_says_so() {
    let stage = Stage::new().await;
    stage.add("mine", spec(&stage.notes)).await.unwrap();
    enable(&stage.model(), "notes").await;

    let desired = stage.set(&["mine", "new", "notes"]);
    let error = stage.reconcile(desired).await.unwrap_err();

    assert_eq!(error.code(), Code::ServerExists);
    let reasons = [
        "`mine`",
        "added manually",
        "`notes`",
        "enabled from the catalog",
    ];
    assert_has(error.message(), &reasons);
    assert_eq!(servers(&stage).await, ["mine", "notes"]);
}

#[test]
fn a_missing_set_is_an_error_and_never_an_empty_set() {
    let twice = r#"{"servers": {}, "mcpServers": {}}"#;
    for text in [
        "",
        "null",
        "[]",
        "{}",
        r#"{"mcpServers": null}"#,
        r#"{"servers": []}"#,
        twice,
    ] {
        let error = ServerSet::from_json(text).expect_err(text);
        assert_eq!(error.code(), Code::InvalidInput);
    }
    let folder = tempfile::tempdir().unwrap();
    let error = ServerSet::from_file(&folder.path().join("absent.json")).unwrap_err();
    assert_has(error.message(), &["absent.json"]);
}

#[test]
fn one_spec_is_read_with_the_same_care_as_a_set() {
    let spec = ServerSet::spec_from_json(r#"{"url": "https://notes.test"}"#).unwrap();
    assert_eq!(spec.url.as_deref(), Some("https://notes.test"));
    for text in [
        "SECRET",
        r#""SECRET""#,
        r#"{"headers": "SECRET"}"#,
        r#"{"type": "SECRET"}"#,
    ] {
        let error = ServerSet::spec_from_json(text).unwrap_err();
        assert_eq!(error.code(), Code::InvalidSpec);
        assert!(!error.message().contains("SECRET"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_invalid_set_changes_nothing_and_the_error_names_each_bad_entry_but_no_secret() {
    let stage = Stage::new().await;
    stage.apply(&["notes"]).await;
    let url = stage.notes.url();
    let file = json!({"mcpServers": {
        "good": {"url": url},
        "no-target": {},
        "misspelt": {"url": url, "header": {"Authorization": "SECRET"}},
        "mistyped": {"url": url, "headers": "Bearer SECRET"},
        "scheme": {"url": "ftp://notes.test/?key=SECRET"},
        "untrusted": {"command": "tool"},
        "scalar": "SECRET",
        "a/b": {"url": url},
        "https://notes.test/?key=SECRET": {"url": url},
        "Twin": {"url": url},
        "twin": {"url": url},
    }});
    let desired = ServerSet::from_json(&file.to_string()).unwrap();
    idle().await;
    let commits = stage.store.count(StoreCall::is_commit);

    let error = stage.reconcile(desired).await.unwrap_err();

    let bad = [
        "no-target",
        "misspelt",
        "mistyped",
        "scheme",
        "untrusted",
        "scalar",
        "a/b",
        "twin",
    ];
    for name in bad {
        assert_has(error.message(), &[&format!("`{name}`: ")]);
    }
    let message = error.message();
    assert!(
        !message.contains("SECRET") && !message.contains("`good`"),
        "{message}"
    );
    assert_eq!(stage.store.count(StoreCall::is_commit), commits);
    echo(&stage, "notes").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_for_calls_and_mcp_force_reconnect_in_every_process() {
    let stage = Stage::new().await;
    stage.apply(&["notes"]).await;
    let other = stage.world.open().await;
    echo(&other, "notes").await.unwrap();
    let models = [stage.toolset(), other.toolset()];

    stage.apply(&[]).await;

    for (agent, model) in [&stage.agent, &other.agent].into_iter().zip(models) {
        let reconnect = run(&model, "mcp_force_reconnect", "notes").await;
        assert_refused(&reconnect, &["unknown_server"]);
        assert_refused(
            &model.call("notes_echo", json!({})).await,
            &["unknown_tool"],
        );
        let call = agent.call_tool("notes", "echo", json!({})).await;
        assert_eq!(call.unwrap_err().code(), Code::UnknownServer);
    }
    assert_eq!(stage.notes.run_count("echo"), 1);
    wait_until("both MCP sessions to end", || stage.notes.sessions() == 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_call_to_a_detached_server_is_not_steered_to_another_servers_tool() {
    let stage = Stage::new().await;
    stage.apply(&["work", "home"]).await;

    stage.apply(&["home"]).await;

    let result = stage.toolset().call("work_echo", json!({})).await;
    assert_refused(&result, &["no server with that prefix is attached"]);
    assert!(!result.text().contains("home_echo"), "{result:?}");
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_when_a_connect_or_a_sign_in_ends_after_the_detach() {
    let stage = Stage::new().await;
    stage.apply(&["docs"]).await;
    let callback = stage.world.browser().approve(&stage.link().await).await;
    let listing = stage.notes.intercept_rpc("tools/list").hold_reply();
    stage
        .reconcile(stage.set(&["docs", "notes"]))
        .await
        .unwrap();
    listing.wait_for_hits(1).await;

    stage.apply(&[]).await;
    listing.release();
    stage.tenant.complete_sign_in(&callback).await.unwrap_err();

    idle().await;
    assert!(servers(&stage).await.is_empty() && stage.world.rows("server").await.is_empty());
    assert_eq!(stage.issuer.counters().exchanges, 0);
}

#[tokio::test(start_paused = true)]
async fn a_detached_servers_grant_is_kept_so_attaching_it_again_needs_no_sign_in() {
    let stage = Stage::new().await;
    stage.apply_signed_in().await;

    // Each detach starts the thirty days anew.
    for _ in 0..2 {
        stage.apply(&[]).await;
        stage.let_pass(29 * DAY).await;
        stage.apply(&["docs"]).await;
        stage.let_pass(2 * DAY).await;
        echo(&stage, "docs").await.unwrap();
    }

    let counters = stage.issuer.counters();
    assert_eq!((counters.approvals, counters.revocations), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn after_thirty_days_a_detached_servers_grant_is_revoked_and_deleted() {
    let stage = Stage::new().await;
    stage.apply_signed_in().await;
    stage.apply(&[]).await;

    stage.let_pass(30 * DAY).await;

    assert!(stage.issuer.counters().revocations > 0);
    assert_eq!(stage.world.unsealed().await, "");
}

#[tokio::test(start_paused = true)]
async fn the_thirty_days_count_even_if_no_process_saw_them_end() {
    let stage = Stage::new().await;
    stage.apply_signed_in().await;
    stage.apply(&[]).await;

    stage.world.clock.advance(31 * DAY);
    stage.apply(&["docs"]).await;

    stage.sign_in(&stage.link().await).await;
    idle().await;
    echo(&stage, "docs").await.unwrap();
}
