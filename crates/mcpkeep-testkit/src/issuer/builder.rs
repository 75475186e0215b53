//! What an issuer is like, and how it is started.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Clock, SystemClock};
use serde_json::{Map, Value};

use super::{Client, TestIssuer};
use crate::site::Place;

/// Which of the well-known URLs has the metadata. The others answer 404.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MetadataAt {
    /// `/.well-known/oauth-authorization-server{path}`
    OAuth,
    /// `/.well-known/openid-configuration{path}`
    OpenIdInserted,
    /// `{path}/.well-known/openid-configuration`
    OpenIdAppended,
    /// None of them. The endpoints are still `/authorize`, `/token` and `/register`.
    Nowhere,
}

/// When a sign-in ends with a refresh token. The client must also have registered that grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefreshTokens {
    /// Every time.
    Always,
    /// Never.
    Never,
    /// Only for the scope `offline_access`.
    ForOfflineAccess,
    /// Only for `offline_access` with `prompt=consent`, as in OpenID Connect.
    ForPromptedOfflineAccess,
}

/// How a token's lifetime is reported. The token lives as long either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExpiresIn {
    /// As a number of seconds.
    Number,
    /// As a string of digits.
    Text,
    /// As 0.
    Zero,
    /// Not at all.
    Absent,
}

#[derive(Clone)]
pub(crate) struct Config {
    pub clock: Arc<dyn Clock>,
    pub path: String,
    pub metadata_at: MetadataAt,
    /// Laid over the metadata; `null` removes a field.
    pub metadata: Map<String, Value>,
    pub registration: bool,
    pub imposed_auth_method: Option<String>,
    pub secret_lifetime: Option<Duration>,
    pub clients: Vec<Client>,
    pub metadata_clients: bool,
    pub redirect_host: Option<String>,
    pub iss: bool,
    pub scopes: Option<Vec<String>>,
    pub rejects_resource: bool,
    pub required: Vec<(String, String)>,
    pub token_lifetime: Duration,
    pub refresh_tokens: RefreshTokens,
    pub rotation: bool,
    pub expires_in: ExpiresIn,
    pub form_replies: bool,
    pub errors_under_200: bool,
}

/// Describes a [`TestIssuer`].
///
/// By default it has RFC 8414 metadata, registers any client, demands PKCE with S256 and an exact
/// redirect URI, sends `iss`, and issues hour-long tokens with refresh tokens that rotate.
#[derive(Clone)]
#[must_use]
pub struct IssuerBuilder {
    pub(crate) config: Config,
}

impl Default for IssuerBuilder {
    fn default() -> Self {
        let config = Config {
            clock: Arc::new(SystemClock),
            path: String::new(),
            metadata_at: MetadataAt::OAuth,
            metadata: Map::new(),
            registration: true,
            imposed_auth_method: None,
            secret_lifetime: None,
            clients: Vec::new(),
            metadata_clients: false,
            redirect_host: None,
            iss: true,
            scopes: None,
            rejects_resource: false,
            required: Vec::new(),
            token_lifetime: Duration::from_secs(3600),
            refresh_tokens: RefreshTokens::Always,
            rotation: true,
            expires_in: ExpiresIn::Number,
            form_replies: false,
            errors_under_200: false,
        };
        Self { config }
    }
}

impl IssuerBuilder {
    fn set(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(&mut self.config);
        self
    }

