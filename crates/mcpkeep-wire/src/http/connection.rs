//! One HTTP/1.1 connection.
//!
//! It has no task of its own. Whoever waits for the response, or reads the body, also does the
//! I/O, so a request costs no hand-over between tasks and is written in the poll that sends it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{CONTENT_LENGTH, HOST, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use mcpkeep_core::{Code, Error, Result, text};
use url::{Position, Url};

use super::address_policy::Peer;
use super::connector::Link;
use super::proxy::{self, ProxyServer};
use super::route::needs_checked_address;
use super::{HttpError, HttpRequest};
use crate::network::ByteStream;

pub(super) const OUR_USER_AGENT: &str = concat!("mcpkeep/", env!("CARGO_PKG_VERSION"));

/// Node and uvicorn close an idle connection after five seconds. A request that races with that
/// close has an unknown outcome, so we close first.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_IDLE_TIMEOUT: Duration = Duration::from_secs(60);

type Driver = http1::Connection<TokioIo<Box<dyn ByteStream>>, Full<Bytes>>;

pub(super) struct Connection {
    pub origin: Arc<str>,
    peer: Peer,
    is_public: bool,
    /// The pool's generation when connecting began.
    pub generation: u64,
    pub idle_timeout: Duration,
    host: HeaderValue,
    forwarder: Option<ProxyServer>,
    sender: http1::SendRequest<Full<Bytes>>,
    /// Gone once the connection has closed.
    driver: Option<Driver>,
}

/// Why a connection gave no response.
pub(super) enum Failure {
    /// It was closed before anything was written.
    Stale,
    Other(HttpError),
}

impl Connection {
    pub async fn over(link: Link, url: &Url, generation: u64) -> Result<Box<Self>> {
        let host = HeaderValue::from_str(authority(url)).map_err(|_| unsendable(url))?;
        let (sender, driver) = http1::handshake(TokioIo::new(link.stream))
            .await
            .map_err(broken)?;
        Ok(Box::new(Self {
            origin: origin_of(url).into(),
            peer: link.peer,
            is_public: link.is_public,
            generation,
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            host,
            forwarder: link.forwarder,
            sender,
            driver: Some(driver),
        }))
    }

    /// Whether the guard would give `request` this connection, whatever request it was made for.
    pub fn may_carry(&self, request: &HttpRequest) -> bool {
        let is_unchecked = self.forwarder.is_some() && needs_checked_address(request);
        let is_exposed = self.is_public && request.must_stay_private();
        self.peer.blocked_zone(&request.address_policy).is_none() && !is_unchecked && !is_exposed
    }

    /// Does whatever I/O is possible now. An error reaches the response or body that it affects.
    pub fn drive(&mut self, cx: &mut Context<'_>) {
        if let Some(driver) = &mut self.driver
            && Pin::new(driver).poll(cx).is_ready()
        {
            self.driver = None;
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

    pub async fn exchange(&mut self, request: &HttpRequest) -> Result<Response<Incoming>, Failure> {
        let unsent = |error| Failure::Other(HttpError::unsent(error));
        let sent = |error: Error| {
            Failure::Other(HttpError::sent(
                error.context(text::display_url(&request.url)),
            ))
        };
        let message = self.message(request).map_err(unsent)?;
        if !self.sender.is_ready() && !poll_fn(|cx| self.poll_open(cx)).await {
            return Err(Failure::Stale);
        }
        if request.only_if.as_ref().is_some_and(|wanted| !wanted()) {
            let message = format!(
                "the request to {} was withdrawn before it was sent",
                text::display_url(&request.url)
            );
            return Err(unsent(Error::new(Code::NotReady, message)));
        }
        let mut reply = pin!(self.sender.try_send_request(message));
        let reply = poll_fn(|cx| {
            self.drive(cx);
            reply.as_mut().poll(cx)
        });
        match reply.await {
            Ok(response)
                if self.forwarder.is_some()
                    && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED =>
            {
                Err(sent(proxy::refusal(response.status())))
            }
            Ok(response) => {
                self.idle_timeout = idle_timeout(response.headers());
                Ok(response)
            }
            Err(failure) if failure.message().is_some() => Err(Failure::Stale),
            Err(failure) => Err(sent(broken(failure.into_error()))),
        }
    }

    fn message(&self, request: &HttpRequest) -> Result<Request<Full<Bytes>>> {
        let url = &request.url;
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let target = match self.forwarder {
            Some(_) => format!("http://{}{path}", authority(url)).parse(),
            None => path.parse(),
        };
        let mut message = Request::new(Full::new(request.body.clone()));
        *message.method_mut() = request.method.clone();
        *message.uri_mut() = target.map_err(|_| unsendable(url))?;

        let headers = message.headers_mut();
        headers
            .try_reserve(request.headers.len() + 4)
            .map_err(|_| unsendable(url))?;
        if !request.headers.contains_key(HOST) {
            headers.insert(HOST, self.host.clone());
        }
        for (name, value) in &request.headers {
            headers.append(name, value.clone());
        }
        headers
            .entry(USER_AGENT)
            .or_insert(const { HeaderValue::from_static(OUR_USER_AGENT) });
        if request.body.is_empty() && request.method == Method::POST {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        if let Some(hop) = &self.forwarder {
            hop.authorize(headers);
        }
        Ok(message)
    }
}

fn authority(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

/// The text that connections are pooled under.
pub(super) fn origin_of(url: &Url) -> &str {
    &url[..Position::AfterPort]
}

/// Polls once without waiting. The task's budget is lifted, since running out of it would hide
/// bytes, or a close, that have already arrived.
pub(super) fn poll_now<T>(poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Option<T> {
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

fn unsendable(url: &Url) -> Error {
    let message = format!(
        "{} cannot be written as an HTTP request",
        text::display_url(url)
    );
    Error::new(Code::InvalidSpec, message)
        .with_hint("percent-encode any unusual characters in the URL")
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
