//! Everything that an issuer has handed out.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcpkeep_core::Timestamp;
use sha2::{Digest, Sha256};

use super::Client;
use super::builder::Config;

/// How every code, token and client secret of a [`TestIssuer`](super::TestIssuer) begins.
pub const SECRET_MARKER: &str = "tksecret";

/// What an issuer has done. Requests that an intercept answered are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Clients registered.
    pub registrations: usize,
    /// Sign-ins that the user allowed.
    pub approvals: usize,
    /// Codes traded for tokens.
    pub exchanges: usize,
    /// Refreshes that succeeded.
    pub refreshes: usize,
    /// Tokens issued for client credentials.
    pub client_credentials: usize,
    /// Spent refresh tokens and codes that were presented again.
    pub reuses: usize,
    /// Revocation requests that named one of the client's tokens.
    pub revocations: usize,
    /// Token requests that were answered with an OAuth error.
    pub rejections: usize,
}

/// One completed sign-in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Grant {
    /// The client that holds it.
    pub client_id: String,
    /// What it allows.
    pub scopes: Vec<String>,
    /// The only server that takes its tokens, if one was named.
    pub resource: Option<String>,
    /// The newest access token.
    pub access_token: String,
    /// The one refresh token that is good now.
    pub refresh_token: Option<String>,
    /// False once it was revoked, or killed by a reuse.
    pub alive: bool,
}

/// An authorization request that passed its checks.
#[derive(Clone)]
pub(super) struct Authorization {
    pub client: Client,
    pub redirect_uri: String,
    pub state: Option<String>,
    pub challenge: String,
    pub scopes: Vec<String>,
    pub resource: Option<String>,
    pub consent_prompted: bool,
}

pub(super) struct Code {
    pub authorization: Authorization,
    pub spent: bool,
    pub grant: Option<usize>,
}

pub(super) struct AccessToken {
    pub grant: usize,
    pub scopes: Vec<String>,
    pub expires_at: Timestamp,
}

pub(crate) struct Ledger {
    pub(super) origin: String,
    pub(super) config: Config,
    pub(super) registered: Vec<Client>,
    pub(super) awaiting_consent: HashMap<String, Authorization>,
    pub(super) codes: HashMap<String, Code>,
    pub(super) grants: Vec<Grant>,
    pub(super) access_tokens: HashMap<String, AccessToken>,
    /// Spent ones too, so that a reuse can be traced to its grant.
    pub(super) refresh_tokens: HashMap<String, usize>,
    pub(super) assertions: Vec<String>,
    pub(super) secrets: Vec<String>,
    pub(super) counters: Counters,
    serial: usize,
}

impl Ledger {
    pub fn new(origin: String, config: Config) -> Self {
        Self {
            origin,
            config,
            registered: Vec::new(),
            awaiting_consent: HashMap::new(),
            codes: HashMap::new(),
            grants: Vec::new(),
            access_tokens: HashMap::new(),
            refresh_tokens: HashMap::new(),
            assertions: Vec::new(),
            secrets: Vec::new(),
            counters: Counters::default(),
            serial: 0,
        }
    }

    pub fn url(&self) -> String {
        format!("{}{}", self.origin, self.config.path)
    }

    /// The scopes and resource of an access token that is good now.
    pub fn inspect(&self, token: &str) -> Option<(&[String], Option<&str>)> {
        let token = self.access_tokens.get(token)?;
        let grant = &self.grants[token.grant];
        (grant.alive && self.now() < token.expires_at)
            .then_some((&token.scopes, grant.resource.as_deref()))
    }

    pub(super) fn now(&self) -> Timestamp {
        self.config.clock.now()
    }

    /// Differs between issuers, yet repeats from run to run of a simulation.
    pub(super) fn new_id(&mut self, kind: &str) -> String {
        self.serial += 1;
        let hash = sha256(&format!("{} {}", self.url(), self.serial));
        format!("{kind}-{}-{}", self.serial, &hash[..12])
    }

    pub(super) fn new_secret(&mut self, kind: &str) -> String {
        let secret = format!("{SECRET_MARKER}-{}", self.new_id(kind));
        self.secrets.push(secret.clone());
        secret
    }
}

pub(super) fn sha256(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}

pub(super) fn split_scopes(scope: Option<String>) -> Vec<String> {
    let scope = scope.unwrap_or_default();
    scope.split_whitespace().map(str::to_owned).collect()
}

/// An OAuth error code and its description.
pub(super) struct Refusal(pub &'static str, pub &'static str);

pub(super) fn ensure(holds: bool, error: &'static str, why: &'static str) -> Result<(), Refusal> {
    holds.then_some(()).ok_or(Refusal(error, why))
}
