//! Turning keys into parameters, and rows into records.

use mcpkeep_core::Timestamp;
use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{Row, SqlSafeStr, Sqlite};

use crate::{Key, Record, Value, Version};

pub(super) type SqliteQuery = Query<'static, Sqlite, SqliteArguments>;

/// What [`record`] reads, from the table `r`.
pub(super) const RECORD_COLUMNS: &str = "r.kind, r.tenant, r.agent, r.name, \
    CAST(r.version AS INTEGER), r.due_second, r.due_nanosecond, r.tags, r.secret, r.body";

/// A statement whose first four parameters are the key.
pub(super) fn keyed(sql: impl SqlSafeStr, key: &Key) -> SqliteQuery {
    let query = sqlx::query(sql).bind(&key.kind).bind(&key.tenant);
    query.bind(&key.agent).bind(&key.name)
}

/// The first four columns, unless they are damaged.
pub(super) fn key(row: &SqliteRow) -> Option<Key> {
    let part = |index| row.try_get::<String, _>(index).ok();
    Some(Key::new(part(0)?, part(1)?, part(2)?, part(3)?))
}

pub(super) fn version(row: &SqliteRow, index: usize) -> Version {
    let number = row.try_get::<i64, _>(index).unwrap_or_default();
    number.try_into().unwrap_or_default()
}

/// A damaged body comes back empty, which is not JSON: its reader can then report that one
/// record, and replace or delete it. A row whose key is damaged cannot be named, and is left out.
pub(super) fn record(row: &SqliteRow) -> Option<Record> {
    let due_at =
        || Timestamp::new(row.try_get::<Option<_>, _>(5).ok()??, row.try_get(6).ok()?).ok();
    let tags = || serde_json::from_str(row.try_get(7).ok()?).ok();
    Some(Record {
        key: key(row)?,
        version: version(row, 4),
        value: Value {
            due_at: due_at(),
            tags: tags().unwrap_or_default(),
            secret: row.try_get(8).unwrap_or(Some(Vec::new())),
            body: row.try_get(9).unwrap_or_default(),
        },
    })
}
