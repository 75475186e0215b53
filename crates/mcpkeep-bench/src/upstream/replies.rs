//! What the upstream answers, as the text of an HTTP/1.1 response.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::kind::Kind;
use crate::http::Message;
use crate::payload::{self, ECHO, Era, LARGE, LARGE_TEXT, TOKEN};

const SESSION: &str = "bench-session";
const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked";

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

pub fn stream_start(event: &str) -> String {
    format!("{STREAM_HEAD}\r\n\r\n{}", chunk(event))
}

/// A stream that ends after this one message.
fn as_event(message: &[&str]) -> Answer {
    let event = chunk(&format!("event: message\ndata: {}\n\n", message.concat()));
    Answer::Whole(format!(
        "{STREAM_HEAD}\r\nmcp-session-id: {SESSION}\r\n\r\n{event}0\r\n\r\n"
    ))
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
        "POST" => {
            let rpc: Rpc<'_> = serde_json::from_slice(request.body)?;
            let may_open = matches!(rpc.method, "initialize" | "server/discover");
            let needs_session = kind.sse && kind.era == Era::Handshake && !may_open;
            match needs_session && request.header("mcp-session-id") != Some(SESSION) {
                true => whole("400 Bad Request", "", &[]),
                false => reply(kind, server, &rpc)?,
            }
        }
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
        let body = [&[r#"{"jsonrpc":"2.0","id":"#, id], rest].concat();
        match kind.sse {
            true => as_event(&body),
            false => whole("200 OK", headers, &body),
        }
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
