//! Making the applied servers equal to a desired set.

use mcpkeep::NoticeKind::{Attached, Detached, Replaced};
use mcpkeep::{Code, EventKind, ReconcileOptions, ServerSet, Source};
use mcpkeep_testkit::{Reply, Request, StoreCall, TestServer, Tool};
use serde_json::json;

use super::stage::*;
use crate::world::{World, spec};

#[tokio::test(start_paused = true)]
async fn new_servers_connect_changed_ones_are_replaced_and_absent_ones_detach() {
    let stage = Stage::new().await;
    let other = TestServer::builder().tools([Tool::count()]);
    let other = stage.world.server("other", other).await;
    stage.apply(&["gone", "moved", "same"]).await;
    let cursor = stage.notices(0).await.unwrap().last().unwrap().id;

    let desired = [
        ("moved", &other),
        ("new", &stage.notes),
        ("same", &stage.notes),
    ];
    let desired = desired.map(|(name, server)| (name, spec(server)));
    let done = stage.reconcile(desired).await.unwrap();

    let changes = [&done.added, &done.changed, &done.removed].map(|list| names(list));
    assert_eq!(changes, [["new"], ["moved"], ["gone"]]);
    stage.wait_for_state("new", "ready").await;
    stage.wait_for_state("moved", "ready").await;
    assert_eq!(
        tools(&stage).await,
        ["moved_count", "new_echo", "same_echo"]
    );
    let notices = stage.notices(cursor).await.unwrap();
    let notices: Vec<_> = notices
        .iter()
        .map(|n| (n.kind, n.server.as_str()))
        .collect();
    assert_eq!(
        notices,
        [(Detached, "gone"), (Attached, "new"), (Replaced, "moved")]
    );
}

#[tokio::test(start_paused = true)]
async fn it_is_one_transaction_and_does_not_wait_for_connections() {
    let stage = Stage::new().await;
    stage.apply(&["old"]).await;
    let stall = stage.notes.intercept(|_| true).hold();
    let writes = || stage.store.count(|call| call.writes("server"));
    let before = writes();

    let done = stage.reconcile(stage.set(&["a", "b"])).await.unwrap();

    assert_eq!(writes(), before + 1);
    assert_eq!(each(&json!(done.servers), "state"), ["connecting"; 2]);
    stall.release();
    stage.wait_for_state("a", "ready").await;
}

#[tokio::test(start_paused = true)]
async fn an_unchanged_set_writes_nothing_and_sends_nothing() {
    let stage = Stage::new().await;
    stage.apply(&["docs", "notes"]).await;
    idle().await;
    let activity = || {
        let requests = stage.notes.requests().len() + stage.docs.requests().len();
        (stage.store.count(StoreCall::is_commit), requests)
    };
    let before = activity();

    for _ in 0..3 {
        stage.apply(&["docs", "notes"]).await;
    }

    idle().await;
    assert_eq!(activity(), before);
}

#[tokio::test(start_paused = true)]
async fn a_change_of_tool_policy_or_time_outs_keeps_the_connection_and_makes_no_notice() {
    let stage = Stage::new().await;
    stage.notes.add_tool(Tool::gate());
    stage.apply(&["notes"]).await;

    let options = json!({"deny_tools": ["echo"], "timeout": 2, "startup_timeout": 9});
    stage.turn(stage.notes_with(options)).await;

    assert_eq!(tools(&stage).await, ["notes_gate"]);
    assert_eq!(
        echo(&stage, "notes").await.unwrap_err().code(),
        Code::ToolDenied
    );
    let stuck = stage.call("notes_gate", json!({}));
    let ended = tokio::time::timeout(std::time::Duration::from_secs(60), stuck).await;
    assert_eq!(ended.unwrap().unwrap_err().code(), Code::OutcomeUnknown);
    assert_eq!(stage.notes.rpcs("initialize").len(), 1);
    assert_eq!(told(&stage).await, [Attached]);
}

#[tokio::test(start_paused = true)]
async fn a_bearer_token_that_rotates_each_turn_keeps_the_connection_and_makes_no_notice() {
    let stage = Stage::new().await;
    let mut fingerprints = Vec::new();
    for turn in 0..10 {
        let token = format!("token-{turn}");
        stage
            .notes
            .reconfigure(|server| server.unprotected().bearer_token(&token));
        let headers = json!({"headers": {"Authorization": format!("Bearer {token}")}});
        stage.turn(stage.notes_with(headers)).await;

        echo(&stage, "notes").await.unwrap();
        let call = stage.notes.runs().pop().unwrap().request;
        assert_eq!(call.bearer(), Some(token.as_str()));
        fingerprints.push(stage.toolset().fingerprint().await.unwrap());
        idle().await;
    }
    fingerprints.dedup();
    assert_eq!(
        (stage.notes.rpcs("initialize").len(), fingerprints.len()),
        (1, 1)
    );
    assert_eq!(told(&stage).await, [Attached]);
    assert_eq!(events_of(&stage, EventKind::Changed).await, []);
}

