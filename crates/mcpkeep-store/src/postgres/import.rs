//! Importing a whole store in one transaction, for `migrate`.

use tokio::time::timeout;
use tokio_postgres::types::Type;

use super::PostgresStore;
use super::connection::Connection;
use super::error::{DbError, DbResult};
use super::pool::Pool;
use super::query::Query;
use crate::{Record, Version};

/// The number of columns in the table `records`.
const COLUMNS: usize = 10;

/// What the database holds now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Contents {
    Nothing,
    /// The store with this id was copied here when its latest commit was `head`.
    Copy {
        store_id: String,
        head: Version,
        was_written_since: bool,
    },
    OwnStore,
}

/// An import in progress. It blocks other writers, and is rolled back if dropped.
pub(crate) struct Import<'a> {
    pool: &'a Pool,
    connection: Connection,
    pub contents: Contents,
}

impl<'a> Import<'a> {
    pub(crate) async fn begin(store: &'a PostgresStore) -> DbResult<Self> {
        let pool = &*store.pool;
        pool.timed(async {
            let mut connection = pool.connect().await?;
            connection.begin().await?;
            let sql = "SELECT head, origin, origin_head FROM counters WHERE id = 1 FOR UPDATE";
            let row = connection.query(&Query::new(sql)).await?.pop();
            let row = row.ok_or_else(DbError::no_counters)?;
            let found: (i64, Option<String>, Option<i64>) =
                (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
            let contents = match found {
                (0, ..) => Contents::Nothing,
                (latest, Some(store_id), Some(head)) => Contents::Copy {
                    store_id,
                    head: head.unsigned_abs(),
                    was_written_since: latest != head,
                },
                _ => Contents::OwnStore,
            };
            Ok(Self {
                pool,
                connection,
                contents,
            })
        })
        .await
    }

    /// Throws away an earlier copy.
    pub(crate) async fn clear(&mut self) -> DbResult<()> {
        (self.run(Query::new("TRUNCATE records, tagged, changes"))).await
    }

    /// The records keep their versions, so that cursors into logs stay valid.
    pub(crate) async fn add(&mut self, records: &[Record]) -> DbResult<()> {
        if records.is_empty() {
            return Ok(());
        }
        let rows = (0..records.len()).map(|row| {
            let places = (1..=COLUMNS).map(|column| format!("${}", row * COLUMNS + column));
            format!("({})", places.collect::<Vec<_>>().join(", "))
        });
        let insert = Query::new(format!(
            "WITH added AS (INSERT INTO records VALUES {} RETURNING kind, tenant, agent, name, tags)
             INSERT INTO tagged SELECT unnest(tags), kind, tenant, agent, name FROM added
             ON CONFLICT DO NOTHING",
            rows.collect::<Vec<_>>().join(", ")
        ));
        self.run(records.iter().fold(insert, bind_record)).await
    }

    /// Versions and fencing numbers go on from the old store's.
    pub(crate) async fn finish(
        mut self,
        store_id: &str,
        head: Version,
        fence: u64,
    ) -> DbResult<()> {
        let counters = "UPDATE counters SET head = $1, origin_head = $1, origin = $2";
        let fences = "SELECT setval('fences', greatest($1, nextval('fences')))";
        for query in [
            Query::new(counters).number(head).bind(store_id, Type::TEXT),
            Query::new(fences).number(fence),
            Query::new("COMMIT"),
        ] {
            self.run(query).await?;
        }
        let _ = timeout(self.pool.deadline, self.connection.close()).await;
        Ok(())
    }

    async fn run(&mut self, query: Query<'_>) -> DbResult<()> {
        let running = self.connection.query(&query);
        self.pool.timed(running).await.map(drop)
    }
}

fn bind_record<'a>(query: Query<'a>, record: &'a Record) -> Query<'a> {
    let Record { key, value, .. } = record;
    let tags: Vec<_> = value.tags.iter().map(String::as_bytes).collect();
    let nanosecond = value.due_at.map(|due| i64::from(due.subsec_nanosecond()));
    (key.parts().into_iter().fold(query, Query::bytes))
        .number(record.version)
        .bind(value.due_at.map(|due| due.as_second()), Type::INT8)
        .bind(nanosecond, Type::INT8)
        .bind(tags, Type::BYTEA_ARRAY)
        .bind(value.secret.as_deref(), Type::BYTEA)
        .bytes(&value.body)
}
