//! [`Site`], which the MCP server and the issuer share: an address, a request log, and intercepts.

mod answer;
mod intercept;
mod port;
mod reply;
mod request;
pub(crate) mod tls;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::body::{Body, HttpBody};
use axum::response::Response;
use futures_util::future::{self, BoxFuture};
use futures_util::{FutureExt, StreamExt};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

pub(crate) use answer::{Answer, Feed, Message};
pub use intercept::InterceptBuilder;
use intercept::RequestRules;
use port::Port;
pub use reply::Reply;
pub(crate) use reply::{Chunks, broken};
pub use request::Request;

use crate::eventually;
use crate::rules::Selector;

/// What a site does with the requests that no intercept takes.
pub(crate) trait Service: Send + Sync + 'static {
    fn answer(self: Arc<Self>, request: &Request) -> Answer;

    /// Turns an answer into a response; `None` hangs up.
    fn frame(self: Arc<Self>, _: Request, answer: Answer) -> BoxFuture<'static, Option<Response>> {
        future::ready(answer.into_response()).boxed()
    }
}

/// Where a site is reached.
pub(crate) struct Place {
    pub origin: String,
    port: Option<Port>,
}

impl Place {
    pub fn loopback(scheme: &str) -> Self {
        let port = Port::reserve();
        Self {
            origin: format!("{scheme}://{}", port.address),
            port: Some(port),
        }
    }

    pub fn memory(origin: &str) -> Self {
        Self {
            origin: origin.trim_end_matches('/').to_owned(),
            port: None,
        }
    }
}

/// The controls that [`TestServer`](crate::TestServer) and [`TestIssuer`](crate::TestIssuer)
/// have in common; both dereference to it. It stops when its last clone is dropped.
#[derive(Clone)]
pub struct Site {
    pub(crate) core: Arc<Core>,
    _alive: Arc<DropGuard>,
}

pub(crate) struct Core {
    place: Place,
    tls: Mutex<Option<TlsAcceptor>>,
    service: Arc<dyn Service>,
    requests: Mutex<Vec<Request>>,
    rules: RequestRules,
    connections: AtomicUsize,
    alive: CancellationToken,
    uptime: Mutex<Option<Uptime>>,
}

/// The time between one start and the next stop.
#[derive(Clone)]
pub(crate) struct Uptime {
    pub over: CancellationToken,
    sockets: TaskTracker,
}

impl Site {
    /// A site without a port is running at once; one with a port must be started.
    pub(crate) fn new(place: Place, service: Arc<dyn Service>) -> Self {
        let alive = CancellationToken::new();
        let core = Arc::new(Core {
            tls: Mutex::new(tls::acceptor(&place.origin, false)),
            place,
            service,
            requests: Mutex::default(),
            rules: RequestRules::default(),
            connections: AtomicUsize::new(0),
            alive: alive.clone(),
            uptime: Mutex::default(),
        });
        if core.place.port.is_none() {
            core.begin_uptime();
        }
        Self {
            core,
            _alive: Arc::new(alive.drop_guard()),
        }
    }

    /// An empty loopback site that answers 404 until it is given intercepts: a bystander that
    /// must receive nothing, or a wholly scripted peer.
    pub async fn blank() -> Self {
        let site = Self::new(Place::loopback("http"), Arc::new(NothingHere));
        site.start().await;
        site
    }

    /// Scheme, host and port, with no final slash.
    pub fn origin(&self) -> &str {
        &self.core.place.origin
    }

    /// The loopback socket. Panics if the site lives in memory.
    pub fn address(&self) -> SocketAddr {
        let port = self.core.place.port.as_ref();
        port.expect("a site with a socket").address
    }

