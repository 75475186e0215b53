//! One HTTP/1.1 connection.
//!
//! It has no task of its own. Whoever waits for the response, or reads the body, also does the
//! I/O, so a request costs no hand-over between tasks and is written in the poll that sends it.

mod body;
pub(super) mod pool;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{CONTENT_LENGTH, HOST};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use mcpkeep_core::{Code, Error, Result, text};
use url::Url;

pub(super) use self::body::Body;
pub(super) use self::pool::Pool;
use super::connector::{Destination, Link};
use super::outgoing::{Failure, Outgoing, authority, origin_of, path_and_query, unsendable};
use super::{proxy, tls};
use crate::network::ByteStream;

/// Node and uvicorn close an idle connection after five seconds. A request that races with that
/// close has an unknown outcome, so we close first.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// No budget counts a connection's read buffer, which it keeps while idle. This also limits a head.
const MAX_BUFFER_BYTES: usize = 128 * 1024;

type Driver = http1::Connection<TokioIo<Box<dyn ByteStream>>, Full<Bytes>>;

pub(super) struct Connection {
    pub origin: Arc<str>,
    destination: Destination,
    /// The pool's generation when connecting began.
    pub generation: u64,
    pub idle_timeout: Duration,
    host: HeaderValue,
    sender: http1::SendRequest<Full<Bytes>>,
    /// Gone once the connection has closed.
    driver: Option<Driver>,
    /// What closed it, if no request was there to be told.
    closed_by: Option<hyper::Error>,
}

impl Connection {
    pub async fn over(link: Link, url: &Url, generation: u64) -> Result<Box<Self>> {
        let host = HeaderValue::from_str(authority(url)).map_err(|_| unsendable(url))?;
        let (sender, driver) = http1::Builder::new()
            .max_buf_size(MAX_BUFFER_BYTES)
            .handshake(TokioIo::new(link.stream))
            .await
            .map_err(broken)?;
        Ok(Box::new(Self {
            origin: origin_of(url).into(),
            destination: link.destination,
            generation,
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            host,
            sender,
            driver: Some(driver),
            closed_by: None,
        }))
    }

    /// Does whatever I/O is possible now. An error reaches the response or body that it affects.
    pub fn drive(&mut self, cx: &mut Context<'_>) {
        if let Some(driver) = &mut self.driver
            && let Poll::Ready(closed) = Pin::new(driver).poll(cx)
        {
            (self.driver, self.closed_by) = (None, closed.err());
        }
    }

    /// Whether it is open, and the last exchange is over in both directions.
    pub fn is_usable(&mut self) -> bool {
        poll_now(|cx| self.poll_open(cx)) == Some(true)
    }

    fn poll_open(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        self.drive(cx);
        self.sender
            .poll_ready(cx)
            .map(|ready| ready.is_ok() && self.driver.is_some())
    }

    pub async fn exchange(
        &mut self,
        request: &Outgoing<'_>,
    ) -> Result<Response<Incoming>, Failure> {
        let message = self.message(request).map_err(Failure::unsent)?;
        let rejection = |cause: &hyper::Error| tls::rejection_in(cause, &request.url);
        if !self.sender.is_ready() && !poll_fn(|cx| self.poll_open(cx)).await {
            let rejected = self.closed_by.as_ref().and_then(rejection);
            return Err(rejected.map_or(Failure::Stale, Failure::unsent));
        }
        request.confirm().map_err(Failure::unsent)?;
        let mut reply = pin!(self.sender.try_send_request(message));
        let reply = poll_fn(|cx| {
            self.drive(cx);
            reply.as_mut().poll(cx)
        });
        match reply.await {
            Ok(response)
                if self.destination.forwarder.is_some()
                    && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED =>
            {
                let refusal = proxy::refusal(response.status());
                Err(Failure::Other(request.lost(refusal)))
            }
            Ok(response) => {
                self.idle_timeout = idle_timeout(response.headers());
                Ok(response)
            }
            Err(failure) => {
                let (is_unsent, cause) = (failure.message().is_some(), failure.into_error());
                Err(match rejection(&cause) {
                    Some(rejected) => Failure::unsent(rejected),
                    None if is_unsent => Failure::Stale,
                    None => Failure::Other(request.lost(broken(cause))),
                })
            }
        }
    }

    fn message(&self, request: &Outgoing<'_>) -> Result<Request<Full<Bytes>>> {
        let (url, forwarder) = (&request.url, &self.destination.forwarder);
        let target = match forwarder {
            Some(_) => format!("http://{}{}", authority(url), path_and_query(url)).parse(),
            None => path_and_query(url).parse(),
        };
        let mut message = Request::new(Full::new(request.body.clone()));
        *message.method_mut() = request.method.clone();
        *message.uri_mut() = target.map_err(|_| unsendable(url))?;

        let headers = message.headers_mut();
        let host = (!request.headers.contains_key(HOST)).then(|| self.host.clone());
        request.write_headers(headers, host)?;
        if request.body.is_empty() && request.method == Method::POST {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        if let Some(hop) = forwarder {
            hop.authorize(headers);
        }
        Ok(message)
    }
}

/// Polls once without waiting. The task's budget is lifted, since running out of it would hide
/// bytes, or a close, that have already arrived.
fn poll_now<T>(poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Option<T> {
    tokio::task::unconstrained(poll_fn(poll)).now_or_never()
}

pub(super) fn broken(cause: hyper::Error) -> Error {
    if cause.is_parse() {
        let message = format!("the reply is not HTTP/1.1 ({cause})");
        return Error::new(Code::Protocol, message).with_source(cause);
    }
    let mut root: &dyn std::error::Error = &cause;
    while let Some(source) = root.source() {
        root = source;
    }
    Error::new(Code::ConnectionLost, text::excerpt(&root.to_string(), 200)).with_source(cause)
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
