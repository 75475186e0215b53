//! A store that fails or stalls on demand.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::{Code, Error, Result};
use mcpkeep_store::{Batch, Changes, Commit, Key, Lease, Record, Scan, Store, Version, Write};
use parking_lot::Mutex;

use crate::Intercept;
use crate::rules::{Rules, Selector, limit_methods};

/// One call of a [`Store`] method. Leases go by name.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant is the method of that name")]
pub enum StoreCall {
    Get(Key),
    Scan(Scan),
    Commit(Batch),
    Acquire(String),
    Renew(String),
    Release(String),
    Head,
    Changes,
    Compact,
}

impl StoreCall {
    /// A `get` or a `scan`.
    pub fn is_read(&self) -> bool {
        matches!(self, Self::Get(_) | Self::Scan(_))
    }

    /// A `commit`.
    pub fn is_commit(&self) -> bool {
        matches!(self, Self::Commit(_))
    }

    /// An `acquire`, a `renew` or a `release`.
    pub fn is_lease(&self) -> bool {
        matches!(self, Self::Acquire(_) | Self::Renew(_) | Self::Release(_))
    }

    /// Whether it reads records of this kind.
    pub fn reads(&self, kind: &str) -> bool {
        match self {
            Self::Get(key) => key.kind == kind,
            Self::Scan(scan) => scan.kind == kind,
            _ => false,
        }
    }

    /// Whether it puts or deletes a record of this kind.
    pub fn writes(&self, kind: &str) -> bool {
        let Self::Commit(batch) = self else {
            return false;
        };
        batch.writes().iter().any(|write| match write {
            Write::Put { key, .. }
            | Write::Delete { key, .. }
            | Write::DeleteIfUntagged { key, .. } => key.kind == kind,
            Write::Check { .. } => false,
        })
    }
}

#[derive(Clone, Copy)]
enum Action {
    Fail,
    FailAfter,
    Hold,
    HoldAfter,
}

/// Wraps any store, records its calls, and fails or stalls those that a test picks.
pub struct FaultyStore {
    inner: Arc<dyn Store>,
    calls: Mutex<Vec<StoreCall>>,
    rules: Rules<StoreCall, Action>,
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FaultyStore").field(&self.inner).finish()
    }
}

impl FaultyStore {
    /// A wrapper with no faults yet, ready to be injected.
    pub fn new(inner: Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self {
            inner,
            calls: Mutex::default(),
            rules: Rules::default(),
        })
    }

    /// Begins a fault for the calls that `matches` picks. The oldest matching fault wins.
    pub fn intercept(
        &self,
        matches: impl Fn(&StoreCall) -> bool + Send + Sync + 'static,
    ) -> StoreFault<'_> {
        StoreFault {
            store: self,
            selector: Selector::new(matches),
        }
    }

    /// Releases every fault.
    pub fn heal(&self) {
        self.rules.clear();
    }

    /// Every call so far, oldest first.
    pub fn calls(&self) -> Vec<StoreCall> {
        self.calls.lock().clone()
    }

    /// How many calls so far `matches` picks.
    pub fn count(&self, matches: impl Fn(&StoreCall) -> bool) -> usize {
        let calls = self.calls.lock();
        calls.iter().filter(|call| matches(call)).count()
    }

    async fn run<T>(&self, call: StoreCall, work: impl Future<Output = Result<T>>) -> Result<T> {
        let fault = self.rules.claim(&call);
        self.calls.lock().push(call);
        let Some((action, handle)) = fault else {
            return work.await;
        };
        let failure = Error::new(Code::StoreUnavailable, "the test made the store fail");
        match action {
            Action::Fail => {
                handle.hit();
                Err(failure)
            }
            Action::FailAfter => {
                work.await?;
                handle.hit();
                Err(failure)
            }
            Action::Hold => {
                handle.hit();
                handle.released().await;
                work.await
            }
            Action::HoldAfter => {
                let result = work.await;
                handle.hit();
                handle.released().await;
                result
            }
        }
    }
}

/// Builds a fault. It applies to every match unless limited, and starts when given an action.
#[must_use = "a fault does nothing until it is given an action"]
pub struct StoreFault<'a> {
    store: &'a FaultyStore,
    selector: Selector<StoreCall>,
}

impl StoreFault<'_> {
    limit_methods!();

    /// Fails with a transient error; the call has no effect.
    pub fn fail(self) -> Intercept {
        self.install(Action::Fail)
    }

    /// Fails after the call has taken effect, as when an acknowledgement is lost.
    pub fn fail_after(self) -> Intercept {
        self.install(Action::FailAfter)
    }

    /// Stalls before the call, until released.
    pub fn hold(self) -> Intercept {
        self.install(Action::Hold)
    }

    /// Makes the call, and keeps its result back until released, by when it may be stale.
    pub fn hold_after(self) -> Intercept {
        self.install(Action::HoldAfter)
    }

    fn install(self, action: Action) -> Intercept {
        self.store.rules.add(self.selector, action)
    }
}

#[async_trait]
impl Store for FaultyStore {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        let call = StoreCall::Get(key.clone());
        self.run(call, self.inner.get(key)).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Record>> {
        let call = StoreCall::Scan(scan.clone());
        self.run(call, self.inner.scan(scan)).await
    }

    async fn commit(&self, batch: Batch) -> Result<Commit> {
        let call = StoreCall::Commit(batch.clone());
        self.run(call, self.inner.commit(batch)).await
    }

    async fn acquire(&self, name: &str, owner: &str, ttl: Duration) -> Result<Option<Lease>> {
        let call = StoreCall::Acquire(name.to_owned());
        self.run(call, self.inner.acquire(name, owner, ttl)).await
    }

    async fn renew(&self, lease: &Lease, ttl: Duration) -> Result<bool> {
        let call = StoreCall::Renew(lease.name.clone());
        self.run(call, self.inner.renew(lease, ttl)).await
    }

    async fn release(&self, lease: &Lease) -> Result<()> {
        let call = StoreCall::Release(lease.name.clone());
        self.run(call, self.inner.release(lease)).await
    }

    async fn head(&self) -> Result<Version> {
        self.run(StoreCall::Head, self.inner.head()).await
    }

    async fn changes(&self, after: Version, wait: Duration) -> Result<Changes> {
        let changes = self.inner.changes(after, wait);
        self.run(StoreCall::Changes, changes).await
    }

    async fn compact(&self) -> Result<()> {
        self.run(StoreCall::Compact, self.inner.compact()).await
    }

    async fn close(&self) {
        self.inner.close().await;
    }
}
