//! A server that is down: how often it is tried, and how it comes back.

use std::time::Duration;

use mcpkeep::{Code, Result, Status, ToolResult};
use mcpkeep_testkit::Reply;

use super::scene::*;
use crate::world::Process;

const FIRST_WAIT: Duration = Duration::from_millis(500);

async fn next_failure(process: &Process, last: &Status) -> Status {
    pass(backoff(last)).await;
    let is_next = |now: &Status| now.state.as_str() == "retrying" && now.since > last.since;
    within(SECOND, process.wait_for(NAME, is_next)).await
}

#[tokio::test(start_paused = true)]
async fn convergence_a_server_that_is_down_at_start_becomes_ready_by_itself() {
    for shape in Shape::ALL {
        let scene = Scene::new(shape).await;
        scene.server.stop().await;
        let process = scene.world.open().await;
        let status = scene.add(&process).await;
        assert_eq!(status.state.as_str(), "retrying", "{status:?}");
        assert!(status.state.error().unwrap().hint().is_some());

        pass(60 * MINUTE).await;
        scene.server.start().await;

        within(MINUTE + SECOND, process.wait_for_state(NAME, "ready")).await;
        assert_echoes(&process).await;
    }
}

#[tokio::test(start_paused = true)]
async fn convergence_an_outage_is_noticed_and_mended_with_no_call() {
    for shape in Shape::ALL {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;

        scene.server.stop().await;
        within(SECOND, process.wait_for_state(NAME, "retrying")).await;
        scene.server.start().await;

        within(MINUTE, process.wait_for_state(NAME, "ready")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn waits_double_up_to_a_minute_and_keep_their_jitter() {
    let scene = Scene::new(Shape::Http).await;
    scene.server.stop().await;
    let process = scene.world.open().await;
    let mut status = scene.add(&process).await;

    let mut waits = Vec::new();
    for failures in 0..14 {
        let (wait, longest) = (backoff(&status), MINUTE.min(FIRST_WAIT * (1 << failures)));
        assert!((longest / 2..=longest).contains(&wait), "{wait:?}");
        waits.push(wait);
        status = next_failure(&process, &status).await;
    }

    assert!(waits[8..].iter().any(|wait| *wait != waits[7]));
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_however_many_turns_pass() {
    let scene = Scene::new(Shape::Http).await;
    let slow_down = Reply::status(429).header("retry-after", "300");
    let limit = scene.server.intercept(|_| true).reply(slow_down);
    let process = scene.world.open().await;

    let status = scene.add(&process).await;

    assert_eq!(standing(&status), ("retrying", Some(Code::RateLimited)));
    assert_eq!(backoff(&status), 5 * MINUTE);
    limit.release();
    scene.server.clear_requests();
    for _turn in 0..29 {
        pass(10 * SECOND).await;
        process.wait_settled(SECOND).await.unwrap();
    }
    assert!(scene.server.requests().is_empty());
    within(11 * SECOND, process.wait_for_state(NAME, "ready")).await;
}

#[tokio::test(start_paused = true)]
async fn a_call_tries_at_once_and_says_why_if_that_fails() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.ready().await;
    scene.server.stop().await;
    pass(10 * MINUTE).await;

    let dials = scene.world.network.dialled().len();
    let refused = within(SECOND, call(&process, "count")).await;
    fails_with(Code::Unreachable, refused);
    assert!(scene.world.network.dialled().len() > dials);

    scene.server.start().await;
    assert!(backoff(&process.status(NAME).await.unwrap()) >= MINUTE / 2);
    within(SECOND, assert_echoes(&process)).await;
}

/// Calls during a retry that will fail after `lasting`, although the server works from then on.
async fn call_during_a_doomed_retry(shape: Shape, lasting: Duration) -> Result<ToolResult> {
    let scene = Scene::new(shape).await;
    let process = scene.ready().await;
    scene.server.stop().await;
    within(SECOND, process.wait_for_state(NAME, "retrying")).await;
    let retry = scene.server.intercept(|_| true).once().hold();
    let listing = scene.server.intercept_rpc("tools/list");
    listing.once().reply(Reply::status(502));
    scene.server.start().await;
    within(MINUTE, retry.wait_for_hits(1)).await;

    let (result, ()) = tokio::join!(call(&process, "count"), async {
        pass(lasting).await;
        retry.release();
    });
    assert_eq!(scene.server.run_count("count"), usize::from(result.is_ok()));
    result
}

#[tokio::test(start_paused = true)]
async fn a_call_that_joins_a_retry_just_as_it_fails_gets_an_attempt_of_its_own() {
    for shape in Shape::REMOTE {
        let result = call_during_a_doomed_retry(shape, SECOND / 10).await;
        assert_eq!(result.unwrap().text(), "1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_has_waited_for_a_retry_does_not_wait_for_another() {
    let result = call_during_a_doomed_retry(Shape::Http, 3 * SECOND).await;
    assert!(result.unwrap_err().message().contains("502"));
}

#[tokio::test(start_paused = true)]
async fn only_a_healthy_spell_resets_the_backoff() {
    let scene = Scene::new(Shape::Child).await;
    let process = scene.ready().await;
    let crash_after = async |uptime| {
        within(MINUTE, process.wait_for_state(NAME, "ready")).await;
        pass(uptime).await;
        scene.server.drop_streams();
        backoff(&within(SECOND, process.wait_for_state(NAME, "retrying")).await)
    };

    for crashes in 0..5 {
        assert!(crash_after(SECOND).await >= FIRST_WAIT / 2 * (1 << crashes));
    }
    assert!(crash_after(MINUTE).await <= FIRST_WAIT);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_crashes_in_a_loop_is_quoted_and_not_started_in_a_hot_loop() {
    let scene = Scene::new(Shape::Child).await;
    let spawner = &scene.world.spawner;
    spawner.install_crashing(NAME, "no licence\u{1b}[2J found\n");
    let process = scene.world.open().await;

    let status = scene.add(&process).await;
    pass(10 * MINUTE).await;

    assert_eq!(standing(&status), ("retrying", Some(Code::ProcessExited)));
    let message = status.state.error().unwrap().message();
    assert!(message.contains("no licence") && !message.contains('\u{1b}'));
    // An attempt starts it once for each era.
    assert!((2 * 15..=2 * 30).contains(&spawner.launches().len()));
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_server_that_answers_everything_with_503_is_not_ready_though_nobody_calls()
 {
    for shape in [Shape::Http, Shape::StatelessHttp] {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;
        scene.server.wait_for_listeners(1).await;

        let _outage = scene.server.intercept(|_| true).reply(Reply::status(503));
        scene.server.drop_streams();

        within(5 * SECOND, process.wait_for_state(NAME, "retrying")).await;
        scene.server.heal();
        process.wait_for_state(NAME, "ready").await;
    }
}
