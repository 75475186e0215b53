//! Where grants are kept, and how a program supplies its own vault or its own tokens.

use std::sync::Arc;

use async_trait::async_trait;
use mcpkeep_core::{Result, Secret};
use mcpkeep_store::{Batch, Commit, Expect, Key};
use serde::{Deserialize, Serialize};

use crate::db::{Db, Row};

/// Keeps one account's grant. Refresh, leases and revocation stay with mcpkeep.
///
/// Report an outage as [`Code::StoreUnavailable`](crate::Code::StoreUnavailable): it is retried,
/// and nothing is lost.
#[async_trait]
pub trait AuthProvider: Send + Sync + 'static {
    /// What was last saved by any process. It must not come from a cache.
    async fn load(&self) -> Result<Option<SavedGrant>>;

    /// Saves `data` under a new version, but only if the current version is `replaces` (`None`:
    /// nothing is saved). Returns whether it did.
    async fn save(&self, data: &Secret, replaces: Option<u64>) -> Result<bool>;

    /// Forgets the grant, but only if its current version is `version` (`None`: whatever is there,
    /// for a grant that cannot be read). Returns whether it did.
    async fn delete(&self, version: Option<u64>) -> Result<bool>;
}

/// A grant as an [`AuthProvider`] holds it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SavedGrant {
    /// The tokens and all that is needed to refresh them. Treat it as opaque text.
    pub data: Secret,
    /// Changes with each save.
    pub version: u64,
}

impl SavedGrant {
    /// What [`AuthProvider::load`] found.
    pub fn new(data: Secret, version: u64) -> Self {
        Self { data, version }
    }
}

/// Hands over bearer tokens that the program obtains and renews by itself.
#[async_trait]
pub trait TokenSupplier: Send + Sync + 'static {
    /// Asked before each request, so it should cache. After a 401 it is asked once more, with the
    /// token that was `rejected`.
    async fn token(&self, rejected: Option<&Secret>) -> Result<Secret>;
}

/// How one account gets its tokens.
#[derive(Clone)]
#[non_exhaustive]
pub enum Auth {
    /// mcpkeep signs in and refreshes, and keeps the grant here.
    Provider(Arc<dyn AuthProvider>),
    /// mcpkeep does no OAuth, and uses these tokens.
    Supplier(Arc<dyn TokenSupplier>),
}

/// Decides how each account gets its tokens. A closure will do.
///
/// It is asked for each connection attempt, and whenever a sign-in is finished or a grant cleaned
/// up in a process that has not asked yet. Every process on a store must use the same one.
pub trait AuthFactory: Send + Sync + 'static {
    /// Called on the runtime's threads, so it must not block.
    fn create(&self, context: &AuthContext) -> Result<Auth>;
}

impl<F: Fn(&AuthContext) -> Result<Auth> + Send + Sync + 'static> AuthFactory for F {
    fn create(&self, context: &AuthContext) -> Result<Auth> {
        self(context)
    }
}

/// Whose tokens an [`AuthFactory`] is asked about.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AuthContext {
    /// The person who signs in.
    pub tenant: String,
    /// The server's name. Servers of several names can share one account.
    pub server: String,
    /// The account's label.
    pub account: String,
    /// Where this process's sign-ins return to.
    pub redirect_uri: String,
    /// Names the grant among all tenants, URLs, labels and settings. File it under this.
    pub grant_key: String,
    /// The provider that is used when there is no factory, to return or to wrap.
    pub default_provider: DefaultAuthProvider,
}

/// Keeps the grant in the manager's store, encrypted.
#[derive(Clone, derive_more::Debug)]
#[debug("DefaultAuthProvider {{ key: {key:?}, .. }}")]
pub struct DefaultAuthProvider {
    db: Db,
    key: Key,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GrantRow(Secret);

impl Row for GrantRow {
    const KIND: &'static str = "grant";
}

impl DefaultAuthProvider {
    pub(super) fn new(db: Db, account: &Key) -> Self {
        Self {
            db,
            key: Key::new(GrantRow::KIND, &account.tenant, "", &account.name),
        }
    }
}

#[async_trait]
impl AuthProvider for DefaultAuthProvider {
    async fn load(&self) -> Result<Option<SavedGrant>> {
        let stored = self.db.get::<GrantRow>(&self.key).await?;
        stored
            .map(|stored| Ok(SavedGrant::new(stored.row?.0, stored.version)))
            .transpose()
    }

    async fn save(&self, data: &Secret, replaces: Option<u64>) -> Result<bool> {
        let value = self.db.encode(&self.key, &GrantRow(data.clone()))?;
        let mut batch = Batch::new();
        batch.put(self.key.clone(), Expect::from(replaces), value);
        Ok(matches!(self.db.commit(batch).await?, Commit::Applied(_)))
    }

    async fn delete(&self, version: Option<u64>) -> Result<bool> {
        let expect = version.map_or(Expect::Any, |version| Expect::from(Some(version)));
        let mut batch = Batch::new();
        batch.delete(self.key.clone(), expect);
        let commit = self.db.commit(batch).await?;
        Ok(matches!(commit, Commit::Applied(_)))
    }
}
