//! An MCP client on one connection or one child's pipes, which verifies every reply.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::timeout;

use crate::http::Socket;
use crate::payload::{self, Era, INITIALIZE, INITIALIZED, LARGE, LARGE_TEXT};

const TIMEOUT: Duration = Duration::from_secs(120);

/// Where an MCP server is, and what it calls the upstream's tools.
#[derive(Clone)]
pub struct Target {
    pub address: SocketAddr,
    pub path: String,
    pub bearer: Option<String>,
    pub era: Era,
    /// One for each upstream server. Calls go to each in turn.
    pub prefixes: Vec<String>,
}

enum Channel {
    /// With the head of a request, as far as it is the same for all.
    Http(Socket, String),
    Pipes(ChildStdin, BufReader<ChildStdout>, Vec<u8>),
}

pub struct Client {
    channel: Channel,
    era: Era,
}

#[derive(Deserialize)]
struct Response<'a> {
    id: u64,
    #[serde(borrow)]
    result: &'a RawValue,
}

fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Client {
    pub async fn connect(target: &Target) -> Result<Self> {
        let Target {
            address, path, era, ..
        } = target;
        let mut head = format!(
            "POST {path} HTTP/1.1\r\nhost: {address}\r\ncontent-type: application/json\r\n\
             accept: application/json, text/event-stream\r\nmcp-protocol-version: {}\r\n",
            era.revision()
        );
        if let Some(bearer) = &target.bearer {
            head += &format!("authorization: Bearer {bearer}\r\n");
        }
        let socket = Socket::new(TcpStream::connect(address).await?)?;
        Self::open(Channel::Http(socket, head), *era).await
    }

    pub async fn over_pipes(input: ChildStdin, output: ChildStdout) -> Result<Self> {
        Self::open(
            Channel::Pipes(input, BufReader::new(output), Vec::new()),
            Era::Handshake,
        )
        .await
    }

    async fn open(channel: Channel, era: Era) -> Result<Self> {
        let mut client = Self { channel, era };
        if era == Era::Handshake {
            client.request("initialize", None, INITIALIZE).await?;
            client.send("", INITIALIZED).await?;
            if let Channel::Http(socket, _) = &mut client.channel {
                timeout(TIMEOUT, socket.read()).await??;
            }
        }
        Ok(client)
    }

    /// Calls `echo` or `large`, and checks the id and every byte of the text. That starts with the
    /// prefix, so that the upstream can refuse a call which was meant for another server.
    pub async fn call(&mut self, prefix: &str, tool: &str) -> Result<()> {
        let name = format!("{prefix}{tool}");
        let text = format!("{prefix}call {:012}", next_id());
        let result = self
            .request("tools/call", Some(&name), &payload::call(&name, &text))
            .await?;
        let more = if tool == LARGE {
            LARGE_TEXT.as_str()
        } else {
            ""
        };
        let opening = format!(r#""text":"{text}"#);
        let rest = result
            .split_once(&opening)
            .and_then(|(_, rest)| rest.strip_prefix(more));
        ensure!(
            rest.is_some_and(|rest| rest.starts_with('"')),
            "a wrong result: {result:.300}"
        );
        Ok(())
    }

    /// How many of the upstream's tools a result has, in a list or among those that a search found.
    pub async fn count_tools(
        &mut self,
        method: &str,
        name: Option<&str>,
        members: &str,
    ) -> Result<usize> {
        let result = self.request(method, name, members).await?;
        Ok(memmem::find_iter(result.as_bytes(), "of the workspace").count())
    }

    pub async fn list(&mut self) -> Result<usize> {
        self.count_tools("tools/list", None, "").await
    }

    async fn request(&mut self, method: &str, name: Option<&str>, members: &str) -> Result<&str> {
        let id = next_id();
        let mirrored = match (self.era, name) {
            (Era::Handshake, _) => String::new(),
            (Era::Stateless, None) => format!("mcp-method: {method}\r\n"),
            (Era::Stateless, Some(name)) => format!("mcp-method: {method}\r\nmcp-name: {name}\r\n"),
        };
        self.send(&mirrored, &self.era.request(id, method, members))
            .await?;
        let text = timeout(TIMEOUT, self.receive(method == "initialize")).await??;
        let shown = || String::from_utf8_lossy(&text[..text.len().min(300)]).into_owned();
        let response: Response<'_> = serde_json::from_slice(text).with_context(shown)?;
        ensure!(
            response.id == id,
            "the reply to another request: {}",
            shown()
        );
        Ok(response.result.get())
    }

    async fn send(&mut self, headers: &str, message: &str) -> Result<()> {
        match &mut self.channel {
            Channel::Http(socket, head) => {
                let request = format!(
                    "{head}{headers}content-length: {}\r\n\r\n{message}",
                    message.len()
                );
                socket.write(request.as_bytes()).await
            }
            Channel::Pipes(input, ..) => {
                Ok(input.write_all(format!("{message}\n").as_bytes()).await?)
            }
        }
    }

    async fn receive(&mut self, opens_session: bool) -> Result<&[u8]> {
        match &mut self.channel {
            Channel::Http(socket, head) => {
                let response = socket.read().await?;
                if let Some(id) = response.header("mcp-session-id").filter(|_| opens_session) {
                    *head += &format!("mcp-session-id: {id}\r\n");
                }
                let last_event = || memmem::rfind(response.body, b"data: {");
                Ok(match response.body.first() {
                    Some(b'{') | None => response.body,
                    Some(_) => &response.body[last_event().map_or(0, |at| at + "data: ".len())..],
                })
            }
            Channel::Pipes(_, output, line) => loop {
                line.clear();
                if output.read_until(b'\n', line).await? == 0 {
                    bail!("the child closed its output");
                }
                if memmem::find(line, br#""method":"notifications/"#).is_none() {
                    return Ok(line);
                }
            },
        }
    }
}
