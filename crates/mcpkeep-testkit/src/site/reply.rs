//! Replies that a test writes itself.

use std::io;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use serde_json::Value;

/// Bytes on their way to a client. An error breaks the connection.
pub(crate) type Chunks = BoxStream<'static, io::Result<Bytes>>;

/// An HTTP reply. On a byte stream only its body counts, and is written as a line.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    pub(crate) body: Bytes,
    ending: Ending,
}

#[derive(Clone, Debug)]
enum Ending {
    Clean,
    Stall,
    Drop,
    Repeat(Bytes),
}

impl Reply {
    /// An empty reply.
    pub fn status(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: Bytes::new(),
            ending: Ending::Clean,
        }
    }

    /// An `application/json` reply.
    pub fn json(status: u16, body: Value) -> Self {
        Self::typed(status, "application/json", body.to_string())
    }

    /// A `text/plain` reply.
    pub fn text(status: u16, body: impl Into<String>) -> Self {
        Self::typed(status, "text/plain; charset=utf-8", body)
    }

    /// A `text/html` reply.
    pub fn html(status: u16, body: impl Into<String>) -> Self {
        Self::typed(status, "text/html; charset=utf-8", body)
    }

    /// A `text/event-stream` reply whose events the test has framed itself.
    pub fn events(body: impl Into<String>) -> Self {
        Self::typed(200, "text/event-stream", body)
    }

    /// A redirect to `location`.
    pub fn redirect(status: u16, location: impl Into<String>) -> Self {
        Self::status(status).header("location", location)
    }

    /// An OAuth error such as `invalid_grant`.
    pub fn oauth_error(status: u16, error: &str) -> Self {
        Self::json(status, serde_json::json!({ "error": error }))
    }

    pub(crate) fn typed(status: u16, media_type: &str, body: impl Into<String>) -> Self {
        Self::status(status)
            .header("content-type", media_type)
            .body(body.into())
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    /// Replaces the body.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    /// After the body, keeps the reply open and silent.
    pub fn then_stall(mut self) -> Self {
        self.ending = Ending::Stall;
        self
    }

    /// After the body, breaks the connection without ending the reply.
    pub fn then_drop(mut self) -> Self {
        self.ending = Ending::Drop;
        self
    }

    /// After the body, sends `filler` again and again for as long as the client reads.
    pub fn then_endless(mut self, filler: &str) -> Self {
        let copies = (64 * 1024 / filler.len().max(1)).max(1);
        self.ending = Ending::Repeat(filler.repeat(copies).into());
        self
    }

    pub(crate) fn into_response(self) -> Response {
        let body = match self.ending {
            Ending::Clean => Body::from(self.body.clone()),
            _ => Body::from_stream(self.chunks()),
        };
        self.around(body)
    }

    /// This reply's status and headers with another body.
    pub(crate) fn around(&self, body: Body) -> Response {
        let mut response = Response::builder().status(self.status);
        for (name, value) in &self.headers {
            response = response.header(name, value);
        }
        response.body(body).expect("a valid status and headers")
    }

    pub(crate) fn into_line(mut self) -> Chunks {
        if matches!(self.ending, Ending::Clean) && !self.body.is_empty() {
            self.body = [&self.body[..], b"\n"].concat().into();
        }
        self.chunks()
    }

    fn chunks(&self) -> Chunks {
        let rest = match self.ending.clone() {
            Ending::Clean => stream::empty().boxed(),
            Ending::Stall => stream::pending().boxed(),
            Ending::Drop => broken(),
            Ending::Repeat(filler) => stream::repeat(filler).map(Ok).boxed(),
        };
        stream::iter([Ok(self.body.clone())]).chain(rest).boxed()
    }
}

/// Breaks the connection that it is written to.
pub(crate) fn broken() -> Chunks {
    stream::once(async {
        // hyper discards what it has buffered when a body fails, so let it flush first.
        tokio::task::yield_now().await;
        Err(io::ErrorKind::ConnectionAborted.into())
    })
    .boxed()
}
