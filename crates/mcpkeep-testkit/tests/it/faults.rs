use mcpkeep_testkit::{Reply, Request, Site, TestServer, Tool, get};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::client::{Http, Lines, call, initialize, text};

async fn counting() -> (TestServer, Http) {
    let server = TestServer::builder().tool(Tool::count()).start().await;
    let client = Http::in_session(&server).await;
    (server, client)
}

#[tokio::test]
async fn a_rule_skips_and_applies_as_often_as_it_was_told() {
    let (server, client) = counting().await;
    let rule = server.intercept(Request::is_call).skip(1).times(2);
    let fault = rule.reply(Reply::status(503));
    for status in [200, 503, 503, 200] {
        assert_eq!(client.post(&call("count")).await.status, status);
    }
    assert_eq!(fault.hits(), 2);
    assert_eq!(server.run_count("count"), 2);
    assert_eq!(server.rpcs("tools/call").len(), 4);
}

#[tokio::test]
async fn a_dropped_connection_runs_nothing_and_a_dropped_reply_runs_the_call() {
    let (server, client) = counting().await;
    server.intercept(Request::is_call).once().drop_connection();
    server.intercept(Request::is_call).once().drop_reply();
    for runs in [0, 1] {
        let reply = client.send("POST", &call("count").to_string()).await;
        assert!(reply.is_none());
        assert_eq!(server.run_count("count"), runs);
    }
}

#[tokio::test]
async fn a_held_request_is_processed_on_release_even_if_its_client_left() {
    let (server, client) = counting().await;
    let hold = server.intercept(Request::is_call).hold();
    let pending = client.begin("POST", call("count").to_string());
    hold.wait_for_hits(1).await;
    pending.abort();
    server.wait_for(|it| it.is_call() && it.is_closed()).await;
    assert_eq!(server.run_count("count"), 0);
    hold.release();
    server.wait_for_runs("count", 1).await;
}

#[tokio::test]
async fn a_held_reply_is_overtaken_by_a_later_call() {
    let (server, client) = counting().await;
    let hold = server.intercept(Request::is_call).once().hold_reply();
    let pending = client.begin("POST", call("count").to_string());
    hold.wait_for_hits(1).await;
    assert_eq!(text(&client.post(&call("count")).await.json()), "2");
    assert!(!pending.is_finished());
    hold.release();
    assert_eq!(text(&pending.await.unwrap().unwrap().json()), "1");
}

#[tokio::test]
async fn rules_apply_on_a_byte_stream_too() {
    let server = TestServer::builder().build();
    server
        .intercept(Request::is_call)
        .once()
        .error(-32603, "no");
    server.intercept(Request::is_call).once().drop_reply();
    let mut client = Lines::to(&server);
    client.ask(&initialize("2025-11-25")).await;
    assert_eq!(client.ask(&call("echo")).await["error"]["code"], -32603);
    assert_eq!(client.ask(&call("echo")).await, Value::Null);
    assert_eq!(server.run_count("echo"), 1);
}

#[tokio::test]
async fn a_stopped_server_refuses_and_comes_back_on_its_port() {
    let server = TestServer::builder().stopped();
    for _ in 0..2 {
        assert!(Http::new(&server).send("GET", "").await.is_none());
        server.start().await;
        assert_eq!(get(server.origin()).await.0, 404);
        server.stop().await;
    }
}

#[tokio::test]
async fn an_https_server_speaks_only_tls() {
    let server = TestServer::builder().start_https().await;
    let mut client = Http::in_session(&server).await;
    assert_eq!(client.post(&call("echo")).await.status, 200);
    client.url = client.url.replace("https:", "http:");
    assert!(client.send("GET", "").await.is_none());
}

async fn read_reply(reply: Reply, limit: u64) -> String {
    let site = Site::blank().await;
    site.intercept_path("/").reply(reply);
    let mut socket = TcpStream::connect(site.address()).await.unwrap();
    socket.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    let mut read = String::new();
    socket.take(limit).read_to_string(&mut read).await.unwrap();
    read
}

#[tokio::test]
async fn a_reply_can_break_off_after_its_body_or_never_end() {
    let reply = Reply::events("data: begun");
    let broken = read_reply(reply.clone().then_drop(), u64::MAX).await;
    assert!(broken.ends_with("data: begun\r\n"), "{broken}");
    let endless = read_reply(reply.then_endless("x"), 1 << 20).await;
    assert_eq!(endless.len(), 1 << 20);
}
