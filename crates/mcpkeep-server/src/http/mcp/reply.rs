//! Turning work into a response: plain JSON if the reply is its first step, else an event stream.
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
use mcpkeep::ApiKey;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::headers::{Accept, EVENTS, JSON};
use crate::outbox::Outbox;

/// Shorter than the idle time after which proxies commonly hang up.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const COMMENT: Bytes = Bytes::from_static(b":\n\n");

/// The reply, and its status if it goes out alone.
pub(super) struct Last {
    pub status: StatusCode,
    pub text: Bytes,
}

impl Last {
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
    Aside(Bytes),
    /// With no reply if the request was cancelled, or wanted none.
    End(Option<Last>),
}

pub(super) struct Running {
    work: Option<BoxFuture<'static, Option<Last>>>,
    asides: mpsc::Receiver<Bytes>,
    last: Option<Last>,
    outlives_caller: bool,
}

impl Running {
    pub fn start<F>(work: impl FnOnce(Outbox) -> F) -> Self
    where
        F: Future<Output = Option<Last>> + Send + 'static,
    {
        let (out, asides) = Outbox::new();
        Self {
            work: Some(work(out).boxed()),
            asides,
            last: None,
            outlives_caller: false,
        }
    }

    /// In the handshake era, a lost connection is no cancellation.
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
                Some(aside) = self.asides.recv() => return Step::Aside(aside),
            }
        }
        match self.asides.try_recv() {
            Ok(aside) => Step::Aside(aside),
            Err(_) => Step::End(self.last.take()),
        }
    }

    pub async fn respond(mut self, accept: Accept, key: Option<Arc<ApiKey>>) -> Response {
        let first = if accept.events {
            timeout(KEEP_ALIVE, self.next()).await.ok()
        } else {
            // Progress has nowhere to go, and questions are refused.
            self.asides.close();
            Some(self.next().await)
        };
        match first {
            Some(Step::End(Some(last))) => last.alone(accept),
            Some(Step::End(None)) if accept.events => events(Body::empty()),
            Some(Step::End(None)) => StatusCode::ACCEPTED.into_response(),
            Some(Step::Aside(aside)) => self.stream_after(event(&aside), key),
            None => self.stream(key),
        }
    }

    /// The stream ends early if `key` is revoked.
    pub fn stream(self, key: Option<Arc<ApiKey>>) -> Response {
        self.stream_after(COMMENT, key)
    }

    fn stream_after(self, first: Bytes, key: Option<Arc<ApiKey>>) -> Response {
        let rest = unfold(self, |mut running| async {
            let chunk = match timeout(KEEP_ALIVE, running.next()).await {
                Ok(Step::Aside(text) | Step::End(Some(Last { text, .. }))) => event(&text),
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
