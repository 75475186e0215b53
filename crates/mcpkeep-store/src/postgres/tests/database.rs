//! An empty database for one test, and ways to look at it from outside.

use std::time::Duration;

use mcpkeep_core::{OsRandom, Random, Timestamp};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tokio::time::{sleep, timeout};
use url::Url;

use crate::PostgresStore;

/// Longer than any test takes on a loaded machine.
pub const LONG: Duration = Duration::from_secs(120);

pub struct Database {
    pub url: Url,
}

impl Database {
    /// Its encoding and defaults are ones that the store must not depend on.
    pub async fn new() -> Self {
        let server = std::env::var("MCPKEEP_TEST_POSTGRES");
        let url = server.expect("MCPKEEP_TEST_POSTGRES is unset: run `scripts/test postgres`");
        let mut database = Self {
            url: url.parse().unwrap(),
        };
        let name = format!("test_{}", OsRandom.id());
        let mut connection = database.connect().await;
        for sql in [
            format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'"),
            format!("ALTER DATABASE {name} SET default_transaction_isolation = 'serializable'"),
            format!("ALTER DATABASE {name} SET synchronous_commit = off"),
        ] {
            connection.execute(AssertSqlSafe(sql)).await.unwrap();
        }
        database.url.set_path(&name);
        database
    }

    pub async fn open(&self) -> PostgresStore {
        let store = PostgresStore::open_with(self.url.as_str(), LONG, super::super::POLL);
        store.await.unwrap()
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(self.url.as_str()).await.unwrap()
    }

    /// Runs statements behind the store's back.
    pub async fn sql(&self, statements: &str) {
        let statements = AssertSqlSafe(format!("SET search_path = mcpkeep; {statements}"));
        self.connect().await.execute(statements).await.unwrap();
    }

    pub async fn count(&self, rows: &str) -> i64 {
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT count(*) FROM {rows}")));
        query.fetch_one(&mut self.connect().await).await.unwrap()
    }

    /// Waits until one of this database's connections meets a condition.
    pub async fn until_connection(&self, condition: &str) {
        let rows = format!("pg_stat_activity WHERE datname = current_database() AND {condition}");
        let waiting = async {
            while self.count(&rows).await == 0 {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(LONG, waiting).await.expect(condition);
    }

    pub async fn stop_clock_at(&self, now: Timestamp) {
        self.sql(&format!(
            "CREATE OR REPLACE FUNCTION microseconds_now() RETURNS bigint LANGUAGE sql
             AS 'SELECT {}::bigint'",
            now.as_microsecond()
        ))
        .await;
    }
}
