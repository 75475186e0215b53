//! Real child processes.

use std::sync::Arc;

use mcpkeep_core::Code;
use mcpkeep_testkit::{StdioServer, read_lines, wait_until};
use mcpkeep_wire::{Event, Launch, Revision, SystemSpawner, Target};

use crate::client::{Kind, Setup, verdict};

fn running(script: StdioServer) -> Setup {
    let command = script.command();
    let mut launch = Launch::default();
    launch.command = command.program;
    launch.args = command.args;
    let env = command
        .env
        .into_iter()
        .map(|(name, value)| (name, value.into()));
    launch.env = env.chain([("KEY".into(), "key-marker".into())]).collect();
    let mut setup = Kind::Pipe.setup();
    setup.wire.spawner = Arc::new(SystemSpawner);
    setup.target = Target::Command(launch);
    setup
}

#[tokio::test]
async fn text_on_stdout_and_a_flood_on_stderr_do_no_harm() {
    let script = StdioServer::new().prints(r#"{"level":"info","id":3}"#);
    let client = running(script.floods_stderr(2 << 20)).open().await;
    assert_eq!(client.call("count").await.unwrap(), "1");
    client.close().await;
}

#[tokio::test]
async fn a_failed_start_shows_the_status_and_the_end_of_the_output_without_secrets() {
    let script = StdioServer::new()
        .prints("Usage: server")
        .floods_stderr(1 << 20);
    let setup = running(script.crashes("bad key-marker\x1b[0m"));
    let error = setup.try_open().await.unwrap_err().error;
    assert_eq!(error.code(), Code::ProcessExited);
    for part in [
        "status 1",
        "end of flood bad [redacted]\u{fffd}[0m",
        "Usage: server",
    ] {
        assert!(error.message().contains(part), "{error}");
    }
    assert!(error.message().len() < 2500);
}

#[tokio::test]
async fn a_slow_start_shows_progress_and_ends_in_the_right_era() {
    let folder = tempfile::tempdir().unwrap();
    let go = folder.path().join("go");
    let setup = running(StdioServer::new().stateless().waits_for(&go));
    let release = async {
        let is_progress = |e: &Event| matches!(e, Event::Output(line) if line == "starting up");
        wait_until("progress", || setup.events.lock().iter().any(is_progress)).await;
        std::fs::write(&go, "").unwrap();
    };
    let (connection, ()) = tokio::join!(setup.try_open(), release);
    let connection = connection.unwrap();
    assert_eq!(connection.dialect().revision, Revision::V2026_07_28);
    connection.close().await;
}

#[tokio::test]
async fn a_child_that_exits_on_the_probe_is_started_once_more() {
    let folder = tempfile::tempdir().unwrap();
    let starts = folder.path().join("starts");
    let script = StdioServer::new().exits_on_discover().starts_file(&starts);
    let client = running(script).open().await;
    assert_eq!(client.call("count").await.unwrap(), "1");
    assert_eq!(read_lines(&starts).len(), 2);
    client.close().await;
}

#[tokio::test]
async fn an_exit_in_mid_call_is_an_unknown_outcome_and_a_loss() {
    let client = running(StdioServer::new()).open().await;
    assert_eq!(
        verdict(client.call("exit").await),
        (Code::ProcessExited, false)
    );
    assert!(client.lost().await.to_string().contains("status 3"));
}

#[cfg(unix)]
#[tokio::test]
async fn closing_leaves_no_process_however_stubborn() {
    use mcpkeep_testkit::{is_running, read_pid};

    let folder = tempfile::tempdir().unwrap();
    let [child, grandchild] = ["child", "grandchild"].map(|name| folder.path().join(name));
    let script = StdioServer::new().stubborn().pid_file(&child);
    let client = running(script.stubborn_grandchild(&grandchild))
        .open()
        .await;
    let pids = [read_pid(child).await, read_pid(grandchild).await];
    assert!(pids.into_iter().all(is_running));
    client.close().await;
    wait_until("both to end", || !pids.into_iter().any(is_running)).await;
}
