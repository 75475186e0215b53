//! The store in one SQLite file, which any number of processes on a machine share.

mod apply;
mod departure;
mod fault;
mod feed;
mod file;
mod leases;
mod row;
mod schema;
mod select;
#[cfg(test)]
mod tests;
mod writer;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::{Clock, Result};
use sqlx::SqlitePool;
use sqlx::sqlite::SqlitePoolOptions;
use tokio::time::timeout;

pub(crate) use self::departure::Departure;
use self::fault::{Fault, Outcome};
use self::writer::Writer;
use crate::sql::feed::Bell;
use crate::{Batch, Changes, Commit, Key, Lease, Record, Scan, Store, Version};

/// How long to wait for another process's lock.
const TIMEOUT: Duration = Duration::from_secs(20);
/// How often a waiter looks for other processes' commits.
const POLL: Duration = Duration::from_millis(100);
/// Each is a thread with a page cache of its own.
const READERS: u32 = 2;

/// A [`Store`] in a SQLite file on a local disk. A commit is on disk before it returns.
pub struct SqliteStore {
    path: PathBuf,
    clock: Arc<dyn Clock>,
    readers: SqlitePool,
    writer: Writer,
    bell: Bell,
}

impl SqliteStore {
    /// Opens the store, creating or upgrading it as needed. New folders and files are private.
    ///
    /// A file that is read-only, damaged, another program's, from a newer version or moved to
    /// PostgreSQL is refused, and left as it was. An empty file counts as a new store.
    pub async fn open(path: &Path, clock: Arc<dyn Clock>) -> Result<Self> {
        let store = Self::open_even_if_moved(path, clock).await?;
        if let Err(fault) = schema::require_not_moved(&store.readers).await {
            store.close().await;
            return Err(fault.explain(path));
        }
        Ok(store)
    }

    pub(crate) async fn open_even_if_moved(path: &Path, clock: Arc<dyn Clock>) -> Result<Self> {
        let opened = Self::open_with(path, clock, TIMEOUT).await;
        opened.map_err(|fault| fault.explain(path))
    }

    async fn open_with(path: &Path, clock: Arc<dyn Clock>, patience: Duration) -> Outcome<Self> {
        // Connections open lazily, maybe from another working directory. Also, SQLite reads some
        // relative names as URIs.
        let path = std::path::absolute(path)?;
        let writer = Writer::new(schema::connect(&path, patience).await?, patience);
        let readers = SqlitePoolOptions::new()
            .max_connections(READERS)
            .acquire_timeout(patience)
            .test_before_acquire(false)
            .max_lifetime(None)
            .connect_lazy_with(schema::reader_options(&path, patience));
        Ok(Self {
            path,
            clock,
            readers,
            writer,
            bell: Bell::new(POLL),
        })
    }

    pub(crate) fn explained<T>(&self, outcome: Outcome<T>) -> Result<T> {
        outcome.map_err(|fault| fault.explain(&self.path))
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqliteStore").field(&self.path).finish()
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.explained(select::get(&self.readers, key).await)
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Record>> {
        self.explained(select::scan(&self.readers, scan).await)
    }

    async fn commit(&self, batch: Batch) -> Result<Commit> {
        let clock = self.clock.clone();
        let commit = self.writer.transact(move |connection| {
            Box::pin(async move { apply::apply(connection, batch, &*clock).await })
        });
        let commit = self.explained(commit.await)?;
        self.bell.ring();
        Ok(commit)
    }

    async fn acquire(&self, name: &str, owner: &str, ttl: Duration) -> Result<Option<Lease>> {
        let (name, owner, clock) = (name.to_owned(), owner.to_owned(), self.clock.clone());
        let lease = self.writer.transact(move |connection| {
            Box::pin(async move { leases::acquire(connection, name, owner, ttl, &*clock).await })
        });
        self.explained(lease.await)
    }

    async fn renew(&self, lease: &Lease, ttl: Duration) -> Result<bool> {
        let (lease, clock) = (lease.clone(), self.clock.clone());
        let renewed = self.writer.transact(move |connection| {
            Box::pin(async move { leases::renew(connection, &lease, ttl, &*clock).await })
        });
        self.explained(renewed.await)
    }

    async fn release(&self, lease: &Lease) -> Result<()> {
        let lease = lease.clone();
        let released = self.writer.transact(move |connection| {
            Box::pin(async move { leases::release(connection, &lease).await })
        });
        self.explained(released.await)
    }

    async fn head(&self) -> Result<Version> {
        self.explained(feed::head(&self.readers).await)
    }

    async fn changes(&self, after: Version, wait: Duration) -> Result<Changes> {
        let look = || feed::page(&self.readers, after);
        self.explained(self.bell.wait(after, wait, look).await)
    }

    async fn compact(&self) -> Result<()> {
        self.explained(self.writer.compact().await)
    }

    async fn close(&self) {
        // The last connection to close folds the log into the file, so the writer goes last.
        let readers = timeout(TIMEOUT, self.readers.close()).await;
        self.bell.ring();
        let writer = self.writer.close().await;
        if let Err(error) = self.explained(writer.and(readers.map_err(|_| Fault::Busy))) {
            tracing::warn!(%error, "the store did not close cleanly");
        }
    }
}
