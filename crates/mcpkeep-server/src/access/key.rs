//! An API key, its scope, and the row in which it is stored.

use mcpkeep::records::Row;
use mcpkeep::records::kinds::{API_KEY, tenant_tag};
use mcpkeep::store::Key;
use mcpkeep::{Secret, Timestamp};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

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
    #[serde(skip)]
    pub(super) hash: String,
    #[serde(skip)]
    pub(super) expires_at: Option<Timestamp>,
    #[serde(skip)]
    pub(super) revoked: CancellationToken,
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

#[derive(Serialize, Deserialize)]
pub(super) struct KeyRow {
    pub hash: String,
    pub scope: KeyScope,
    pub created_at: Timestamp,
    /// Set only for the key of a page login.
    pub expires_at: Option<Timestamp>,
}

impl Row for KeyRow {
    const KIND: &'static str = API_KEY;

    fn due_at(&self) -> Option<Timestamp> {
        self.expires_at
    }

    fn tags(&self) -> Vec<String> {
        Vec::from_iter(self.scope.tenant().map(tenant_tag))
    }
}

impl KeyRow {
    pub fn key(id: &str) -> Key {
        Key::new(API_KEY, "", "", id)
    }

    pub fn into_key(self, id: String) -> ApiKey {
        ApiKey {
            id,
            scope: self.scope,
            created_at: self.created_at,
            hash: self.hash,
            expires_at: self.expires_at,
            revoked: CancellationToken::new(),
        }
    }
}
