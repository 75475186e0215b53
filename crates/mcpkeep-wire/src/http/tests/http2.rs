//! Sharing HTTP/2 connections.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join_all, pending};
use h2::server::SendResponse;
use http::{Request, Response};
use http_body_util::BodyExt;
use mcpkeep_core::Code;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::world::*;
use crate::http::{AddressPolicy, HttpClient, Proxy};

const HELLO: &str = "https://mcp.test/hello";
const SILENT: &str = "https://mcp.test/silent";
const LARGE: &str = "https://mcp.test/large";
const LARGE_BYTES: usize = 512 << 10;

#[derive(Default)]
struct Seen {
    requests: Vec<http::request::Parts>,
    resets: usize,
}

struct Origin {
    world: Arc<World>,
    client: HttpClient,
    seen: Arc<Mutex<Seen>>,
}

fn origin(ip: &str, max_streams: u32) -> Origin {
    let (world, authority) = (World::new(), Authority::new());
    let acceptor = authority.http2_acceptor("mcp.test");
    let seen = Arc::<Mutex<Seen>>::default();
    let recorded = Arc::clone(&seen);
    world.name("mcp.test", &[ip]);
    world.mount(ip, 443, move |stream| {
        let (handshake, seen) = (acceptor.accept(stream), recorded.clone());
        tokio::spawn(async move {
            let mut builder = h2::server::Builder::new();
            builder.max_concurrent_streams(max_streams);
            let mut connection = builder.handshake(handshake.await.ok()?).await.ok()?;
            while let Some(Ok((request, reply))) = connection.accept().await {
                tokio::spawn(answer(request, reply, Arc::clone(&seen)));
            }
            Some(())
        });
    });
    let client = world.client_with(Proxy::None, &[&authority]);
    Origin {
        world,
        client,
        seen,
    }
}

async fn answer(
    request: Request<h2::RecvStream>,
    mut reply: SendResponse<Bytes>,
    seen: Arc<Mutex<Seen>>,
) {
    let (head, mut upload) = request.into_parts();
    let path = head.uri.path().to_owned();
    seen.lock().requests.push(head);
    let sent = upload.data().await.transpose().unwrap().unwrap_or_default();
    let mut body = reply.send_response(Response::new(()), false).unwrap();
    let _ = match &*path {
        "/hello" => body.send_data([b"hello ", &*sent].concat().into(), true),
        "/large" => body.send_data(vec![b'a'; LARGE_BYTES].into(), true),
        "/late-end" => {
            body.send_data("last event".into(), false).unwrap();
            sleep(Duration::from_millis(5)).await;
            body.send_data(Bytes::new(), true)
        }
        _ => Ok(()),
    };
    if std::future::poll_fn(|cx| body.poll_reset(cx)).await.is_ok() {
        seen.lock().resets += 1;
    }
}

