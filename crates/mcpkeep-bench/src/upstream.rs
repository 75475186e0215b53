//! A fast MCP server on a thread of its own. The path of a URL says what kind of server it is.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::net::TcpSocket;

use crate::http::{Message, Socket};
use crate::payload::{self, ECHO, Era, LARGE, LARGE_TEXT, TOKEN};

#[derive(Clone, Copy)]
pub struct Kind {
    pub era: Era,
    pub tools: usize,
    pub needs_token: bool,
    /// Whether it holds a notification stream open.
    pub streams: bool,
}

impl Kind {
    pub fn of(era: Era) -> Self {
        Self {
            era,
            tools: 10,
            needs_token: false,
            streams: false,
        }
    }

    pub fn path(self, server: &str) -> String {
        let Self {
            era,
            tools,
            needs_token,
            streams,
        } = self;
        format!("/{}/{tools}/{needs_token}/{streams}/{server}", era.name())
    }

    pub fn read(path: &str) -> Option<(Self, &str)> {
        let mut parts = path.split('/').skip(1);
        let named = parts.next()?;
        let mut eras = [Era::Stateless, Era::Handshake].into_iter();
        let kind = Self {
            era: eras.find(|era| era.name() == named)?,
            tools: parts.next()?.parse().ok()?,
            needs_token: parts.next()?.parse().ok()?,
            streams: parts.next()?.parse().ok()?,
        };
        Some((kind, parts.next()?))
    }
}

pub struct Upstream {
    pub address: SocketAddr,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    requests: AtomicU64,
    open_streams: AtomicU64,
}

impl Upstream {
    pub fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        let listener = {
            let _inside = runtime.enter();
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            socket.listen(4096)?
        };
        let (address, counts) = (listener.local_addr()?, Arc::<Counts>::default());
        let shared = counts.clone();
        std::thread::spawn(move || {
            runtime.block_on(async {
                while let Ok((stream, _)) = listener.accept().await {
                    let counts = shared.clone();
                    tokio::spawn(async move { serve(Socket::new(stream)?, &counts).await });
                }
            });
        });
        Ok(Self { address, counts })
    }

    pub fn url(&self, kind: Kind, server: &str) -> String {
        format!("http://{}{}", self.address, kind.path(server))
    }

    /// Every HTTP request so far, of whatever kind.
    pub fn requests(&self) -> u64 {
        self.counts.requests.load(Relaxed)
    }

    pub fn open_streams(&self) -> u64 {
        self.counts.open_streams.load(Relaxed)
    }
}

#[derive(Deserialize)]
struct Rpc<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(borrow, default)]
    params: Params<'a>,
}

#[derive(Deserialize, Default)]
struct Params<'a> {
    name: Option<&'a str>,
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    text: &'a str,
}

pub enum Answer {
    Whole(String),
    /// The start of a stream that then stays quiet.
    Stream(String),
}

async fn serve(mut socket: Socket, counts: &Counts) -> Result<()> {
    loop {
        let request = socket.read().await?;
        counts.requests.fetch_add(1, Relaxed);
        match answer(&request)? {
            Answer::Whole(response) => socket.write(response.as_bytes()).await?,
            Answer::Stream(event) => {
                socket.write(stream_start(&event).as_bytes()).await?;
                counts.open_streams.fetch_add(1, Relaxed);
                let _hung_up = socket.read().await;
                counts.open_streams.fetch_sub(1, Relaxed);
                return Ok(());
            }
        }
    }
}

pub fn stream_start(event: &str) -> String {
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked";
    format!("{head}\r\n\r\n{}", chunk(event))
}

pub fn chunk(event: &str) -> String {
    format!("{:x}\r\n{event}\r\n", event.len())
}

pub fn whole(status: &str, headers: &str, body: &[&str]) -> Answer {
    let length: usize = body.iter().map(|part| part.len()).sum();
    let head = format!("HTTP/1.1 {status}\r\n{headers}content-length: {length}\r\n\r\n");
    Answer::Whole([&[head.as_str()], body].concat().concat())
}

