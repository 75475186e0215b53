use std::process::Stdio;

use mcpkeep_testkit::{StdioServer, read_lines};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::client::{Lines, call, initialize, rpc, text};

fn start(script: &StdioServer) -> (Child, Lines) {
    let command = script.command();
    let mut child = Command::new(command.program)
        .args(command.args)
        .envs(command.env)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let lines = Lines::new(child.stdout.take().unwrap(), child.stdin.take().unwrap());
    (child, lines)
}

#[tokio::test]
async fn the_test_binary_serves_as_a_child_and_exits_when_its_input_ends() {
    let directory = tempfile::tempdir().unwrap();
    let starts = directory.path().join("${starts}");
    let script = StdioServer::new().prints("Welcome!").floods_stderr(1 << 20);
    let (mut child, mut client) = start(&script.ignores_discover().starts_file(&starts));
    client.send(&rpc("server/discover", json!({}))).await;
    let reply = client.ask(&initialize("2025-11-25")).await;
    assert_eq!(reply["result"]["protocolVersion"], "2025-11-25");
    assert_eq!(read_lines(starts), [text(&client.ask(&call("pid")).await)]);
    drop(client);
    assert!(child.wait().await.unwrap().success());
}

#[tokio::test]
async fn a_child_can_exit_on_discovery_or_in_mid_call() {
    for (last, status) in [(rpc("server/discover", json!({})), 1), (call("exit"), 3)] {
        let (mut child, mut client) = start(&StdioServer::new().exits_on_discover());
        client.ask(&initialize("2025-11-25")).await;
        assert_eq!(client.ask(&last).await, Value::Null);
        assert_eq!(child.wait().await.unwrap().code(), Some(status));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_stubborn_grandchild_outlives_its_parent_and_sigterm() {
    use mcpkeep_testkit::{is_running, read_pid, wait_until};
    use rustix::process::{Pid, Signal, kill_process};

    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("grandchild");
    let (mut child, mut client) = start(&StdioServer::new().stubborn_grandchild(&file));
    let grandchild = read_pid(&file).await;
    let signal = |signal| kill_process(Pid::from_raw(grandchild as i32).unwrap(), signal).unwrap();
    signal(Signal::TERM);
    client.ask(&initialize("2025-11-25")).await;
    drop(client);
    child.wait().await.unwrap();
    assert!(is_running(grandchild));
    signal(Signal::KILL);
    wait_until("the grandchild to die", || !is_running(grandchild)).await;
}
