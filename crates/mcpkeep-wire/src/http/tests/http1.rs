use http::Method;
use mcpkeep_core::Code;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::world::*;
use crate::http::HttpRequest;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n";
const LARGE: usize = 1 << 20;

/// The body, and whether the next request goes over the same connection.
async fn outcome(request: HttpRequest, response: &str) -> Result<(String, bool), Code> {
    let world = World::new();
    let (mut listener, client) = (world.listen(PUBLIC, 80), world.client());
    let reading = async {
        let response = client.send(request).await.map_err(|it| it.error.code())?;
        response.bytes(LARGE).await.map_err(|error| error.code())
    };
    let answering = async {
        let mut stream = listener.recv().await.unwrap();
        read_head(&mut stream).await;
        let _ = stream.write_all(response.as_bytes()).await;
        stream
    };
    let (body, mut stream) = tokio::join!(reading, answering);
    let body = String::from_utf8(body?.into()).unwrap();
    tokio::select! {
        _ = client.send(get(SERVER)) => unreachable!(),
        Ok(_) = stream.read_u8() => Ok((body, true)),
        _ = listener.recv() => Ok((body, false)),
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_ends_where_its_head_says_and_only_a_clean_end_keeps_the_connection() {
    let table = [
        (OK.into(), "ok", true),
        (OK.replace(": 2", ": 2, 2"), "ok", true),
        (
            format!("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n{OK}"),
            "ok",
            true,
        ),
        ("HTTP/1.1 204\r\nContent-Length: 9\r\n\r\n".into(), "", true),
        ("HTTP/1.1 304 Same\r\n\r\n".into(), "", true),
        (
            format!("{CHUNKED}\r\n1;a=b\r\no\r\n01\r\nk\r\n0\r\nA: b\r\n\r\n"),
            "ok",
            true,
        ),
        (
            format!("{CHUNKED}Content-Length: 1\r\n\r\n2\r\nok\r\n0\r\n\r\n"),
            "ok",
            false,
        ),
        (format!("{OK}{OK}"), "ok", false),
        (OK.replace("OK", "OK\r\nConnection: x, Close"), "ok", false),
        (OK.replace("1.1", "1.0"), "ok", false),
        (
            OK.replace("1.1 200 OK", "1.0 200 OK\r\nConnection: keep-alive"),
            "ok",
            true,
        ),
        (
            OK.replace("OK", &format!("OK{}", "\r\nA: b".repeat(999))),
            "ok",
            true,
        ),
        (
            OK.replace("OK", "OK\r\nConnection: x,\r\n\t close"),
            "ok",
            false,
        ),
        ("HTTP/1.1 101 Switching\r\n\r\n".into(), "", false),
    ];
    for (response, body, is_kept) in table {
        let expected = Ok((body.to_owned(), is_kept));
        assert_eq!(
            outcome(get(SERVER), &response).await,
            expected,
            "{response}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_can_rule_out_a_body_or_a_reuse() {
    let (mut head, mut last) = (get(SERVER), get(SERVER));
    head.method = Method::HEAD;
    let empty = outcome(head, OK.trim_end_matches("ok")).await;
    assert_eq!(empty, Ok((String::new(), true)));
    last.headers.insert("connection", "close".parse().unwrap());
    assert_eq!(outcome(last, OK).await, Ok(("ok".into(), false)));
}

#[tokio::test(start_paused = true)]
async fn a_response_that_is_ambiguous_or_has_no_bound_is_refused() {
    let endless = "a".repeat(LARGE);
    let table = [
        (OK.replace(": 2", ": 2, 3"), Code::Protocol),
        (OK.replace(": 2", ": +2"), Code::Protocol),
        (OK.replace(": 2", ":"), Code::Protocol),
        (
            OK.replace("OK", &format!("OK{}", "\r\nA: b".repeat(1000))),
            Code::Protocol,
        ),
        (format!("{CHUNKED}A: {endless}"), Code::Protocol),
        (format!("{CHUNKED}\r\n1\r\nok\r\n"), Code::ConnectionLost),
        (format!("{CHUNKED}\r\n\r\n\r\n"), Code::ConnectionLost),
        (format!("{CHUNKED}\r\n1;{endless}"), Code::ConnectionLost),
        (format!("{CHUNKED}\r\n0\r\n{endless}"), Code::ConnectionLost),
    ];
    for (response, code) in table {
        assert_eq!(
            outcome(get(SERVER), &response).await,
            Err(code),
            "{response:.99}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_read_while_the_upload_is_stuck_and_ends_its_connection() {
    let mut request = post(SERVER);
    request.body = vec![b'a'; LARGE].into();
    let refusal = OK.replace("200 OK", "413 Too Large");
    let world = World::new();
    let (mut listener, client) = (world.listen(PUBLIC, 80), world.client());
    let (body, mut stream) = tokio::join!(fetch(&client, request), answer(&mut listener, &refusal));
    assert_eq!(body.unwrap(), "ok");
    assert!(stream.read_to_end(&mut Vec::new()).await.unwrap() < LARGE);
}

#[tokio::test(start_paused = true)]
async fn an_upload_goes_on_after_the_head_of_its_response() {
    let mut request = post(SERVER);
    request.body = vec![b'a'; LARGE].into();
    let world = World::new();
    let (mut listener, client) = (world.listen(PUBLIC, 80), world.client());
    let serving = async {
        let mut stream = answer(&mut listener, OK.trim_end_matches("ok")).await;
        stream.read_exact(&mut vec![0; LARGE]).await.unwrap();
        stream.write_all(b"ok").await.unwrap();
    };
    assert_eq!(
        tokio::join!(fetch(&client, request), serving).0.unwrap(),
        "ok"
    );
}

#[tokio::test(start_paused = true)]
async fn a_configured_header_cannot_change_where_a_request_ends() {
    let mut request = post(SERVER);
    for (name, value) in [("content-length", "1"), ("transfer-encoding", "chunked")] {
        request.headers.insert(name, value.parse().unwrap());
    }
    let world = World::new();
    let (mut listener, client) = (world.listen(PUBLIC, 80), world.client());
    let reading = async { read_head(&mut listener.recv().await.unwrap()).await };
    let (_, head) = tokio::join!(client.send(request), reading);
    let framing = Vec::from_iter(
        head.lines()
            .filter(|it| it.contains("-l") || it.contains("chunk")),
    );
    assert_eq!(framing, ["content-length: 7"]);
}
