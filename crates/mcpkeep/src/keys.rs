//! API keys for a service in front of the manager: shown once, stored hashed, checked from memory.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result, Secret, Timestamp, after, check_label, digest};
use mcpkeep_store::{Key, Scan};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::Manager;
use crate::records::Row;
use crate::shared::Shared;
use crate::tenants::TenantRow;

const PREFIX: &str = "mk_";
const ID_CHARS: usize = 12;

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
    /// The one tenant that it is confined to, unless it is an admin's.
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
    hash: String,
    #[serde(skip)]
    expires_at: Option<Timestamp>,
    #[serde(skip)]
    revoked: CancellationToken,
}

impl ApiKey {
    /// Ends when any process revokes a key that [`Manager::authenticate`] returned.
    pub async fn revoked(&self) {
        self.revoked.cancelled().await;
    }
}

/// An API key that has just been made. Its secret cannot be read again.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct NewKey {
    /// Names it in lists and for revoking.
    pub id: String,
    /// What a caller presents.
    pub key: Secret,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct KeyRow {
    hash: String,
    scope: KeyScope,
    created_at: Timestamp,
    /// Set for a login.
    expires_at: Option<Timestamp>,
}

impl Row for KeyRow {
    const KIND: &'static str = "api-key";

    fn due_at(&self) -> Option<Timestamp> {
        self.expires_at
    }

    fn tags(&self) -> Vec<String> {
        Vec::from_iter(self.scope.tenant().map(Self::tenant_tag))
    }
}

impl KeyRow {
    pub fn of_tenant(tenant: &str) -> Scan {
        Scan::kind(Self::KIND).tagged(Self::tenant_tag(tenant))
    }

    fn tenant_tag(tenant: &str) -> String {
        format!("tenant:{}", digest([tenant]))
    }

    fn key(id: &str) -> Key {
        Key::new(Self::KIND, "", "", id)
    }

    fn into_key(self, id: String) -> ApiKey {
        let Self {
            hash,
            scope,
            created_at,
            expires_at,
        } = self;
        ApiKey {
            id,
            scope,
            created_at,
            hash,
            expires_at,
            revoked: CancellationToken::new(),
        }
    }
}

#[derive(Default)]
pub(crate) struct KeyCache {
    seen: RwLock<HashMap<String, Arc<ApiKey>>>,
    /// Locked while reading the store, so that a key is never cached after its revocation.
    reading: tokio::sync::Mutex<()>,
}

impl Manager {
    /// Makes an API key.
    pub async fn create_key(&self, scope: KeyScope) -> Result<NewKey> {
        self.store_key(scope, None).await
    }

    /// Makes a key to a tenant that is in no list and ends after `life`, for a browser's login.
    #[doc(hidden)]
    pub async fn create_login(&self, tenant: &str, life: Duration) -> Result<NewKey> {
        let tenant = tenant.to_owned();
        let expires_at = after(self.now(), life);
        self.store_key(KeyScope::Tenant { tenant }, Some(expires_at))
            .await
    }

    async fn store_key(&self, scope: KeyScope, expires_at: Option<Timestamp>) -> Result<NewKey> {
        if let Some(tenant) = scope.tenant() {
            check_label("tenant", tenant)?;
        }
        if let KeyScope::Agent { agent, .. } = &scope {
            check_label("agent", agent)?;
        }
        let mut transaction = self.shared().records.transaction();
        loop {
            if let Some(tenant) = scope.tenant() {
                TenantRow::enter(self.shared(), &mut transaction, tenant).await?;
            }
            let id: String = self.random_id().chars().take(ID_CHARS).collect();
            let key = format!("{PREFIX}{id}_{}{}", self.random_id(), self.random_id());
            let created_at = Timestamp::from_second(self.now().as_second()).unwrap_or_default();
            transaction.put(
                &KeyRow::key(&id),
                &KeyRow {
                    hash: digest([&key]),
                    scope: scope.clone(),
                    created_at,
                    expires_at,
                },
            )?;
            if transaction.commit().await? {
                return Ok(NewKey {
                    id,
                    key: key.into(),
                });
            }
        }
    }

