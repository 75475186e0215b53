//! Binding the callback port while a sign-in is pending, and answering the browser on it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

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

use super::{CallbackPage, Holder, STORE_HEADER};
use crate::auth::{Bearer, complete_sign_in};
use crate::records::{AccountRow, CALLBACK_TAG, Row};
use crate::shared::Shared;

const TAKEOVER_INTERVAL: Duration = Duration::from_millis(200);
const TRIES_BETWEEN_PROBES: u32 = 10;
const MAX_VISITORS: usize = 64;
const VISIT_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Listeners {
    bound: Mutex<HashMap<SocketAddr, AbortOnDropHandle<Option<()>>>>,
    /// Rung when a sign-in may have begun or ended.
    look_again: Notify,
    /// Redirects that have arrived and are not answered yet.
    answering: TaskTracker,
}

/// Holds each port that a sign-in returns to, or stands by to take it over.
pub(crate) async fn keep_answering(shared: Arc<Shared>) {
    let mut misses = 0;
    loop {
        let taken = shared.bind_callbacks().await;
        if taken.as_ref().is_ok_and(BTreeSet::is_empty) {
            misses = 0;
            shared.loopback.listeners.look_again.notified().await;
            continue;
        }
        if misses == 0 {
            shared.warn_of_strangers(taken.unwrap_or_default()).await;
        }
        if misses % TRIES_BETWEEN_PROBES == 0
            && let Err(error) = shared.working_redirect_uri().await
        {
            tracing::debug!(%error, "the callback port was not checked");
        }
        misses += 1;
        sleep(TAKEOVER_INTERVAL).await;
    }
}

impl Shared {
    /// Binds now, so that a link that is about to be shown is answered.
    pub async fn answer_callbacks(self: &Arc<Self>) {
        if self.settings.answer_callbacks
            && !self
                .bind_callbacks()
                .await
                .is_ok_and(|taken| taken.is_empty())
        {
            self.sign_ins_changed();
        }
    }

    pub fn sign_ins_changed(&self) {
        self.loopback.listeners.look_again.notify_one();
    }

    /// Lets the redirects that have arrived get their page.
    pub async fn finish_answering(&self, patience: Duration) {
        let answering = &self.loopback.listeners.answering;
        answering.close();
        let _ = timeout(patience, answering.wait()).await;
    }

    /// We can move away from the store's own port, but not from one that a spec names.
    async fn warn_of_strangers(&self, ports: BTreeSet<u16>) {
        let Ok(own) = self.follow_port().await else {
            return;
        };
        for port in ports.into_iter().filter(|port| Some(*port) != own) {
            if self.holder_of(port).await == Holder::Stranger {
                tracing::warn!(
                    "another program has port {port}, which a sign-in returns to: stop it, or \
                     finish with the address that the browser ends at"
                );
            }
        }
    }

    /// Returns the ports of pending sign-ins that someone else holds.
    async fn bind_callbacks(self: &Arc<Self>) -> Result<BTreeSet<u16>> {
        let mut bound = self.loopback.listeners.bound.lock().await;
        let accounts = self
            .records
            .all::<AccountRow>(Scan::kind(AccountRow::KIND).tagged(CALLBACK_TAG))
            .await?;
        let sign_ins = accounts
            .iter()
            .flat_map(|stored| &stored.row)
            .flat_map(|row| &row.sign_ins);
        // An ended sign-in keeps a port that we have, so that a late visitor is told what happened.
        let mut wanted = BTreeMap::<SocketAddr, bool>::new();
        for sign_in in sign_ins.filter(|sign_in| sign_in.loopback) {
            for address in addresses_of(&sign_in.redirect_uri) {
                *wanted.entry(address).or_default() |= sign_in.link(self.now()).is_some();
            }
        }
        bound.retain(|address, _| wanted.contains_key(address));
        let mut taken = BTreeSet::new();
        for (address, _) in wanted.into_iter().filter(|(_, pending)| *pending) {
            if bound.contains_key(&address) {
                continue;
            }
            match TcpListener::bind(address).await {
                Ok(listener) => {
                    let accepting = self
                        .closing
                        .clone()
                        .run_until_cancelled_owned(accept(self.clone(), listener));
                    bound.insert(address, AbortOnDropHandle::new(tokio::spawn(accepting)));
                }
                Err(why) if why.kind() == std::io::ErrorKind::AddrInUse => {
                    taken.insert(address.port());
                }
                Err(_) => {}
            }
        }
        Ok(taken)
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

async fn accept(shared: Arc<Shared>, listener: TcpListener) {
    let visitors = Arc::new(Semaphore::new(MAX_VISITORS));
    while let Ok(place) = visitors.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(TAKEOVER_INTERVAL).await;
            continue;
        };
        let visit = visit(shared.clone(), stream);
        shared.in_background(async move {
            let _ = timeout(VISIT_DEADLINE, visit).await;
            drop(place);
        });
    }
}

async fn visit(shared: Arc<Shared>, stream: TcpStream) {
    // Browsers open spare connections, so only one that has sent something holds up a shutdown.
    if stream.readable().await.is_err() {
        return;
    }
    let _answering = shared.loopback.listeners.answering.token();
    let service = service_fn(|request| answer(&shared, request));
    let _ = http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

async fn answer(
    shared: &Arc<Shared>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let is_callback = request.uri().path() == "/oauth/callback" || request.uri().query().is_some();
    let mut response = Response::new(Full::default());
    if request.method() == Method::GET && is_callback {
        let callback = format!(
            "http://127.0.0.1/?{}",
            request.uri().query().unwrap_or_default()
        );
        let page = CallbackPage::new(&complete_sign_in(shared, Bearer::Anyone, &callback).await);
        *response.status_mut() = StatusCode::from_u16(page.status).unwrap_or_default();
        for (name, value) in CallbackPage::HEADERS {
            response
                .headers_mut()
                .insert(*name, HeaderValue::from_static(value));
        }
        *response.body_mut() = page.html.into();
    } else {
        *response.status_mut() = StatusCode::NOT_FOUND;
        response
            .headers_mut()
            .insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    if let Ok(id) = HeaderValue::try_from(shared.records.cipher.store_id()) {
        response.headers_mut().insert(STORE_HEADER, id);
    }
    Ok(response)
}
