//! Where a server is, and what a connection to it needs.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use mcpkeep_core::{Clock, Random, Result, Secret, Transport};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::http::{AddressPolicy, Challenge, ClientCertificate, HttpClient};
use crate::shared::Sharing;
use crate::{Budget, ByteStream, Json, Launch, Spawner};

/// What all connections share.
#[derive(Clone)]
pub struct Wire {
    /// The client for servers that have a URL.
    pub http: HttpClient,
    /// Starts servers that have a command.
    pub spawner: Arc<dyn Spawner>,
    /// For `Retry-After` dates.
    pub clock: Arc<dyn Clock>,
    /// For jitter.
    pub random: Arc<dyn Random>,
    /// What we call ourselves to servers.
    pub client_name: ClientName,
    /// The longest message from a server, enforced while reading.
    pub max_message_bytes: usize,
    /// What messages from servers count against.
    pub budget: Budget,
    /// Says when a notification stream may be opened again. Without one, that is at once.
    pub pacer: Option<Arc<dyn Pacer>>,
    /// Ends the clean-up that connections leave running after they are closed.
    pub closing: CancellationToken,
}

/// A name, with the `clientInfo` that gives it. Clones share both.
#[derive(Debug, Clone, derive_more::Deref)]
pub struct ClientName {
    #[deref(forward)]
    name: Arc<str>,
    pub(crate) info: Json,
}

impl From<&str> for ClientName {
    fn from(name: &str) -> Self {
        let info = json!({"name": name, "version": env!("CARGO_PKG_VERSION")});
        let (name, info) = (name.into(), info.into());
        Self { name, info }
    }
}

/// Keeps the connections to an origin that has restarted from all coming back at once.
#[async_trait]
pub trait Pacer: Send + Sync + 'static {
    /// Runs `opening` once there is room for it, or drops it if there is none for long.
    async fn pace(&self, opening: BoxFuture<'_, ()>);
}

/// One server.
#[derive(Clone)]
pub enum Target {
    /// A child process.
    Command(Launch),
    /// A child process that other processes use too.
    Shared(Box<Sharing>),
    /// Lines of JSON over any byte stream.
    Stream(Arc<dyn InProcessServer>),
    /// Streamable HTTP or HTTP+SSE.
    Url {
        /// The MCP endpoint, or the event stream of HTTP+SSE.
        url: Url,
        /// Which of the two, or `Auto`.
        transport: Transport,
        /// Sent with every request. A token takes the place of any `Authorization` here.
        headers: HeaderMap,
        /// The addresses that it may have.
        address_policy: AddressPolicy,
        /// For mutual TLS.
        client_certificate: Option<ClientCertificate>,
        /// Where bearer tokens come from.
        tokens: Option<Arc<dyn TokenSource>>,
    },
}

/// A server that is reached without a process or a URL.
#[async_trait]
pub trait InProcessServer: Send + Sync + 'static {
    /// A new stream, which is an MCP session of its own.
    async fn connect(&self) -> io::Result<Box<dyn ByteStream>>;
}

/// The bearer tokens for one server. Either call may be dropped before it finishes.
#[async_trait]
pub trait TokenSource: Send + Sync + 'static {
    /// Asked before every HTTP request, streams included.
    async fn token(&self) -> Result<Option<Arc<Secret>>>;

    /// Asked after a 401. The refused request is repeated once with the token returned; with none,
    /// it fails as needing a sign-in.
    async fn rejected(
        &self,
        token: Option<&Secret>,
        challenge: Option<&Challenge>,
    ) -> Result<Option<Arc<Secret>>>;

    /// Whether another token may fare better than one that [`TokenSource::rejected`] has just given,
    /// as when that ran out on its way to the server. If not, a 401 for it is final.
    async fn is_worth_replacing(&self, _token: &Secret) -> bool {
        false
    }

    /// The headers that carry this token, unless it goes in `Authorization: Bearer`.
    fn headers_for(&self, _token: &Secret) -> Option<Result<HeaderMap>> {
        None
    }
}