#[tokio::test(start_paused = true)]
async fn many_calls_at_once_share_connections_and_so_do_later_ones() {
    for (max_streams, connections) in [(1000, 2), (100, 2), (50, 4)] {
        let origin = origin(PUBLIC, max_streams);
        for _ in 0..2 {
            let responses = join_all((0..200).map(|_| origin.client.send(post(HELLO)))).await;
            for response in responses {
                assert_eq!(response.unwrap().bytes(100).await.unwrap(), "hello payload");
            }
            sleep(Duration::from_secs(6)).await;
        }
        assert_eq!(origin.world.dialled().len(), connections);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_keeps_its_headers_less_those_that_http2_forbids() {
    let origin = origin(PUBLIC, 100);
    let mut request = post("https://mcp.test/hello?a=b#c");
    for (name, value) in [("keep-alive", "5"), ("te", "gzip")] {
        request.headers.insert(name, value.parse().unwrap());
    }
    fetch(&origin.client, request).await.unwrap();

    let head = origin.seen.lock().requests.remove(0);
    assert_eq!(head.uri, "https://mcp.test/hello?a=b");
    let mut names = Vec::from_iter(head.headers.keys().map(|name| name.as_str()));
    names.sort_unstable();
    assert_eq!(
        names,
        [
            "accept-encoding",
            "authorization",
            "content-length",
            "user-agent"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn streams_that_never_end_do_not_block_a_call() {
    let origin = origin(PUBLIC, 2);
    let streams = join_all((0..6).map(|_| origin.client.send(get(SILENT)))).await;
    assert!(streams.iter().all(Result::is_ok));

    assert_eq!(fetch(&origin.client, get(HELLO)).await.unwrap(), "hello ");
    assert_eq!(origin.world.dialled().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn streams_that_nobody_reads_stall_no_other() {
    let origin = origin(PUBLIC, 100);
    let mut unread = join_all((0..99).map(|_| origin.client.send(get(LARGE)))).await;
    sleep(Duration::from_secs(1)).await;

    let later = origin.client.send(get(LARGE)).await.unwrap();
    for response in [later, unread.remove(0).unwrap()] {
        let read = timeout(Duration::from_secs(1), response.bytes(LARGE_BYTES)).await;
        assert_eq!(read.unwrap().unwrap().len(), LARGE_BYTES);
    }
    assert_eq!(origin.world.dialled().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_first_request_that_is_no_longer_polled_holds_up_no_other() {
    let origin = origin(PUBLIC, 100);
    let mut first = Box::pin(origin.client.send(get(HELLO)));
    for _ in 0..2 {
        assert!(futures_util::FutureExt::now_or_never(&mut first).is_none());
    }
    let second = timeout(Duration::from_secs(1), fetch(&origin.client, get(HELLO))).await;
    assert_eq!(second.unwrap().unwrap(), "hello ");
    assert_eq!(origin.world.dialled().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn when_the_first_request_is_cancelled_the_others_still_share_a_connection() {
    let origin = origin(PUBLIC, 100);
    let mut first = Box::pin(origin.client.send(get(HELLO)));
    let mut others = Box::pin(join_all((0..10).map(|_| origin.client.send(get(HELLO)))));
    for _ in 0..2 {
        assert!(futures_util::FutureExt::now_or_never(&mut first).is_none());
        assert!(futures_util::FutureExt::now_or_never(&mut others).is_none());
    }
    drop(first);

    assert!(others.await.iter().all(Result::is_ok));
    assert_eq!(origin.world.dialled().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_stream_is_reset_unless_it_was_about_to_end() {
    let origin = origin(PUBLIC, 100);
    let ending = origin.client.send(get("https://mcp.test/late-end")).await;
    ending.unwrap().body.frame().await.unwrap().unwrap();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(origin.seen.lock().resets, 0);

    drop(origin.client.send(get(SILENT)).await.unwrap());
    sleep(Duration::from_secs(1)).await;
    assert_eq!(origin.seen.lock().resets, 1);
    assert_eq!(origin.world.dialled().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_guard_holds_on_a_shared_connection() {
    let origin = origin("10.0.0.1", 100);
    let limited = || {
        origin
            .client
            .send(get_within(HELLO, AddressPolicy::public()))
    };
    let (allowed, meanwhile) = tokio::join!(fetch(&origin.client, get(HELLO)), limited());
    allowed.unwrap();

    for refused in [meanwhile, limited().await] {
        assert_eq!(refused.unwrap_err().error.code(), Code::AddressBlocked);
    }
    assert_eq!(origin.seen.lock().requests.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_withdrawn_request_is_not_sent() {
    let origin = origin(PUBLIC, 100);
    let mut request = post(HELLO);
    request.only_if = Some(Arc::new(|| false));
    assert!(!origin.client.send(request).await.unwrap_err().sent);

    fetch(&origin.client, get(HELLO)).await.unwrap();
    assert_eq!(origin.seen.lock().requests.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_idle_or_forgotten_connection_is_replaced_and_its_streams_go_on() {
    let origin = origin(PUBLIC, 100);
    fetch(&origin.client, get(HELLO)).await.unwrap();
    sleep(Duration::from_secs(45)).await;
    let open = origin.client.send(get(LARGE)).await.unwrap();
    assert_eq!(origin.world.dialled().len(), 2);

    sleep(Duration::from_secs(600)).await;
    fetch(&origin.client, get(HELLO)).await.unwrap();
    assert_eq!(origin.world.dialled().len(), 2);

    origin.client.forget_connections();
    fetch(&origin.client, get(HELLO)).await.unwrap();
    assert_eq!(origin.world.dialled().len(), 3);
    assert_eq!(open.bytes(LARGE_BYTES).await.unwrap().len(), LARGE_BYTES);
}

#[tokio::test(start_paused = true)]
async fn a_very_large_head_goes_over_http1_where_it_can_harm_no_other_request() {
    let (world, authority) = (World::new(), Authority::new());
    let acceptor = authority.http2_acceptor("mcp.test");
    let (chosen, mut protocols) = tokio::sync::mpsc::unbounded_channel();
    world.mount(PUBLIC, 443, move |stream| {
        let (handshake, chosen) = (acceptor.accept(stream), chosen.clone());
        tokio::spawn(async move {
            let stream = handshake.await.unwrap();
            chosen
                .send(stream.get_ref().1.alpn_protocol().map(Vec::from))
                .unwrap();
            pending::<()>().await;
        });
    });
    let (client, mut request) = (world.client_with(Proxy::None, &[&authority]), post(HELLO));
    request
        .headers
        .insert("x-big", "a".repeat(9000).parse().unwrap());
    tokio::select! {
        _ = client.send(request) => panic!("nothing was answered"),
        protocol = protocols.recv() => assert_eq!(protocol.flatten().unwrap(), b"http/1.1"),
    }
}
