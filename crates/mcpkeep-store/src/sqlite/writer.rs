//! This process's one writing connection.
//!
//! A write runs in a task of its own, so a caller that is cancelled, or no longer polled, cannot
//! keep the file's lock.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, Executor, SqliteConnection};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{sleep, timeout};

use super::error::{DbError, DbResult};
use super::schema;

/// A scrub empties the write-ahead log, to erase old secrets from it. It blocks other writers while
/// it waits for readers, so it waits only this long.
const SCRUB_TIMEOUT: Duration = Duration::from_millis(50);
const SCRUB_INTERVAL: Duration = Duration::from_secs(1);

pub(super) type Work<'a, T> = Pin<Box<dyn Future<Output = DbResult<T>> + Send + 'a>>;

/// How a transaction ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ending {
    Rollback,
    Commit,
    /// A secret was replaced. That happens in bursts, so one later scrub covers them all.
    CommitAndScrubSoon,
    /// A secret was deleted.
    CommitAndScrub,
}

#[derive(Debug)]
pub(super) struct Writer {
    state: Arc<Mutex<State>>,
    busy_timeout: Duration,
}

#[derive(Debug)]
struct State {
    /// Gone once the store is closed.
    connection: Option<SqliteConnection>,
    busy_timeout: Duration,
    /// The log holds an old secret, and a task is trying to empty it.
    scrub_pending: bool,
}

impl Writer {
    pub(super) fn new(connection: SqliteConnection, busy_timeout: Duration) -> Self {
        let state = Arc::new(Mutex::new(State {
            connection: Some(connection),
            busy_timeout,
            scrub_pending: false,
        }));
        Self {
            state,
            busy_timeout,
        }
    }

    /// Runs `work` while holding the file's write lock.
    pub(super) async fn transact<T, F>(&self, work: F) -> DbResult<T>
    where
        T: Send + 'static,
        F: for<'a> FnOnce(&'a mut SqliteConnection) -> Work<'a, (T, Ending)> + Send + 'static,
    {
        let mut state = self.turn().await?;
        to_completion(async move {
            let mut transaction = state.connection()?.begin_with("BEGIN IMMEDIATE").await?;
            schema::require_known_format(&mut transaction).await?;
            schema::require_not_moved(&mut *transaction).await?;
            let (output, ending) = work(&mut transaction).await?;
            match ending {
                Ending::Rollback => transaction.rollback().await?,
                _ => transaction.commit().await?,
            }
            match ending {
                Ending::CommitAndScrub if state.scrub(SCRUB_TIMEOUT).await => {}
                Ending::CommitAndScrub | Ending::CommitAndScrubSoon => scrub_later(&mut state),
                Ending::Commit | Ending::Rollback => {}
            }
            Ok(output)
        })
        .await
    }

    /// Rewrites the whole file. `secure_delete` misses the copies left when rows move in a page.
    pub(super) async fn compact(&self) -> DbResult<()> {
        let mut state = self.turn().await?;
        to_completion(async move {
            state.connection()?.execute("VACUUM").await?;
            // Short tries, since a checkpoint in another process fails this one at once.
            let pause = state.busy_timeout / 100;
            for _ in 0..20 {
                if state.scrub(pause).await {
                    return Ok(());
                }
                sleep(pause).await;
            }
            scrub_later(&mut state);
            Err(DbError::Busy)
        })
        .await
    }

    pub(super) async fn close(&self) -> DbResult<()> {
        let mut state = self.turn().await?;
        to_completion(async move {
            if state.scrub_pending {
                state.scrub(SCRUB_TIMEOUT).await;
            }
            match state.connection.take() {
                Some(connection) => Ok(connection.close().await?),
                None => Ok(()),
            }
        })
        .await
    }

    async fn turn(&self) -> DbResult<OwnedMutexGuard<State>> {
        let turn = timeout(self.busy_timeout * 2, self.state.clone().lock_owned());
        turn.await.map_err(|_| DbError::Busy)
    }
}

impl State {
    fn connection(&mut self) -> DbResult<&mut SqliteConnection> {
        self.connection.as_mut().ok_or(DbError::Closed)
    }

    /// Copies the log into the database and empties it. False if others are in the way.
    async fn scrub(&mut self, busy_timeout: Duration) -> bool {
        let wait = |d: Duration| AssertSqlSafe(format!("PRAGMA busy_timeout = {}", d.as_millis()));
        let Some(connection) = &mut self.connection else {
            return false;
        };
        if connection.execute(wait(busy_timeout)).await.is_err() {
            return false;
        }
        let blocked = sqlx::query_scalar::<_, bool>("PRAGMA wal_checkpoint(TRUNCATE)")
            .fetch_one(&mut *connection)
            .await;
        let _ = connection.execute(wait(self.busy_timeout)).await;
        matches!(blocked, Ok(false))
    }
}

fn scrub_later(state: &mut OwnedMutexGuard<State>) {
    if !std::mem::replace(&mut state.scrub_pending, true) {
        let shared = Arc::downgrade(OwnedMutexGuard::mutex(state));
        tokio::spawn(keep_scrubbing(shared));
    }
}

async fn keep_scrubbing(shared: Weak<Mutex<State>>) {
    loop {
        sleep(SCRUB_INTERVAL).await;
        let Some(shared) = shared.upgrade() else {
            return;
        };
        let mut state = shared.lock().await;
        if state.connection.is_none() || state.scrub(SCRUB_TIMEOUT).await {
            state.scrub_pending = false;
            return;
        }
    }
}

async fn to_completion<T: Send + 'static>(
    task: impl Future<Output = DbResult<T>> + Send + 'static,
) -> DbResult<T> {
    let ended = tokio::spawn(task).await;
    ended.unwrap_or_else(|error| Err(DbError::other(error)))
}
