//! What connects a server, and that one server never holds up another.

use std::time::Duration;

use mcpkeep::{Agent, Code};
use serde_json::json;
use tokio::time::Instant;

use super::scene::*;

async fn states(agent: &Agent) -> Vec<&'static str> {
    let statuses = agent.statuses().await.unwrap();
    statuses.iter().map(|it| it.state.as_str()).collect()
}

#[tokio::test(start_paused = true)]
async fn nobody_is_surprised_opening_and_looking_connect_nothing() {
    for shape in [Shape::Http, Shape::Child] {
        let scene = Scene::with(shape, |server| server).await;
        scene.ready().await.manager.shutdown().await;
        let connections = scene.server.connections();

        let process = scene.world.open().await;
        assert_eq!(tool_names(&process).await, ["docs_echo"]);
        pass(5 * MINUTE).await;

        assert_eq!(states(&process).await, ["idle"]);
        assert_eq!(scene.server.connections(), connections);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_starts_only_its_own_server() {
    let scene = Scene::new(Shape::Child).await;
    let first = scene.ready().await;
    let other = scene.add_other(&first, "other").await;
    first.manager.shutdown().await;
    other.clear_requests();

    let process = scene.world.open().await;
    assert_echoes(&process).await;

    assert_eq!(states(&process).await, ["ready", "idle"]);
    assert!(other.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn calls_that_find_a_server_idle_share_one_attempt() {
    let scene = Scene::new(Shape::Child).await;
    scene.ready().await.manager.shutdown().await;
    let process = scene.world.open().await;

    futures_util::future::join_all((0..20).map(|_| assert_echoes(&process))).await;

    assert_eq!(scene.world.spawner.launches().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn convergence_a_hanging_server_delays_no_other_and_the_wait_is_bounded() {
    let scene = Scene::new(Shape::Http).await;
    let first = scene.ready().await;
    let _others = [
        scene.add_other(&first, "alpha").await,
        scene.add_other(&first, "omega").await,
    ];
    first.manager.shutdown().await;
    let hang = scene.server.intercept(|_| true).hold();
    let process = scene.world.open().await;

    let settled = within(3 * SECOND, process.wait_settled(2 * SECOND)).await;

    assert!(!settled.unwrap());
    assert_eq!(states(&process).await, ["ready", "connecting", "ready"]);
    let other = process.call("omega_echo", json!({"text": "hi"}));
    assert_eq!(within(SECOND, other).await.unwrap().text(), "hi");
    let checked = within(3 * SECOND, process.check_all(2 * SECOND)).await;
    assert_eq!(checked.unwrap()[1].state.as_str(), "connecting");
    hang.release();
    assert!(process.wait_settled(MINUTE).await.unwrap());
    assert_eq!(states(&process).await, ["ready"; 3]);
}

#[tokio::test(start_paused = true)]
async fn convergence_a_retry_under_way_never_delays_a_turn() {
    let scene = Scene::new(Shape::Http).await;
    scene.server.intercept(|_| true).hold();
    let process = scene.world.open().await;
    let status = scene.add(&process).await;
    assert_eq!(standing(&status), ("retrying", Some(Code::Timeout)));

    for state in ["retrying", "connecting"] {
        process.wait_for_state(NAME, state).await;
        let began = Instant::now();
        assert!(process.wait_settled(MINUTE).await.unwrap());
        assert_eq!(began.elapsed(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_server_is_not_ready_until_it_has_listed() {
    let scene = Scene::new(Shape::Http).await;
    let _elsewhere = scene.ready().await;
    let listing = scene.server.intercept_rpc("tools/list").hold();
    let process = scene.world.open().await;
    assert_eq!(states(&process).await, ["idle"]);

    let status = process.check(NAME, 10 * SECOND).await.unwrap();

    assert_eq!((listing.hits(), status.state.as_str()), (1, "connecting"));
    listing.release();
    assert_ready(&process.check(NAME, MINUTE).await.unwrap());
}
