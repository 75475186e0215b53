//! [`SqliteStore`], one file that any number of processes on a machine share. Reads use a pool, and
//! writes go through one [`Writer`].

mod apply;
mod error;
#[cfg(feature = "postgres")]
mod export;
mod feed;
mod file;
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
use self::writer::{Ending, Writer};
use crate::sql::feed::Notifier;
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
    clock: Arc<dyn Clock>,
    readers: SqlitePool,
    writer: Writer,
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
        Ok(Self {
            path,
            clock,
            readers,
            writer,
            notifier: Notifier::new(POLL),
        })
    }

    pub(crate) fn map_error<T>(&self, outcome: DbResult<T>) -> Result<T> {
        outcome.map_err(|error| error.into_error(&self.path))
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.map_error(select::get(&self.readers, key).await)
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Record>> {
        self.map_error(select::scan(&self.readers, scan).await)
    }

    async fn commit(&self, batch: Batch) -> Result<Commit> {
        let commit = self
            .writer
            .transact(|connection| Box::pin(apply::apply(connection, batch)));
        let commit = self.map_error(commit.await)?;
        self.notifier.notify();
        Ok(commit)
    }

    async fn acquire(&self, name: &str, owner: &str, ttl: Duration) -> Result<Option<Lease>> {
        let (name, owner, clock) = (name.to_owned(), owner.to_owned(), self.clock.clone());
        let lease = self.writer.transact(move |connection| {
            Box::pin(async move { leases::acquire(connection, name, owner, ttl, &*clock).await })
        });
        self.map_error(lease.await)
    }

    async fn renew(&self, lease: &Lease, ttl: Duration) -> Result<bool> {
        let (lease, clock) = (lease.clone(), self.clock.clone());
        let renewed = self.writer.transact(move |connection| {
            Box::pin(async move { leases::renew(connection, &lease, ttl, &*clock).await })
        });
        self.map_error(renewed.await)
    }

    async fn release(&self, lease: &Lease) -> Result<()> {
        let lease = lease.clone();
        let released = self.writer.transact(move |connection| {
            Box::pin(async move { leases::release(connection, &lease).await })
        });
        self.map_error(released.await)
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
