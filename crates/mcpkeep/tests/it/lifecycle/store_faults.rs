//! A store that fails, stalls or is damaged, and how little depends on it.

use mcpkeep::{Code, ListKind};
use mcpkeep_testkit::{MemoryStore, StoreCall, Tool};

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn a_call_to_a_ready_server_touches_no_store() {
    for shape in Shape::ALL {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;
        pass(SECOND / 2).await;
        let before = process.store.calls().len();

        for _ in 0..10 {
            assert_echoes(&process).await;
        }

        assert_eq!(process.store.calls()[before..].len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn convergence_calls_and_recovery_go_on_while_the_store_is_down_or_stalled() {
    for (shape, stalls) in [
        (Shape::Child, false),
        (Shape::Http, false),
        (Shape::Child, true),
        (Shape::Http, true),
    ] {
        let scene = Scene::with(shape, |server| server).await;
        let process = scene.ready().await;
        let everything = process.store.intercept(|_| true);
        let _outage = match stalls {
            true => everything.hold(),
            false => everything.fail(),
        };
        pass(MINUTE).await;
        assert_echoes(&process).await;

        scene.server.stop().await;
        process.wait_for_state(NAME, "retrying").await;
        scene.server.add_tool(Tool::count());
        scene.server.start().await;

        let counted = within(30 * SECOND, call(&process, "count")).await;
        assert_eq!(counted.unwrap().text(), "1", "stalls: {stalls}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_cannot_be_stored_is_an_error_and_changes_nothing() {
    let scene = Scene::new(Shape::Child).await;
    let process = scene.ready().await;
    let outage = process.store.intercept(StoreCall::is_commit).fail();

    fails_with(Code::StoreUnavailable, process.disable(NAME).await);
    fails_with(Code::StoreUnavailable, process.reconnect(NAME).await);
    fails_with(Code::StoreUnavailable, process.remove(NAME).await);
    outage.release();
    pass(MINUTE).await;

    assert_echoes(&process).await;
    assert_eq!(scene.world.spawner.launches().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_when_the_stores_acknowledgement_was_lost() {
    let scene = Scene::new(Shape::Child).await;
    let process = scene.ready().await;
    let commits = process.store.intercept(|call| call.writes("server"));
    commits.once().fail_after();

    fails_with(Code::StoreUnavailable, process.remove(NAME).await);
    pass(SECOND).await;

    assert!(process.statuses().await.unwrap().is_empty());
    assert_eq!(scene.world.spawner.running(), 0);
}

#[tokio::test(start_paused = true)]
async fn convergence_changes_made_during_an_outage_arrive_after_it() {
    let scene = Scene::new(Shape::Http).await;
    let (process, watcher) = (scene.ready().await, scene.watcher().await);
    let outage = watcher.store.intercept(|_| true).fail();

    process.remove(NAME).await.unwrap();
    let _other = scene.add_other(&process, "other").await;
    pass(MINUTE).await;
    assert!(outage.hits() < 1000, "a hot loop: {}", outage.hits());
    outage.release();

    let caught_up = list_becomes(&watcher, ListKind::Tools, &["other_echo"]);
    within(SECOND, caught_up).await;
}

#[tokio::test(start_paused = true)]
async fn convergence_lists_learned_during_an_outage_are_stored_after_it() {
    let scene = Scene::with(Shape::Http, |server| server).await;
    let process = scene.ready().await;
    let outage = process.store.intercept(StoreCall::is_commit).fail();
    scene.server.set_tools([Tool::count()]);
    within(SECOND, outage.wait_for_hits(1)).await;

    outage.release();
    pass(10 * MINUTE).await;

    assert_eq!(tool_names(&*scene.world.open().await).await, ["docs_count"]);
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_in_a_process_whose_first_read_failed_halfway() {
    let scene = Scene::new(Shape::Child).await;
    let process = scene.ready().await;
    let _other = scene.add_other(&process, "other").await;
    let unlucky = scene.world.open().await;
    let accounts = |call: &StoreCall| matches!(call, StoreCall::Get(_)) && call.reads("account");
    unlucky.store.intercept(accounts).once().fail();
    fails_with(Code::StoreUnavailable, unlucky.statuses().await);
    assert_echoes(&unlucky).await;

    process.remove(NAME).await.unwrap();
    pass(SECOND).await;

    fails_with(Code::UnknownServer, call(&unlucky, "echo").await);
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_a_damaged_server_fails_alone_and_can_be_removed_or_replaced() {
    for replaces in [false, true] {
        let scene = Scene::new(Shape::Http).await;
        let (process, world) = (scene.ready().await, &scene.world);
        let _other = scene.add_other(&process, "other").await;

        world.damage(world.rows("server").await.remove(0)).await;

        let status = within(SECOND, process.wait_for_state(NAME, "failed")).await;
        assert_eq!(standing(&status).1, Some(Code::UnreadableRecord));
        let restored = world.open().await.check_all(MINUTE).await.unwrap();
        assert_eq!(standing(&restored[0]), standing(&status));
        assert_ready(&restored[1]);
        if !replaces {
            process.remove(NAME).await.unwrap();
        }
        assert_ready(&process.replace(NAME, scene.spec.clone()).await.unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn convergence_a_process_that_fell_off_the_feed_reads_everything_again() {
    let mut scene = Scene::new(Shape::Child).await;
    let store = MemoryStore::new(scene.world.clock.clone());
    scene.world.store = store.clone();
    let (process, watcher) = (scene.ready().await, scene.watcher().await);
    let outage = watcher.store.intercept(|_| true).fail();
    pass(MINUTE).await;

    process.remove(NAME).await.unwrap();
    let _other = scene.add_other(&process, "other").await;
    store.forget_changes();
    outage.release();
    pass(SECOND).await;

    assert_eq!(tool_names(&watcher).await, ["other_echo"]);
    assert_eq!(scene.world.spawner.running(), 0);
}
