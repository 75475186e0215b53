//! One process's way to the shared store. Each call waits until the simulation decides its fate.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::store::{Batch, Changes, Commit, Expect, Key, Lease, Record, Scan, Value, Version};
use mcpkeep::{AuthProvider, Code, Error, Result, SavedGrant, Secret, Store, async_trait};
use mcpkeep_testkit::MemoryStore;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::journal::{Fact, Journal, Pid};

/// The kind of a [`Vault`]'s records.
pub const VAULT: &str = "vault";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Pass,
    /// It takes effect, and its answer waits for a fate of its own.
    Linger,
    Fail,
}

pub struct Waiting {
    pub fate: oneshot::Sender<Fate>,
    pub not_before: Duration,
    /// It is a commit that has not yet waited behind a busy store's others.
    pub is_new_commit: bool,
}

pub struct GatedStore {
    pub pid: Pid,
    pub shared: Arc<MemoryStore>,
    pub journal: Journal,
    pub waiting: Mutex<Vec<Waiting>>,
}

impl GatedStore {
    async fn gate(&self, is_new_commit: bool) -> Result<Fate> {
        let (fate, decided) = oneshot::channel();
        let not_before = Duration::ZERO;
        self.waiting.lock().push(Waiting {
            fate,
            not_before,
            is_new_commit,
        });
        match decided.await {
            Ok(Fate::Fail) | Err(_) => Err(Error::new(Code::StoreUnavailable, "a store fault")),
            Ok(fate) => Ok(fate),
        }
    }

    async fn gated<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.gated_as(false, work).await
    }

    async fn gated_as<T>(
        &self,
        is_commit: bool,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let fate = self.gate(is_commit).await?;
        let answer = work.await;
        if fate == Fate::Linger {
            self.gate(false).await?;
        }
        answer
    }
}

impl fmt::Debug for GatedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("GatedStore")
    }
}

#[async_trait]
impl Store for GatedStore {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.gated(self.shared.get(key)).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Record>> {
        self.gated(self.shared.scan(scan)).await
    }

    async fn commit(&self, batch: Batch) -> Result<Commit> {
        let committing = async {
            let commit = self.shared.commit(batch.clone()).await?;
            if let Commit::Applied(_) = commit {
                self.journal.record(Fact::Committed(self.pid, batch));
            }
            Ok(commit)
        };
        self.gated_as(true, committing).await
    }

    async fn acquire(&self, name: &str, owner: &str, ttl: Duration) -> Result<Option<Lease>> {
        let acquiring = async {
            let lease = self.shared.acquire(name, owner, ttl).await?;
            if lease.is_some() {
                self.journal.record(Fact::Leased(self.pid, name.to_owned()));
            }
            Ok(lease)
        };
        self.gated(acquiring).await
    }

    async fn renew(&self, lease: &Lease, ttl: Duration) -> Result<bool> {
        self.gated(self.shared.renew(lease, ttl)).await
    }

    async fn release(&self, lease: &Lease) -> Result<()> {
        self.gated(self.shared.release(lease)).await
    }

    async fn head(&self) -> Result<Version> {
        self.gated(self.shared.head()).await
    }

    async fn changes(&self, after: Version, wait: Duration) -> Result<Changes> {
        let changes = self.shared.changes(after, wait).await;
        self.gate(false).await.and(changes)
    }
}

/// A program's own place for a grant. It borrows the store, so the same faults strike it.
pub struct Vault {
    store: Arc<GatedStore>,
    key: Key,
}

impl Vault {
    pub fn new(store: Arc<GatedStore>, grant_key: &str) -> Self {
        let (tenant, account) = grant_key.split_once('/').unwrap();
        let key = Key::new(VAULT, tenant, "", account);
        Self { store, key }
    }
}

#[async_trait]
impl AuthProvider for Vault {
    async fn load(&self) -> Result<Option<SavedGrant>> {
        let record = self.store.get(&self.key).await?;
        Ok(record.map(|record| SavedGrant::new(record.value.body.into(), record.version)))
    }

    async fn save(&self, data: &Secret, replaces: Option<u64>) -> Result<bool> {
        let (mut batch, value) = (Batch::new(), Value::new(data.expose()));
        batch.put(self.key.clone(), Expect::from(replaces), value);
        Ok(matches!(
            self.store.commit(batch).await?,
            Commit::Applied(_)
        ))
    }

    async fn delete(&self, version: Option<u64>) -> Result<bool> {
        assert!(version.is_some(), "no grant is ever damaged here");
        let mut batch = Batch::new();
        batch.delete(self.key.clone(), Expect::from(version));
        let commit = self.store.commit(batch).await?;
        Ok(matches!(commit, Commit::Applied(_)))
    }
}
