//! Waking from sleep, and a clock that is corrected.

use super::scene::*;

const NOTICED: std::time::Duration = SECOND.saturating_mul(3);

#[tokio::test(start_paused = true)]
async fn convergence_a_jump_either_way_ends_a_long_backoff() {
    for forwards in [true, false] {
        let scene = Scene::new(Shape::Http).await;
        let process = scene.ready().await;
        scene.server.stop().await;
        pass(10 * MINUTE).await;
        assert!(backoff(&process.check(NAME, MINUTE).await.unwrap()) >= MINUTE / 2);
        scene.server.start().await;

        match forwards {
            true => scene.world.clock.advance(15 * SECOND),
            false => scene.world.clock.rewind(60 * MINUTE),
        }

        within(NOTICED, process.wait_for_state(NAME, "ready")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_server_that_went_deaf_during_sleep_is_not_ready() {
    for shape in Shape::ALL {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;
        let deaf = scene.server.intercept(|_| true).hold();

        scene.world.clock.advance(60 * MINUTE);

        within(15 * SECOND, process.wait_for_state(NAME, "retrying")).await;
        deaf.release();
        within(MINUTE, process.wait_for_state(NAME, "ready")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_survived_sleep_is_checked_and_kept_with_its_call() {
    for shape in [Shape::Http, Shape::Sse, Shape::Child] {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;
        let before = process.status(NAME).await.unwrap();
        let in_flight = scene.gated_call(&process).await;

        scene.world.clock.advance(60 * MINUTE);
        pass(NOTICED).await;

        assert_eq!(scene.server.rpcs("ping").len(), 1);
        assert_eq!(process.status(NAME).await.unwrap(), before);
        scene.server.open_gate();
        assert_eq!(in_flight.await.unwrap().unwrap().text(), "opened");
    }
}