#[tokio::test(start_paused = true)]
async fn nobody_is_surprised_by_new_links_when_a_header_rotates_during_a_sign_in() {
    let stage = Stage::new().await;
    for turn in 0..3 {
        let traced = spec(&stage.docs).with_header("X-Trace", format!("turn-{turn}"));
        stage.turn([("docs", traced)]).await;
        stage.let_pass(LINK_LIFE).await;
    }
    assert_eq!(events_of(&stage, EventKind::SignInStarted).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn convergence_a_corrected_header_ends_the_need_for_a_sign_in() {
    let stage = Stage::new().await;
    let is_wrong = |request: &Request| request.header("x-key") != Some("right");
    stage.notes.intercept(is_wrong).reply(Reply::status(401));

    for (key, state) in [("wrong", "needs_auth"), ("right", "ready")] {
        stage
            .turn(stage.notes_with(json!({"headers": {"X-Key": key}})))
            .await;
        assert_eq!(stage.status("notes").await.unwrap().state.as_str(), state);
    }

    let elsewhere = stage.world.open().await.status("notes").await.unwrap();
    assert_eq!(elsewhere.state.as_str(), "idle");
}

#[tokio::test(start_paused = true)]
async fn deleting_an_agent_detaches_every_server_and_keeps_the_grants() {
    let stage = Stage::new().await;
    stage.apply_signed_in().await;
    stage.add("mine", spec(&stage.notes)).await.unwrap();
    enable(&stage.model(), "notes").await;

    let done = stage.delete().await.unwrap();

    assert_eq!(names(&done.removed), ["docs", "mine", "notes"]);
    stage.let_pass(29 * DAY).await;
    stage.apply(&["docs"]).await;
    echo(&stage, "docs").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn manual_and_catalog_servers_are_left_alone_unless_told_to_prune() {
    let stage = Stage::new().await;
    stage.add("mine", spec(&stage.notes)).await.unwrap();
    enable(&stage.model(), "notes").await;

    stage.apply(&["applied"]).await;
    assert_eq!(servers(&stage).await, ["applied", "mine", "notes"]);

    let mut options = ReconcileOptions::default();
    options.prune = true;
    let done = stage
        .reconcile_with(stage.set(&["mine"]), options)
        .await
        .unwrap();
    assert_eq!(names(&done.removed), ["applied", "notes"]);
    assert_eq!(stage.status("mine").await.unwrap().source, Source::Applied);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_says_what_would_change_and_changes_nothing() {
    let stage = Stage::new().await;
    stage.apply(&["old"]).await;
    let mut options = ReconcileOptions::default();
    options.dry_run = true;

    let plan = stage
        .reconcile_with(stage.set(&["new"]), options)
        .await
        .unwrap();

    assert_eq!(
        [names(&plan.added), names(&plan.removed)],
        [["new"], ["old"]]
    );
    assert_eq!(servers(&*stage.world.open().await).await, ["old"]);
}

#[tokio::test(start_paused = true)]
async fn a_persons_disable_survives_a_reconcile_even_one_that_replaces_the_server() {
    let stage = Stage::new().await;
    stage.apply(&["notes"]).await;
    stage.disable("notes").await.unwrap();

    stage.apply(&["notes"]).await;
    stage.turn([("notes", spec(&stage.docs))]).await;

    assert_eq!(
        stage.status("notes").await.unwrap().state.as_str(),
        "disabled"
    );
    assert!(stage.docs.requests().is_empty());
    assert_eq!(told(&stage).await, [Attached, Detached]);
}

#[tokio::test(start_paused = true)]
async fn removing_an_applied_server_warns_that_the_next_reconcile_may_add_it_again() {
    let stage = Stage::new().await;
    stage.apply(&["notes"]).await;
    stage.add("mine", spec(&stage.notes)).await.unwrap();

    assert_eq!(stage.remove("mine").await.unwrap().warning, None);
    let warning = stage.remove("notes").await.unwrap().warning.unwrap();

    assert_has(&warning, &["next reconcile may add it again"]);
    stage.apply(&["notes"]).await;
    echo(&stage, "notes").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_empty_set_detaches_everything() {
    let stage = Stage::new().await;
    stage.apply(&["docs", "notes"]).await;

    stage
        .turn(ServerSet::from_json(r#"{"mcpServers": {}}"#).unwrap())
        .await;

    assert!(servers(&stage).await.is_empty() && tools(&stage).await.is_empty());
    idle().await;
    for kind in ["server", "agent", "account", "list"] {
        assert!(stage.world.rows(kind).await.is_empty(), "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn two_reconciles_at_once_leave_one_set_and_never_a_mixture() {
    for before in [&[][..], &["shared"]] {
        let stage = Stage::new().await;
        stage.apply(before).await;
        let slow = stage.world.open().await;
        let pause = slow.store.intercept(StoreCall::is_commit).once().hold();

        let (done, ()) = tokio::join!(slow.reconcile(stage.set(&["a", "shared"])), async {
            pause.wait_for_hits(1).await;
            stage.apply(&["b", "shared"]).await;
            pause.release();
        });

        assert_eq!(names(&done.unwrap().removed), ["b"]);
        idle().await;
        for agent in [&stage.agent, &slow.agent] {
            assert_eq!(servers(agent).await, ["a", "shared"]);
        }
        assert_eq!(told(&stage).await, [Attached, Attached, Detached, Attached]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_managers_that_apply_the_same_sets_on_sqlite_tell_of_each_change_once() {
    let stage = Stage::of(World::on_disk().await, |builder| builder).await;
    let other = stage.world.open().await;
    for turn in 0..8 {
        let name = format!("turn-{turn}");
        let theirs = (other.agent.clone(), stage.set(&[&name]));
        let theirs = tokio::spawn(async move { theirs.0.reconcile(theirs.1).await });
        let ours = stage.reconcile(stage.set(&[&name])).await.unwrap();
        let theirs = theirs.await.unwrap().unwrap();

        assert_eq!(ours.added.len() + theirs.added.len(), 1);
        for done in [ours, theirs] {
            assert_eq!(each(&json!(done.servers), "name"), [name.as_str()]);
        }
    }
    assert_eq!(told(&stage).await.len(), 8 + 7);
}
