//! The callback port of programs that have no web server: chosen once per store, and answered by
//! whichever waiting process can bind it.

mod listener;
mod page;

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use mcpkeep_core::{Code, Error, Result};
use mcpkeep_store::Key;
use mcpkeep_wire::http::{AddressPolicy, HttpRequest};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use url::Url;

pub(crate) use self::listener::keep_answering;
pub use self::page::CallbackPage;
use crate::records::Row;
use crate::shared::Shared;

/// Below the ranges from which systems take the ports of outgoing connections.
const PORTS: std::ops::Range<u16> = 20_000..32_000;
const PORT_TRIES: usize = 20;
const PROBE_DEADLINE: Duration = Duration::from_secs(3);
/// By this header, processes of one store know each other.
const STORE_HEADER: &str = "mcpkeep-store";

#[derive(Default)]
pub(crate) struct Loopback {
    port: watch::Sender<Option<u16>>,
    listeners: listener::Listeners,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PortRow(u16);

impl Row for PortRow {
    const KIND: &'static str = "callback-port";
}

impl PortRow {
    fn key() -> Key {
        Key::new(Self::KIND, "", "", "")
    }
}

#[derive(PartialEq)]
enum Holder {
    Nobody,
    Us,
    Stranger,
}

impl Loopback {
    /// Wakes when the store's port changes.
    pub fn moves(&self) -> watch::Receiver<Option<u16>> {
        self.port.subscribe()
    }
}

fn uri_of(port: u16) -> String {
    format!("http://127.0.0.1:{port}/oauth/callback")
}

impl Shared {
    /// Whether sign-ins with this redirect URI are this process's to show.
    pub fn is_own_redirect(&self, uri: &str) -> bool {
        match &self.settings.redirect_uri {
            Some(own) => own == uri,
            None => self
                .loopback
                .port
                .borrow()
                .is_some_and(|port| uri_of(port) == uri),
        }
    }

    pub async fn follow_port(&self) -> Result<Option<u16>> {
        let port = self
            .records
            .get::<PortRow>(&PortRow::key())
            .await?
            .and_then(|stored| stored.row.ok())
            .map(|row| row.0);
        self.loopback
            .port
            .send_if_modified(|known| std::mem::replace(known, port) != port);
        Ok(port)
    }

    /// Where this process's sign-ins return to.
    pub async fn redirect_uri(&self) -> Result<String> {
        let known = *self.loopback.port.borrow();
        match (&self.settings.redirect_uri, known) {
            (Some(own), _) => Ok(own.clone()),
            (None, Some(port)) => Ok(uri_of(port)),
            (None, None) => self.choose_port(None).await.map(uri_of),
        }
    }

    /// As `redirect_uri`, after moving away from a port that another program has taken.
    pub async fn working_redirect_uri(self: &Arc<Self>) -> Result<String> {
        if self.settings.redirect_uri.is_none()
            && let Some(port) = self.follow_port().await?
            && self.holder_of(port).await == Holder::Stranger
        {
            tracing::info!(port, "another program has the callback port");
            self.choose_port(Some(port)).await?;
        }
        self.redirect_uri().await
    }

    /// Of processes that choose together, the first to write wins, and the others follow.
    async fn choose_port(&self, unusable: Option<u16>) -> Result<u16> {
        let mut transaction = self.records.transaction();
        loop {
            let stored = transaction.read_whole::<PortRow>(&PortRow::key()).await?;
            let port = match stored
                .map(|row| row.0)
                .filter(|port| Some(*port) != unusable)
            {
                Some(port) => port,
                None => {
                    let port = self.free_port()?;
                    transaction.put(&PortRow::key(), &PortRow(port))?;
                    port
                }
            };
            if transaction.commit().await? {
                self.loopback.port.send_replace(Some(port));
                return Ok(port);
            }
        }
    }

    fn free_port(&self) -> Result<u16> {
        let candidate = || PORTS.start + (self.jitter() % PORTS.len() as u64) as u16;
        let is_free = |port: &u16| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
        std::iter::repeat_with(candidate)
            .take(PORT_TRIES)
            .find(is_free)
            .ok_or_else(|| {
                Error::new(
                    Code::Unreachable,
                    "no loopback port is free for the sign-in to return to",
                )
                .with_hint("name one with --redirect-uri")
            })
    }

    async fn holder_of(&self, port: u16) -> Holder {
        let Ok(url) = Url::parse(&format!("http://127.0.0.1:{port}/")) else {
            return Holder::Stranger;
        };
        // A broken connection is asked again: its holder may be one of us, just exiting.
        for _ in 0..3 {
            let request = HttpRequest::new(Method::HEAD, url.clone(), AddressPolicy::any());
            let is_ours = |id: &http::HeaderValue| id == self.records.cipher.store_id();
            match tokio::time::timeout(PROBE_DEADLINE, self.wire.http.send(request)).await {
                Ok(Ok(reply)) if reply.headers.get(STORE_HEADER).is_some_and(is_ours) => {
                    return Holder::Us;
                }
                Ok(Err(failure)) if !failure.sent && failure.error.code() == Code::Unreachable => {
                    return Holder::Nobody;
                }
                Ok(Err(_)) => {}
                Ok(Ok(_)) | Err(_) => break,
            }
        }
        Holder::Stranger
    }
}