pub fn answer(request: &Message<'_>) -> Result<Answer> {
    let (verb, path) = request.first_words();
    let Some((kind, server)) = Kind::read(path) else {
        return Ok(whole("404 Not Found", "", &[]));
    };
    let token = || request.header("authorization")?.strip_prefix("Bearer ");
    Ok(match verb {
        _ if kind.needs_token && token() != Some(TOKEN) => whole("401 Unauthorized", "", &[]),
        "POST" => reply(kind, server, &serde_json::from_slice(request.body)?)?,
        "GET" if kind.streams => Answer::Stream(": open\n\n".to_owned()),
        "DELETE" => whole("200 OK", "", &[]),
        _ => whole("405 Method Not Allowed", "", &[]),
    })
}

/// The reply to one message, without HTTP around it. A notification has an empty one.
pub fn reply_body(kind: Kind, server: &str, message: &str) -> Result<String> {
    let Answer::Whole(response) = reply(kind, server, &serde_json::from_str(message)?)? else {
        bail!("a stream needs HTTP");
    };
    Ok(response
        .split_once("\r\n\r\n")
        .context("no body")?
        .1
        .to_owned())
}

fn reply(kind: Kind, server: &str, rpc: &Rpc<'_>) -> Result<Answer> {
    let Some(id) = rpc.id.map(RawValue::get) else {
        return Ok(whole("202 Accepted", "", &[]));
    };
    let (headers, opening) = match kind.era {
        Era::Stateless => (
            "content-type: application/json\r\n",
            r#","result":{"resultType":"complete","#,
        ),
        Era::Handshake => (
            "content-type: application/json\r\nmcp-session-id: bench-session\r\n",
            r#","result":{"#,
        ),
    };
    let respond = |rest: &[&str]| {
        whole(
            "200 OK",
            headers,
            &[&[r#"{"jsonrpc":"2.0","id":"#, id], rest].concat(),
        )
    };
    let capabilities = || json!({"tools": {"listChanged": kind.streams}});
    let info = || json!({"name": server, "version": "1"});
    let result = match (rpc.method, kind.era) {
        ("tools/call", _) => {
            let text = rpc.params.arguments.as_ref().context("no arguments")?.text;
            let is_ours = text
                .split_once('_')
                .is_none_or(|(meant, _)| meant == server);
            ensure!(is_ours, "a call for another server");
            // A text that is a number asks for that many MiB.
            let mebibytes = match rpc.params.name {
                Some(ECHO) => 0,
                Some(LARGE) => text.parse().unwrap_or(1),
                _ => bail!("no such tool"),
            };
            let mut parts = vec![opening, r#""content":[{"type":"text","text":""#, text];
            parts.extend((0..mebibytes).map(|_| LARGE_TEXT.as_str()));
            parts.push(r#""}]}}"#);
            return Ok(respond(&parts));
        }
        ("tools/list", _) => json!({"tools": payload::tools(server, kind.tools)}),
        ("ping", Era::Handshake) => json!({}),
        ("initialize", Era::Handshake) => json!({
            "protocolVersion": kind.era.revision(), "capabilities": capabilities(), "serverInfo": info(),
        }),
        ("server/discover", Era::Stateless) => json!({
            "resultType": "complete",
            "supportedVersions": [kind.era.revision()],
            "capabilities": capabilities(),
            "_meta": {"io.modelcontextprotocol/serverInfo": info()},
        }),
        ("subscriptions/listen", Era::Stateless) => {
            let params = format!(
                r#"{{"_meta":{{"io.modelcontextprotocol/subscriptionId":{id}}},"notifications":{{"toolsListChanged":true}}}}"#
            );
            let method = "notifications/subscriptions/acknowledged";
            let event =
                format!(r#"data: {{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#);
            return Ok(Answer::Stream(event + "\n\n"));
        }
        _ => {
            return Ok(respond(&[
                r#","error":{"code":-32601,"message":"no such method"}}"#,
            ]));
        }
    };
    Ok(respond(&[r#","result":"#, &result.to_string(), "}"]))
}
