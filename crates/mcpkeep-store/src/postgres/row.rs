//! Turning rows into records.

use mcpkeep_core::Timestamp;
use tokio_postgres::Row;

use super::error::{DbError, DbResult};
use crate::{Change, Key, Record, Value};

/// What [`record`] reads, from the table `r`.
pub(super) const RECORD_COLUMNS: &str = "r.kind, r.tenant, r.agent, r.name, r.version, \
    r.due_second, r.due_nanosecond, r.tags, r.secret, r.body";

/// The one number that a statement gave, unless it is NULL.
pub(super) fn only_number(rows: &[Row]) -> DbResult<Option<u64>> {
    let number: Option<i64> = rows.first().ok_or_else(DbError::no_counters)?.try_get(0)?;
    let number = number.map(u64::try_from).transpose();
    number.map_err(|_| DbError::no_counters())
}

/// The first four columns, unless they are damaged.
pub(super) fn key(row: &Row) -> Option<Key> {
    Some(Key::new(
        text(row, 0)?,
        text(row, 1)?,
        text(row, 2)?,
        text(row, 3)?,
    ))
}

/// The key and the version, unless the key is damaged.
pub(super) fn change(row: &Row) -> Option<Change> {
    let version = row.try_get::<_, i64>(4).ok()?;
    Some(Change {
        key: key(row)?,
        version: version.try_into().unwrap_or_default(),
    })
}

/// A damaged body comes back empty, and a row whose key is damaged is left out.
pub(super) fn record(row: &Row) -> Option<Record> {
    let Change { key, version } = change(row)?;
    let due_at = || {
        let nanosecond = row.try_get::<_, i64>(6).ok()?.try_into().ok()?;
        Timestamp::new(row.try_get(5).ok()?, nanosecond).ok()
    };
    let tags: Vec<Vec<u8>> = row.try_get(7).unwrap_or_default();
    let value = Value {
        due_at: due_at(),
        tags: tags.into_iter().flat_map(String::from_utf8).collect(),
        secret: row.try_get(8).unwrap_or(Some(Vec::new())),
        body: text(row, 9).unwrap_or_default(),
    };
    Some(Record {
        key,
        version,
        value,
    })
}

fn text(row: &Row, index: usize) -> Option<String> {
    String::from_utf8(row.try_get(index).ok()?).ok()
}
