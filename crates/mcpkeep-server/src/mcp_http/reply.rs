//! Turning a running request into a response: JSON if the reply is its first message, and otherwise
//! an event stream.
//!
//! The work runs in the connection's own task, and only while the caller reads.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{iter, once, unfold};
use futures_util::{FutureExt, Stream, StreamExt};
use mcpkeep::protocol::{Message, RpcError};
use mcpkeep::{Error, Json};
use mcpkeep_wire::{Budget, pin_in_place};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::headers::{Accept, EVENTS, JSON};
use crate::access::key::ApiKey;
use crate::access::meter::Meter;
use crate::compat::errors;
use crate::mcp::outbox::Outbox;
use crate::mcp::request::error_response;

/// Shorter than the idle time after which proxies commonly hang up.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
pub(super) const COMMENT: Bytes = Bytes::from_static(b":\n\n");

/// The JSON-RPC reply, and the HTTP status to use if nothing is streamed before it.
pub(super) struct FinalReply {
    status: StatusCode,
    /// The start of the text, if the rest is shared with other responses.
    head: Bytes,
    text: Bytes,
}

impl FinalReply {
    /// The reply, counted against its tenant, or else an error that says why it cannot be.
    pub fn new(status: StatusCode, reply: Message, meter: &Meter) -> Self {
        let mut text = reply.encode();
        let id = match reply {
            Message::Response { id, .. } => id,
            _ => None,
        };
        // Two callers' lists differ only up to the id.
        let head_len = Message::response_head_len(id.as_ref());
        let head =
            match (head_len..text.len()).contains(&Budget::UNCOUNTED_BYTES) && !meter.has_calls() {
                true => Bytes::copy_from_slice(&text.split_to(head_len)),
                false => Bytes::new(),
            };
        match meter.hold(text) {
            Ok(text) => Self { status, head, text },
            Err(error) => Self::refusal(id, error),
        }
    }

    pub fn of_batch(replies: Bytes, meter: &Meter) -> Self {
        let (status, head) = (StatusCode::OK, Bytes::new());
        match meter.hold(replies) {
            Ok(text) => Self { status, head, text },
            Err(error) => Self::refusal(None, error),
        }
    }

    fn refusal(id: Option<Json>, error: Error) -> Self {
        Self {
            status: StatusCode::TOO_MANY_REQUESTS,
            head: Bytes::new(),
            text: error_text(id, errors::ours(error)),
        }
    }

    pub fn alone(self, accept: Accept) -> Response {
        let Self { status, head, text } = self;
        match accept.json || !accept.events || status != StatusCode::OK {
            true if head.is_empty() => json(status, text.into()),
            true => json(status, body_of(iter([head, text]))),
            false => events(body_of(iter(event(head, text)))),
        }
    }
}

enum Step {
    Message(Bytes),
    /// With no reply if the request was cancelled, or wanted none.
    End(Option<FinalReply>),
}

pub(super) struct Running {
    work: Option<BoxFuture<'static, Option<FinalReply>>>,
    messages: mpsc::Receiver<Bytes>,
    last: Option<FinalReply>,
    outlives_caller: bool,
    meter: Meter,
}

impl Running {
    pub fn start<F>(meter: Meter, work: impl FnOnce(Outbox) -> F) -> Self
    where
        F: Future<Output = Option<FinalReply>> + Send + 'static,
    {
        let (out, messages) = Outbox::new(meter.budget().clone());
        Self {
            work: Some(pin_in_place(|| work(out))),
            messages,
            last: None,
            outlives_caller: false,
            meter,
        }
    }

    /// Lets the work finish if the caller disconnects. A handshake host cancels only explicitly.
    pub fn outliving_caller(mut self) -> Self {
        self.outlives_caller = true;
        self
    }

    /// Cancel-safe.
    async fn next(&mut self) -> Step {
        if let Some(work) = &mut self.work {
            tokio::select! {
                biased;
                last = work => (self.work, self.last) = (None, last),
                Some(message) = self.messages.recv() => return Step::Message(message),
            }
        }
        match self.messages.try_recv() {
            Ok(message) => Step::Message(message),
            Err(_) => Step::End(self.last.take()),
        }
    }

    pub async fn respond(mut self, accept: Accept, key: Option<Arc<ApiKey>>) -> Response {
        let first = if accept.events {
            timeout(KEEP_ALIVE, self.next()).await.ok()
        } else {
            // Without a stream, notifications are dropped and a server's requests are refused.
            self.messages.close();
            Some(self.next().await)
        };
        match first {
            Some(Step::End(Some(last))) => last.alone(accept),
            Some(Step::End(None)) if accept.events => events(Body::empty()),
            Some(Step::End(None)) => StatusCode::ACCEPTED.into_response(),
            Some(Step::Message(message)) => self.stream(event(Bytes::new(), message), key),
            None => self.stream(vec![COMMENT], key),
        }
    }

    /// An event stream that begins with `first`, and ends early if `key` is revoked.
    pub fn stream(self, first: Vec<Bytes>, key: Option<Arc<ApiKey>>) -> Response {
        let rest = unfold(self, |mut running| async {
            let chunk = match timeout(KEEP_ALIVE, running.next()).await {
                Ok(Step::Message(text)) => event(Bytes::new(), text),
                Ok(Step::End(Some(FinalReply { head, text, .. }))) => event(head, text),
                Ok(Step::End(None)) => return None,
                Err(_) => vec![COMMENT],
            };
            Some((chunk, running))
        });
        let revoked = async move {
            match key {
                Some(key) => key.revoked().await,
                None => std::future::pending().await,
            }
        };
        let chunks = once(async { first }).chain(rest).take_until(revoked);
        events(body_of(chunks.flat_map(iter)))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.outlives_caller
            && let Some(work) = self.work.take()
            && let Ok(runtime) = Handle::try_current()
        {
            let meter = self.meter.clone();
            runtime.spawn(work.map(|_| drop(meter)));
        }
    }
}

/// An error is not counted against its tenant, so an id of absurd length is left out.
pub(super) fn error_text(id: Option<Json>, error: RpcError) -> Bytes {
    let id = id.filter(|id| id.as_str().len() <= Budget::UNCOUNTED_BYTES);
    error_response(id, error).encode()
}

/// The chunks of one event. A large message is not copied, since its charge is attached to it.
fn event(head: Bytes, text: Bytes) -> Vec<Bytes> {
    let start = Bytes::from_static(b"event: message\ndata: ");
    let chunks = [start, head, text, Bytes::from_static(b"\n\n")];
    match chunks[2].len() <= Budget::UNCOUNTED_BYTES {
        true => vec![chunks.concat().into()],
        false => chunks.into(),
    }
}

fn body_of(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Body {
    Body::from_stream(chunks.map(Ok::<_, Infallible>))
}

pub(super) fn json(status: StatusCode, body: Body) -> Response {
    let kind = [(CONTENT_TYPE, HeaderValue::from_static(JSON))];
    (status, kind, body).into_response()
}

fn events(body: Body) -> Response {
    let headers = [
        (CONTENT_TYPE, EVENTS),
        (CACHE_CONTROL, "no-cache, no-transform"),
    ];
    (headers, [("x-accel-buffering", "no")], body).into_response()
}
