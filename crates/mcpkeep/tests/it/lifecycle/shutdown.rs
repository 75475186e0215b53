//! Shutting down, or dropping the manager, leaves no child, task or connection.

use std::sync::Arc;

use mcpkeep::Code;
use mcpkeep_testkit::{TestServer, wait_until};

use super::scene::*;
use crate::world::{Process, spec};

/// The servers' tasks count too, and each open connection has one.
fn tasks() -> usize {
    let runtime = tokio::runtime::Handle::current();
    runtime.metrics().num_alive_tasks()
}

async fn tasks_return_to(before: usize) {
    within(5 * SECOND, wait_until("tasks to end", || tasks() <= before)).await;
}

/// A process with one server ready, one retrying and one still connecting.
async fn busy(scene: &Scene) -> (Process, [TestServer; 2]) {
    let process = scene.ready().await;
    assert_echoes(&process).await;
    let down = scene.add_other(&process, "down").await;
    down.stop().await;
    let slow = scene.world.server("slow", TestServer::builder()).await;
    let dials = scene.world.network.hold(scene.world.network.mount(&slow));
    let adding = tokio::time::timeout(SECOND, process.add("slow", spec(&slow)));
    assert!(adding.await.is_err() && dials.hits() > 0);
    (process, [down, slow])
}

#[tokio::test(start_paused = true)]
async fn shutdown_ends_everything_though_the_handles_are_still_held() {
    for shape in Shape::ALL {
        let (scene, before) = (Scene::new(shape).await, tasks());
        let (process, _others) = busy(&scene).await;

        within(5 * SECOND, process.manager.shutdown()).await;

        assert_eq!(scene.left_open(), 0);
        tasks_return_to(before).await;
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_ends_and_frees_everything() {
    for shape in Shape::ALL {
        let (scene, before) = (Scene::new(shape).await, tasks());
        let (process, _others) = busy(&scene).await;
        let (agent, store) = (process.agent.clone(), Arc::downgrade(&process.store));
        drop(process);
        assert_echoes(&agent).await;

        drop(agent);

        tasks_return_to(before).await;
        assert_eq!(scene.left_open(), 0);
        assert_eq!(store.strong_count(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn truthful_status_an_add_that_shutdown_overtakes_says_so() {
    let scene = Scene::new(Shape::Child).await;
    let held = scene.server.intercept(|_| true).hold();
    let process = scene.world.open().await;

    let (added, running) = tokio::join!(process.add(NAME, scene.spec.clone()), async {
        held.wait_for_hits(1).await;
        process.manager.shutdown().await;
        scene.world.spawner.running()
    });

    assert_eq!(running, 0);
    fails_with(Code::Closed, added);
}

#[tokio::test(start_paused = true)]
async fn shutdown_ends_calls_in_flight_and_refuses_all_that_follows() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.ready().await;
    let draining = scene.gated_call(&process).await;
    process.reconnect(NAME).await.unwrap();
    let current = scene.gated_call(&process).await;

    process.manager.shutdown().await;

    for call in [current, draining] {
        fails_with(Code::OutcomeUnknown, within(SECOND, call).await.unwrap());
    }
    for agent in [process.agent, process.tenant.agent("new").unwrap()] {
        fails_with(Code::Closed, call(&agent, "echo").await);
        fails_with(Code::Closed, agent.add(NAME, scene.spec.clone()).await);
        fails_with(Code::Closed, agent.wait_settled(SECOND).await);
    }
    within(SECOND, process.manager.shutdown()).await;
}

#[tokio::test(start_paused = true)]
async fn a_long_life_of_changes_piles_up_no_tasks() {
    for shape in [Shape::Http, Shape::Child] {
        let scene = Scene::new(shape).await;
        let process = scene.world.open().await;
        // The first call starts the call log's writer, which stays.
        assert_ready(&scene.add(&process).await);
        assert_echoes(&process).await;
        process.remove(NAME).await.unwrap();
        // Tasks of the manager's start, and of the round before, end first.
        pass(10 * MINUTE).await;
        let before = tasks();

        for _ in 0..10 {
            assert_ready(&scene.add(&process).await);
            process.reconnect(NAME).await.unwrap();
            scene.server.restart().await;
            pass(5 * SECOND).await;
            assert_echoes(&process).await;
            process.remove(NAME).await.unwrap();
        }
        pass(10 * MINUTE).await;

        assert_eq!(tasks(), before);
    }
}
