//! Running one statement on a connection, under a deadline.
//!
//! The driver's pool does not suit an outage: it hides a refused connection until its time-out, and
//! waits without a deadline on each connection that is given back.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::fault::{Fault, Outcome};
use super::row::PgQuery;

const CONNECTIONS: u32 = 8;
/// Batches queue for one lock, so they must not take the connections that reads and leases need.
const WRITERS: usize = 3;
/// Firewalls forget a quiet connection without telling either end.
const MAX_IDLE: Duration = Duration::from_secs(60);
const RESEND_PAUSE: Duration = Duration::from_millis(100);

/// Whatever the server's defaults: batches need each statement to see the latest commit, and every
/// query has an index, which a plan that was made for an empty table would pass over.
const SETTINGS: &str = "
    SET search_path = mcpkeep;
    SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';";

pub(super) struct Pool {
    pub options: PgConnectOptions,
    pub deadline: Duration,
    idle: Mutex<Vec<(PgConnection, Instant)>>,
    places: Semaphore,
    writers: Semaphore,
}

impl Pool {
    pub(super) fn new(options: PgConnectOptions, deadline: Duration) -> Self {
        Self {
            options,
            deadline,
            idle: Mutex::default(),
            places: Semaphore::new(CONNECTIONS as usize),
            writers: Semaphore::new(WRITERS),
        }
    }

    pub(super) async fn connect(&self) -> Outcome<PgConnection> {
        let mut connection = self.options.connect().await?;
        // The server gives up a little before we do, so that it can say that nothing was written.
        let limit = (self.deadline * 4 / 5).as_millis();
        let settings = format!(
            "{SETTINGS} SET statement_timeout = {limit};
             SET idle_in_transaction_session_timeout = {limit};"
        );
        connection.execute(AssertSqlSafe(settings)).await?;
        // A standby lags, so it could hand out a refresh token that is spent or a revoked key.
        let is_standby = sqlx::query_scalar::<_, bool>("SELECT pg_is_in_recovery()");
        match is_standby.fetch_one(&mut connection).await? {
            true => Err(Fault::ReadOnly),
            false => Ok(connection),
        }
    }

    /// Runs a statement that is safe to run twice.
    pub(super) async fn fetch(&self, query: impl Fn() -> PgQuery) -> Outcome<Vec<PgRow>> {
        self.in_time(async {
            let _place = self.places.acquire().await.map_err(|_| Fault::Closed)?;
            if let Some(connection) = self.take_idle() {
                match self.run(connection, query()).await {
                    Err(Fault::Lost(_)) => {}
                    outcome => return outcome,
                }
            }
            self.run(self.connect().await?, query()).await
        })
        .await
    }

    /// Sends a batch until its reply arrives. `query` is told whether this is a repeat.
    pub(super) async fn deliver(&self, query: impl Fn(bool) -> PgQuery) -> Outcome<Vec<PgRow>> {
        let mut in_doubt = false;
        let delivering = async {
            let _turn = self.writers.acquire().await.map_err(|_| Fault::Closed)?;
            let _place = self.places.acquire().await.map_err(|_| Fault::Closed)?;
            loop {
                let is_repeat = in_doubt;
                let outcome = match self.live_connection().await {
                    Ok(connection) => {
                        in_doubt = true;
                        self.run(connection, query(is_repeat)).await
                    }
                    Err(fault) if !is_repeat => return Err(fault),
                    Err(fault) => Err(fault),
                };
                match outcome {
                    Err(Fault::Lost(_)) => sleep(RESEND_PAUSE).await,
                    outcome => {
                        in_doubt = is_repeat;
                        return outcome;
                    }
                }
            }
        };
        let outcome = self.in_time(delivering).await;
        outcome.map_err(|fault| if in_doubt { Fault::InDoubt } else { fault })
    }

    pub(super) async fn in_time<T>(&self, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        timeout(self.deadline, work).await.unwrap_or_else(|_| {
            self.idle().clear();
            Err(Fault::Late)
        })
    }

    pub(super) fn keep(&self, connection: PgConnection) {
        self.idle().push((connection, Instant::now()));
    }

    /// Waits for the statements under way.
    pub(super) async fn close(&self) {
        let all = timeout(self.deadline, self.places.acquire_many(CONNECTIONS)).await;
        self.places.close();
        drop(all);
        let idle = std::mem::take(&mut *self.idle());
        let goodbyes = async {
            for (connection, _) in idle {
                let _ = connection.close().await;
            }
        };
        let _ = timeout(self.deadline, goodbyes).await;
    }

    /// Tried first, so that a write to a server that has gone fails plainly and is not in doubt.
    async fn live_connection(&self) -> Outcome<PgConnection> {
        if let Some(mut connection) = self.take_idle() {
            if connection.ping().await.is_ok() {
                return Ok(connection);
            }
            self.idle().clear();
        }
        self.connect().await
    }

    /// A connection that fails or is cancelled is dropped, so none is reused in an unknown state.
    async fn run(&self, mut connection: PgConnection, query: PgQuery) -> Outcome<Vec<PgRow>> {
        // Read to the end, since a row arrives before its statement has been committed.
        let outcome = query.fetch_all(&mut connection).await.map_err(Fault::from);
        match &outcome {
            Ok(_) => self.keep(connection),
            Err(Fault::Lost(_) | Fault::ReadOnly) => self.idle().clear(),
            Err(_) => {}
        }
        outcome
    }

    fn take_idle(&self) -> Option<PgConnection> {
        let mut idle = self.idle();
        idle.retain(|(_, since)| since.elapsed() < MAX_IDLE);
        idle.pop().map(|(connection, _)| connection)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(PgConnection, Instant)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
