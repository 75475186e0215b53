//! Streamable HTTP, in both eras.

use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::Value;

use super::events::{self, EventLog};
use super::state::{Session, State, channel};
use super::{Tool, stateless};
use crate::site::{Answer, Chunks, Feed, Message, Reply, Request, broken};

const SESSION_HEADER: &str = "mcp-session-id";
/// Clients of a server without session ids share the session stored under this key.
const NO_ID: &str = "";

impl State {
    pub fn streamable(self: &Arc<Self>, request: &Request) -> Result<Answer, Reply> {
        let handshakes = self.config.lock().handshake.is_some();
        match request.method.as_str() {
            "POST" => self.post(request),
            "GET" if handshakes && self.config.lock().get_stream => self.get(request),
            "DELETE" if handshakes && self.config.lock().session_ids => {
                self.find_session(request)?.ended.cancel();
                let id = request.header(SESSION_HEADER).unwrap_or_default();
                self.sessions.lock().remove(id);
                Ok(Reply::status(200).into())
            }
            _ => Err(Reply::status(405).header("allow", "POST")),
        }
    }

    fn post(self: &Arc<Self>, request: &Request) -> Result<Answer, Reply> {
        if !request.accepts("application/json") || !request.accepts("text/event-stream") {
            return Err(refusal(406, "accept both JSON and event streams"));
        }
        if !request.is_typed("application/json") {
            return Err(refusal(415, "send JSON"));
        }
        if self.takes_as_stateless(request) {
            if !request.id().is_null() {
                let config = self.config.lock();
                let tool = config.tool(&request.params()["name"]);
                let tool = tool.filter(|_| request.is_call()).map(Tool::parsed);
                stateless::check_headers(request, &tool.unwrap_or_default()["inputSchema"])
                    .map_err(Message::into_reply)?;
            }
            return Ok(self.receive(Arc::default(), request));
        }
        if !request.is_rpc("initialize") {
            return Ok(self.receive(self.find_session(request)?, request));
        }
        if request.header(SESSION_HEADER).is_some() {
            return Err(refusal(400, "a handshake carries no session id"));
        }
        let has_id = self.config.lock().session_ids;
        let id = has_id.then(|| self.new_id("session"));
        let session = self.open_session(id.as_deref().unwrap_or(NO_ID));
        let mut answer = self.receive(session, request);
        if let Answer::Messages(feed) = &mut answer {
            feed.new_session = id;
        }
        Ok(answer)
    }

    pub fn open_session(&self, id: &str) -> Arc<Session> {
        let session = Session {
            has_id: id != NO_ID,
            ..Session::default()
        };
        let mut sessions = self.sessions.lock();
        let entry = sessions.entry(id.to_owned());
        entry.or_insert_with(|| Arc::new(session)).clone()
    }

    fn find_session(&self, request: &Request) -> Result<Arc<Session>, Reply> {
        let session = if self.config.lock().session_ids {
            let id = request.header(SESSION_HEADER);
            let id = id.ok_or_else(|| refusal(400, "no session id"))?;
            let session = self.session(id);
            session.ok_or_else(|| self.unknown_session())?
        } else {
            self.open_session(NO_ID)
        };
        let agreed = session.handshake.lock().clone().map(|done| done.revision);
        let fits = match (request.header("mcp-protocol-version"), agreed.as_deref()) {
            (Some(sent), agreed) => Some(sent) == agreed,
            (None, agreed) => agreed < Some("2025-06-18"),
        };
        if !fits {
            return Err(refusal(400, "not the protocol version agreed"));
        }
        Ok(session)
    }

    pub fn unknown_session(&self) -> Reply {
        match self.config.lock().unknown_session_status {
            404 => refusal(404, "Session not found"),
            400 => refusal(400, "Bad Request: No valid session ID provided"),
            status => Reply::status(status),
        }
    }

    fn get(&self, request: &Request) -> Result<Answer, Reply> {
        let session = self.find_session(request)?;
        if !request.accepts("text/event-stream") {
            return Err(refusal(406, "accept event streams"));
        }
        let retry = self.config.lock().resume_after;
        let (chunks, listening) = match (request.header("last-event-id"), retry) {
            (Some(last), Some(_)) => {
                let resumed = last.rsplit_once('/').and_then(|(name, seen)| {
                    Some(
                        session
                            .event_logs
                            .lock()
                            .get(name)?
                            .after(seen.parse().ok()?),
                    )
                });
                let resumed = resumed.ok_or_else(|| refusal(400, "unknown event id"))?;
                (resumed, last.starts_with("notices"))
            }
            _ => {
                let (out, messages) = channel();
                self.streams.attach(&session, out);
                let chunks = match retry {
                    None => events::plain(messages),
                    Some(retry) => {
                        let log = self.keep(&session, "notices", Feed::new(messages));
                        log.primer(retry.as_millis()).chain(log.after(0)).boxed()
                    }
                };
                (chunks, true)
            }
        };
        let chunks = chunks.take_until(session.ended.clone().cancelled_owned());
        let chunks = if listening {
            self.streams.counted(chunks.boxed())
        } else {
            chunks.boxed()
        };
        Ok(Answer::Framed(self.event_stream(Reply::events(""), chunks)))
    }

    fn keep(&self, session: &Session, kind: &str, feed: Feed) -> EventLog {
        let name = self.new_id(kind);
        let log = EventLog::record(name.clone(), feed.messages, session.ended.clone());
        session.event_logs.lock().insert(name, log.clone());
        log
    }

    pub fn event_stream(&self, head: Reply, chunks: Chunks) -> Response {
        let head = head.header("cache-control", "no-cache");
        head.around(Body::from_stream(self.streams.endable(chunks)))
    }

    /// Sends a request's messages as one JSON body, or as an event stream.
    pub async fn frame_streamable(&self, request: &Request, answer: Answer) -> Option<Response> {
        let (mut feed, lost) = match answer {
            Answer::Messages(feed) => (feed, false),
            Answer::Lost(feed) => (feed, true),
            other => return other.into_response(),
        };
        let new_session = feed.new_session.take();
        let with_session = |reply: Reply| match &new_session {
            Some(id) => reply.header(SESSION_HEADER, id),
            None => reply,
        };
        let (always_events, retry) = {
            let config = self.config.lock();
            (config.sse_replies, config.resume_after)
        };
        let session = self.session(request.header(SESSION_HEADER).unwrap_or(NO_ID));
        let resumable = retry.zip(session.filter(|_| !self.takes_as_stateless(request)));
        if lost && resumable.is_none() {
            return None;
        }
        // An event stream opens at once, unless a refusal with its own status is already there.
        let first = if always_events {
            feed.messages.next().now_or_never().flatten()
        } else {
            feed.messages.next().await
        };
        if let Some(status) = first.as_ref().and_then(|message| message.status)
            && (status != 200 || !always_events)
        {
            return Some(with_session(first?.into_reply()).into_response());
        }
        feed.messages = stream::iter(first).chain(feed.messages.fuse()).boxed();
        let chunks = match resumable {
            None => events::plain(feed.messages),
            Some((retry, session)) => {
                let log = self.keep(&session, "reply", feed);
                let rest = if lost { broken() } else { log.after(0) };
                log.primer(retry.as_millis()).chain(rest).boxed()
            }
        };
        Some(self.event_stream(with_session(Reply::events("")), chunks))
    }
}

/// A refusal by the transport. As in the official SDKs, it names no request id.
fn refusal(status: u16, why: &str) -> Reply {
    let code = if status == 404 { -32001 } else { -32000 };
    Message::error(&Request::with_body(b""), status, code, why, Value::Null).into_reply()
}
