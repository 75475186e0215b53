//! Which HTTP/2 failures prove that a request did not run. The server here writes each frame itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mcpkeep_core::Code;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::world::*;
use crate::http::{HttpClient, Proxy};
use crate::network::ByteStream;

const SECURE: &str = "https://mcp.test/mcp";
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const NO_ERROR: u32 = 0;
const INTERNAL_ERROR: u32 = 2;
const REFUSED_STREAM: u32 = 7;
const CANCEL: u32 = 8;
const HTTP_1_1_REQUIRED: u32 = 13;

/// What the server does with a request.
#[derive(Debug, Clone, Copy)]
enum Act {
    Answer,
    Reset(u32),
    /// A GOAWAY whose last stream is before this one, and then a close.
    GoAwayBefore(u32),
    /// A GOAWAY whose last stream is this one, and then a close.
    GoAwayAfter(u32),
    /// A GOAWAY whose last stream is this one, and then its response.
    DrainAndAnswer,
    Close,
    /// Nothing more is read or written.
    Freeze,
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

async fn serve(mut io: impl ByteStream, next: impl Fn() -> Act) -> std::io::Result<()> {
    io.read_exact(&mut [0; 24]).await?;
    io.write_all(&frame(SETTINGS, 0, 0, &[])).await?;
    loop {
        let (length_and_kind, flags) = (io.read_u32().await?, io.read_u8().await?);
        let (stream, mut payload) = (io.read_u32().await?, vec![0; length_and_kind as usize >> 8]);
        io.read_exact(&mut payload).await?;
        let go_away = |last: u32, code: u32| {
            frame(GOAWAY, 0, 0, &[last, code].map(u32::to_be_bytes).concat())
        };
        // `:status: 200`, which ends the stream.
        let answer = frame(HEADERS, 5, stream, &[0x88]);
        let (bytes, closes) = match (length_and_kind as u8, flags) {
            (SETTINGS, 0) => (frame(SETTINGS, 1, 0, &[]), false),
            (PING, 0) => (frame(PING, 1, 0, &payload), false),
            (HEADERS, _) => match next() {
                Act::Answer => (answer, false),
                Act::Reset(code) => (frame(RST_STREAM, 0, stream, &code.to_be_bytes()), false),
                Act::GoAwayBefore(code) => (go_away(stream.saturating_sub(2), code), true),
                Act::GoAwayAfter(code) => (go_away(stream, code), true),
                Act::DrainAndAnswer => ([go_away(stream, NO_ERROR), answer].concat(), false),
                Act::Close => (Vec::new(), true),
                Act::Freeze => std::future::pending().await,
            },
            _ => continue,
        };
        io.write_all(&bytes).await?;
        io.flush().await?;
        if closes {
            return io.shutdown().await;
        }
    }
}

/// A client of a server that follows `script` and then answers, and a count of HTTP/2 requests.
async fn scripted(script: &[Act]) -> (HttpClient, Arc<AtomicUsize>) {
    let (world, authority, script) = (World::new(), Authority::new(), script.to_vec());
    let (acceptor, site) = (authority.http2_acceptor("mcp.test"), hello_site().await);
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    world.mount(PUBLIC, 443, move |stream| {
        let (script, counted, site) = (script.clone(), counted.clone(), site.clone());
        let next = move || {
            *script
                .get(counted.fetch_add(1, SeqCst))
                .unwrap_or(&Act::Answer)
        };
        let handshake = acceptor.accept(stream);
        tokio::spawn(async move {
            let stream = handshake.await.unwrap();
            match stream.get_ref().1.alpn_protocol() {
                Some(b"h2") => drop(serve(stream, next).await),
                _ => site.serve_http(stream),
            }
        });
    });
    (world.client_with(Proxy::None, &[&authority]), requests)
}

#[tokio::test(start_paused = true)]
async fn at_most_once_only_a_refused_stream_or_one_past_a_goaway_is_sent_again() {
    for (act, is_sent_again) in [
        (Act::Reset(REFUSED_STREAM), true),
        (Act::GoAwayBefore(NO_ERROR), true),
        (Act::GoAwayBefore(INTERNAL_ERROR), true),
        (Act::GoAwayAfter(NO_ERROR), false),
        (Act::GoAwayAfter(INTERNAL_ERROR), false),
        (Act::GoAwayAfter(REFUSED_STREAM), false),
        (Act::Reset(NO_ERROR), false),
        (Act::Reset(CANCEL), false),
        (Act::Reset(INTERNAL_ERROR), false),
        (Act::Close, false),
    ] {
        for earlier in [0, 1] {
            let (client, requests) = scripted(&[Act::Answer, act][1 - earlier..]).await;
            for _ in 0..earlier {
                client.send(post(SECURE)).await.unwrap();
            }
            let outcome = client.send(post(SECURE)).await;
            let outcome = outcome.map(drop).map_err(|it| (it.error.code(), it.sent));
            let expected = match is_sent_again {
                true => (Ok(()), 2),
                false => (Err((Code::ConnectionLost, true)), 1),
            };
            assert_eq!(
                (outcome, requests.load(SeqCst) - earlier),
                expected,
                "{act:?}"
            );
            client.send(post(SECURE)).await.unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_always_refuses_gets_a_few_tries_and_has_run_nothing() {
    let (client, requests) = scripted(&[Act::Reset(REFUSED_STREAM); 100]).await;
    let failure = client.send(post(SECURE)).await.unwrap_err();
    assert_eq!(
        (failure.error.code(), failure.sent),
        (Code::Unreachable, false)
    );
    assert_eq!(requests.load(SeqCst), 9);
}

#[tokio::test(start_paused = true)]
async fn a_graceful_goaway_fails_no_request() {
    let (client, requests) = scripted(&[Act::DrainAndAnswer; 3]).await;
    for _ in 0..4 {
        client.send(post(SECURE)).await.unwrap();
    }
    assert_eq!(requests.load(SeqCst), 4);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_demands_http1_gets_it_from_the_next_request_on() {
    let (client, requests) = scripted(&[Act::Reset(HTTP_1_1_REQUIRED)]).await;
    assert!(client.send(post(SECURE)).await.unwrap_err().sent);
    assert_eq!(fetch(&client, post(SECURE)).await.unwrap(), "hello");
    assert_eq!(requests.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_silent_connection_takes_no_new_request_and_keeps_the_one_that_it_has() {
    let (client, _) = scripted(&[Act::Freeze]).await;
    let mut waiting = Box::pin(client.send(post(SECURE)));
    assert!(
        timeout(Duration::from_secs(25), &mut waiting)
            .await
            .is_err()
    );

    let next = timeout(Duration::from_secs(1), client.send(post(SECURE))).await;
    assert_eq!(next.unwrap().unwrap().status, 200);
    assert!(timeout(Duration::from_secs(600), waiting).await.is_err());
}
