//! Keeping a running process on the store's current data key.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::{Clock, Result, Timestamp, after};
use tokio::time::{sleep, timeout};

use super::{Cipher, keyring, process_key};
use crate::{Batch, Changes, Commit, Expect, Key, Lease, Record, Scan, Store, Version};

/// How long a crashed process stays registered. A live one renews at half this time.
const REGISTRATION_TTL: Duration = Duration::from_secs(30 * 24 * 3600);
const REGISTRATION_CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// An outage must not hold up a shutdown, and a registration that stays does no harm.
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(1);

/// A [`Store`] that commits a batch only while its secrets are sealed with the current data key.
///
/// After a [`rekey`](super::rekey), it refreshes its [`Cipher`], reseals the batch and commits that.
#[derive(derive_more::Debug)]
#[debug("{store:?}")]
pub struct KeyCheckedStore {
    store: Arc<dyn Store>,
    cipher: Cipher,
    closes_store: bool,
    is_registered: AtomicBool,
}

impl KeyCheckedStore {
    /// Wraps the store that `cipher` was opened on. `closes_store` is whether closing this closes
    /// that too.
    pub fn new(store: Arc<dyn Store>, cipher: Cipher, closes_store: bool) -> Self {
        Self {
            store,
            cipher,
            closes_store,
            is_registered: AtomicBool::new(false),
        }
    }

    /// Asks rekeys to hand the new data key to this process, which then needs no new master key.
    ///
    /// Run the future that it returns for as long as the process does. It renews the registration,
    /// and makes it later if the store cannot be written now.
    pub async fn register(self: Arc<Self>, clock: Arc<dyn Clock>) -> impl Future<Output = ()> {
        let mut renew_at = self.register_at(clock.now()).await;
        async move {
            loop {
                sleep(REGISTRATION_CHECK_INTERVAL).await;
                // Timers stop while the machine sleeps, so this goes by the wall clock.
                if clock.now() >= renew_at {
                    renew_at = self.register_at(clock.now()).await;
                }
            }
        }
    }

    async fn checked<F>(&self, batch: Batch, commit: impl Fn(Batch) -> F) -> Result<Commit>
    where
        F: Future<Output = Result<Commit>>,
    {
        loop {
            let (checked, keyring_version) = self.cipher.check(&batch);
            let commit = commit(checked).await?;
            if commit != Commit::Conflict
                || self.cipher.refresh(&*self.store).await? == keyring_version
            {
                return Ok(commit);
            }
        }
    }

    /// Returns when to register again.
    async fn register_at(&self, now: Timestamp) -> Timestamp {
        let batch = self.cipher.registration(after(now, REGISTRATION_TTL));
        if let Err(error) = self.commit(batch).await {
            tracing::debug!(%error, "registering for rekeys is left for later");
            return now;
        }
        self.is_registered.store(true, Ordering::Relaxed);
        if let Err(error) = process_key::prune(&*self.store, now).await {
            tracing::debug!(%error, "old registrations for rekeys are left for later");
        }
        after(now, REGISTRATION_TTL / 2)
    }
}

#[async_trait]
impl Store for KeyCheckedStore {
    async fn commit(&self, batch: Batch) -> Result<Commit> {
        self.checked(batch, |batch| self.store.commit(batch)).await
    }

    async fn commit_unannounced(&self, batch: Batch) -> Result<Commit> {
        (self.checked(batch, |batch| self.store.commit_unannounced(batch))).await
    }

    /// Also refreshes the cipher, so that an idle process learns of a rekey.
    async fn changes(&self, after: Version, wait: Duration) -> Result<Changes> {
        let page = self.store.changes(after, wait).await?;
        let keyring = keyring::key();
        let may_be_rekeyed = match &page {
            Changes::Since { changes, .. } => changes.iter().any(|change| change.key == keyring),
            Changes::Missed { .. } => true,
        };
        if may_be_rekeyed {
            self.cipher.refresh(&*self.store).await?;
        }
        Ok(page)
    }

    async fn close(&self) {
        if self.is_registered.swap(false, Ordering::Relaxed) {
            let mut batch = Batch::new();
            batch.delete(self.cipher.registration_key(), Expect::Any);
            let _ = timeout(UNREGISTER_TIMEOUT, self.store.commit(batch)).await;
        }
        if self.closes_store {
            self.store.close().await;
        }
    }

    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.store.get(key).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Record>> {
        self.store.scan(scan).await
    }

    async fn scan_sizes(&self, scan: &Scan) -> Result<Vec<(Key, usize)>> {
        self.store.scan_sizes(scan).await
    }

    async fn count_records(&self, scan: &Scan) -> Result<usize> {
        self.store.count_records(scan).await
    }

    async fn acquire(&self, name: &str, owner: &str, ttl: Duration) -> Result<Option<Lease>> {
        self.store.acquire(name, owner, ttl).await
    }

    async fn renew(&self, lease: &Lease, ttl: Duration) -> Result<bool> {
        self.store.renew(lease, ttl).await
    }

    async fn release(&self, lease: &Lease) -> Result<()> {
        self.store.release(lease).await
    }

    async fn head(&self) -> Result<Version> {
        self.store.head().await
    }

    async fn exclude_first_version(&self) -> Result<()> {
        self.store.exclude_first_version().await
    }

    async fn compact(&self) -> Result<()> {
        self.store.compact().await
    }
}
