//! HTTP/1.1 responses: the same wherever the bytes are cut, and the same as hyper reads.

use bytes::{Bytes, BytesMut};
use http::header::TRANSFER_ENCODING;
use http::{HeaderMap, Method, Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use mcpkeep_wire::fuzzing::{Framing, Head};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::oracle::{Fields, Oracle};

type Response = (StatusCode, HeaderMap, Vec<u8>);

/// Each input is a chunk size and a stream.
pub(crate) const RESPONSES: Oracle = Oracle {
    name: "responses",
    rules: responses,
    samples: &[
        &[
            "2",
            "HTTP/1.1 200 OK\r\nContent-Length: 2, 2\r\nA: b\r\na:\r\n\r\nok, and more",
        ],
        &[
            "9",
            "HTTP/1.1 100 Go on\r\n\r\nHTTP/1.0 404\nConnection: close\n\nthe rest",
        ],
        &[
            "0",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, Chunked\r\nContent-Length: 1\r\n\r\n\
             1;a=b\r\no\r\n0A \r\n0123456789\r\n0\r\nA: b\r\n\r\n",
        ],
        &[
            "1",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: é, chunked\r\n\r\n0\r\n\r\n",
        ],
        &["3", "HTTP/1.1 200 OK\r\nA: b\r\n c\r\n\r\n"],
        &["5", "HTTP/1.1 204 None\r\nContent-Length: 3\r\n\r\nabc"],
    ],
};

fn responses(mut input: Fields<'_>) -> Option<()> {
    let (chunk, stream) = (1 + input.number_below(64), input.rest());
    let ours = read(stream, chunk);
    assert_eq!(ours, read(stream, usize::MAX));
    let by_hyper = read_with_hyper(stream)?;
    // RFC 9112 goes by the last coding. hyper ignores it if its line has a byte that is not ASCII.
    let mut codings = by_hyper.1.get_all(TRANSFER_ENCODING).iter();
    if codings.all(|line| line.as_bytes().is_ascii()) {
        assert_eq!(ours, Some(by_hyper));
    }
    Some(())
}

fn read(stream: &[u8], chunk: usize) -> Option<Response> {
    let (mut chunks, mut received) = (stream.chunks(chunk), BytesMut::new());
    let mut head = loop {
        received.extend_from_slice(chunks.next()?);
        if let Some(head) = Head::take(&mut received, &Method::GET).ok()? {
            break head;
        }
    };
    let mut body = Vec::new();
    while head.framing != Framing::END {
        let data = head.framing.take(&mut received).ok()?;
        body.extend_from_slice(&data);
        if data.is_empty() && head.framing != Framing::END {
            match chunks.next() {
                Some(chunk) => received.extend_from_slice(chunk),
                None if head.framing == Framing::UntilClose => break,
                None => return None,
            }
        }
    }
    Some((head.status, head.headers, body))
}

#[tokio::main(flavor = "current_thread")]
async fn read_with_hyper(stream: &[u8]) -> Option<Response> {
    let (client, mut server) = tokio::io::duplex(stream.len() + 64);
    let (mut sender, connection) = http1::handshake(TokioIo::new(client)).await.unwrap();
    tokio::spawn(connection);
    let response = sender.send_request(Request::new(Empty::<Bytes>::new()));
    server.read_u8().await.unwrap();
    server.write_all(stream).await.unwrap();
    server.shutdown().await.unwrap();
    let (head, body) = response.await.ok()?.into_parts();
    let body = body.collect().await.ok()?.to_bytes();
    Some((head.status, head.headers, body.into()))
}
