use std::time::Duration;

use futures_util::future::join_all;
use http_body_util::BodyExt;
use mcpkeep_testkit::Reply;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;

use super::world::*;
use crate::http::http1::pool::MAX_IDLE_PER_ORIGIN;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const FIRST_EVENT: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n";

#[tokio::test(start_paused = true)]
async fn one_connection_serves_request_after_request_of_its_own_origin() {
    let world = World::new();
    world.name("other.test", &[PUBLIC]);
    let (site, client) = (world.site(PUBLIC).await, world.client());
    // Enough to use up a task's budget many times over.
    for _ in 0..300 {
        fetch(&client, post(SERVER)).await.unwrap();
        let unread = client.send(get("http://mcp.test/empty")).await.unwrap();
        assert_eq!(unread.status, 404);
    }
    assert_eq!(site.connections(), 1);
    fetch(&client, get("http://other.test/mcp")).await.unwrap();
    assert_eq!(site.connections(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_was_closed_or_written_to_while_idle_is_replaced_unnoticed() {
    for farewell in [
        None,
        Some("HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"),
    ] {
        let world = World::new();
        let (mut listener, client) = (world.listen(PUBLIC, 80), world.client());
        let (_, mut first) = tokio::join!(fetch(&client, get(SERVER)), answer(&mut listener, OK));
        match farewell {
            Some(bytes) => first.write_all(bytes.as_bytes()).await.unwrap(),
            None => first.shutdown().await.unwrap(),
        }
        let (body, _open) = tokio::join!(fetch(&client, post(SERVER)), answer(&mut listener, OK));
        assert_eq!(body.unwrap(), "ok");
        assert_eq!(first.read(&mut [0]).await.unwrap(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_let_go_before_the_server_would_close_it() {
    let table = [
        (("x-none", ""), 3_500, 1),
        (("x-none", ""), 4_500, 2),
        (("keep-alive", "timeout=2"), 500, 1),
        (("keep-alive", "timeout=2"), 1_500, 2),
        (("keep-alive", "max=9, Timeout=30"), 25_000, 1),
        (("keep-alive", "timeout=0"), 0, 2),
        (("keep-alive", "timeout=18446744073709551615"), 61_000, 2),
        (("connection", "close"), 0, 2),
    ];
    for ((name, value), idle_ms, connections) in table {
        let world = World::new();
        let (site, client) = (world.site(PUBLIC).await, world.client());
        site.intercept_path("/it")
            .reply(Reply::text(200, "x").header(name, value));
        fetch(&client, get("http://mcp.test/it")).await.unwrap();
        sleep(Duration::from_millis(idle_ms)).await;
        fetch(&client, get(SERVER)).await.unwrap();
        assert_eq!(
            site.connections(),
            connections,
            "{name}: {value}, idle for {idle_ms} ms"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn idle_connections_are_closed_with_no_further_request() {
    let world = World::new();
    let (mut listener, client) = (world.listen(PUBLIC, 80), world.client());
    // The second round needs the sweeping to start again.
    for _ in 0..2 {
        let (_, mut stream) = tokio::join!(fetch(&client, get(SERVER)), answer(&mut listener, OK));
        let closed = tokio::time::timeout(Duration::from_secs(60), stream.read(&mut [0])).await;
        assert_eq!(closed.unwrap().unwrap(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn only_so_many_idle_connections_are_kept() {
    let world = World::new();
    let (site, client) = (world.site(PUBLIC).await, world.client());
    let callers = MAX_IDLE_PER_ORIGIN + 10;
    for _ in 0..2 {
        // Each connection stays in use until its body is read.
        let responses = join_all((0..callers).map(|_| client.send(get(SERVER)))).await;
        for response in responses {
            response.unwrap().bytes(100).await.unwrap();
        }
    }
    assert_eq!(site.connections(), callers + 10);
}

#[tokio::test(start_paused = true)]
async fn forgetting_covers_connections_that_are_in_use() {
    let world = World::new();
    let (site, client) = (world.site(PUBLIC).await, world.client());
    let in_use = client.send(get(SERVER)).await.unwrap();
    fetch(&client, get(SERVER)).await.unwrap();
    client.forget_connections();
    assert_eq!(in_use.bytes(100).await.unwrap(), "hello");
    fetch(&client, get(SERVER)).await.unwrap();
    assert_eq!(site.connections(), 3);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_stream_that_is_still_open_closes_its_connection() {
    let world = World::new();
    let (mut listener, client) = (world.listen(PUBLIC, 80), world.client());
    let (response, mut stream) =
        tokio::join!(client.send(get(SERVER)), answer(&mut listener, FIRST_EVENT));
    drop(response);
    let closed = futures_util::FutureExt::now_or_never(stream.read(&mut [0]));
    assert_eq!(closed.unwrap().unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_stream_whose_end_has_arrived_keeps_its_connection() {
    let world = World::new();
    let (mut listener, client) = (world.listen(PUBLIC, 80), world.client());
    let (response, mut stream) =
        tokio::join!(client.send(get(SERVER)), answer(&mut listener, FIRST_EVENT));
    let mut body = response.unwrap().body;
    assert_eq!(
        body.frame().await.unwrap().unwrap().into_data().unwrap(),
        "a"
    );
    stream.write_all(b"0\r\n\r\n").await.unwrap();
    drop(body);

    let serve = async {
        read_head(&mut stream).await;
        stream.write_all(OK.as_bytes()).await.unwrap();
    };
    assert_eq!(
        tokio::join!(fetch(&client, get(SERVER)), serve).0.unwrap(),
        "ok"
    );
}

/// As in a program that runs its runtime only for the length of each call.
#[tokio::test]
async fn a_close_that_the_runtime_has_not_seen_yet_is_noticed_before_a_reuse() {
    use std::io::{BufRead, BufReader, Write};

    use crate::SystemNetwork;
    use crate::http::{HttpClient, HttpOptions, Proxy};

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (answered, streams) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(2) {
            let mut head = BufReader::new(&stream).lines();
            while !head.next().unwrap().unwrap().is_empty() {}
            stream.write_all(OK.as_bytes()).unwrap();
            answered.send(stream).unwrap();
        }
    });
    let (extra_roots_pem, proxy) = (Vec::new(), Proxy::None);
    let options = HttpOptions {
        extra_roots_pem,
        proxy,
    };
    let client = HttpClient::new(std::sync::Arc::new(SystemNetwork), options).unwrap();
    assert_eq!(fetch(&client, get(&url)).await.unwrap(), "ok");

    // With a linger, closing returns only once the other end has the close.
    let first = streams.recv().unwrap();
    let linger = Some(Duration::from_secs(30));
    socket2::SockRef::from(&first).set_linger(linger).unwrap();
    drop(first);
    assert_eq!(fetch(&client, get(&url)).await.unwrap(), "ok");
}
