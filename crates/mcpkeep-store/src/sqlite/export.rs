//! Exporting a whole store while nobody else can write it, for `migrate`.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, Executor, Row, SqliteConnection};
use tokio::time::{Instant, sleep};

use super::error::{DbError, DbResult};
use super::row::{self, RECORD_COLUMNS};
use super::{BUSY_TIMEOUT, SqliteStore, schema};
use crate::{Record, Version};

const RECORDS_PER_PAGE: i64 = 250;
const PAUSE: Duration = Duration::from_millis(100);

/// An export in progress. It holds the file's write lock, and changes nothing if dropped.
pub(crate) struct Export {
    connection: SqliteConnection,
    last_row: i64,
    pub head: Version,
    pub fence: u64,
    pub moved_to: Option<String>,
}

impl Export {
    /// Waits until no lease is held, since its holder may be about to store a new token.
    pub(crate) async fn begin(store: &SqliteStore) -> DbResult<Self> {
        let mut connection = schema::connect(&store.path, BUSY_TIMEOUT).await?;
        let give_up = Instant::now() + BUSY_TIMEOUT;
        loop {
            connection.execute("BEGIN IMMEDIATE").await?;
            let sql = "SELECT head, fence, moved_to,
                       EXISTS (SELECT 1 FROM leases WHERE expires_at > ?) FROM counters";
            let query = sqlx::query_as(sql).bind(store.clock.now().as_microsecond());
            let (head, fence, moved_to, is_in_use): (_, _, _, bool) =
                query.fetch_one(&mut connection).await?;
            if !is_in_use {
                return Ok(Self {
                    connection,
                    last_row: i64::MIN,
                    head,
                    fence,
                    moved_to,
                });
            }
            connection.execute("ROLLBACK").await?;
            if Instant::now() >= give_up {
                return Err(DbError::Busy);
            }
            sleep(PAUSE).await;
        }
    }

    /// `None` after the last page.
    pub(crate) async fn next_page(&mut self) -> DbResult<Option<Vec<Record>>> {
        let sql = format!(
            "SELECT {RECORD_COLUMNS}, r.rowid AS place FROM records r
             WHERE r.rowid > ? ORDER BY r.rowid LIMIT {RECORDS_PER_PAGE}"
        );
        let query = sqlx::query(AssertSqlSafe(sql)).bind(self.last_row);
        let rows = query.fetch_all(&mut self.connection).await?;
        let Some(last) = rows.last() else {
            return Ok(None);
        };
        self.last_row = last.try_get("place")?;
        Ok(Some(rows.iter().filter_map(row::record).collect()))
    }

    /// Marks the store as moved to `place`, after which no process can open or write it.
    pub(crate) async fn finish(mut self, place: &str) -> DbResult<()> {
        let mark = sqlx::query("UPDATE counters SET moved_to = coalesce(moved_to, ?)").bind(place);
        mark.execute(&mut self.connection).await?;
        self.connection.execute("COMMIT").await?;
        Ok(self.connection.close().await?)
    }
}
