//! Managed servers, against an author who is no admin.

use mcpkeep::{Agent, Author, Code, ReconcileOptions};
use mcpkeep_testkit::Tool;
use serde_json::json;

use super::stage::*;

/// A stage with `notes` managed and pinned, and a caller's and an admin's handles on it.
async fn managed() -> (Stage, Agent, Agent) {
    let stage = Stage::new().await;
    stage
        .turn(stage.notes_with(json!({"managed": true, "pin_tools": true})))
        .await;
    let mut admin = Author::default();
    admin.is_admin = true;
    let (caller, admin) = (
        stage.on_behalf_of(Author::default()),
        stage.on_behalf_of(admin),
    );
    (stage, caller, admin)
}

#[tokio::test(start_paused = true)]
async fn a_reconcile_leaves_a_managed_server_alone_and_its_name_is_a_clash_even_with_prune() {
    for prune in [false, true] {
        let (stage, caller, admin) = managed().await;
        let mut options = ReconcileOptions::default();
        options.prune = prune;

        caller
            .reconcile_with(stage.set(&["own"]), options)
            .await
            .unwrap();
        let clash = caller
            .reconcile_with(stage.set(&["notes"]), options)
            .await
            .unwrap_err();

        assert_eq!(clash.code(), Code::NotAllowed);
        assert_has(clash.message(), &["`notes`: it is managed"]);
        assert_eq!(servers(&stage).await, ["notes", "own"]);
        admin
            .reconcile_with(stage.set(&["own"]), options)
            .await
            .unwrap();
        assert_eq!(servers(&stage).await, ["own"]);
    }
}

#[tokio::test(start_paused = true)]
async fn deleting_an_agent_with_a_managed_server_is_refused_whole() {
    let (stage, caller, admin) = managed().await;
    caller.reconcile(stage.set(&["own"])).await.unwrap();

    assert_eq!(caller.delete().await.unwrap_err().code(), Code::NotAllowed);

    assert_eq!(
        names(&admin.delete().await.unwrap().removed),
        ["notes", "own"]
    );
}

#[tokio::test(start_paused = true)]
async fn only_an_admin_approves_or_switches_a_managed_servers_tools() {
    let (stage, caller, admin) = managed().await;
    stage.notes.add_tool(Tool::named("extra"));
    stage.reconnect("notes").await.unwrap();
    let fingerprint = caller.pending_tools("notes").await.unwrap().fingerprint;

    for (agent, refusal, offered) in [
        (caller, Some(Code::NotAllowed), "notes_echo"),
        (admin, None, "notes_extra"),
    ] {
        let approved = agent.approve("notes", &fingerprint).await;
        let switched = agent.set_tool_enabled("notes", "echo", false).await;

        assert_eq!(
            [approved, switched].map(|done| done.err().map(|error| error.code())),
            [refusal; 2]
        );
        assert_eq!(tools(&stage).await, [offered]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_catalog_entry_stays_the_operators_on_whoevers_behalf_the_model_runs() {
    let stage = Stage::new().await;
    let caller = stage.on_behalf_of(Author::default());

    enable(&caller.toolset().with_catalog(stage.catalog()), "notes").await;

    assert!(stage.spec("notes").await.unwrap().trusted);
}
