//! Sending a batch to the function `apply_batch`, as one array for each field of its steps.

use mcpkeep_core::{OsRandom, Random};
use tokio_postgres::types::Type;

use super::error::DbResult;
use super::pool::Pool;
use super::query::Query;
use super::row;
use super::schema::FORMAT;
use crate::sql::feed::COMMITS_KEPT;
use crate::sql::number;
use crate::{Batch, Commit, Expect, Key, Value, Write};

pub(super) async fn apply(pool: &Pool, batch: &Batch) -> DbResult<Commit> {
    let (columns, receipt) = (Columns::of(batch), OsRandom.id());
    let rows = pool.deliver(|is_repeat| columns.query(&receipt, is_repeat));
    Ok(row::only_number(&rows.await?)?.map_or(Commit::Conflict, Commit::Applied))
}

#[derive(Default)]
pub(super) struct Columns<'a> {
    actions: Vec<&'static str>,
    keys: [Vec<&'a [u8]>; 4],
    expected: Vec<Option<i64>>,
    due_seconds: Vec<Option<i64>>,
    due_nanoseconds: Vec<Option<i64>>,
    secrets: Vec<Option<&'a [u8]>>,
    bodies: Vec<Option<&'a [u8]>>,
    /// Each step's part of `tags`, counted from 1.
    first_tags: Vec<i64>,
    last_tags: Vec<i64>,
    tags: Vec<&'a [u8]>,
}

impl<'a> Columns<'a> {
    pub(super) fn of(batch: &'a Batch) -> Self {
        let mut columns = Self::default();
        for write in batch.writes() {
            columns.first_tags.push(number(columns.tags.len() + 1));
            match write {
                Write::Put { key, expect, value } => {
                    columns.push("put", key, *expect, Some(value));
                }
                Write::Delete { key, expect } => columns.push("delete", key, *expect, None),
                Write::Check { key, expect } => columns.push("check", key, *expect, None),
                Write::DeleteIfUntagged { key, tag } => {
                    columns.tags.push(tag.as_bytes());
                    columns.push("delete if untagged", key, Expect::Any, None);
                }
            }
            columns.last_tags.push(number(columns.tags.len()));
        }
        columns
    }

    fn push(
        &mut self,
        action: &'static str,
        key: &'a Key,
        expect: Expect,
        value: Option<&'a Value>,
    ) {
        self.actions.push(action);
        for (column, part) in self.keys.iter_mut().zip(key.parts()) {
            column.push(part.as_bytes());
        }
        self.expected.push(match expect {
            Expect::Any => None,
            Expect::Absent => Some(-1),
            Expect::Version(version) => Some(number(version)),
        });
        let due = value.and_then(|value| value.due_at);
        self.due_seconds.push(due.map(|due| due.as_second()));
        (self.due_nanoseconds).push(due.map(|due| due.subsec_nanosecond().into()));
        (self.secrets).push(value.and_then(|value| value.secret.as_deref()));
        self.bodies.push(value.map(|value| value.body.as_bytes()));
        let tags = value.into_iter().flat_map(|value| &value.tags);
        self.tags.extend(tags.map(String::as_bytes));
    }

    pub(super) fn query(&'a self, receipt: &'a str, is_repeat: bool) -> Query<'a> {
        let [kinds, tenants, agents, names] = &self.keys;
        Query::new(
            "SELECT apply_batch($1, $2, $3, $4, ARRAY(
                 SELECT ROW(s.*)::step
                 FROM unnest($5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16) s), $17)",
        )
        .bind(FORMAT, Type::INT4)
        .number(COMMITS_KEPT)
        .bind(receipt, Type::TEXT)
        .bind(is_repeat, Type::BOOL)
        .bind(&self.actions, Type::TEXT_ARRAY)
        .bind(kinds, Type::BYTEA_ARRAY)
        .bind(tenants, Type::BYTEA_ARRAY)
        .bind(agents, Type::BYTEA_ARRAY)
        .bind(names, Type::BYTEA_ARRAY)
        .bind(&self.expected, Type::INT8_ARRAY)
        .bind(&self.due_seconds, Type::INT8_ARRAY)
        .bind(&self.due_nanoseconds, Type::INT8_ARRAY)
        .bind(&self.secrets, Type::BYTEA_ARRAY)
        .bind(&self.bodies, Type::BYTEA_ARRAY)
        .bind(&self.first_tags, Type::INT8_ARRAY)
        .bind(&self.last_tags, Type::INT8_ARRAY)
        .bind(&self.tags, Type::BYTEA_ARRAY)
    }
}