    /// Listens again on the same port, with all state kept. Does nothing if it is running.
    pub async fn start(&self) {
        if self.core.uptime().is_some() {
            return;
        }
        let uptime = self.core.begin_uptime();
        let Some(port) = &self.core.place.port else {
            return;
        };
        let listener = port.listen().await;
        let core = self.core.clone();
        let accepting = async move {
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                core.accept(socket);
            }
        };
        let accepting = uptime.over.run_until_cancelled_owned(accepting);
        uptime.sockets.spawn(accepting);
    }

    /// Breaks every connection, and refuses new ones until [`start`](Self::start).
    pub async fn stop(&self) {
        let uptime = self.core.uptime.lock().take();
        if let Some(uptime) = uptime {
            uptime.over.cancel();
            uptime.sockets.close();
            uptime.sockets.wait().await;
        }
    }

    /// Has new TLS connections present a [client certificate](crate::client_certificate_pem).
    pub fn require_client_certificate(&self) {
        *self.core.tls.lock() = tls::acceptor(self.origin(), true);
    }

    /// Begins a rule for the requests that `matches` picks. The oldest matching rule wins.
    pub fn intercept(
        &self,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
    ) -> InterceptBuilder<'_> {
        InterceptBuilder {
            rules: &self.core.rules,
            selector: Selector::new(matches),
        }
    }

    /// [`intercept`](Self::intercept) for one JSON-RPC method.
    pub fn intercept_rpc(&self, method: &str) -> InterceptBuilder<'_> {
        let method = method.to_owned();
        self.intercept(move |request| request.is_rpc(&method))
    }

    /// [`intercept`](Self::intercept) for one exact path.
    pub fn intercept_path(&self, path: &str) -> InterceptBuilder<'_> {
        let path = path.to_owned();
        self.intercept(move |request| request.path == path)
    }

    /// Releases every intercept.
    pub fn heal(&self) {
        self.core.rules.clear();
    }

    /// Every request so far, oldest first, whether intercepted or not.
    pub fn requests(&self) -> Vec<Request> {
        self.requests_where(|_| true)
    }

    /// The requests that `matches` picks.
    pub fn requests_where(&self, matches: impl Fn(&Request) -> bool) -> Vec<Request> {
        let requests = self.core.requests.lock();
        requests.iter().filter(|r| matches(r)).cloned().collect()
    }

    /// The requests with this JSON-RPC method.
    pub fn rpcs(&self, method: &str) -> Vec<Request> {
        self.requests_where(|request| request.is_rpc(method))
    }

    /// Empties the record of requests.
    pub fn clear_requests(&self) {
        self.core.requests.lock().clear();
    }

    /// The first matching request, past or future.
    pub async fn wait_for(&self, matches: impl Fn(&Request) -> bool) -> Request {
        self.wait_for_count(1, matches).await.swap_remove(0)
    }

    /// All matching requests, once there are at least `count`.
    pub async fn wait_for_count(
        &self,
        count: usize,
        matches: impl Fn(&Request) -> bool,
    ) -> Vec<Request> {
        let what = format!("{count} matching request(s) at {}", self.origin());
        eventually(&what, || {
            let found = self.requests_where(&matches);
            future::ready((found.len() >= count).then_some(found))
        })
        .await
    }

    /// How many connections and byte streams it has accepted.
    pub fn connections(&self) -> usize {
        self.core.connections.load(SeqCst)
    }

    /// Serves a connection that the test made, with TLS if its origin is `https`.
    pub fn serve_http(&self, connection: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        self.core.accept(connection);
    }
}

impl Core {
    fn begin_uptime(&self) -> Uptime {
        let uptime = Uptime {
            over: self.alive.child_token(),
            sockets: TaskTracker::new(),
        };
        *self.uptime.lock() = Some(uptime.clone());
        uptime
    }

    pub fn uptime(&self) -> Option<Uptime> {
        let uptime = self.uptime.lock().clone();
        uptime.filter(|uptime| !uptime.over.is_cancelled())
    }

    pub fn number_connection(&self) -> usize {
        self.connections.fetch_add(1, SeqCst) + 1
    }

    /// Records a request, and answers it by an intercept or else by `process`.
    pub async fn dispatch(&self, request: &Request, process: impl FnOnce() -> Answer) -> Answer {
        self.requests.lock().push(request.clone());
        self.rules.apply(request, process).await
    }

    pub fn accept(self: &Arc<Self>, io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        let Some(uptime) = self.uptime() else { return };
        let (core, number) = (self.clone(), self.number_connection());
        let service = service_fn(move |request| core.clone().respond(number, request));
        let tls = self.tls.lock().clone();
        let connection = async move {
            let io = match tls {
                Some(tls) => match tls.accept(io).into_fallible().await {
                    Ok(io) => Either::Left(io),
                    // Stays open until the client has read the alert that says why.
                    Err((_, mut io)) => {
                        return tokio::io::copy(&mut io, &mut tokio::io::sink())
                            .await
                            .ok()
                            .map(drop);
                    }
                },
                None => Either::Right(io),
            };
            let http = http1::Builder::new().serve_connection(TokioIo::new(io), service);
            http.await.ok()
        };
        let connection = uptime.over.run_until_cancelled_owned(connection);
        uptime.sockets.spawn(connection);
    }

    async fn respond(
        self: Arc<Self>,
        connection: usize,
        request: http::Request<Incoming>,
    ) -> io::Result<Response> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let request = Request {
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            raw_query: head.uri.query().unwrap_or_default().to_owned(),
            headers: head.headers,
            connection,
            ..Request::with_body(&body)
        };
        let open = request.closed.clone().drop_guard();
        // A task of its own, because a real server goes on working after its client has left.
        let alive = self.alive.clone();
        let work = tokio::spawn(alive.run_until_cancelled_owned(async move {
            let process = || self.service.clone().answer(&request);
            let answer = self.dispatch(&request, process).await;
            self.service.clone().frame(request, answer).await
        }));
        let response = work.await?.flatten();
        let response = response.ok_or(io::ErrorKind::ConnectionAborted)?;
        Ok(response.map(|body| {
            if body.size_hint().exact().is_some() {
                return body;
            }
            Body::from_stream(body.into_data_stream().inspect(move |_| {
                let _held_by_the_body = &open;
            }))
        }))
    }
}

struct NothingHere;

impl Service for NothingHere {
    fn answer(self: Arc<Self>, _: &Request) -> Answer {
        Reply::status(404).into()
    }
}
