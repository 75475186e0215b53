//! Recognising the schema `mcpkeep` as ours, and bringing it up to date.

use std::time::Duration;

use tokio::time::timeout;

use super::connection::Connection;
use super::error::{DbError, DbResult};
use super::pool::Pool;
use super::query::Query;

/// A store's format is the number of migrations that it has had. Released ones never change.
const MIGRATIONS: &[&str] = &[include_str!("migrations/0001_records.sql")];
/// The same tables as format 1, after a rekey. The next migration has to take number 3.
pub(super) const FORMAT: i32 = 2;
/// "mcpkeep", as the number of an advisory lock.
const MIGRATION_LOCK: i64 = 0x006d_6370_6b65_6570;
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(300);

/// A database that is refused is left as it was.
pub(super) async fn prepare(pool: &Pool, connection: &mut Connection) -> DbResult<()> {
    pool.timed(connection.begin()).await?;
    if pool.timed(format_of(connection)).await? < Some(MIGRATIONS.len() as i32) {
        let upgraded = timeout(MIGRATION_TIMEOUT, upgrade(connection)).await;
        upgraded.map_err(|_| DbError::TimedOut)??;
    }
    pool.timed(connection.execute("COMMIT")).await
}

/// One transaction under one lock, so replicas may start together, and may be killed.
async fn upgrade(connection: &mut Connection) -> DbResult<()> {
    let lock = format!(
        "SET LOCAL statement_timeout = {}; SELECT pg_advisory_xact_lock({MIGRATION_LOCK})",
        MIGRATION_TIMEOUT.as_millis()
    );
    connection.execute(&lock).await?;
    // Another process may have done it while we waited.
    let done = format_of(connection).await?;
    if done.is_none() {
        connection.execute("CREATE SCHEMA mcpkeep").await?;
    }
    let numbered = (1_i32..).zip(MIGRATIONS);
    for (format, migration) in numbered.skip(done.unwrap_or_default().unsigned_abs() as usize) {
        connection.execute(migration).await?;
        let stamp = format!("UPDATE counters SET format = {format}");
        connection.execute(&stamp).await?;
    }
    Ok(())
}

/// `None` if there is no schema, and zero for an empty one.
async fn format_of(connection: &mut Connection) -> DbResult<Option<i32>> {
    let query = Query::new(
        "SELECT EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid),
                EXISTS (SELECT FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
                        WHERE relnamespace = n.oid AND relname = 'counters' AND attname = 'format')
         FROM pg_namespace n WHERE nspname = 'mcpkeep'",
    );
    let Some(found) = connection.query(&query).await?.pop() else {
        return Ok(None);
    };
    match (found.try_get(0)?, found.try_get(1)?) {
        (false, _) => return Ok(Some(0)),
        (true, false) => return Err(DbError::Foreign),
        (true, true) => {}
    }
    let query = Query::new("SELECT format FROM mcpkeep.counters");
    let counters = connection.query(&query).await?.pop();
    match counters.ok_or_else(DbError::no_counters)?.try_get(0)? {
        format @ 1..=FORMAT => Ok(Some(format)),
        ..1 => Err(DbError::Foreign),
        format => Err(DbError::TooNew(format.to_string())),
    }
}
