//! The change feed.

use sqlx::{SqliteConnection, SqliteExecutor, SqlitePool};

use super::error::DbResult;
use super::row::{self, keyed};
use crate::sql::feed::{self, PAGE};
use crate::sql::number;
use crate::{Change, Changes, Key, Version};

const COMMITS_KEPT: u64 = 10_000;

pub(super) async fn head(executor: impl SqliteExecutor<'_>) -> DbResult<Version> {
    let query = sqlx::query_scalar("SELECT head FROM counters");
    Ok(query.fetch_one(executor).await?)
}

pub(super) async fn append(
    connection: &mut SqliteConnection,
    key: &Key,
    version: Version,
) -> DbResult<()> {
    let sql = "INSERT OR IGNORE INTO changes (kind, tenant, agent, name, version)
               VALUES (?, ?, ?, ?, ?)";
    let query = keyed(sql, key).bind(number(version));
    query.execute(connection).await?;
    Ok(())
}

/// Makes `version` the head, and forgets the oldest changes.
pub(super) async fn advance(connection: &mut SqliteConnection, version: Version) -> DbResult<()> {
    sqlx::query("UPDATE counters SET head = ?; DELETE FROM changes WHERE version <= ?")
        .bind(number(version))
        .bind(number(version.saturating_sub(COMMITS_KEPT)))
        .execute(connection)
        .await?;
    Ok(())
}

/// `None` if nothing has happened since.
pub(super) async fn page(pool: &SqlitePool, after: Version) -> DbResult<Option<Changes>> {
    let head = head(pool).await?;
    if head == after {
        return Ok(None);
    }
    let query = sqlx::query(PAGE).bind(number(after)).bind(number(head));
    let rows = query.fetch_all(pool).await?;
    let change = |found| {
        let (key, version) = (row::key(found)?, row::version(found, 4));
        Some(Change { key, version })
    };
    Ok(Some(feed::page(after, head, rows.iter().map(change))))
}
