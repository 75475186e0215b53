//! Creating, listing, revoking and checking API keys.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mcpkeep::records::Transaction;
use mcpkeep::records::kinds::{API_KEY, TICKET, tenant_tag};
use mcpkeep::store::Scan;
use mcpkeep::text::excerpt;
use mcpkeep::{Code, Error, EventKind, Manager, Result};
use mcpkeep_core::{check_label, digest};
use tokio_util::sync::CancellationToken;

use super::key::{
    ApiKey, KeyOptions, KeyRow, KeyScope, NewKey, Proof, USE_PRECISION_SECONDS, to_the_second,
};
use super::key_cache::KeyCache;
use super::token::{ID_CHARS, Kind, Token, is_id};

const PREFIX: &str = "mk_";
const MAX_LIFE: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
const ROWS_PER_COMMIT: usize = 200;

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
    pub(super) manager: Manager,
    pub(super) cache: Arc<KeyCache>,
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
        self.create_with(scope, KeyOptions::default()).await
    }

    /// As [`ApiKeys::create`], with a name or an expiry.
    pub async fn create_with(&self, scope: KeyScope, options: KeyOptions) -> Result<NewKey> {
        (options.name.iter()).try_for_each(|name| check_label("key", name))?;
        if (options.expires_in).is_some_and(|life| life.as_secs() == 0 || life > MAX_LIFE) {
            let error = Error::new(Code::InvalidInput, "the key's life is out of range");
            return Err(error.with_hint("give from a second to a hundred years"));
        }
        self.store(scope, options, true).await
    }

    /// Makes the key of a page login: a tenant key that expires after `ttl`, and is never listed.
    pub(crate) async fn create_login(&self, tenant: &str, ttl: Duration) -> Result<NewKey> {
        let (tenant, name, expires_in) = (tenant.to_owned(), None, Some(ttl));
        let options = KeyOptions { name, expires_in };
        self.store(KeyScope::Tenant { tenant }, options, false)
            .await
    }

    async fn store(&self, scope: KeyScope, options: KeyOptions, is_listed: bool) -> Result<NewKey> {
        if let Some(tenant) = scope.tenant() {
            check_label("tenant", tenant)?;
        }
        if let KeyScope::Agent { agent, .. } = &scope {
            check_label("agent", agent)?;
        }
        let db = self.manager.db();
        let storing = db.transact(async |tx| {
            if let Some(tenant) = scope.tenant() {
                tx.require_tenant(tenant).await?;
            }
            let id = format!("{:.ID_CHARS$}", db.random_id());
            let key = format!("{PREFIX}{id}_{}{}", db.random_id(), db.random_id());
            let row = KeyRow {
                hash: digest([&key]),
                name: options.name.clone(),
                is_listed,
                ..KeyRow::new(scope.clone(), self.manager.now(), options.expires_in)
            };
            tx.put(&KeyRow::key(&id), &row)?;
            self.announce(tx, (EventKind::KeyCreated, "made"), &id, &row)?;
            let key = key.into();
            Ok(NewKey { id, key })
        });
        storing.await
    }

    /// One tenant's keys, or with `None` every key, oldest first. A host that signed in counts as one.
    pub async fn list(&self, tenant: Option<&str>) -> Result<Vec<ApiKey>> {
        let scan = match tenant {
            Some(tenant) => Scan::kind(API_KEY).tagged(tenant_tag(tenant)),
            None => Scan::kind(API_KEY),
        };
        let stored = self.manager.db().all::<KeyRow>(scan).await?.into_iter();
        let is_shown = |row: &KeyRow| row.is_listed() && row.is_current(self.manager.now());
        let keys =
            stored.filter_map(|it| Some(it.row.ok().filter(is_shown)?.into_key(it.key.name)));
        let mut keys: Vec<_> = keys.collect();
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

    /// Asks the store, since the cache may learn of a revocation a moment after its event.
    pub(crate) async fn is_revoked(&self, key: &ApiKey) -> bool {
        matches!(self.cache.is_stored(&key.id).await, Ok(false))
    }

    /// Ends a tenant's page logins, its unused page links, and what hosts got through any login.
    pub(crate) async fn end_logins(&self, tenant: &str) -> Result<()> {
        let (db, tag) = (self.manager.db(), tenant_tag(tenant));
        let links = Scan::kind(TICKET).tagged(&tag);
        while (db.transact(async |tx| tx.delete_page(links.clone(), ROWS_PER_COMMIT).await)).await?
        {
        }
        // A login may give its consent while this runs, so it ends only on finding nothing.
        loop {
            let ending = db.transact(async |tx| {
                let mut rows = db.all::<KeyRow>(Scan::kind(API_KEY).tagged(&tag)).await?;
                rows.retain(|it| {
                    (it.row.iter()).any(|row| !row.is_listed() || row.grant.is_some())
                });
                rows.truncate(ROWS_PER_COMMIT);
                for stored in &rows {
                    tx.depend_on(stored);
                    tx.delete(&stored.key);
                    let (id, revoked) = (&stored.key.name, (EventKind::KeyRevoked, "revoked"));
                    (stored.row.iter()).try_for_each(|row| self.announce(tx, revoked, id, row))?;
                }
                Ok(rows)
            });
            let ended = ending.await?;
            if ended.is_empty() {
                return Ok(());
            }
            for stored in ended {
                self.cache.drop_if_revoked(&stored.key.name).await?;
            }
        }
    }

    /// A page login's key leaves no event.
    pub(super) fn announce(
        &self,
        tx: &mut Transaction,
        (kind, done): (EventKind, &str),
        id: &str,
        row: &KeyRow,
    ) -> Result<()> {
        let whose = match &row.scope {
            _ if !row.is_listed() => return Ok(()),
            KeyScope::Admin => "an admin".to_owned(),
            KeyScope::Tenant { .. } => "the tenant".to_owned(),
            KeyScope::Agent { agent, .. } => format!("the agent `{}`", excerpt(agent, 200)),
        };
        let name = (row.name.iter()).map(|name| format!(" (`{}`)", excerpt(name, 200)));
        let message = format!(
            "the key {id}{} for {whose} was {done}",
            String::from_iter(name)
        );
        (self.manager).write_event(tx, (kind, row.scope.tenant()), &message)
    }

    /// The key that a caller presents, if it is valid. Only its first use reads the store.
    pub async fn authenticate(&self, key: &str) -> Result<Option<Arc<ApiKey>>> {
        let Some(id) = id_in(key) else {
            return Ok(None);
        };
        // Hashes are compared, so the time that this takes says nothing about the secret.
        self.find(id, |found| {
            found.expires_at.is_none_or(|end| self.manager.now() < end)
                && matches!(&found.proof, Proof::Hash(hash) if *hash == digest([key]))
        })
        .await
    }

    /// As [`ApiKeys::authenticate`], also for a host's access token. `server` is the one in the path.
    pub(crate) async fn authenticate_host(
        &self,
        presented: &str,
        server: Option<&str>,
    ) -> Result<Option<Arc<ApiKey>>> {
        let Some(token) = Token::parse(presented) else {
            return self.authenticate(presented).await;
        };
        self.find(token.id, |found| {
            token.kind == Kind::Access
                && self.manager.now().as_millisecond().cast_unsigned() < token.number
                && found
                    .only_server
                    .as_deref()
                    .is_none_or(|only| Some(only) == server)
                && matches!(&found.proof, Proof::Tokens(signer) if signer.verifies(&token))
        })
        .await
    }

    async fn find(
        &self,
        id: &str,
        is_valid: impl Fn(&ApiKey) -> bool,
    ) -> Result<Option<Arc<ApiKey>>> {
        // After a shutdown, the cache no longer learns of revocations.
        if self.closing.is_cancelled() {
            return Err(Error::new(Code::Closed, "the manager has shut down"));
        }
        let found = self.cache.get(id).await?.filter(|key| is_valid(key));
        Ok(found.inspect(|key| self.record_use(key)))
    }

    /// The write is in the background, so no request waits for it.
    fn record_use(&self, key: &ApiKey) {
        let now = to_the_second(self.manager.now());
        let next = |due| (due <= now.as_second()).then(|| now.as_second() + USE_PRECISION_SECONDS);
        if key
            .record_use_at
            .fetch_update(Relaxed, Relaxed, next)
            .is_err()
        {
            return;
        }
        let (db, key) = (self.manager.db().clone(), KeyRow::key(&key.id));
        let recording = async move {
            let writing = db.transact(async |tx| match tx.read_intact::<KeyRow>(&key).await? {
                Some(row) if row.last_used_at < Some(now) => {
                    let last_used_at = Some(now);
                    tx.put(
                        &key,
                        &KeyRow {
                            last_used_at,
                            ..row
                        },
                    )
                }
                _ => Ok(()),
            });
            if let Err(error) = writing.await {
                tracing::debug!(%error, "the use of a key was not recorded");
            }
        };
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(recording));
    }
}

fn id_in(key: &str) -> Option<&str> {
    key.strip_prefix(PREFIX)?
        .split_once('_')
        .map(|(id, _)| id)
        .filter(|id| is_id(id))
}
