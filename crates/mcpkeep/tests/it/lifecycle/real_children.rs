//! Real processes that ignore both the end of their input and the signal to stop.

use mcpkeep::ServerSpec;
use mcpkeep_testkit::{StdioServer, is_running, read_pid};

use super::scene::{NAME, assert_ready, call};
use crate::world::{Process, World};

fn stubborn(script: StdioServer) -> ServerSpec {
    let entry = script.stubborn().command().spec();
    let spec: ServerSpec = serde_json::from_value(entry).unwrap();
    spec.trusted()
}

/// Asserts that a child that `start` gives is gone when remove returns, and when shutdown does.
async fn assert_stopped(world: &World, start: impl AsyncFn(&Process, &str) -> u32) {
    let process = world.open().await;

    let pid = start(&process, "removed").await;
    assert!(is_running(pid));
    process.remove(NAME).await.unwrap();
    assert!(!is_running(pid));

    let pid = start(&process, "shut-down").await;
    assert!(is_running(pid));
    process.manager.shutdown().await;
    assert!(!is_running(pid));
}

#[tokio::test]
async fn a_ready_child_is_gone_after_remove_and_after_shutdown() {
    assert_stopped(&World::on_disk().await, async |process, _| {
        let added = process.add(NAME, stubborn(StdioServer::new())).await;
        assert_ready(&added.unwrap());
        call(process, "pid").await.unwrap().text().parse().unwrap()
    })
    .await;
}

#[tokio::test]
async fn a_starting_child_is_gone_after_remove_and_after_shutdown() {
    let world = World::on_disk().await;
    assert_stopped(&world, async |process, turn| {
        let (pid_file, never) = (world.folder().join(turn), world.folder().join("never"));
        let script = StdioServer::new().pid_file(&pid_file).waits_for(never);
        tokio::select! {
            pid = read_pid(&pid_file) => pid,
            added = process.add(NAME, stubborn(script)) => panic!("it ended early: {added:?}"),
        }
    })
    .await;
}
