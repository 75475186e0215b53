//! Binding the callback port while a sign-in is pending, and answering the browser on it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use mcpkeep_core::Result;
use mcpkeep_store::Scan;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, Notify, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use url::{Host, Url};

use super::port::STORE_HEADER;
use super::{CallbackPage, CallbackPort};
use crate::auth::row::CALLBACK_TAG;
use crate::auth::{AccountRow, SignedIn};
use crate::db::{Db, Row};

const BIND_RETRY_INTERVAL: Duration = Duration::from_millis(200);
const BINDS_BETWEEN_PROBES: u32 = 10;
const MAX_CONNECTIONS: usize = 64;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(120);

/// Finishes a sign-in from its callback URL, and connects the server that began it.
#[async_trait]
pub(crate) trait CallbackHandler: Send + Sync {
    async fn complete_sign_in(self: Arc<Self>, url: &str) -> Result<SignedIn>;
}

pub(crate) struct CallbackListener {
    db: Db,
    port: Arc<CallbackPort>,
    /// `None` if this process is not to listen.
    handler: Option<Weak<dyn CallbackHandler>>,
    bound: Mutex<HashMap<SocketAddr, AbortOnDropHandle<Option<()>>>>,
    sign_ins_changed: Notify,
    /// Requests that have arrived and are not answered yet.
    requests: TaskTracker,
}

impl CallbackListener {
    pub fn new(
        db: Db,
        port: Arc<CallbackPort>,
        handler: Option<Weak<dyn CallbackHandler>>,
    ) -> Self {
        Self {
            db,
            port,
            handler,
            bound: Mutex::default(),
            sign_ins_changed: Notify::new(),
            requests: TaskTracker::new(),
        }
    }

    /// Listens on each port that a pending sign-in returns to. While another process has a port,
    /// this keeps trying, so that it takes over when that process exits.
    pub async fn run(self: Arc<Self>) {
        let mut failures = 0;
        while self.handler.is_some() {
            let taken = self.bind().await;
            if taken.as_ref().is_ok_and(BTreeSet::is_empty) {
                failures = 0;
                self.sign_ins_changed.notified().await;
                continue;
            }
            if failures == 0 {
                self.warn_of_other_programs(taken.unwrap_or_default()).await;
            }
            if failures % BINDS_BETWEEN_PROBES == 0
                && let Err(error) = self.port.checked_redirect_uri().await
            {
                tracing::debug!(%error, "the callback port was not checked");
            }
            failures += 1;
            sleep(BIND_RETRY_INTERVAL).await;
        }
    }

    /// Binds before returning, for a link that is about to be shown.
    pub async fn listen_now(self: &Arc<Self>) {
        if self.handler.is_some() && !self.bind().await.is_ok_and(|taken| taken.is_empty()) {
            self.sign_ins_changed();
        }
    }

    pub fn sign_ins_changed(&self) {
        self.sign_ins_changed.notify_one();
    }

    /// Waits until the requests that have arrived are answered.
    pub async fn drain(&self) {
        self.requests.close();
        self.requests.wait().await;
    }

    /// The store's own port can be moved, but not one that a spec names.
    async fn warn_of_other_programs(&self, ports: BTreeSet<u16>) {
        let Ok(own) = self.port.reload().await else {
            return;
        };
        for port in ports.into_iter().filter(|port| Some(*port) != own) {
            if self.port.is_taken_by_another_program(port).await {
                tracing::warn!(
                    "another program has port {port}, which a sign-in returns to: stop it, or \
                     finish with the address that the browser ends at"
                );
            }
        }
    }

    /// Returns the ports of pending sign-ins that are in use elsewhere.
    async fn bind(self: &Arc<Self>) -> Result<BTreeSet<u16>> {
        let mut bound = self.bound.lock().await;
        let scan = Scan::kind(AccountRow::KIND).tagged(CALLBACK_TAG);
        let accounts = self.db.all::<AccountRow>(scan).await?;
        let rows = accounts.iter().flat_map(|stored| &stored.row);
        // A port stays bound after its sign-in has ended, so that a late callback is told what happened.
        let mut is_pending = BTreeMap::<SocketAddr, bool>::new();
        for sign_in in rows
            .flat_map(|row| &row.sign_ins)
            .filter(|sign_in| sign_in.loopback)
        {
            for address in addresses_of(&sign_in.redirect_uri) {
                *is_pending.entry(address).or_default() |=
                    sign_in.link(self.db.env.now()).is_some();
            }
        }
        bound.retain(|address, _| is_pending.contains_key(address));
        let mut taken = BTreeSet::new();
        for (address, is_pending) in is_pending {
            if !is_pending || bound.contains_key(&address) {
                continue;
            }
            match TcpListener::bind(address).await {
                Ok(listener) => {
                    let accepting = self
                        .db
                        .env
                        .spawn_until_closed(self.clone().accept(listener));
                    bound.insert(address, AbortOnDropHandle::new(accepting));
                }
                Err(why) if why.kind() == std::io::ErrorKind::AddrInUse => {
                    taken.insert(address.port());
                }
                Err(_) => {}
            }
        }
        Ok(taken)
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = permits.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(BIND_RETRY_INTERVAL).await;
                continue;
            };
            let serving = self.clone().serve(stream);
            self.db.env.spawn_until_closed(async move {
                let _ = timeout(CONNECTION_TIMEOUT, serving).await;
                drop(permit);
            });
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) {
        // Browsers open spare connections. Only one that has sent something delays a shutdown.
        if stream.readable().await.is_err() {
            return;
        }
        let _in_progress = self.requests.token();
        let (mut http, service) = (
            http1::Builder::new(),
            service_fn(|request| self.answer(request)),
        );
        let _ = http
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service)
            .await;
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let query = request.uri().query();
        let is_callback = request.method() == Method::GET
            && (request.uri().path() == "/oauth/callback" || query.is_some());
        let (mut head, ()) = Response::new(()).into_parts();
        let mut body = String::new();
        if let Some(handler) = self
            .handler
            .as_ref()
            .filter(|_| is_callback)
            .and_then(Weak::upgrade)
        {
            let url = format!("http://127.0.0.1/?{}", query.unwrap_or_default());
            let page = CallbackPage::new(&handler.complete_sign_in(&url).await);
            for (name, value) in CallbackPage::HEADERS {
                head.headers.insert(*name, HeaderValue::from_static(value));
            }
            (head.status, body) = (
                StatusCode::from_u16(page.status).unwrap_or_default(),
                page.html,
            );
        } else {
            head.status = StatusCode::NOT_FOUND;
            head.headers
                .insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        }
        if let Ok(id) = HeaderValue::try_from(self.db.cipher.store_id()) {
            head.headers.insert(STORE_HEADER, id);
        }
        Ok(Response::from_parts(head, body.into()))
    }
}

fn addresses_of(redirect_uri: &str) -> Vec<SocketAddr> {
    let Ok(uri) = Url::parse(redirect_uri) else {
        return Vec::new();
    };
    let port = uri.port_or_known_default().unwrap_or_default();
    match uri.host() {
        Some(Host::Ipv4(address)) => vec![(address, port).into()],
        Some(Host::Ipv6(address)) => vec![(address, port).into()],
        _ => vec![
            (Ipv4Addr::LOCALHOST, port).into(),
            (Ipv6Addr::LOCALHOST, port).into(),
        ],
    }
}
