//! A real store under a paused clock.
//!
//! Each call blocks the test's only thread while another runtime does the work. So no virtual time
//! passes during a call, no two overlap, and a backoff or a lease costs no real time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use mcpkeep::store::{Batch, Changes, Commit, Key, Lease, Record, Scan, Version};
use mcpkeep::{Result, Store, async_trait};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

/// A lease's length in the real store. We end it there when its virtual time is up.
const REAL_TERM: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub struct Bridge {
    store: Arc<dyn Store>,
    real_time: Handle,
    leases: Mutex<HashMap<String, (Lease, Instant)>>,
    committed: Notify,
    failures: AtomicUsize,
}

/// Runs `work` on another runtime, and waits for it without yielding.
pub fn wait_for<T: Send + 'static>(
    runtime: &Handle,
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    let (done, outcome) = mpsc::channel();
    runtime.spawn(async move { done.send(work.await) });
    outcome.recv().expect("the work panicked")
}

impl Bridge {
    pub fn new(store: Arc<dyn Store>, real_time: Handle) -> Arc<Self> {
        Arc::new(Self {
            store,
            real_time,
            leases: Mutex::default(),
            committed: Notify::new(),
            failures: AtomicUsize::new(0),
        })
    }

    /// How many calls the real store has failed.
    pub fn failures(&self) -> usize {
        self.failures.load(SeqCst)
    }

    pub fn end_all_leases(&self) {
        self.end_leases(|_| true);
    }

    fn end_leases(&self, is_over: impl Fn(Instant) -> bool) {
        self.leases.lock().retain(|_, (lease, ends)| {
            let lease = lease.clone();
            let release = async move |store: Arc<dyn Store>| store.release(&lease).await;
            !(is_over(*ends) && self.call(release).is_ok())
        });
    }

    fn end_expired_leases(&self) {
        self.end_leases(|ends| ends <= Instant::now());
    }

    fn call<T: Send + 'static, F>(&self, work: impl FnOnce(Arc<dyn Store>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let outcome = wait_for(&self.real_time, work(self.store.clone()));
        self.failures.fetch_add(outcome.is_err().into(), SeqCst);
        outcome
    }

    fn hold(&self, lease: &Lease, ttl: Duration) {
        let term = (lease.clone(), Instant::now() + ttl);
        self.leases.lock().insert(lease.name.clone(), term);
    }

    fn changes_now(&self, after: Version) -> Result<Changes> {
        self.call(|store| async move { store.changes(after, Duration::ZERO).await })
    }
}

#[async_trait]
impl Store for Bridge {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        let key = key.clone();
        self.call(|store| async move { store.get(&key).await })
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Record>> {
        let scan = scan.clone();
        self.call(|store| async move { store.scan(&scan).await })
    }

    async fn commit(&self, batch: Batch) -> Result<Commit> {
        self.end_expired_leases();
        let commit = self.call(|store| async move { store.commit(batch).await });
        self.committed.notify_waiters();
        commit
    }

    async fn acquire(&self, name: &str, owner: &str, ttl: Duration) -> Result<Option<Lease>> {
        self.end_expired_leases();
        let (name, owner) = (name.to_owned(), owner.to_owned());
        let lease =
            self.call(|store| async move { store.acquire(&name, &owner, REAL_TERM).await })?;
        Ok(lease.inspect(|lease| self.hold(lease, ttl)))
    }

    async fn renew(&self, lease: &Lease, ttl: Duration) -> Result<bool> {
        self.end_expired_leases();
        let held = lease.clone();
        let renewed = self.call(|store| async move { store.renew(&held, REAL_TERM).await })?;
        if renewed {
            self.hold(lease, ttl);
        }
        Ok(renewed)
    }

    async fn release(&self, lease: &Lease) -> Result<()> {
        let held = lease.clone();
        self.call(|store| async move { store.release(&held).await })?;
        self.leases.lock().retain(|_, (held, _)| held != lease);
        Ok(())
    }

    async fn head(&self) -> Result<Version> {
        self.call(|store| async move { store.head().await })
    }

    async fn changes(&self, after: Version, wait: Duration) -> Result<Changes> {
        let page = self.changes_now(after)?;
        if !matches!(&page, Changes::Since { changes, .. } if changes.is_empty()) {
            return Ok(page);
        }
        let _ = timeout(wait, self.committed.notified()).await;
        self.changes_now(after)
    }

    async fn compact(&self) -> Result<()> {
        self.call(|store| async move { store.compact().await })
    }
}
