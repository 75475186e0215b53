//! [`SqliteStore`], one file that any number of processes on a machine share. Reads use a pool, and
//! writes go in groups through one [`Writer`]. Tenants take turns at both.

mod apply;
mod error;
#[cfg(feature = "postgres")]
mod export;
mod feed;
mod file;
mod group;
mod leases;
mod row;
mod schema;
mod select;
#[cfg(test)]
mod tests;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::{Clock, Result};
use sqlx::SqlitePool;
use sqlx::sqlite::SqlitePoolOptions;
use tokio::time::timeout;

use self::error::{DbError, DbResult};
#[cfg(feature = "postgres")]
pub(crate) use self::export::Export;
use self::group::Job;
use self::writer::{Ending, Writer};
use crate::sql::feed::Notifier;
use crate::sql::queue::{Limits, Queue, Reads};
use crate::sql::writes::{GROUP_WEIGHT, tenant_and_weight};
use crate::{Batch, Changes, Commit, Key, Lease, Record, Scan, Store, Version};

/// How long to wait for another process's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(20);
/// How often a waiter looks for other processes' commits.
const POLL: Duration = Duration::from_millis(100);
/// The number of reading connections. Each costs a thread and a page cache.
const READERS: u32 = 2;

/// A [`Store`] in a SQLite file on a local disk. A commit is on disk before it returns.
#[derive(derive_more::Debug)]
#[debug("SqliteStore({path:?})")]
pub struct SqliteStore {
    path: PathBuf,
    #[cfg(feature = "postgres")]
    clock: Arc<dyn Clock>,
    readers: SqlitePool,
    reads: Reads,
    writer: Arc<Writer>,
    writes: Arc<Queue<Job, Option<u64>>>,
    notifier: Notifier,
}

impl SqliteStore {
    /// Opens the store, creating or upgrading it as needed. New folders and files are private.
    ///
    /// A file that is read-only, damaged, another program's, from a newer version or moved to
    /// PostgreSQL is refused, and left as it was. An empty file counts as a new store.
    pub async fn open(path: &Path, clock: Arc<dyn Clock>) -> Result<Self> {
        let store = Self::open_even_if_moved(path, clock).await?;
        if let Err(error) = schema::require_not_moved(&store.readers).await {
            store.close().await;
            return Err(error.into_error(path));
        }
        Ok(store)
    }

    pub(crate) async fn open_even_if_moved(path: &Path, clock: Arc<dyn Clock>) -> Result<Self> {
        let opened = Self::open_with(path, clock, BUSY_TIMEOUT).await;
        opened.map_err(|error| error.into_error(path))
    }

    async fn open_with(
        path: &Path,
        clock: Arc<dyn Clock>,
        busy_timeout: Duration,
    ) -> DbResult<Self> {
        // Connections open lazily, maybe from another working directory. Also, SQLite reads some
        // relative names as URIs.
        let path = std::path::absolute(path)?;
        let writer = Writer::new(schema::connect(&path, busy_timeout).await?, busy_timeout);
        let readers = SqlitePoolOptions::new()
            .max_connections(READERS)
            .acquire_timeout(busy_timeout)
            .test_before_acquire(false)
            .max_lifetime(None)
            .connect_lazy_with(schema::reader_options(&path, busy_timeout));
        let limits = |workers, group_weight| Limits {
            workers,
            group_weight,
            max_wait: busy_timeout * 2,
            busy: DbError::Busy.into_error(&path),
        };
        let writer = Arc::new(writer);
        let shared = (writer.clone(), clock.clone(), path.clone());
        let writes = Queue::new(limits(1, GROUP_WEIGHT), move |jobs, _| {
            let (writer, clock, path) = shared.clone();
            Box::pin(async move {
                let applying = writer.transact(move |connection| {
                    Box::pin(async move { group::apply(connection, jobs, &*clock).await })
                });
                applying.await.map_err(|error| error.into_error(&path))
            })
        });
        Ok(Self {
            reads: Reads::new(limits(READERS as usize, 1)),
            writes,
            path,
            #[cfg(feature = "postgres")]
            clock,
            readers,
            writer,
            notifier: Notifier::new(POLL),
        })
    }

