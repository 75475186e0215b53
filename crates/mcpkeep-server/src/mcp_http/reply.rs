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
use futures_util::stream::{once, unfold};
use futures_util::{FutureExt, StreamExt};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::timeout;

use super::headers::{Accept, EVENTS, JSON};
use crate::access::key::ApiKey;
use crate::mcp::outbox::Outbox;

/// Shorter than the idle time after which proxies commonly hang up.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
pub(super) const COMMENT: Bytes = Bytes::from_static(b":\n\n");

/// The JSON-RPC reply, and the HTTP status to use if nothing is streamed before it.
pub(super) struct FinalReply {
    pub status: StatusCode,
    pub text: Bytes,
}

impl FinalReply {
    pub fn ok(text: Bytes) -> Self {
        let status = StatusCode::OK;
        Self { status, text }
    }

    pub fn alone(self, accept: Accept) -> Response {
        match accept.json || !accept.events || self.status != StatusCode::OK {
            true => json(self.status, self.text),
            false => events(event(&self.text).into()),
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
}

impl Running {
    /// `calls` is held for as long as the work runs.
    pub fn start<F>(calls: Option<OwnedSemaphorePermit>, work: impl FnOnce(Outbox) -> F) -> Self
    where
        F: Future<Output = Option<FinalReply>> + Send + 'static,
    {
        let (out, messages) = Outbox::new();
        Self {
            work: Some(work(out).inspect(move |_| drop(calls)).boxed()),
            messages,
            last: None,
            outlives_caller: false,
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
            Some(Step::Message(message)) => self.stream(event(&message), key),
            None => self.stream(COMMENT, key),
        }
    }

    /// An event stream that begins with `first`, and ends early if `key` is revoked.
    pub fn stream(self, first: Bytes, key: Option<Arc<ApiKey>>) -> Response {
        let rest = unfold(self, |mut running| async {
            let chunk = match timeout(KEEP_ALIVE, running.next()).await {
                Ok(Step::Message(text) | Step::End(Some(FinalReply { text, .. }))) => event(&text),
                Ok(Step::End(None)) => return None,
                Err(_) => COMMENT,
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
        events(Body::from_stream(chunks.map(Ok::<_, Infallible>)))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.outlives_caller
            && let Some(work) = self.work.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}

fn event(message: &[u8]) -> Bytes {
    [b"event: message\ndata: ", message, b"\n\n"]
        .concat()
        .into()
}

pub(super) fn json(status: StatusCode, text: Bytes) -> Response {
    let kind = [(CONTENT_TYPE, HeaderValue::from_static(JSON))];
    (status, kind, Body::from(text)).into_response()
}

fn events(body: Body) -> Response {
    let headers = [
        (CONTENT_TYPE, EVENTS),
        (CACHE_CONTROL, "no-cache, no-transform"),
    ];
    (headers, [("x-accel-buffering", "no")], body).into_response()
}
