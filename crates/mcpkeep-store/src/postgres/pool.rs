//! Running one statement on a connection, under a deadline.

use std::slice;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_postgres::Row;

use super::config::Config;
use super::connection::Connection;
use super::error::{DbError, DbResult};
use super::query::Query;

const CONNECTIONS: u32 = 8;
/// Firewalls forget a quiet connection without telling either end.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const RESEND_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Pool {
    pub config: Config,
    pub deadline: Duration,
    idle: Mutex<Vec<(Connection, Instant)>>,
    permits: Semaphore,
}

impl Pool {
    pub(super) fn new(config: Config, deadline: Duration) -> Self {
        Self {
            config,
            deadline,
            idle: Mutex::default(),
            permits: Semaphore::new(CONNECTIONS as usize),
        }
    }

    pub(super) async fn connect(&self) -> DbResult<Connection> {
        // The server gives up a little before we do, so that it can say that nothing was written.
        Connection::open(&self.config, self.deadline * 4 / 5).await
    }

    /// Runs a statement that is safe to run twice.
    pub(super) async fn fetch(&self, query: &Query<'_>) -> DbResult<Vec<Row>> {
        let results = self.fetch_all(slice::from_ref(query)).await?;
        Ok(results.into_iter().flatten().collect())
    }

    /// Runs several such statements in one transaction, and gives the rows of each.
    pub(super) async fn fetch_all(&self, queries: &[Query<'_>]) -> DbResult<Vec<Vec<Row>>> {
        self.timed(async {
            let _permit = self.permits.acquire().await.map_err(|_| DbError::Closed)?;
            if let Some(connection) = self.take_idle() {
                match self.run(connection, queries).await {
                    Err(DbError::Lost(_)) => {}
                    outcome => return outcome,
                }
            }
            self.run(self.connect().await?, queries).await
        })
        .await
    }

    /// Sends batches, and resends them while the connection is lost. `query` is told whether this is
    /// a resend, which the database then checks against its receipts.
    pub(super) async fn deliver<'a>(
        &self,
        since: Instant,
        query: impl Fn(bool) -> Query<'a>,
    ) -> DbResult<Vec<Row>> {
        let mut in_doubt = false;
        let delivering = async {
            let _permit = self.permits.acquire().await.map_err(|_| DbError::Closed)?;
            loop {
                let is_repeat = in_doubt;
                let outcome = match self.live_connection().await {
                    Ok(connection) => {
                        in_doubt = true;
                        self.run(connection, &[query(is_repeat)]).await
                    }
                    Err(error) if !is_repeat => return Err(error),
                    Err(error) => Err(error),
                };
                match outcome {
                    Err(DbError::Lost(_) | DbError::Rejected(_)) => sleep(RESEND_PAUSE).await,
                    outcome => {
                        in_doubt = is_repeat;
                        return Ok(outcome?.into_iter().flatten().collect());
                    }
                }
            }
        };
        let outcome = self.timed_from(since, delivering).await;
        outcome.map_err(|error| if in_doubt { DbError::InDoubt } else { error })
    }

    pub(super) async fn timed<T>(&self, work: impl Future<Output = DbResult<T>>) -> DbResult<T> {
        self.timed_from(Instant::now(), work).await
    }

    /// For an operation that has been waiting in a queue `since` then.
    pub(super) async fn timed_from<T>(
        &self,
        since: Instant,
        work: impl Future<Output = DbResult<T>>,
    ) -> DbResult<T> {
        timeout_at(since + self.deadline, work)
            .await
            .unwrap_or_else(|_| {
                self.idle().clear();
                Err(DbError::TimedOut)
            })
    }

    pub(super) fn keep(&self, connection: Connection) {
        self.idle().push((connection, Instant::now()));
    }

    /// Waits for the statements under way.
    pub(super) async fn close(&self) {
        let all = timeout(self.deadline, self.permits.acquire_many(CONNECTIONS)).await;
        self.permits.close();
        drop(all);
        let idle = std::mem::take(&mut *self.idle());
        let closing = async {
            for (connection, _) in idle {
                connection.close().await;
            }
        };
        let _ = timeout(self.deadline, closing).await;
    }

    /// Pings before a write, so that one to a dead server fails cleanly instead of being in doubt.
    async fn live_connection(&self) -> DbResult<Connection> {
        if let Some(mut connection) = self.take_idle() {
            if connection.ping().await.is_ok() {
                return Ok(connection);
            }
            self.idle().clear();
        }
        self.connect().await
    }

    /// A connection that fails or is cancelled is dropped, so none is reused in an unknown state.
    async fn run(
        &self,
        mut connection: Connection,
        queries: &[Query<'_>],
    ) -> DbResult<Vec<Vec<Row>>> {
        let outcome = connection.transact(queries).await;
        match &outcome {
            Ok(_) => self.keep(connection),
            Err(DbError::Lost(_) | DbError::ReadOnly) => self.idle().clear(),
            Err(_) => {}
        }
        outcome
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle();
        idle.retain(|(_, since)| since.elapsed() < IDLE_TIMEOUT);
        idle.pop().map(|(connection, _)| connection)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Connection, Instant)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
