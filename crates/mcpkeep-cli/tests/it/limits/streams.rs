//! How many streams a tenant may hold open.

use mcpkeep_testkit::{STATELESS, TestServer, eventually};
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::capped;
use crate::home::Home;
use crate::telemetry::service::{Service, new_key, request};

const MAX_STREAMS: usize = 1024;

struct Opening {
    line: &'static str,
    headers: String,
    body: String,
}

impl Opening {
    /// The head of the answer, and the connection.
    async fn send(&self, service: &Service, key: &str) -> (String, BufReader<TcpStream>) {
        let (host, length) = (service.url.trim_start_matches("http://"), self.body.len());
        let Self {
            line,
            headers,
            body,
        } = self;
        let request = format!(
            "{line} HTTP/1.1\r\nhost: {host}\r\nauthorization: {key}\r\n{headers}\
             accept: application/json, text/event-stream\r\n\
             content-type: application/json\r\ncontent-length: {length}\r\n\r\n{body}"
        );
        let mut connection = BufReader::new(TcpStream::connect(host).await.unwrap());
        connection.write_all(request.as_bytes()).await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(connection.read_line(&mut head).await.unwrap() > 0, "{head}");
        }
        (head, connection)
    }
}

fn events() -> Opening {
    Opening {
        line: "GET /v1/agents/default/events",
        headers: String::new(),
        body: String::new(),
    }
}

fn listen() -> Opening {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"_meta": meta, "notifications": {"toolsListChanged": true}});
    let method = "subscriptions/listen";
    Opening {
        line: "POST /mcp",
        headers: format!("mcp-protocol-version: {STATELESS}\r\nmcp-method: {method}\r\n"),
        body: request(method, params).to_string(),
    }
}

async fn stream_of_a_session(service: &Service) -> Opening {
    let client = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    let welcome = service
        .post("/mcp", &[], request("initialize", params))
        .await;
    let id = welcome.header("mcp-session-id").unwrap();
    Opening {
        line: "GET /mcp",
        headers: format!("mcp-session-id: {id}\r\n"),
        body: String::new(),
    }
}

#[tokio::test]
async fn a_stream_of_any_kind_past_the_tenants_limit_is_refused_until_one_closes() {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();
    let server = TestServer::builder().start().await;
    let home = capped(Home::with(&server).await);
    let (_, key) = new_key(&home, "").await;
    let (_, others_key) = new_key(&home, "--tenant other").await;
    let service = Service::start(&home, "--max-request-rate 0").await;

    let mut kinds = vec![stream_of_a_session(&service).await, events(), listen()];
    let mut open = Vec::new();
    for place in 0..MAX_STREAMS {
        // A session has one stream at a time, so only the first is of that kind.
        let kind = &kinds[if place == 0 { 0 } else { 1 + place % 2 }];
        let (head, connection) = kind.send(&service, &key).await;
        assert!(head.starts_with("HTTP/1.1 200"), "{place}: {head}");
        open.push(connection);
    }
    kinds[0] = stream_of_a_session(&service).await;

    for kind in &kinds {
        let (head, mut connection) = kind.send(&service, &key).await;
        assert!(head.starts_with("HTTP/1.1 429"), "{}: {head}", kind.line);
        assert!(head.contains("retry-after: "));
        let mut body = Vec::new();
        connection.read_until(b'}', &mut body).await.unwrap();
        let body = String::from_utf8(body).unwrap();
        assert!(body.contains("may have 1024 streams open"), "{body}");
    }
    let called = service.rest("box_echo", &[], json!({"text": "hi"})).await;
    assert_eq!(called.status, 200);
    let (head, _) = events().send(&service, &others_key).await;
    assert!(head.starts_with("HTTP/1.1 200"), "{head}");

    // One of each kind closes, and one of each kind takes its place.
    open.drain(..kinds.len());
    for kind in &kinds {
        let opening = eventually("a stream's place to be free", || async {
            let (head, connection) = kind.send(&service, &key).await;
            head.starts_with("HTTP/1.1 200").then_some(connection)
        });
        open.push(opening.await);
    }
    service.stop().await;
}
