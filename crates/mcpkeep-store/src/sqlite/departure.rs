//! Reading a store out for a move, while nobody else can write it.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, Executor, Row, SqliteConnection};
use tokio::time::{Instant, sleep};

use super::fault::{Fault, Outcome};
use super::row::{self, RECORD_COLUMNS};
use super::{SqliteStore, TIMEOUT, schema};
use crate::{Record, Version};

const RECORDS_PER_PAGE: i64 = 250;
const PAUSE: Duration = Duration::from_millis(100);

/// Holds the file's write lock. Dropping it leaves the store as it was.
pub(crate) struct Departure {
    connection: SqliteConnection,
    last_row: i64,
    pub head: Version,
    pub fence: u64,
    pub moved_to: Option<String>,
}

impl Departure {
    /// Waits until no lease is held, since its holder may be about to store a new token.
    pub(crate) async fn begin(store: &SqliteStore) -> Outcome<Self> {
        let mut connection = schema::connect(&store.path, TIMEOUT).await?;
        let give_up = Instant::now() + TIMEOUT;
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
                return Err(Fault::Busy);
            }
            sleep(PAUSE).await;
        }
    }

    /// `None` after the last page.
    pub(crate) async fn next_page(&mut self) -> Outcome<Option<Vec<Record>>> {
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

    /// From now on no process can open the store or write it.
    pub(crate) async fn finish(mut self, place: &str) -> Outcome<()> {
        let mark = sqlx::query("UPDATE counters SET moved_to = coalesce(moved_to, ?)").bind(place);
        mark.execute(&mut self.connection).await?;
        self.connection.execute("COMMIT").await?;
        Ok(self.connection.close().await?)
    }
}
