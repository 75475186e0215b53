//! What the SQLite and PostgreSQL stores share. Their tables have the same names and columns.

pub(crate) mod feed;
pub(crate) mod queue;
pub(crate) mod select;
pub(crate) mod writes;

use std::time::Duration;

/// Counters never get near the limit, but a caller may pass any number.
pub(crate) fn number(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

/// A lease's length in microseconds. The cap keeps sums within an integer.
pub(crate) fn lease_length(ttl: Duration) -> i64 {
    number(ttl.as_micros()).min(i64::MAX / 2)
}
