//! What a host or a caller of the API may send.

use std::time::Duration;

use mcpkeep_testkit::{Browser, TestServer};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{capped, nested, wide};
use crate::home::{Home, Running};
use crate::telemetry::service::{Service, new_key, request};

const CALL: &str = "/v1/agents/default/tools/box_echo/call";
const SET: &str = "/v1/agents/default/servers";
const SERVER: &str = "/v1/agents/default/servers/other";
const MIB: usize = 1 << 20;

/// Sends a body of no stated length until the service answers.
async fn send_without_end(service: &Service, key: &str, method: &str, path: &str) -> String {
    let host = service.url.trim_start_matches("http://");
    let (mut from, mut to) = TcpStream::connect(host).await.unwrap().into_split();
    let head = format!(
        "{method} {path} HTTP/1.1\r\nhost: {host}\r\nauthorization: {key}\r\n\
         content-type: application/json\r\ntransfer-encoding: chunked\r\n\r\n"
    );
    to.write_all(head.as_bytes()).await.unwrap();
    let chunk = format!("10000\r\n{}\r\n", " ".repeat(0x10000));
    let sending = async { while to.write_all(chunk.as_bytes()).await.is_ok() {} };
    let mut answer = Vec::new();
    // The connection ends with a reset, since what we sent last was never read.
    let _ = tokio::join!(sending, from.read_to_end(&mut answer));
    String::from_utf8(answer).unwrap()
}

#[tokio::test]
async fn the_service_refuses_a_body_that_is_too_large_or_too_deep_and_goes_on() {
    let server = TestServer::builder().start().await;
    let home = capped(Home::with(&server).await);
    let (service, (_, key)) = (Service::start(&home, "").await, new_key(&home, "").await);
    let headers = [
        ("authorization", &*key),
        ("content-type", "application/json"),
    ];

    for (method, path, limit) in [
        ("POST", "/mcp", 32 * MIB),
        ("POST", CALL, 32 * MIB),
        ("PUT", SET, 8 * MIB),
        ("PUT", SERVER, MIB),
    ] {
        let answer = send_without_end(&service, &key, method, path).await;
        assert!(answer.starts_with("HTTP/1.1 413"), "{path}: {answer}");
        assert!(answer.contains(&format!("{limit} bytes")), "{answer}");

        let deep = format!(r#"{{"params": {}}}"#, nested(500_000));
        let (browser, url) = (Browser::default(), format!("{}{path}", service.url));
        let page = browser.visit(method, &url, &headers, &deep).await;
        assert_eq!(page.status, 400, "{path}: {}", page.body);
        assert!(page.body.contains("past 128 levels"), "{}", page.body);
    }
    // It is under the limit on size, and opening it would take more memory than there is.
    let url = format!("{}/mcp", service.url);
    let (browser, body) = (Browser::default(), wide(2_000_000));
    let page = browser.visit("POST", &url, &headers, &body).await;
    assert_eq!(page.status, 400, "{}", page.body);
    assert!(page.body.contains("over 250000 members"), "{}", page.body);

    let called = service.rest("box_echo", &[], json!({"text": "hi"})).await;
    assert_eq!(called.json()["content"][0]["text"], "hi");
    service.stop().await;
}

#[tokio::test]
async fn stdio_refuses_a_line_that_is_too_large_or_too_deep_and_goes_on() {
    let home = capped(Home::new());
    let mut child = home.command("stdio").spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut answer = async || {
        let line = timeout(Duration::from_secs(120), output.next_line()).await;
        let line = line.unwrap().unwrap().expect("an answer");
        serde_json::from_str::<Value>(&line).unwrap()
    };

    // More than the process may hold.
    let piece = vec![b'x'; MIB];
    for _ in 0..260 {
        input.write_all(&piece).await.unwrap();
    }
    let deep = format!(r#"{{"params": {}}}"#, nested(500_000));
    let rest = format!("\n{deep}\n{}\n", request("ping", json!({})));
    input.write_all(rest.as_bytes()).await.unwrap();

    for (code, words) in [(-32600, "33554432 bytes"), (-32700, "past 128 levels")] {
        let error = answer().await["error"].take();
        assert_eq!(error["code"], code, "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
    assert_eq!(answer().await["result"], json!({}));
}

#[tokio::test]
async fn a_command_refuses_input_without_end() {
    let server = TestServer::builder().start().await;
    let home = capped(Home::with(&server).await);
    for line in ["call box echo -", "apply -", "login box --token-stdin"] {
        let mut command = home.command(&format!("--json {line}"));
        command.stdin(std::fs::File::open("/dev/zero").unwrap());
        let refused = Running::new(command).finish().await.exits(2);
        assert_eq!(refused.json()["error"]["code"], "invalid_input", "{line}");
    }
}
