//! A bare MCP client, which sends exactly what a test says.

use mcpkeep_testkit::{Browser, Page, STATELESS, TestServer};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

pub fn rpc(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub fn initialize(revision: &str) -> Value {
    let client = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client});
    rpc("initialize", params)
}

pub fn call(tool: &str) -> Value {
    rpc("tools/call", json!({"name": tool}))
}

pub fn stateless(mut message: Value, capabilities: Value) -> Value {
    message["params"]["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    });
    message
}

pub fn text(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap()
}

/// The values of one field in an event stream.
pub fn fields<'a>(stream: &'a str, name: &str) -> Vec<&'a str> {
    let value = |line: &'a str| line.strip_prefix(name)?.strip_prefix(": ");
    stream.lines().filter_map(value).collect()
}

#[derive(Clone)]
pub struct Http {
    pub url: String,
    headers: Vec<(String, String)>,
}

impl Http {
    pub fn new(server: &TestServer) -> Self {
        let client = Self {
            url: server.url(),
            headers: Vec::new(),
        };
        client
            .with("accept", "application/json, text/event-stream")
            .with("content-type", "application/json")
    }

    pub async fn in_session(server: &TestServer) -> Self {
        let client = Self::new(server);
        let reply = client.post(&initialize("2025-11-25")).await;
        client
            .with("mcp-session-id", reply.header("mcp-session-id").unwrap())
            .with("mcp-protocol-version", "2025-11-25")
    }

    pub fn for_stateless_call(server: &TestServer, tool: &str) -> Self {
        Self::new(server)
            .with("mcp-protocol-version", STATELESS)
            .with("mcp-method", "tools/call")
            .with("mcp-name", tool)
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.without(name);
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    pub fn without(&self, name: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(other, _)| other != name);
        client
    }

    pub async fn post(&self, message: &Value) -> Page {
        self.send("POST", &message.to_string()).await.unwrap()
    }

    /// `None` if the connection is refused or broken.
    pub async fn send(&self, method: &str, body: &str) -> Option<Page> {
        let headers: Vec<_> = self.headers.iter().map(|(n, v)| (&**n, &**v)).collect();
        let browser = Browser::default();
        let page = browser.try_visit(method, &self.url, &headers, body).await;
        page.ok()
    }

    pub fn begin(
        &self,
        method: &'static str,
        body: String,
    ) -> tokio::task::JoinHandle<Option<Page>> {
        let client = self.clone();
        tokio::spawn(async move { client.send(method, &body).await })
    }
}

pub struct Lines {
    reader: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    writer: Box<dyn AsyncWrite + Send + Unpin>,
}

impl Lines {
    pub fn new(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self {
            reader: BufReader::new(Box::new(reader)),
            writer: Box::new(writer),
        }
    }

    pub fn to(server: &TestServer) -> Self {
        let (reader, writer) = tokio::io::split(server.connect_stream());
        Self::new(reader, writer)
    }

    pub async fn send(&mut self, message: &Value) {
        let line = format!("{message}\n");
        self.writer.write_all(line.as_bytes()).await.unwrap();
    }

    /// The next line that is JSON; `null` at the end of the stream.
    pub async fn next(&mut self) -> Value {
        loop {
            let mut line = String::new();
            if self.reader.read_line(&mut line).await.unwrap() == 0 {
                return Value::Null;
            }
            if let Ok(message) = serde_json::from_str(&line) {
                return message;
            }
        }
    }

    pub async fn ask(&mut self, message: &Value) -> Value {
        self.send(message).await;
        self.next().await
    }
}
