//! One HTTP/1.1 connection.
//!
//! It has no task of its own: whoever waits for the response, or reads the body, also does the I/O.
//! `httparse` does the parsing. hyper's client would pass each request, response and chunk through
//! a channel to another task.

mod body;
pub(crate) mod framing;
pub(crate) mod head;
pub(super) mod pool;

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::buf::Chain;
use bytes::{Buf, Bytes, BytesMut};
use futures_util::FutureExt;
use http::{HeaderMap, StatusCode};
use mcpkeep_core::{Code, Error, text};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::{poll_read_buf, poll_write_buf};
use url::Url;

pub(super) use self::body::Body;
use self::head::Head;
pub(super) use self::pool::Pool;
use super::connector::{Destination, Link};
use super::outgoing::{Failure, Outgoing, origin_of};
use super::{proxy, tls};
use crate::network::ByteStream;

/// Node and uvicorn close an idle connection after five seconds. A request that races with that
/// close has an unknown outcome, so we close first.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MIN_BUFFER_BYTES: usize = 2 << 10;
/// No budget counts a connection's read buffer, which it keeps while idle.
const MAX_BUFFER_BYTES: usize = 128 << 10;

pub(super) struct Connection {
    pub origin: Arc<str>,
    destination: Destination,
    /// The pool's generation when connecting began.
    pub generation: u64,
    pub idle_timeout: Duration,
    stream: Box<dyn ByteStream>,
    /// The rest of the request. A server may answer before it has read it all.
    unsent: Option<Chain<BytesMut, Bytes>>,
    received: BytesMut,
    /// Twice the last read, so that a large body takes few and a quiet stream holds little.
    next_read_bytes: usize,
    is_persistent: bool,
}

impl Connection {
    pub fn over(link: Link, url: &Url, generation: u64) -> Box<Self> {
        Box::new(Self {
            origin: origin_of(url).into(),
            destination: link.destination,
            generation,
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            stream: link.stream,
            unsent: None,
            received: BytesMut::new(),
            next_read_bytes: MIN_BUFFER_BYTES,
            is_persistent: true,
        })
    }

    /// Whether, after a response's end, the exchange is over in both directions and another may follow.
    pub fn is_reusable(&self) -> bool {
        self.is_persistent && self.unsent.is_none() && self.received.is_empty()
    }

    pub async fn exchange(&mut self, request: &Outgoing<'_>) -> Result<Head, Failure> {
        let rejection = |cause: &io::Error| tls::rejection_in(cause, &request.url);
        // Anything that has arrived unasked, even the end, could be taken for the response.
        let stream = &mut self.stream;
        let unasked =
            poll_now(|cx| Pin::new(&mut *stream).poll_read(cx, &mut ReadBuf::new(&mut [0])));
        if let Some(read) = unasked {
            let rejected = read.err().as_ref().and_then(rejection);
            return Err(rejected.map_or(Failure::Stale, Failure::unsent));
        }
        request.confirm().map_err(Failure::unsent)?;
        let head = head::of_request(request, self.destination.forwarder.as_ref());
        self.unsent = Some(head.chain(request.body.clone()));
        self.is_persistent = !head::says_close(&request.headers);

        let lost = |error| Failure::Other(request.lost(error));
        let head = loop {
            if let Err(cause) = poll_fn(|cx| self.poll_receive(cx)).await {
                return Err(rejection(&cause).map_or_else(|| lost(broken(cause)), Failure::unsent));
            }
            if let Some(head) = Head::take(&mut self.received, &request.method).map_err(lost)? {
                break head;
            }
        };
        let is_forwarded = self.destination.forwarder.is_some();
        if is_forwarded && head.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            return Err(lost(proxy::refusal(head.status)));
        }
        // tinyproxy closes after each response without saying so, and the next request would race that.
        self.is_persistent &=
            head.is_persistent && (!is_forwarded || head::says_keep_alive(&head.headers));
        self.idle_timeout = idle_timeout(&head.headers);
        Ok(head)
    }

    /// Reads more, and meanwhile sends the rest of the request. A close is `UnexpectedEof`.
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // A server that refuses an upload stops reading it. Its response, or its close, says more.
        if let Poll::Ready(sent) = self.poll_send(cx) {
            self.unsent = None;
            self.is_persistent &= sent.is_ok();
        }
        self.received.reserve(self.next_read_bytes);
        let read = ready!(poll_read_buf(
            Pin::new(&mut self.stream),
            cx,
            &mut self.received
        ))?;
        self.next_read_bytes = (2 * read).clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES);
        Poll::Ready((read > 0).then_some(()).ok_or_else(closed_early))
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(unsent) = &mut self.unsent else {
            return Poll::Ready(Ok(()));
        };
        while unsent.has_remaining() {
            if ready!(poll_write_buf(Pin::new(&mut self.stream), cx, unsent))? == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }
}

/// Polls once without waiting. The task's budget is lifted, since running out of it would hide
/// bytes, or a close, that have already arrived.
fn poll_now<T>(poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Option<T> {
    tokio::task::unconstrained(poll_fn(poll)).now_or_never()
}

pub(super) fn closed_early() -> io::Error {
    let message = "the connection closed before the message was complete";
    io::Error::new(io::ErrorKind::UnexpectedEof, message)
}

pub(super) fn broken(cause: io::Error) -> Error {
    Error::new(Code::ConnectionLost, text::excerpt(&cause.to_string(), 200)).with_source(cause)
}

/// A little less than the server's `Keep-Alive: timeout=`.
fn idle_timeout(headers: &HeaderMap) -> Duration {
    let timeout = |param: &str| {
        let (name, seconds) = param.split_once('=')?;
        name.trim()
            .eq_ignore_ascii_case("timeout")
            .then(|| seconds.trim().parse().ok())?
    };
    let announced = headers
        .get("keep-alive")
        .and_then(|value| value.to_str().ok()?.split(',').find_map(timeout));
    announced
        .map(Duration::from_secs)
        .map_or(DEFAULT_IDLE_TIMEOUT, |life| {
            (life - (life / 2).min(Duration::from_secs(1))).min(MAX_IDLE_TIMEOUT)
        })
}
