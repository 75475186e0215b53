//! Sending a group of batches in one statement, which calls the function `apply_batch` for each.
//! Their steps travel as one array for each field.

use std::slice;

use mcpkeep_core::{OsRandom, Random, Result};
use tokio::time::Instant;
use tokio_postgres::types::Type;

use super::error::{DbError, DbResult, for_any_caller};
use super::pool::Pool;
use super::query::Query;
use super::row;
use super::schema::FORMAT;
use crate::sql::number;
use crate::{Batch, Commit, Expect, Key, Value, Write};

/// A replica that falls further behind in the change feed has to read everything again.
const COMMITS_KEPT: u64 = 100_000;

/// A record that the database cannot hold fails the whole statement. The batches are then sent one
/// by one, so that only its own fails.
pub(super) async fn apply_each(
    pool: &Pool,
    group: &[Batch],
    since: Instant,
) -> Result<Vec<Result<Commit>>> {
    let mut outcomes = Vec::new();
    match apply(pool, group, since).await {
        Err(DbError::TooLarge(_)) if group.len() > 1 => {
            for batch in group {
                match apply(pool, slice::from_ref(batch), since).await {
                    Ok(commits) => outcomes.extend(commits.into_iter().map(Ok)),
                    Err(error) => outcomes.push(Err(error.for_any_caller())),
                }
            }
        }
        commits => outcomes.extend(for_any_caller(commits)?.into_iter().map(Ok)),
    }
    Ok(outcomes)
}

async fn apply(pool: &Pool, group: &[Batch], since: Instant) -> DbResult<Vec<Commit>> {
    let (columns, receipt) = (Columns::of(group), OsRandom.id());
    let rows = pool.deliver(since, |is_repeat| columns.query(&receipt, is_repeat));
    let commit = |row| Ok(row::only_number(row)?.map_or(Commit::Conflict, Commit::Applied));
    rows.await?.chunks(1).map(commit).collect()
}

/// It takes no lock that an ordinary batch waits for, and a repeat changes nothing.
pub(super) async fn unannounced(pool: &Pool, batch: &Batch) -> DbResult<Commit> {
    let columns = Columns::of(slice::from_ref(batch));
    let query = |_| {
        let query = Query::new(include_str!("unannounced.sql")).bind(FORMAT, Type::INT4);
        columns.bind_steps(query)
    };
    let rows = pool.deliver(Instant::now(), query).await?;
    Ok(row::only_number(&rows)?.map_or(Commit::Conflict, Commit::Applied))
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
    /// Each batch's part of the steps, counted from 1.
    first_steps: Vec<i64>,
    last_steps: Vec<i64>,
}

impl<'a> Columns<'a> {
    pub(super) fn of(group: &'a [Batch]) -> Self {
        let mut columns = Self::default();
        for batch in group {
            columns.first_steps.push(number(columns.actions.len() + 1));
            batch.writes().iter().for_each(|write| columns.add(write));
            columns.last_steps.push(number(columns.actions.len()));
        }
        columns
    }

    fn add(&mut self, write: &'a Write) {
        self.first_tags.push(number(self.tags.len() + 1));
        match write {
            Write::Put { key, expect, value } => self.push("put", key, *expect, Some(value)),
            Write::Delete { key, expect } => self.push("delete", key, *expect, None),
            Write::Check { key, expect } => self.push("check", key, *expect, None),
            Write::DeleteIfUntagged { key, tag } => {
                self.tags.push(tag.as_bytes());
                self.push("delete if untagged", key, Expect::Any, None);
            }
        }
        self.last_tags.push(number(self.tags.len()));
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
        let query = Query::new(
            "SELECT apply_batch($1, $2, $3 || b.place, $4, (ARRAY(
                 SELECT ROW(s.*)::step
                 FROM unnest($5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16) s
             ))[b.first_step : b.last_step], $17)
             FROM unnest($18, $19) WITH ORDINALITY b(first_step, last_step, place)
             ORDER BY b.place",
        )
        .bind(FORMAT, Type::INT4)
        .number(COMMITS_KEPT)
        .bind(receipt, Type::TEXT)
        .bind(is_repeat, Type::BOOL);
        self.bind_steps(query)
            .bind(&self.first_steps, Type::INT8_ARRAY)
            .bind(&self.last_steps, Type::INT8_ARRAY)
    }

    fn bind_steps(&'a self, query: Query<'a>) -> Query<'a> {
        let [kinds, tenants, agents, names] = &self.keys;
        query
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
