//! What fails during a reconcile is tried again, whether or not another reconcile comes.

use mcpkeep::NoticeKind::{Attached, SignInNeeded};
use mcpkeep_testkit::{Intercept, Reply, Request, wait_until};

use super::stage::*;

/// Waits until the fault has struck a few times, reconciling meanwhile or not, and then ends it.
async fn outlast(stage: &Stage, fault: Intercept, reconciled_again: Option<&[&str]>) {
    for hits in 1..=3 {
        fault.wait_for_hits(hits).await;
        if let Some(names) = reconciled_again {
            stage.reconcile(stage.set(names)).await.unwrap();
        }
    }
    fault.release();
}

#[tokio::test(start_paused = true)]
async fn convergence_a_failed_connect_is_retried() {
    for again in [None, Some(&["notes"][..])] {
        let stage = Stage::new().await;
        let outage = stage.notes.intercept(|_| true).reply(Reply::status(503));
        stage.reconcile(stage.set(&["notes"])).await.unwrap();

        outlast(&stage, outage, again).await;

        stage.wait_for_state("notes", "ready").await;
        assert_eq!(told(&stage).await, [Attached]);
    }
}

#[tokio::test(start_paused = true)]
async fn convergence_a_failed_attempt_to_make_a_link_is_retried() {
    for again in [None, Some(&["docs"][..])] {
        let stage = Stage::new().await;
        let outage = stage
            .issuer
            .intercept(Request::is_registration)
            .reply(Reply::status(503));
        stage.reconcile(stage.set(&["docs"])).await.unwrap();

        outlast(&stage, outage, again).await;

        let link = notice(&stage, SignInNeeded).await.auth_url.unwrap();
        assert_eq!(told(&stage).await, [Attached, SignInNeeded]);
        stage.sign_in(&link).await;
        echo(&stage, "docs").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn convergence_a_failed_disconnect_is_retried() {
    for again in [None, Some(&[][..])] {
        let stage = Stage::new().await;
        stage.apply(&["notes"]).await;
        assert_eq!(stage.notes.sessions(), 1);
        let deletes = stage.notes.intercept(|request| request.method == "DELETE");
        let outage = deletes.reply(Reply::status(503));
        stage.apply(&[]).await;

        outlast(&stage, outage, again).await;

        wait_until("the MCP session to end", || stage.notes.sessions() == 0).await;
    }
}
