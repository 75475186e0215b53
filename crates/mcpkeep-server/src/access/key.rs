//! An API key, its scope, and the row in which it is stored.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use mcpkeep::records::Row;
use mcpkeep::records::kinds::{API_KEY, tenant_tag};
use mcpkeep::store::Key;
use mcpkeep::{Secret, Timestamp};
use mcpkeep_core::after;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::token::Signer;

pub(super) const USE_PRECISION_SECONDS: i64 = 300;

/// What an API key reaches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "scope", rename_all = "snake_case")]
#[non_exhaustive]
pub enum KeyScope {
    /// Every tenant.
    Admin,
    /// All of one tenant.
    Tenant {
        /// The tenant's name.
        tenant: String,
    },
    /// One agent's MCP endpoint, tools and notices.
    Agent {
        /// The tenant's name.
        tenant: String,
        /// The agent's name.
        agent: String,
    },
}

impl KeyScope {
    /// The key's tenant. An admin key has none.
    pub fn tenant(&self) -> Option<&str> {
        match self {
            Self::Admin => None,
            Self::Tenant { tenant } | Self::Agent { tenant, .. } => Some(tenant),
        }
    }
}

/// A stored API key, without its secret.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ApiKey {
    /// Names it in lists and for revoking. It is no secret.
    pub id: String,
    /// What it reaches.
    #[serde(flatten)]
    pub scope: KeyScope,
    /// When it was made.
    pub created_at: Timestamp,
    /// What its maker called it, or the name of the host that signed in.
    pub name: Option<String>,
    /// When it stops working. A host that signed in puts this off with each refresh.
    pub expires_at: Option<Timestamp>,
    /// When it was last used, to within five minutes.
    pub last_used_at: Option<Timestamp>,
    /// The OAuth client's id, if it stands for a host that signed in.
    pub client: Option<String>,
    #[serde(skip)]
    pub(super) proof: Proof,
    /// The one server that a host's tokens are for, if they are not for the whole agent.
    #[serde(skip)]
    pub(super) only_server: Option<String>,
    /// When this process next records a use, in Unix seconds.
    #[serde(skip)]
    pub(super) record_use_at: Arc<AtomicI64>,
    #[serde(skip)]
    pub(super) revoked: CancellationToken,
}

/// What a caller's secret is checked against.
#[derive(Debug, Clone)]
pub(super) enum Proof {
    Hash(String),
    Tokens(Box<Signer>),
}

/// Options for [`ApiKeys::create_with`](super::keys::ApiKeys::create_with).
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct KeyOptions {
    /// Up to 200 bytes of text, by which a person knows it.
    pub name: Option<String>,
    /// How long it works, from a second to a hundred years. By default, until it is revoked.
    pub expires_in: Option<Duration>,
}

impl ApiKey {
    /// Resolves when any process revokes the key, provided that it came from
    /// [`ApiKeys::authenticate`](super::keys::ApiKeys::authenticate) and an `ApiKeys` is still alive.
    pub async fn revoked(&self) {
        self.revoked.cancelled().await;
    }
}

/// An API key that has just been made. Its secret cannot be read again.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct NewKey {
    /// Names it in lists and for revoking.
    pub id: String,
    /// What a caller sends, as `Authorization: Bearer KEY`.
    #[schema(value_type = String)]
    pub key: Secret,
}

/// An API key, a page login or a host's grant.
#[derive(Serialize, Deserialize)]
pub(super) struct KeyRow {
    /// Empty for a grant.
    pub hash: String,
    pub scope: KeyScope,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// False for a page login, and for a grant whose code is not yet exchanged. In version 0.1.0
    /// only page logins had an expiry, so this counts only beside one.
    #[serde(default)]
    pub is_listed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_used_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
}

/// What a person has allowed a host.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    pub client_id: String,
    pub server: Option<String>,
    pub redirect_uri: String,
    pub code_challenge: String,
    /// Signs its code and its tokens.
    pub secret: Secret,
    /// The number of the refresh token that is good now. The code is number 0.
    pub generation: u64,
    pub issued_at: Timestamp,
}

impl Row for KeyRow {
    const KIND: &'static str = API_KEY;

    fn due_at(&self) -> Option<Timestamp> {
        self.expires_at
    }

    fn tags(&self) -> Vec<String> {
        let tenant = self.scope.tenant();
        let from_browser = tenant.filter(|_| self.grant.is_some()).map(grants_tag);
        tenant
            .map(tenant_tag)
            .into_iter()
            .chain(from_browser)
            .collect()
    }
}

pub(super) fn grants_tag(tenant: &str) -> String {
    format!("grants-of-{}", tenant_tag(tenant))
}

impl KeyRow {
    pub fn key(id: &str) -> Key {
        Key::new(API_KEY, "", "", id)
    }

    pub fn new(scope: KeyScope, now: Timestamp, expires_in: Option<Duration>) -> Self {
        Self {
            hash: String::new(),
            scope,
            created_at: to_the_second(now),
            expires_at: expires_in.map(|life| after(now, life)),
            is_listed: false,
            name: None,
            last_used_at: None,
            grant: None,
        }
    }

    pub fn is_listed(&self) -> bool {
        self.is_listed || self.expires_at.is_none()
    }

    pub fn is_current(&self, now: Timestamp) -> bool {
        self.expires_at.is_none_or(|end| now < end)
    }

    pub fn into_key(self, id: String) -> ApiKey {
        let record_use_at = match self.last_used_at {
            _ if !self.is_listed() && self.grant.is_none() => i64::MAX,
            Some(last) => last.as_second() + USE_PRECISION_SECONDS,
            None => 0,
        };
        let signer = |grant: &Grant| Proof::Tokens(Signer::new(&grant.secret).into());
        ApiKey {
            id,
            scope: self.scope,
            created_at: self.created_at,
            name: self.name,
            expires_at: self.expires_at,
            last_used_at: self.last_used_at,
            proof: self.grant.as_ref().map_or(Proof::Hash(self.hash), signer),
            only_server: self.grant.as_ref().and_then(|grant| grant.server.clone()),
            client: self.grant.map(|grant| grant.client_id),
            record_use_at: Arc::new(record_use_at.into()),
            revoked: CancellationToken::new(),
        }
    }
}

pub(super) fn to_the_second(at: Timestamp) -> Timestamp {
    Timestamp::from_second(at.as_second()).unwrap_or_default()
}
