//! [`PostgresStore`], which replicas on any number of machines share. It runs each [`query::Query`]
//! on a connection from its [`Pool`], after a turn in one of its [`Queues`].

pub(crate) mod address;
mod apply;
mod config;
mod connection;
mod error;
#[cfg(feature = "sqlite")]
mod import;
mod leases;
mod listener;
mod passfile;
mod pool;
mod query;
mod queues;
mod row;
mod schema;
mod select;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::Result;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use self::config::Config;
use self::error::{DbResult, for_any_caller};
#[cfg(feature = "sqlite")]
pub(crate) use self::import::{Contents, Import};
use self::pool::Pool;
use self::queues::Queues;
use crate::sql::feed::Notifier;
use crate::sql::writes::tenant_and_weight;
use crate::{Batch, Changes, Commit, Key, Lease, Record, Scan, Store, Version};

/// How long any one operation may take, with waiting for a connection and repeats included.
const DEADLINE: Duration = Duration::from_secs(10);
/// How often a waiter looks for commits that no notification told of.
const POLL: Duration = Duration::from_millis(500);
/// The polling interval behind a pooler, where no notification arrives.
const POOLED_POLL: Duration = Duration::from_millis(100);

/// A [`Store`] in the schema `mcpkeep` of a PostgreSQL database. Leases run on that server's clock.
///
/// It holds at most nine connections, and makes new ones by itself after an outage. They may go
/// through a pooler in session or transaction mode.
#[derive(derive_more::Debug)]
#[debug("PostgresStore({:?})", pool.config.place)]
pub struct PostgresStore {
    pool: Arc<Pool>,
    queues: Queues,
    notifier: Notifier,
    /// Started by the first wait for changes.
    listener: OnceLock<AbortHandle>,
}

impl PostgresStore {
    /// Opens the store at a `postgres://` URL, creating or upgrading its schema as needed.
    ///
    /// A schema that is another program's or from a newer version is refused, and left as it was.
    /// No error shows the URL's password.
    pub async fn open(url: &str) -> Result<Self> {
        Self::open_with(url, DEADLINE, POLL).await
    }

    /// Its host, port and database.
    #[cfg(any(test, feature = "sqlite"))]
    pub(crate) fn place(&self) -> &str {
        &self.pool.config.place
    }

    async fn open_with(url: &str, deadline: Duration, poll: Duration) -> Result<Self> {
        let config = Config::new(url, |name| std::env::var(name).ok())?;
        let pool = Arc::new(Pool::new(config, deadline));
        let opening = async {
            let mut connection = pool.timed(pool.connect()).await?;
            schema::prepare(&pool, &mut connection).await?;
            let is_direct = pool.timed(connection.is_direct(&pool.config)).await?;
            pool.keep(connection);
            Ok(is_direct)
        };
        let is_direct = for_operator(opening.await, &pool.config.place)?;
        Ok(Self {
            queues: Queues::new(&pool),
            pool,
            notifier: Notifier::new(if is_direct { poll } else { POOLED_POLL }),
            listener: OnceLock::new(),
        })
    }

    /// Converts an error for the operator, naming the database.
    #[cfg(feature = "sqlite")]
    pub(crate) fn map_error<T>(&self, outcome: DbResult<T>) -> Result<T> {
        for_operator(outcome, self.place())
    }

    fn stop_listening(&self) {
        if let Some(listener) = self.listener.get() {
            listener.abort();
        }
    }
}

fn for_operator<T>(outcome: DbResult<T>, place: &str) -> Result<T> {
    outcome.map_err(|error| error.into_error(&format!("the PostgreSQL store at {place}")))
}

impl Drop for PostgresStore {
    fn drop(&mut self) {
        self.stop_listening();
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.queues.gets.submit(&key.tenant, 1, key.clone()).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Record>> {
        let (pool, own, since) = (self.pool.clone(), scan.clone(), Instant::now());
        let reading =
            async move { for_any_caller(pool.timed_from(since, select::scan(&pool, &own)).await) };
        self.queues.scans.run(scan.tenant.as_deref(), reading).await
    }

    async fn count_records(&self, scan: &Scan) -> Result<usize> {
        let (pool, own, since) = (self.pool.clone(), scan.clone(), Instant::now());
        let reading =
            async move { for_any_caller(pool.timed_from(since, select::count(&pool, &own)).await) };
        self.queues.scans.run(scan.tenant.as_deref(), reading).await
    }

    async fn scan_sizes(&self, scan: &Scan) -> Result<Vec<(Key, usize)>> {
        let (pool, own, since) = (self.pool.clone(), scan.clone(), Instant::now());
        let reading =
            async move { for_any_caller(pool.timed_from(since, select::sizes(&pool, &own)).await) };
        self.queues.scans.run(scan.tenant.as_deref(), reading).await
    }

    async fn commit_unannounced(&self, batch: Batch) -> Result<Commit> {
        for_any_caller(apply::unannounced(&self.pool, &batch).await)
    }

    async fn commit(&self, batch: Batch) -> Result<Commit> {
        let (tenant, weight) = tenant_and_weight(&batch);
        let commit = self.queues.batches.submit(&tenant, weight, batch).await??;
        self.notifier.notify();
        Ok(commit)
    }

    async fn acquire(&self, name: &str, owner: &str, ttl: Duration) -> Result<Option<Lease>> {
        self.queues.leases.acquire(name, owner, ttl).await
    }

    async fn renew(&self, lease: &Lease, ttl: Duration) -> Result<bool> {
        self.queues.leases.renew(lease, ttl).await
    }

    async fn release(&self, lease: &Lease) -> Result<()> {
        self.queues.leases.release(lease).await
    }

    async fn head(&self) -> Result<Version> {
        for_any_caller(select::head(&self.pool).await)
    }

    async fn changes(&self, after: Version, wait: Duration) -> Result<Changes> {
        let look = || async {
            let page = select::changes(&self.pool, after).await?;
            if page.is_none() && !wait.is_zero() {
                let listening =
                    || listener::keep_listening(self.pool.clone(), self.notifier.clone());
                (self.listener).get_or_init(|| tokio::spawn(listening()).abort_handle());
            }
            Ok(page)
        };
        for_any_caller(self.notifier.wait(after, wait, look).await)
    }

    async fn exclude_first_version(&self) -> Result<()> {
        let query = query::Query::new("UPDATE counters SET format = 2 WHERE format = 1");
        for_any_caller(self.pool.fetch(&query).await).map(drop)
    }

    async fn close(&self) {
        self.pool.close().await;
        self.stop_listening();
        self.notifier.notify();
    }
}
