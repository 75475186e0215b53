//! Taking in a whole store, in one transaction.

use sqlx::{Connection, Executor, PgConnection, Postgres, QueryBuilder};

use super::PostgresStore;
use super::fault::Outcome;
use super::pool::Pool;
use super::row::PgQuery;
use crate::sql::number;
use crate::{Record, Version};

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

/// Holds the lock that batches take. Dropping it leaves the database as it was.
pub(crate) struct Arrival<'a> {
    pool: &'a Pool,
    connection: PgConnection,
    pub contents: Contents,
}

impl<'a> Arrival<'a> {
    pub(crate) async fn begin(store: &'a PostgresStore) -> Outcome<Self> {
        let pool = &*store.pool;
        pool.in_time(async {
            let mut connection = pool.connect().await?;
            connection.execute("BEGIN").await?;
            let sql = "SELECT head, origin, origin_head FROM counters WHERE id = 1 FOR UPDATE";
            let found: (i64, Option<String>, Option<i64>) =
                sqlx::query_as(sql).fetch_one(&mut connection).await?;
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
    pub(crate) async fn clear(&mut self) -> Outcome<()> {
        (self.run(sqlx::query("TRUNCATE records, tagged, changes"))).await
    }

    /// The records keep their versions, which the logs' cursors are made of.
    pub(crate) async fn add(&mut self, records: &[Record]) -> Outcome<()> {
        if records.is_empty() {
            return Ok(());
        }
        let mut sql = QueryBuilder::<Postgres>::new("WITH added AS (INSERT INTO records ");
        sql.push_values(records, |mut row, record| {
            let Record { key, value, .. } = record;
            for part in key.parts() {
                row.push_bind(part.as_bytes());
            }
            row.push_bind(number(record.version))
                .push_bind(value.due_at.map(|due| due.as_second()))
                .push_bind(value.due_at.map(|due| i64::from(due.subsec_nanosecond())))
                .push_bind(value.tags.iter().map(String::as_bytes).collect::<Vec<_>>())
                .push_bind(value.secret.as_deref())
                .push_bind(value.body.as_bytes());
        });
        sql.push(
            " RETURNING kind, tenant, agent, name, tags)
             INSERT INTO tagged SELECT unnest(tags), kind, tenant, agent, name FROM added
             ON CONFLICT DO NOTHING",
        );
        let adding = async { Ok(sql.build().execute(&mut self.connection).await?) };
        self.pool.in_time(adding).await.map(drop)
    }

    /// Versions and fencing numbers go on from the old store's.
    pub(crate) async fn finish(mut self, store_id: &str, head: Version, fence: u64) -> Outcome<()> {
        let counters = "UPDATE counters SET head = $1, origin_head = $1, origin = $2";
        let fences = "SELECT setval('fences', greatest($1, nextval('fences')))";
        for query in [
            sqlx::query(counters).bind(number(head)).bind(store_id),
            sqlx::query(fences).bind(number(fence)),
            sqlx::query("COMMIT"),
        ] {
            self.run(query).await?;
        }
        let closing = async { Ok(self.connection.close().await?) };
        let _ = self.pool.in_time(closing).await;
        Ok(())
    }

    async fn run(&mut self, query: PgQuery) -> Outcome<()> {
        let running = async { Ok(query.execute(&mut self.connection).await?) };
        self.pool.in_time(running).await.map(drop)
    }
}
