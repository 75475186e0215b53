//! A call's deadline, the progress that extends it, and cancellation.

use mcpkeep::Code;
use mcpkeep_testkit::{Outcome, RunState, Tool};
use tokio::time::Instant;

use super::scene::*;

async fn assert_cancelled_once_and_still_connected(scene: &Scene, agent: &mcpkeep::Agent) {
    let cancelled = scene
        .server
        .wait_for_run(|run| run.state == RunState::Cancelled);
    within(SECOND, cancelled).await;
    pass(MINUTE).await;
    assert_eq!(scene.server.run_count("gate"), 1);
    assert_ready(&agent.status(NAME).await.unwrap());
    assert!(scene.handshakes() <= 1);
    assert_echoes(agent).await;
}

#[tokio::test(start_paused = true)]
async fn at_most_once_a_silent_call_ends_at_its_deadline_and_is_cancelled() {
    for shape in Shape::ALL {
        let mut scene = Scene::new(shape).await;
        scene.spec.timeout = Some(5.0);
        let process = scene.ready().await;
        let began = Instant::now();

        fails_with(Code::OutcomeUnknown, call(&process, "gate").await);

        assert_eq!(began.elapsed().as_secs(), 5);
        assert_cancelled_once_and_still_connected(&scene, &process).await;
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_a_call_cancels_it_upstream() {
    for shape in Shape::ALL {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;

        scene.gated_call(&process).await.abort();

        assert_cancelled_once_and_still_connected(&scene, &process).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_dropped_while_connecting_is_never_sent() {
    let scene = Scene::new(Shape::Http).await;
    scene.ready().await.manager.shutdown().await;
    let slow = scene.server.intercept_rpc("initialize").hold();
    let process = scene.world.open().await;

    let dropped = tokio::time::timeout(SECOND, call(&process, "count")).await;
    slow.release();

    assert!(dropped.is_err());
    within(SECOND, process.wait_for_state(NAME, "ready")).await;
    assert_eq!(call(&process, "count").await.unwrap().text(), "1");
}

#[tokio::test(start_paused = true)]
async fn progress_extends_the_deadline() {
    let slow = Tool::new("slow", |call| async move {
        for step in 1..=6 {
            pass(4 * SECOND).await;
            call.progress(step, 6).await;
        }
        Outcome::text("done")
    });
    for shape in Shape::ALL {
        let mut scene = Scene::with(shape, |server| server.tool(slow.clone())).await;
        scene.spec.timeout = Some(5.0);
        let process = scene.ready().await;

        assert_eq!(call(&process, "slow").await.unwrap().text(), "done");
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_timeout_applies_without_a_new_connection() {
    let mut scene = Scene::new(Shape::Child).await;
    let process = scene.ready().await;
    scene.spec.timeout = Some(1.0);
    scene.add(&process).await;

    let ended = within(2 * SECOND, call(&process, "gate")).await;

    fails_with(Code::OutcomeUnknown, ended);
    assert_eq!(scene.world.spawner.launches().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_time_out_exposes_a_server_that_answers_nothing() {
    for shape in Shape::ALL {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;
        scene.server.intercept(|_| true).hold();

        fails_with(Code::OutcomeUnknown, call(&process, "count").await);

        within(15 * SECOND, process.wait_for_state(NAME, "retrying")).await;
    }
}