    async fn read<T: Send + 'static>(
        &self,
        tenant: Option<&str>,
        read: impl Future<Output = DbResult<T>> + Send + 'static,
    ) -> Result<T> {
        let outcome = self.reads.run(tenant, async { Ok(read.await) }).await?;
        self.map_error(outcome)
    }

    pub(crate) fn map_error<T>(&self, outcome: DbResult<T>) -> Result<T> {
        outcome.map_err(|error| error.into_error(&self.path))
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        let (pool, own) = (self.readers.clone(), key.clone());
        let reading = async move { select::get(&pool, &own).await };
        self.read(Some(&key.tenant), reading).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Record>> {
        let (pool, own) = (self.readers.clone(), scan.clone());
        let reading = async move { select::scan(&pool, &own).await };
        self.read(scan.tenant.as_deref(), reading).await
    }

    async fn count_records(&self, scan: &Scan) -> Result<usize> {
        let (pool, own) = (self.readers.clone(), scan.clone());
        let reading = async move { select::count(&pool, &own).await };
        self.read(scan.tenant.as_deref(), reading).await
    }

    async fn scan_sizes(&self, scan: &Scan) -> Result<Vec<(Key, usize)>> {
        let (pool, own) = (self.readers.clone(), scan.clone());
        let reading = async move { select::sizes(&pool, &own).await };
        self.read(scan.tenant.as_deref(), reading).await
    }

    async fn commit_unannounced(&self, batch: Batch) -> Result<Commit> {
        let ((_, weight), job) = (tenant_and_weight(&batch), Job::Unannounced(batch));
        // The whole log takes one turn among the tenants.
        let version = self.writes.submit("\0log", weight, job).await?;
        Ok(version.map_or(Commit::Conflict, Commit::Applied))
    }

    async fn commit(&self, batch: Batch) -> Result<Commit> {
        let (tenant, weight) = tenant_and_weight(&batch);
        let version = self.writes.submit(&tenant, weight, batch.into()).await?;
        self.notifier.notify();
        Ok(version.map_or(Commit::Conflict, Commit::Applied))
    }

    async fn acquire(&self, name: &str, owner: &str, ttl: Duration) -> Result<Option<Lease>> {
        self.writes.acquire(name, owner, ttl).await
    }

    async fn renew(&self, lease: &Lease, ttl: Duration) -> Result<bool> {
        self.writes.renew(lease, ttl).await
    }

    async fn release(&self, lease: &Lease) -> Result<()> {
        self.writes.release(lease).await
    }

    async fn head(&self) -> Result<Version> {
        self.map_error(feed::head(&self.readers).await)
    }

    async fn changes(&self, after: Version, wait: Duration) -> Result<Changes> {
        let look = || feed::page(&self.readers, after);
        self.map_error(self.notifier.wait(after, wait, look).await)
    }

    async fn exclude_first_version(&self) -> Result<()> {
        let raised = self.writer.transact(|connection| {
            Box::pin(async move { Ok((schema::raise_format(connection).await?, Ending::Commit)) })
        });
        self.map_error(raised.await)
    }

    async fn compact(&self) -> Result<()> {
        self.map_error(self.writer.compact().await)
    }

    async fn close(&self) {
        // The last connection to close folds the log into the file, so the writer goes last.
        let readers = timeout(BUSY_TIMEOUT, self.readers.close()).await;
        self.notifier.notify();
        let writer = self.writer.close().await;
        if let Err(error) = self.map_error(writer.and(readers.map_err(|_| DbError::Busy))) {
            tracing::warn!(%error, "the store did not close cleanly");
        }
    }
}
