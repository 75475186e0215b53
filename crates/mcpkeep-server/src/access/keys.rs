//! Creating, listing, revoking and checking API keys.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep::records::Transaction;
use mcpkeep::records::kinds::{API_KEY, tenant_tag};
use mcpkeep::store::Scan;
use mcpkeep::text::excerpt;
use mcpkeep::{Code, Error, EventKind, Manager, Result, Timestamp};
use mcpkeep_core::{after, check_label, digest};
use tokio_util::sync::CancellationToken;

use super::key::{ApiKey, KeyRow, KeyScope, NewKey};
use super::key_cache::KeyCache;

const PREFIX: &str = "mk_";
const ID_CHARS: usize = 12;

/// The API keys in a manager's store. A key is shown once, and only its hash is stored.
///
/// ```no_run
/// use mcpkeep_server::{ApiKeys, KeyScope};
///
/// # async fn run(manager: mcpkeep::Manager) -> mcpkeep::Result<()> {
/// let keys = ApiKeys::new(&manager);
/// let new = keys.create(KeyScope::Admin).await?;
/// keys.revoke(&new.id).await?;
/// assert!(keys.authenticate(new.key.expose()).await?.is_none());
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct ApiKeys {
    manager: Manager,
    cache: Arc<KeyCache>,
    closing: CancellationToken,
}

impl ApiKeys {
    /// The keys of this manager's store.  Keep it, since keys are cached only while one is alive.
    pub fn new(manager: &Manager) -> Self {
        Self {
            manager: manager.clone(),
            cache: KeyCache::of(manager),
            closing: manager.db().closing(),
        }
    }

    /// Makes a key, and adds its tenant if that is new.
    pub async fn create(&self, scope: KeyScope) -> Result<NewKey> {
        self.store(scope, None).await
    }

    /// Makes the key of a page login: a tenant key that expires after `ttl`, and is never listed.
    pub(crate) async fn create_login(&self, tenant: &str, ttl: Duration) -> Result<NewKey> {
        let (tenant, expiry) = (tenant.to_owned(), after(self.manager.now(), ttl));
        self.store(KeyScope::Tenant { tenant }, Some(expiry)).await
    }

    async fn store(&self, scope: KeyScope, expires_at: Option<Timestamp>) -> Result<NewKey> {
        if let Some(tenant) = scope.tenant() {
            check_label("tenant", tenant)?;
        }
        if let KeyScope::Agent { agent, .. } = &scope {
            check_label("agent", agent)?;
        }
        let (db, now) = (self.manager.db(), self.manager.now());
        let created_at = Timestamp::from_second(now.as_second()).unwrap_or_default();
        let storing = db.transact(async |tx| {
            if let Some(tenant) = scope.tenant() {
                tx.require_tenant(tenant).await?;
            }
            let id = format!("{:.ID_CHARS$}", db.random_id());
            let key = format!("{PREFIX}{id}_{}{}", db.random_id(), db.random_id());
            let row = KeyRow {
                hash: digest([&key]),
                scope: scope.clone(),
                created_at,
                expires_at,
            };
            tx.put(&KeyRow::key(&id), &row)?;
            self.announce(tx, (EventKind::KeyCreated, "made"), &id, &row)?;
            let key = key.into();
            Ok(NewKey { id, key })
        });
        storing.await
    }

    /// One tenant's keys, or with `None` every key, oldest first.
    pub async fn list(&self, tenant: Option<&str>) -> Result<Vec<ApiKey>> {
        let scan = match tenant {
            Some(tenant) => Scan::kind(API_KEY).tagged(tenant_tag(tenant)),
            None => Scan::kind(API_KEY),
        };
        let stored = self.manager.db().all::<KeyRow>(scan).await?.into_iter();
        let keys = stored.filter_map(|stored| Some(stored.row.ok()?.into_key(stored.key.name)));
        let mut keys: Vec<_> = keys.filter(|key| key.expires_at.is_none()).collect();
        keys.sort_by_key(|key| key.created_at);
        Ok(keys)
    }

    /// Revokes a key, given its id or the key itself. Every `ApiKeys` of this manager refuses it
    /// once this returns, and other processes do a moment later.
    pub async fn revoke(&self, id: &str) -> Result<()> {
        let (db, id) = (self.manager.db(), id_in(id).unwrap_or(id));
        let key = KeyRow::key(id);
        let deleting = db.transact(async |tx| {
            let stored = match is_id(id) {
                true => tx.read::<KeyRow>(&key).await?,
                false => None,
            };
            let Some(stored) = stored else {
                let message = format!("there is no key `{}`", excerpt(id, ID_CHARS + 1));
                let hint = "list the keys to see their ids";
                return Err(Error::new(Code::InvalidInput, message).with_hint(hint));
            };
            if let Ok(row) = &stored.row {
                self.announce(tx, (EventKind::KeyRevoked, "revoked"), id, row)?;
            }
            tx.delete(&key);
            Ok(())
        });
        deleting.await?;
        self.cache.drop_if_revoked(id).await
    }

    /// A page login's key leaves no event.
    fn announce(
        &self,
        tx: &mut Transaction,
        (kind, done): (EventKind, &str),
        id: &str,
        row: &KeyRow,
    ) -> Result<()> {
        let whose = match &row.scope {
            _ if row.expires_at.is_some() => return Ok(()),
            KeyScope::Admin => "an admin".to_owned(),
            KeyScope::Tenant { .. } => "the tenant".to_owned(),
            KeyScope::Agent { agent, .. } => format!("the agent `{}`", excerpt(agent, 200)),
        };
        let message = format!("the key {id} for {whose} was {done}");
        (self.manager).write_event(tx, (kind, row.scope.tenant()), &message)
    }

    /// The key that a caller presents, if it is valid. Only its first use reads the store.
    pub async fn authenticate(&self, key: &str) -> Result<Option<Arc<ApiKey>>> {
        let Some(id) = id_in(key) else {
            return Ok(None);
        };
        // After a shutdown, the cache no longer learns of revocations.
        if self.closing.is_cancelled() {
            return Err(Error::new(Code::Closed, "the manager has shut down"));
        }
        let is_current = |end| self.manager.now() < end;
        // Hashes are compared, so the time that this takes says nothing about the secret.
        let found = self.cache.get(id).await?;
        Ok(found.filter(|it| it.expires_at.is_none_or(is_current) && it.hash == digest([key])))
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
