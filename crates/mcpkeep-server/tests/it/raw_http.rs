//! An HTTP client that sends whatever it is told to, and reads only when asked.

use std::net::SocketAddr;

use axum::http::{HeaderMap, Request};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::world::TIMEOUT;

#[derive(Clone)]
pub struct Client {
    pub address: SocketAddr,
    path: String,
    headers: Vec<(String, String)>,
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        let (path, headers) = ("/mcp".to_owned(), Vec::new());
        Self {
            address,
            path,
            headers,
        }
        .header("host", &address.to_string())
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
    }

    /// The same path and headers, for another process.
    pub fn at(&self, address: SocketAddr) -> Self {
        Self {
            address,
            ..self.clone()
        }
    }

    pub fn path(&self, path: &str) -> Self {
        let path = path.to_owned();
        Self {
            path,
            ..self.clone()
        }
    }

    pub fn key(&self, key: &str) -> Self {
        self.header("authorization", &format!("Bearer {key}"))
    }

    pub fn header(&self, name: &str, value: &str) -> Self {
        self.without(name).also(name, value)
    }

    /// Keeps any header of the same name.
    pub fn also(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn without(&self, name: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(other, _)| other != name);
        client
    }

    pub async fn post(&self, body: impl ToString) -> Response {
        self.send("POST", body.to_string()).await
    }

    pub async fn status_of(&self, method: &str) -> u16 {
        self.send(method, String::new()).await.status
    }

    pub async fn send(&self, method: &str, body: String) -> Response {
        let socket = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await.unwrap();
        let connection = AbortOnDropHandle::new(tokio::spawn(connection));
        let mut request = Request::builder().method(method).uri(&self.path);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let request = request.body(Full::new(Bytes::from(body))).unwrap();
        let response = timeout(TIMEOUT, sender.send_request(request)).await;
        let (head, body) = response.expect("a response").unwrap().into_parts();
        Response {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
            unread: Vec::new(),
            _connection: connection,
        }
    }
}

/// Dropping it hangs up.
pub struct Response {
    pub status: u16,
    headers: HeaderMap,
    body: Incoming,
    unread: Vec<u8>,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().unwrap())
    }

    /// The next event's data, or a whole body that is no stream. Panics if the body breaks off.
    pub async fn next(&mut self) -> Option<String> {
        let is_stream = self.header("content-type") == Some("text/event-stream");
        loop {
            while is_stream && let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let line = String::from_utf8(self.unread.drain(..=end).collect()).unwrap();
                if let Some(data) = line.strip_prefix("data: ") {
                    return Some(data.trim_end().to_owned());
                }
            }
            match self.body.frame().await {
                Some(frame) => self.unread.extend(frame.unwrap().into_data().unwrap()),
                None if self.unread.is_empty() => return None,
                None => return Some(String::from_utf8(std::mem::take(&mut self.unread)).unwrap()),
            }
        }
    }

    /// Every message until the body ends.
    pub async fn rest(mut self) -> Vec<Value> {
        let mut messages = Vec::new();
        while let Some(text) = timeout(TIMEOUT, self.next())
            .await
            .expect("the body to end")
        {
            messages.push(serde_json::from_str(&text).unwrap());
        }
        messages
    }

    pub async fn json(self) -> Value {
        self.rest().await.pop().expect("a message")
    }

    /// The status, and the code of the JSON-RPC error.
    pub async fn refusal(self) -> (u16, Value) {
        (self.status, self.json().await["error"]["code"].take())
    }
}
