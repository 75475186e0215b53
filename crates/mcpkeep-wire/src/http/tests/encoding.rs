use std::time::Duration;

use async_compression::Level;
use async_compression::tokio::write::{BrotliEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder};
use http_body_util::BodyExt;
use mcpkeep_core::Code;
use mcpkeep_testkit::Reply;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::world::*;
use crate::{Budget, Resource};

const CODINGS: [&str; 4] = ["gzip", "deflate", "br", "zstd"];

fn encoder<'a>(coding: &str, to: impl AsyncWrite + Unpin + 'a) -> Box<dyn AsyncWrite + Unpin + 'a> {
    match coding {
        "gzip" => Box::new(GzipEncoder::new(to)),
        "deflate" => Box::new(ZlibEncoder::new(to)),
        "br" => Box::new(BrotliEncoder::with_quality(to, Level::Precise(2))),
        _ => Box::new(ZstdEncoder::new(to)),
    }
}

async fn encode(coding: &str, plain: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    let mut encoder = encoder(coding, &mut encoded);
    encoder.write_all(plain).await.unwrap();
    encoder.shutdown().await.unwrap();
    drop(encoder);
    encoded
}

fn encoded_as(header: &str, body: Vec<u8>) -> Reply {
    Reply::status(200)
        .header("content-encoding", header)
        .body(body)
}

#[tokio::test(start_paused = true)]
async fn every_coding_is_undone_however_it_is_spelt_or_stacked() {
    let table: [(&str, &[&str]); 9] = [
        ("gzip", &["gzip"]),
        ("X-GZIP", &["gzip"]),
        ("deflate", &["deflate"]),
        ("br", &["br"]),
        ("zstd", &["zstd"]),
        ("gzip, br", &["gzip", "br"]),
        ("identity,gzip", &["gzip"]),
        ("identity", &[]),
        ("UTF-8", &[]),
    ];
    for (header, codings) in table {
        let mut body = b"hello".to_vec();
        for coding in codings {
            body = encode(coding, &body).await;
        }
        let (response, site) = response_to(encoded_as(header, body)).await;
        assert_eq!(response.bytes(5).await.unwrap(), "hello", "{header}");
        assert_eq!(site.requests()[0].header("accept-encoding"), Some("gzip"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_may_be_empty_or_have_several_members() {
    for coding in ["gzip", "zstd"] {
        let members = [encode(coding, b"a").await, encode(coding, b"b").await];
        for (body, plain) in [(members.concat(), "ab"), (Vec::new(), "")] {
            let (response, _site) = response_to(encoded_as(coding, body)).await;
            assert_eq!(response.bytes(100).await.unwrap(), plain);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_applies_to_the_decoded_bytes() {
    for coding in CODINGS {
        let body = encode(coding, &vec![b' '; 200_000]).await;
        assert!(body.len() < 1000);
        let (response, _site) = response_to(encoded_as(coding, body)).await;
        let error = response.bytes(100_000).await.unwrap_err();
        assert_eq!(error.code(), Code::MessageTooLarge, "{coding}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_decoder_counts_against_the_budget_once_it_may_have_filled() {
    for (coding, size, window) in [
        ("gzip", 200_000, 0),
        ("br", 1000, 0),
        ("br", 200_000, 16 << 20),
        ("zstd", 200_000, 8 << 20),
    ] {
        let world = World::new();
        let (site, client) = (world.site(PUBLIC).await, world.client());
        let reply = encoded_as(coding, encode(coding, &vec![b' '; size]).await);
        site.intercept_path("/it").reply(reply);
        let read_a_chunk = async |budget: &Budget| {
            let mut request = get("http://mcp.test/it");
            request.budget = Some(budget.clone());
            let mut body = client.send(request).await.unwrap().body;
            body.frame().await.unwrap().map(|_| body)
        };

        let ample = Budget::default();
        let body = read_a_chunk(&ample).await.unwrap();
        assert_eq!(ample.used(Resource::Replies), window, "{coding}");
        drop(body);
        assert_eq!(ample.used(Resource::Replies), 0);

        let refusal = read_a_chunk(&Budget::new(Some(12 << 20), None)).await.err();
        let expected = (window > 0).then_some(Code::Overloaded);
        assert_eq!(refusal.map(|error| error.code()), expected, "{coding}");
    }
}

#[tokio::test(start_paused = true)]
async fn bad_data_is_a_protocol_error_and_a_broken_connection_is_not() {
    let whole = encode("gzip", b"hello").await;
    for (reply, code) in [
        (
            encoded_as("gzip", b"not compressed at all".into()),
            Code::Protocol,
        ),
        (encoded_as("gzip", whole[..14].into()), Code::Protocol),
        (
            encoded_as("gzip", whole[..14].into()).then_drop(),
            Code::ConnectionLost,
        ),
    ] {
        let (response, _site) = response_to(reply).await;
        assert_eq!(response.bytes(100).await.unwrap_err().code(), code);
    }
}

#[tokio::test(start_paused = true)]
async fn each_event_of_a_compressed_stream_arrives_when_it_is_flushed() {
    for coding in CODINGS {
        let world = World::new();
        let (mut listener, client) = (world.listen(PUBLIC, 80), world.client());
        let head = format!("HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\n\r\n");
        let (response, stream) =
            tokio::join!(client.send(get(SERVER)), answer(&mut listener, &head));
        let (mut body, mut server) = (response.unwrap().body, encoder(coding, stream));
        for size in [1, 16 * 1024, 100_000, 7] {
            server.write_all(&vec![b'x'; size]).await.unwrap();
            server.flush().await.unwrap();
            let mut received = 0;
            while received < size {
                let frame = timeout(Duration::from_secs(1), body.frame()).await;
                let frame = frame.unwrap_or_else(|_| panic!("{coding}: {received} of {size}"));
                received += frame.unwrap().unwrap().into_data().unwrap().len();
            }
            assert_eq!(received, size);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_used_again_after_a_compressed_reply() {
    for coding in CODINGS {
        let world = World::new();
        let (site, client) = (world.site(PUBLIC).await, world.client());
        let reply = encoded_as(coding, encode(coding, b"hello").await);
        site.intercept_path("/it").reply(reply);
        for _ in 0..2 {
            assert_eq!(
                fetch(&client, get("http://mcp.test/it")).await.unwrap(),
                "hello"
            );
        }
        assert_eq!(site.connections(), 1, "{coding}");
    }
}
