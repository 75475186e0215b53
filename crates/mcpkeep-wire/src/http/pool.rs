//! Finding a connection for a request: one that is open, one that is being opened, or a new one.
//!
//! Only the TLS handshake shows whether a server speaks HTTP/2. So while one request connects to an
//! HTTPS origin, the others wait to see whether they can share its connection.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use mcpkeep_core::{Code, Error, Result};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::client_certificate::Identity;
use super::connector::Connector;
use super::outgoing::{Outgoing, origin_of};
use super::{AddressPolicy, http1, http2};

pub(super) struct Pool {
    pub connector: Connector,
    pub http1: Arc<http1::Pool>,
    pub http2: http2::Pool,
    opening: Mutex<HashMap<OpeningKey, Opening>>,
}

/// Requests with the same key would connect alike.
type OpeningKey = (Box<str>, AddressPolicy, Option<Identity>);
/// Says in the end whether an HTTP/2 connection was opened.
type Opening = watch::Receiver<Option<bool>>;

/// An entry of [`Pool::opening`], which is removed when its task ends or is cancelled.
struct Opener {
    pool: Arc<Pool>,
    key: OpeningKey,
    announce: watch::Sender<Option<bool>>,
    is_http2: Option<bool>,
}

impl Drop for Opener {
    fn drop(&mut self) {
        self.pool.opening.lock().remove(&self.key);
        self.announce.send_replace(self.is_http2);
    }
}

pub(super) enum Connection {
    Http1 {
        connection: Box<http1::Connection>,
        is_reused: bool,
    },
    Http2(http2::Stream),
}

impl Pool {
    pub fn new(connector: Connector, max_idle: usize) -> Self {
        Self {
            connector,
            http1: Arc::new(http1::Pool::new(max_idle)),
            http2: http2::Pool::new(max_idle),
            opening: Mutex::default(),
        }
    }

    /// An open connection that `request` may use.
    pub fn take(&self, request: &Outgoing<'_>) -> Option<Connection> {
        if request.may_use_http2
            && let Some(stream) = self.http2.reserve(request)
        {
            return Some(Connection::Http2(stream));
        }
        Some(Connection::Http1 {
            connection: self.http1.take(request)?,
            is_reused: true,
        })
    }

    /// For a request that [`Pool::take`] had nothing for.
    pub async fn connect(self: &Arc<Self>, request: &Outgoing<'_>) -> Result<Connection> {
        let mut may_share = request.may_use_http2;
        while may_share {
            let mut opening = match self.open_or_join(request) {
                Ok(task) => return task.await.map_err(|_| shut_down())?,
                Err(opening) => opening,
            };
            let opened = opening.wait_for(Option::is_some).await;
            // After a failure each tries for itself, since an error names its request's URL. If the
            // first request was cancelled, another takes its place.
            may_share = !opened.is_ok_and(|is_http2| *is_http2 == Some(false));
            if let Some(connection) = self.take(request) {
                return Ok(connection);
            }
        }
        self.open(request).await
    }

    /// Connects in a task, so that those who wait do not depend on the first caller being polled.
    /// The error is how to wait for a connection that is being opened already.
    fn open_or_join(
        self: &Arc<Self>,
        request: &Outgoing<'_>,
    ) -> Result<AbortOnDropHandle<Result<Connection>>, Opening> {
        let (policy, identity) = (request.address_policy.clone(), request.identity.clone());
        let key = (origin_of(&request.url).into(), policy, identity.clone());
        let (announce, opening) = watch::channel(None);
        match self.opening.lock().entry(key.clone()) {
            Entry::Occupied(earlier) => return Err(earlier.get().clone()),
            Entry::Vacant(place) => place.insert(opening),
        };
        let opener = Opener {
            pool: self.clone(),
            key,
            announce,
            is_http2: None,
        };
        let request = request.request.clone();
        let task = async move {
            let mut opener = opener;
            let request = Outgoing {
                request: &request,
                identity,
                may_use_http2: true,
            };
            // On another thread, an earlier task may have ended since the caller looked.
            let opened = match opener.pool.http2.reserve(&request) {
                Some(stream) => Ok(Connection::Http2(stream)),
                None => opener.pool.open(&request).await,
            };
            opener.is_http2 = Some(matches!(opened, Ok(Connection::Http2(_))));
            drop(opener);
            opened
        };
        Ok(AbortOnDropHandle::new(tokio::spawn(task.in_current_span())))
    }

    async fn open(&self, request: &Outgoing<'_>) -> Result<Connection> {
        let generation = self.http1.generation();
        let link = self.connector.connect(request).await?;
        if !link.is_http2 {
            return Ok(Connection::Http1 {
                connection: http1::Connection::over(link, &request.url, generation),
                is_reused: false,
            });
        }
        let (connection, stream) = http2::Connection::over(link, &request.url).await?;
        if generation == self.http1.generation() {
            self.http2.add(&request.url, connection);
        }
        Ok(Connection::Http2(stream))
    }

    /// Reuses none of the connections that exist now.
    pub fn forget(&self) {
        self.http1.forget();
        self.http2.forget();
    }
}

fn shut_down() -> Error {
    Error::new(Code::Unreachable, "connecting was interrupted")
}
