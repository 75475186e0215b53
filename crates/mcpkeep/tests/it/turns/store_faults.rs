//! A notice is neither lost nor doubled, whichever write fails or goes unacknowledged.

use mcpkeep::NoticeKind::{self, *};
use mcpkeep_testkit::{Intercept, StoreCall, eventually};

use super::stage::*;
use crate::world::TIMEOUT;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Failed,
    Unacknowledged,
}

/// Plays a story once for each commit in it, spoiling that one, and checks what the model is told.
async fn at_each_write(story: impl AsyncFn(&Stage), expected: &[NoticeKind]) {
    for fault in [Fault::Failed, Fault::Unacknowledged] {
        for write in 0.. {
            let stage = Stage::new().await;
            let commit = stage
                .store
                .intercept(StoreCall::is_commit)
                .skip(write)
                .once();
            let spoiled: Intercept = match fault {
                Fault::Failed => commit.fail(),
                Fault::Unacknowledged => commit.fail_after(),
            };
            println!("{fault:?} write {write}");
            story(&stage).await;
            idle().await;
            assert_eq!(told(&stage).await, expected, "{fault:?} write {write}");
            if spoiled.hits() == 0 {
                assert!(write >= expected.len());
                break;
            }
        }
    }
}

/// As a host does on its next turn, it tries again after an error.
async fn apply(stage: &Stage, names: &[&str]) {
    if stage.reconcile(stage.set(names)).await.is_err() {
        stage.reconcile(stage.set(names)).await.unwrap();
    }
    stage.wait_settled(TIMEOUT).await.unwrap();
}

async fn told_link(stage: &Stage) -> String {
    eventually("a link", || async {
        notice(stage, SignInNeeded).await.auth_url
    })
    .await
}

/// As a person does, it loads the page again after an error.
async fn visit(stage: &Stage, callback: &str) {
    for _ in 0..2 {
        match stage.tenant.complete_sign_in(callback).await {
            Err(error) if error.code() == mcpkeep::Code::StoreUnavailable => {}
            _ => break,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn attaching_signing_in_and_detaching_are_each_told_once() {
    let story = async |stage: &Stage| {
        apply(stage, &["docs"]).await;
        visit(
            stage,
            &stage.world.browser().approve(&told_link(stage).await).await,
        )
        .await;
        idle().await;
        echo(stage, "docs").await.unwrap();
        apply(stage, &[]).await;
    };
    at_each_write(story, &[Attached, SignInNeeded, SignInFinished, Detached]).await;
}

#[tokio::test(start_paused = true)]
async fn a_declined_sign_in_is_told_once() {
    let story = async |stage: &Stage| {
        apply(stage, &["docs"]).await;
        visit(
            stage,
            &stage.world.browser().decline(&told_link(stage).await).await,
        )
        .await;
    };
    at_each_write(story, &[Attached, SignInNeeded, SignInFailed]).await;
}

#[tokio::test(start_paused = true)]
async fn an_expired_sign_in_is_told_once() {
    let story = async |stage: &Stage| {
        apply(stage, &["docs"]).await;
        told_link(stage).await;
        stage.let_pass(LINK_LIFE).await;
    };
    at_each_write(story, &[Attached, SignInNeeded, SignInFailed]).await;
}

#[tokio::test(start_paused = true)]
async fn what_the_model_enables_and_disables_is_told_once() {
    let story = async |stage: &Stage| {
        for tool in ["mcp_enable_server", "mcp_disable_server"] {
            let result = run(&stage.model(), tool, "notes").await;
            if result.is_error() {
                assert_has(&result.text(), &["store_unavailable", "try again"]);
                run(&stage.model(), tool, "notes").await;
            }
        }
    };
    at_each_write(story, &[Attached, Detached]).await;
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_any_write_neither_loses_nor_doubles_a_notice() {
    for write in 0.. {
        let stage = Stage::new().await;
        let doomed = stage.world.open().await;
        let crash = doomed
            .store
            .intercept(StoreCall::is_commit)
            .skip(write)
            .hold();
        tokio::select! {
            done = doomed.reconcile(stage.set(&["docs"])) => drop(done.unwrap()),
            () = crash.wait_for_hits(1) => {}
        }
        idle().await;
        doomed.kill();

        stage.apply(&["docs"]).await;

        stage.sign_in(&told_link(&stage).await).await;
        assert_eq!(
            told(&stage).await,
            [Attached, SignInNeeded, SignInFinished],
            "write {write}"
        );
        if crash.hits() == 0 {
            assert!(write >= 2);
            break;
        }
    }
}
