//! Choosing the loopback port that sign-ins return to. It is part of the redirect URI that providers
//! have registered, so it stays the same until another program takes it.

use std::time::Duration;

use http::Method;
use mcpkeep_core::hint::Part;
use mcpkeep_core::{Code, Error, Result, hint};
use mcpkeep_store::Key;
use mcpkeep_wire::http::{AddressPolicy, HttpRequest};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use url::Url;

use crate::db::{Db, Row};

/// Below the ranges from which systems take the ports of outgoing connections.
const PORTS: std::ops::Range<u16> = 20_000..32_000;
const MAX_PORTS_TRIED: usize = 20;
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// A listener sends the store's id in this header, so that processes of one store know each other.
pub(super) const STORE_HEADER: &str = "mcpkeep-store";

#[derive(Serialize, Deserialize)]
struct PortRow(u16);

impl Row for PortRow {
    const KIND: &'static str = CallbackPort::KIND;
}

fn key() -> Key {
    Key::new(PortRow::KIND, "", "", "")
}

fn uri_of(port: u16) -> String {
    format!("http://127.0.0.1:{port}/oauth/callback")
}

pub(crate) struct CallbackPort {
    db: Db,
    /// The program's own callback route. If it has one, no port is needed.
    own_redirect_uri: Option<String>,
    port: watch::Sender<Option<u16>>,
}

impl CallbackPort {
    pub const KIND: &'static str = "callback-port";

    pub fn new(db: Db, own_redirect_uri: Option<String>) -> Self {
        let port = watch::Sender::new(None);
        Self {
            db,
            own_redirect_uri,
            port,
        }
    }

    pub fn changes(&self) -> watch::Receiver<Option<u16>> {
        self.port.subscribe()
    }

    /// Whether this is the redirect URI that this process's sign-ins return to.
    pub fn is_own(&self, uri: &str) -> bool {
        self.known_redirect_uri().is_some_and(|own| own == uri)
    }

    fn known_redirect_uri(&self) -> Option<String> {
        let on_port = || self.port.borrow().map(uri_of);
        self.own_redirect_uri.clone().or_else(on_port)
    }

    /// Reads the store's port again.
    pub async fn reload(&self) -> Result<Option<u16>> {
        let port = self
            .db
            .get_intact::<PortRow>(&key())
            .await?
            .map(|row| row.0);
        self.port
            .send_if_modified(|known| std::mem::replace(known, port) != port);
        Ok(port)
    }

    /// Where this process's sign-ins return to. It chooses a port if the store has none.
    pub async fn redirect_uri(&self) -> Result<String> {
        match self.known_redirect_uri() {
            Some(uri) => Ok(uri),
            None => self.choose(None).await.map(uri_of),
        }
    }

    /// As `redirect_uri`, after moving away from a port that another program has taken.
    pub async fn checked_redirect_uri(&self) -> Result<String> {
        if self.own_redirect_uri.is_none()
            && let Some(port) = self.reload().await?
            && self.is_taken_by_another_program(port).await
        {
            tracing::info!(port, "another program has the callback port");
            self.choose(Some(port)).await?;
        }
        self.redirect_uri().await
    }

    /// If several processes choose at once, the first to write wins, and the others take its port.
    async fn choose(&self, unusable: Option<u16>) -> Result<u16> {
        let choosing = self
            .db
            .transact(async |tx| match tx.read_intact(&key()).await? {
                Some(PortRow(port)) if Some(port) != unusable => Ok(port),
                _ => {
                    let port = self.free_port()?;
                    tx.put(&key(), &PortRow(port)).map(|()| port)
                }
            });
        let port = choosing.await?;
        self.port.send_replace(Some(port));
        Ok(port)
    }

    fn free_port(&self) -> Result<u16> {
        let candidate = || PORTS.start + (self.db.env.random_number() % PORTS.len() as u64) as u16;
        let is_free = |port: &u16| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
        let mut candidates = std::iter::repeat_with(candidate).take(MAX_PORTS_TRIED);
        candidates.find(is_free).ok_or_else(|| {
            let message = "no loopback port is free for the sign-in to return to";
            Error::new(Code::Unreachable, message)
                .with_hint(hint!["name one with ", Part::field("oauth.redirect_uri")])
        })
    }

    pub(super) async fn is_taken_by_another_program(&self, port: u16) -> bool {
        let Ok(url) = Url::parse(&format!("http://127.0.0.1:{port}/")) else {
            return true;
        };
        // A broken connection is tried again: the listener may be one of ours that is exiting.
        for _ in 0..3 {
            let request = HttpRequest::new(Method::HEAD, url.clone(), AddressPolicy::any());
            match tokio::time::timeout(PROBE_TIMEOUT, self.db.env.wire.http.send(request)).await {
                Ok(Ok(reply)) => {
                    let store_id = reply.headers.get(STORE_HEADER);
                    return store_id.is_none_or(|id| id != self.db.cipher.store_id());
                }
                Ok(Err(failure)) if !failure.sent && failure.error.code() == Code::Unreachable => {
                    return false;
                }
                Ok(Err(_)) => {}
                Err(_) => break,
            }
        }
        true
    }
}