    /// Expires tokens and secrets by this clock instead of the system's.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        self.set(|config| config.clock = clock)
    }

    /// Gives the issuer a path, such as `/realms/t`.
    pub fn path(self, path: &str) -> Self {
        self.set(|config| config.path = path.to_owned())
    }

    /// Moves the metadata.
    pub fn metadata_at(self, at: MetadataAt) -> Self {
        self.set(|config| config.metadata_at = at)
    }

    /// Sets a field of the metadata; `null` removes it. Only `issuer` also changes behaviour: it
    /// is what `iss` carries.
    pub fn metadata(self, field: &str, value: Value) -> Self {
        self.set(|config| drop(config.metadata.insert(field.to_owned(), value)))
    }

    /// Has no registration endpoint.
    pub fn without_registration(self) -> Self {
        self.set(|config| config.registration = false)
    }

    /// Gives every new client a secret and this `token_endpoint_auth_method`, whatever it asked
    /// for. With `none` it still demands the secret, sent either way.
    pub fn impose_client_secret(self, method: &str) -> Self {
        self.set(|config| config.imposed_auth_method = Some(method.to_owned()))
    }

    /// Makes the secrets of new clients expire.
    pub fn client_secret_lifetime(self, lifetime: Duration) -> Self {
        self.set(|config| config.secret_lifetime = Some(lifetime))
    }

    /// Knows this client beforehand.
    pub fn client(self, client: Client) -> Self {
        self.set(|config| config.clients.push(client))
    }

    /// Takes any URL as a client id, without fetching it, and says so in its metadata.
    pub fn client_metadata_documents(self) -> Self {
        self.set(|config| config.metadata_clients = true)
    }

    /// Refuses redirect URIs on any other host.
    pub fn only_redirect_host(self, host: &str) -> Self {
        self.set(|config| config.redirect_host = Some(host.to_owned()))
    }

    /// Neither sends nor advertises `iss`.
    pub fn without_iss(self) -> Self {
        self.set(|config| config.iss = false)
    }

    /// Lists these scopes and refuses any other. To list more than it allows, also set
    /// `scopes_supported` with [`metadata`](Self::metadata).
    pub fn scopes(self, scopes: &[&str]) -> Self {
        let scopes = scopes.iter().map(|&scope| scope.to_owned()).collect();
        self.set(|config| config.scopes = Some(scopes))
    }

    /// Answers `invalid_target` to any request with a `resource`.
    pub fn reject_resource(self) -> Self {
        self.set(|config| config.rejects_resource = true)
    }

    /// Refuses an authorization request that lacks this parameter with exactly this value.
    pub fn require_parameter(self, name: &str, value: &str) -> Self {
        self.set(|config| config.required.push((name.to_owned(), value.to_owned())))
    }

    /// How long new access tokens live.
    pub fn token_lifetime(self, lifetime: Duration) -> Self {
        self.set(|config| config.token_lifetime = lifetime)
    }

    /// When refresh tokens are issued.
    pub fn refresh_tokens(self, when: RefreshTokens) -> Self {
        self.set(|config| config.refresh_tokens = when)
    }

    /// Keeps a refresh token good for ever, and leaves `refresh_token` out of refresh replies.
    pub fn without_rotation(self) -> Self {
        self.set(|config| config.rotation = false)
    }

    /// How `expires_in` is written.
    pub fn expires_in(self, how: ExpiresIn) -> Self {
        self.set(|config| config.expires_in = how)
    }

    /// Form-encodes the token endpoint's replies.
    pub fn form_replies(self) -> Self {
        self.set(|config| config.form_replies = true)
    }

    /// Sends the token endpoint's errors with status 200.
    pub fn errors_under_200(self) -> Self {
        self.set(|config| config.errors_under_200 = true)
    }

    /// Listens on a free loopback port.
    pub async fn start(self) -> TestIssuer {
        let issuer = self.stopped();
        issuer.start().await;
        issuer
    }

    /// [`start`](Self::start) with TLS, under [`root_certificate_pem`](crate::root_certificate_pem).
    pub async fn start_https(self) -> TestIssuer {
        let issuer = TestIssuer::new(Place::loopback("https"), self.config);
        issuer.start().await;
        issuer
    }

    /// Has a loopback URL, and refuses connections until it is started.
    pub fn stopped(self) -> TestIssuer {
        TestIssuer::new(Place::loopback("http"), self.config)
    }

    /// Has no socket: it serves any in-memory network that it is mounted in, as `origin`.
    pub fn in_memory(self, origin: &str) -> TestIssuer {
        TestIssuer::new(Place::memory(origin), self.config)
    }
}