    /// Every API key, oldest first.
    pub async fn keys(&self) -> Result<Vec<ApiKey>> {
        self.keys_in(Scan::kind(KeyRow::KIND)).await
    }

    pub(crate) async fn keys_in(&self, scan: Scan) -> Result<Vec<ApiKey>> {
        let stored = self.shared().records.all::<KeyRow>(scan).await?;
        let mut keys: Vec<_> = stored
            .into_iter()
            .filter_map(|stored| Some(stored.row.ok()?.into_key(stored.key.name)))
            .filter(|key| key.expires_at.is_none())
            .collect();
        keys.sort_by_key(|key| key.created_at);
        Ok(keys)
    }

    /// Ends an API key in every process.
    pub async fn revoke_key(&self, id: &str) -> Result<()> {
        // Somebody who has only the key itself may give that.
        let id = id_in(id).unwrap_or(id);
        let mut transaction = self.shared().records.transaction();
        loop {
            if !is_id(id)
                || transaction
                    .read::<KeyRow>(&KeyRow::key(id))
                    .await?
                    .is_none()
            {
                return Err(Error::new(
                    Code::InvalidInput,
                    format!("there is no key `{}`", excerpt(id, ID_CHARS + 1)),
                )
                .with_hint("`mcpkeep key list` shows their ids"));
            }
            transaction.delete(&KeyRow::key(id));
            if transaction.commit().await? {
                return self.shared().follow_keys(Some(id)).await;
            }
        }
    }

    /// The key that a caller presents, if it is valid. Only its first use reads the store.
    pub async fn authenticate(&self, presented: &str) -> Result<Option<Arc<ApiKey>>> {
        let Some(id) = id_in(presented) else {
            return Ok(None);
        };
        let shared = self.shared();
        if shared.closing.is_cancelled() {
            return Err(crate::shared::closed());
        }
        let mut key = shared.keys.seen.read().get(id).cloned();
        // Looked for first without the lock, which made-up keys could otherwise keep busy.
        if key.is_none() && shared.records.store.get(&KeyRow::key(id)).await?.is_some() {
            let _reading = shared.keys.reading.lock().await;
            if let Some(row) = shared
                .records
                .get::<KeyRow>(&KeyRow::key(id))
                .await?
                .and_then(|stored| stored.row.ok())
            {
                let mut seen = shared.keys.seen.write();
                key = Some(
                    seen.entry(id.to_owned())
                        .or_insert_with(|| Arc::new(row.into_key(id.to_owned())))
                        .clone(),
                );
            }
        }
        let key = key.filter(|key| key.expires_at.is_none_or(|end| self.now() < end));
        // Hashes are compared, so the time that this takes says nothing about the secret.
        Ok(key.filter(|key| key.hash == digest([presented])))
    }
}

impl Shared {
    /// Drops this cached key, or any, if the store no longer has it.
    pub async fn follow_keys(&self, only: Option<&str>) -> Result<()> {
        let _reading = self.keys.reading.lock().await;
        let seen: Vec<String> = self
            .keys
            .seen
            .read()
            .keys()
            .filter(|id| only.is_none_or(|only| only == *id))
            .cloned()
            .collect();
        for id in seen {
            if self.records.store.get(&KeyRow::key(&id)).await?.is_none()
                && let Some(key) = self.keys.seen.write().remove(&id)
            {
                key.revoked.cancel();
            }
        }
        Ok(())
    }
}

fn id_in(key: &str) -> Option<&str> {
    key.strip_prefix(PREFIX)?
        .split_once('_')
        .map(|(id, _)| id)
        .filter(|id| is_id(id))
}

fn is_id(text: &str) -> bool {
    text.len() == ID_CHARS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
