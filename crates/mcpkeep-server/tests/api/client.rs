//! A caller. It holds every reply against the OpenAPI document, and looks in it for secrets.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_testkit::{Browser, Page, SECRET_MARKER};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::document::Document;

const TIMEOUT: Duration = Duration::from_secs(90);

/// A value that fails the test if any reply holds it, as the issuer's tokens do.
pub fn secret(name: &str) -> String {
    format!("{SECRET_MARKER}{name}")
}

/// No caller can run the command line, so no reply may name its commands or flags.
fn assert_no_command(reply: &str) {
    let is_flag = |word: &str| word.starts_with("--") && word.len() > 2;
    let has_flag = reply.split([' ', '`']).any(is_flag);
    assert!(!has_flag && !reply.contains("`mcpkeep "), "{reply}");
}

/// One member of each item.
pub fn each<'a>(items: &'a Value, member: &str) -> Vec<&'a str> {
    let items = items.as_array().unwrap().iter();
    items.map(|item| item[member].as_str().unwrap()).collect()
}

#[derive(Clone)]
pub struct Client {
    pub document: Arc<Document>,
    pub address: SocketAddr,
    headers: Vec<(&'static str, String)>,
}

pub struct Answer(pub Page);

/// A reply that is read as it comes.
pub struct Incoming(BufReader<TcpStream>);

impl Client {
    pub fn new(address: SocketAddr, document: Document) -> Self {
        Self {
            document: Arc::new(document),
            address,
            headers: vec![("content-type", "application/json".into())],
        }
    }

    pub fn without(&self, header: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(name, _)| *name != header);
        client
    }

    pub fn with(&self, header: &'static str, value: &str) -> Self {
        let mut client = self.without(header);
        client.headers.push((header, value.into()));
        client
    }

    pub fn with_key(&self, key: &str) -> Self {
        self.with("authorization", &format!("Bearer {key}"))
    }

    /// For a path that the document does not describe.
    pub async fn visit(&self, method: &str, path: &str, body: &str) -> Answer {
        let headers = self.headers.iter().map(|(name, value)| (*name, &**value));
        let (url, headers) = (
            format!("http://{}{path}", self.address),
            Vec::from_iter(headers),
        );
        let page = Browser::default().visit(method, &url, &headers, body).await;
        assert!(!page.body.contains(SECRET_MARKER), "a secret in {page:?}");
        assert_no_command(&page.body);
        Answer(page)
    }

    pub async fn send(&self, method: &str, path: &str, body: &str) -> Answer {
        let answer = self.visit(method, path, body).await;
        self.document.check_reply(method, path, &answer.0);
        assert_eq!(answer.0.header("cache-control"), Some("no-store"));
        answer
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.send("GET", path, "").await
    }

    pub async fn put(&self, path: &str, body: Value) -> Answer {
        self.send("PUT", path, &body.to_string()).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, &body.to_string()).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Answer {
        self.send("PATCH", path, &body.to_string()).await
    }

    /// A `POST` with no body.
    pub async fn act(&self, path: &str, action: &str) -> Answer {
        self.send("POST", &format!("{path}/{action}"), "").await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        self.send("DELETE", path, "").await
    }

    /// Sends a request's head alone. HTTP/1.0 keeps the reply free of chunks.
    pub async fn open(&self, method: &str, path: &str) -> Incoming {
        let mut head = format!("{method} {path} HTTP/1.0\r\nhost: {}\r\n", self.address);
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        head += "\r\n";
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(head.as_bytes()).await.unwrap();
        Incoming(BufReader::new(stream))
    }
}

impl Answer {
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.0.status, status, "{}", self.0.body);
        self.0.json()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        self.is(200)
    }

    /// The status of a server, which must be in this state.
    #[track_caller]
    pub fn in_state(&self, state: &str) -> Value {
        let status = self.ok();
        assert_eq!(status["state"], state, "{status}");
        status
    }

    /// The error, which must have this status and code.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) -> Value {
        let error = self.is(status)["error"].take();
        assert_eq!(error["code"], code, "{error}");
        error
    }
}

impl Incoming {
    /// `None` at the end.
    pub async fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        let reading = tokio::time::timeout(TIMEOUT, self.0.read_line(&mut line));
        let length = reading.await.unwrap().unwrap();
        assert!(!line.contains(SECRET_MARKER), "a secret in {line}");
        assert_no_command(&line);
        (length > 0).then_some(line)
    }

    /// The next server-sent event's name and data, or `None` at the end.
    pub async fn event(&mut self) -> Option<(String, Value)> {
        let reading = async {
            let mut name = String::new();
            loop {
                match self.line().await?.trim_end().split_once(": ") {
                    Some(("event", value)) => name = value.to_owned(),
                    Some(("data", data)) => {
                        return Some((name, serde_json::from_str(data).unwrap()));
                    }
                    _ => {}
                }
            }
        };
        tokio::time::timeout(TIMEOUT, reading).await.unwrap()
    }

    /// Skips to the first event of this name that is `wanted`.
    pub async fn until(&mut self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let (kind, data) = self.event().await.expect("an open stream");
            if kind == name && wanted(&data) {
                return data;
            }
        }
    }
}
