//! `stdio` on each kind of stream that a host or a shell gives it.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use mcpkeep_testkit::{HANDSHAKE_REVISIONS, Reply, Request, STATELESS, TestServer, Tool};
use rustix::fs::{OFlags, fcntl_getfl};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::home::{Home, Running};

/// Many times what a pipe or a socket holds.
fn long_text() -> String {
    "0123456789".repeat(100_000)
}

fn call() -> String {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "box_echo", "arguments": {"text": long_text()}, "_meta": meta});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    format!("{call}\n")
}

fn assert_echoed(output: &str) {
    let reply: Value = serde_json::from_str(output).unwrap();
    let text = reply["result"]["content"][0]["text"].as_str();
    assert!(
        text.is_some_and(|text| text.contains(&long_text())),
        "{output:.300}"
    );
}

async fn home() -> (Home, TestServer) {
    let server = TestServer::builder().tools(Tool::builtins());
    let server = server.revision(HANDSHAKE_REVISIONS[0]);
    let server = server.without_session_ids().start().await;
    (Home::with(&server).await, server)
}

#[tokio::test]
async fn a_long_call_passes_over_pipes() {
    let (home, _server) = home().await;
    assert_echoed(&home.pipe(call().as_bytes(), "stdio").await.exits(0).stdout);
}

#[tokio::test]
async fn a_long_call_passes_over_files() {
    let (home, _server) = home().await;
    fs::write(home.path("in"), call()).unwrap();
    let mut command = home.command("stdio");
    command.stdin(File::open(home.path("in")).unwrap());
    command.stdout(File::create(home.path("out")).unwrap());
    Running::new(command).finish().await.exits(0);
    assert_echoed(&fs::read_to_string(home.path("out")).unwrap());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_reply_that_cannot_be_written_is_an_error() {
    let (home, _server) = home().await;
    fs::write(home.path("in"), call()).unwrap();
    let mut command = home.command("stdio");
    command.stdin(File::open(home.path("in")).unwrap());
    command.stdout(File::create("/dev/full").unwrap());
    let finished = Running::new(command).finish().await.exits(1);
    assert!(finished.shows("cannot write to the host"));
}

#[tokio::test]
async fn a_call_that_outlasts_the_input_is_an_error() {
    let (home, server) = home().await;
    let calls = server.intercept(Request::is_call);
    calls.reply(Reply::events("").then_stall());
    let finished = home.pipe(call().as_bytes(), "stdio").await.exits(1);
    assert!(finished.shows("keep the input open"));
}

#[tokio::test]
async fn a_long_call_passes_over_one_socket_which_is_left_as_it_was() {
    let (home, _server) = home().await;
    let (ours, theirs) = UnixStream::pair().unwrap();
    let copy = || OwnedFd::from(theirs.try_clone().unwrap());
    let mut command = home.command("stdio");
    command.stdin(copy()).stdout(copy());
    let running = Running::new(command);
    ours.set_nonblocking(true).unwrap();
    let mut ours = tokio::net::UnixStream::from_std(ours).unwrap();
    ours.write_all(call().as_bytes()).await.unwrap();
    ours.shutdown().await.unwrap();

    let mut output = String::new();
    let ending = async move {
        running.finish().await.exits(0);
        fcntl_getfl(theirs).unwrap()
    };
    let (mode, read) = tokio::join!(ending, ours.read_to_string(&mut output));
    read.unwrap();
    assert_echoed(&output);
    assert!(!mode.contains(OFlags::NONBLOCK));
}
