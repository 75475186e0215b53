//! The change feed.

use sqlx::{SqliteConnection, SqliteExecutor, SqlitePool};

use super::fault::Outcome;
use super::row::{self, keyed, number};
use crate::{Change, Changes, Key, Version};

const COMMITS_KEPT: u64 = 10_000;
/// A page ends with the commit that brings it to this many changes.
const PAGE: i64 = 1000;

pub(super) async fn head(executor: impl SqliteExecutor<'_>) -> Outcome<Version> {
    let query = sqlx::query_scalar("SELECT head FROM counters");
    Ok(query.fetch_one(executor).await?)
}

pub(super) async fn append(
    connection: &mut SqliteConnection,
    key: &Key,
    version: Version,
) -> Outcome<()> {
    let sql = "INSERT OR IGNORE INTO changes (kind, tenant, agent, name, version)
               VALUES (?, ?, ?, ?, ?)";
    let query = keyed(sql, key).bind(number(version));
    query.execute(connection).await?;
    Ok(())
}

/// Makes `version` the head, and forgets the oldest changes.
pub(super) async fn advance(connection: &mut SqliteConnection, version: Version) -> Outcome<()> {
    sqlx::query("UPDATE counters SET head = ?; DELETE FROM changes WHERE version <= ?")
        .bind(number(version))
        .bind(number(version.saturating_sub(COMMITS_KEPT)))
        .execute(connection)
        .await?;
    Ok(())
}

/// `None` if nothing has happened since.
pub(super) async fn page(pool: &SqlitePool, after: Version) -> Outcome<Option<Changes>> {
    let head = head(pool).await?;
    if head == after {
        return Ok(None);
    }
    let rows = sqlx::query(
        "SELECT kind, tenant, agent, name, version FROM changes
         WHERE version > ?1 AND version <= coalesce(
             (SELECT version FROM changes WHERE version > ?1 ORDER BY version LIMIT 1 OFFSET ?2),
             ?3)
         ORDER BY version",
    )
    .bind(number(after))
    .bind(PAGE - 1)
    .bind(number(head))
    .fetch_all(pool)
    .await?;
    let change = |found| {
        let (key, version) = (row::key(found)?, row::version(found, 4));
        Some(Change { key, version })
    };
    let changes: Option<Vec<_>> = rows.iter().map(change).collect();
    let changes = changes.unwrap_or_default();
    Ok(Some(match (changes.first(), changes.last()) {
        (Some(first), Some(last)) if first.version == after.saturating_add(1) => Changes::Since {
            cursor: last.version,
            changes,
        },
        _ => Changes::Missed { cursor: head },
    }))
}
