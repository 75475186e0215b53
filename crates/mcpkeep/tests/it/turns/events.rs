//! What people are told, watching, and pruning both logs.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use mcpkeep::EventKind::*;
use mcpkeep::{Code, Result, Update};
use mcpkeep_testkit::{Reply, StoreCall};
use serde_json::json;

use super::stage::*;
use crate::world::{TIMEOUT, spec};

/// Reads on until an update is wanted.
async fn until(watch: &mut BoxStream<'_, Result<Update>>, wanted: impl Fn(&Update) -> bool) {
    let reading = async { while !wanted(&watch.next().await.unwrap().unwrap()) {} };
    tokio::time::timeout(TIMEOUT, reading).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_state_change_is_an_event_that_names_its_process_and_a_long_outage_is_one() {
    let stage = Stage::new().await;
    let outage = stage.notes.intercept(|_| true).reply(Reply::status(503));
    stage.apply(&["notes"]).await;
    outage.wait_for_hits(6).await;
    outage.release();
    idle().await;

    let events = events_of(&stage, State).await;

    assert_eq!(each(&json!(events), "state"), ["retrying", "ready"]);
    assert_eq!(events[0].error.as_ref().unwrap().code(), Code::ServerError);
    assert!(
        events[0]
            .process
            .starts_with(&format!("{}-", std::process::id()))
    );
}

#[tokio::test(start_paused = true)]
async fn sign_ins_started_failed_and_finished_and_refreshes_are_events_with_no_secret() {
    let stage = Stage::new().await;
    stage.apply(&["docs"]).await;
    stage.refuse(&stage.link().await).await;
    stage.login("docs").await.unwrap();
    stage.sign_in(&stage.link().await).await;
    stage.issuer.expire_access_tokens();
    echo(&stage, "docs").await.unwrap();
    idle().await;
    stage.logout("docs").await.unwrap();

    let mut events = stage.events(0).await.unwrap();

    let all = json!(events).to_string();
    assert!(
        stage
            .issuer
            .secrets()
            .iter()
            .all(|secret| !all.contains(secret))
    );
    events.retain(|event| event.kind != State);
    assert!(events.iter().all(|event| event.server == "docs"));
    let kinds: Vec<_> = events.iter().map(|event| event.kind).collect();
    let expected = [
        Added,
        SignInStarted,
        SignInFailed,
        SignInStarted,
        SignInFinished,
        Refreshed,
        SignedOut,
    ];
    assert_eq!(kinds[..expected.len()], expected);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_to_a_token_is_one_event() {
    let stage = Stage::new().await;
    stage
        .notes
        .reconfigure(|server| server.bearer_token("the-token"));
    stage.apply(&["notes"]).await;
    stage.reconnect("notes").await.unwrap();
    stage.set_token("notes", "the-token").await.unwrap();

    let fallbacks = events_of(&stage, TokenFallback).await;

    assert_eq!(fallbacks.len(), 1);
    assert_eq!(
        fallbacks[0].error.as_ref().unwrap().code(),
        Code::OAuthUnavailable
    );
    event(&stage, TokenStored).await;
}

#[tokio::test(start_paused = true)]
async fn a_watch_gives_a_snapshot_and_then_the_changes_of_any_process() {
    let stage = Stage::new().await;
    stage.apply(&["old"]).await;
    idle().await;
    let watcher = stage.world.open().await;
    let mut watch = watcher.watch().await.unwrap();
    let Update::Snapshot(statuses) = watch.next().await.unwrap().unwrap() else {
        panic!("no snapshot");
    };
    assert_eq!(each(&json!(statuses), "name"), ["old"]);

    stage.apply(&["new"]).await;

    let mut seen = Vec::new();
    while let Ok(update) = tokio::time::timeout(TIMEOUT, watch.next()).await {
        seen.push(match update.unwrap().unwrap() {
            Update::Status(status) => format!("{} is {}", status.name, status.state),
            Update::Removed(name) => format!("{name} is gone"),
            Update::Event(event) => format!("{:?} {}", event.kind, event.server),
            other => panic!("{other:?}"),
        });
    }
    seen.sort();
    seen.dedup_by(|a, b| a == b && a == "new is idle");
    assert_eq!(
        seen,
        [
            "Added new",
            "Removed old",
            "State new",
            "new is idle",
            "old is gone"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn live_links_a_watch_sees_a_link_go_when_it_expires() {
    let stage = Stage::new().await;
    stage.apply(&["docs"]).await;
    let mut watch = stage.watch().await.unwrap();

    stage.world.clock.advance(LINK_LIFE);

    until(
        &mut watch,
        |update| matches!(update, Update::Status(s) if s.state.link().is_none()),
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_watch_loses_nothing_to_a_store_fault_and_ends_with_its_manager() {
    let stage = Stage::new().await;
    let mut watch = stage.watch().await.unwrap();
    watch.next().await.unwrap().unwrap();
    stage.apply(&["notes"]).await;

    let fault = stage.store.intercept(|call| call.reads("event")).fail();
    assert_eq!(
        watch.next().await.unwrap().unwrap_err().code(),
        Code::StoreUnavailable
    );
    fault.release();

    until(
        &mut watch,
        |update| matches!(update, Update::Event(e) if e.kind == Added),
    )
    .await;
    stage.manager.shutdown().await;
    let ending = async {
        loop {
            if let Err(error) = watch.next().await.unwrap() {
                return error.code();
            }
        }
    };
    assert_eq!(
        tokio::time::timeout(TIMEOUT, ending).await,
        Ok(Code::Closed)
    );
    assert!(watch.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_watch_neither_shows_another_agents_events_nor_reads_them_over_and_over() {
    let stage = Stage::new().await;
    let mut watch = stage.watch().await.unwrap();
    watch.next().await.unwrap().unwrap();
    let sibling = stage.tenant.agent("sibling").unwrap();
    sibling.add("notes", spec(&stage.notes)).await.unwrap();

    let waiting = tokio::time::timeout(Duration::from_secs(30), watch.next()).await;

    assert!(waiting.is_err(), "{waiting:?}");
    let last_scan = stage
        .store
        .calls()
        .into_iter()
        .rev()
        .find_map(|call| match call {
            StoreCall::Scan(scan) if scan.kind == "event" && scan.tenant.is_some() => Some(scan),
            _ => None,
        });
    let read_again = stage.world.store.scan(&last_scan.unwrap()).await.unwrap();
    assert!(read_again.len() < stage.world.rows("event").await.len());
}

#[tokio::test(start_paused = true)]
async fn both_logs_are_pruned_and_an_old_cursor_still_works() {
    let stage = Stage::new().await;
    stage.apply(&["notes"]).await;
    stage.apply(&[]).await;
    let cursor = stage.notices(0).await.unwrap().last().unwrap().id;
    let is_empty = async |kind| stage.world.rows(kind).await.is_empty();

    stage.let_pass(6 * DAY).await;
    assert!(!is_empty("event").await);
    stage.let_pass(DAY).await;
    assert!(is_empty("event").await && !is_empty("notice").await);
    stage.let_pass(23 * DAY).await;
    assert!(is_empty("notice").await);

    stage.apply(&["new"]).await;
    assert_eq!(
        each(&json!(stage.notices(cursor).await.unwrap()), "server"),
        ["new"]
    );
}
