//! Reading records and the change feed.

use tokio_postgres::types::Type;

use super::error::{DbError, DbResult};
use super::pool::Pool;
use super::query::Query;
use super::row::{self, RECORD_COLUMNS};
use crate::sql::feed;
use crate::sql::select::{Index, Parameter, SIZE_COLUMNS, Select, full_page};
use crate::{Changes, Key, Record, Scan, Version};

pub(super) async fn get(pool: &Pool, keys: &[Key]) -> DbResult<Vec<Option<Record>>> {
    let mut records = vec![None; keys.len()];
    for row in pool.fetch(&get_query(keys)).await? {
        let place = row.try_get::<_, i64>("place")? - 1;
        if let Some(record) = records.get_mut(place as usize) {
            *record = row::record(&row);
        }
    }
    Ok(records)
}

pub(super) fn get_query(keys: &[Key]) -> Query<'_> {
    let query = Query::new(format!(
        "SELECT {RECORD_COLUMNS}, k.place
         FROM unnest($1, $2, $3, $4) WITH ORDINALITY k(kind, tenant, agent, name, place),
              LATERAL (SELECT * FROM records WHERE kind = k.kind AND tenant = k.tenant
                       AND agent = k.agent AND name = k.name OFFSET 0) r"
    ));
    (0..4).fold(query, |query, part| {
        let column = keys.iter().map(|key| key.parts()[part].as_bytes());
        query.bind(column.collect::<Vec<_>>(), Type::BYTEA_ARRAY)
    })
}

pub(super) async fn count(pool: &Pool, scan: &Scan) -> DbResult<usize> {
    let mut query = select("1", scan, scan.limit.unwrap_or(usize::MAX));
    query.text = format!("SELECT count(*) FROM ({}) found", query.text).into();
    Ok(row::only_number(&pool.fetch(&query).await?)?.unwrap_or_default() as usize)
}

pub(super) async fn sizes(pool: &Pool, scan: &Scan) -> DbResult<Vec<(Key, usize)>> {
    let query = select(SIZE_COLUMNS, scan, scan.limit.unwrap_or(usize::MAX));
    let size = |row| Some((row::key(row)?, row.try_get::<_, i64>(4).ok()? as usize));
    Ok(pool.fetch(&query).await?.iter().filter_map(size).collect())
}

pub(super) async fn scan(pool: &Pool, scan: &Scan) -> DbResult<Vec<Record>> {
    full_page(scan, |limit| async move {
        let rows = pool.fetch(&scan_query(scan, limit)).await?;
        Ok(rows.iter().map(row::record).collect())
    })
    .await
}

pub(super) fn scan_query(scan: &Scan, limit: usize) -> Query<'_> {
    select(RECORD_COLUMNS, scan, limit)
}

/// Each partial index has a condition that is always true, and a query selects the index by
/// repeating it. `OFFSET 0` stops the planner from flattening a subquery and scanning a whole kind.
fn select<'a>(columns: &str, scan: &'a Scan, limit: usize) -> Query<'a> {
    let (source, end) = match Index::of(scan) {
        Index::Tag => (
            "tagged t, LATERAL (SELECT * FROM records WHERE kind = t.kind AND tenant = t.tenant
                                AND agent = t.agent AND name = t.name OFFSET 0) r WHERE true",
            "",
        ),
        Index::Due => (
            "(SELECT * FROM records r WHERE true",
            " ORDER BY due_second, due_nanosecond OFFSET 0) r",
        ),
        Index::Name => (
            "(SELECT * FROM records r WHERE length(name) >= 0",
            " ORDER BY name OFFSET 0) r",
        ),
        Index::AgentLog => ("records r WHERE length(tenant) >= 0", ""),
        Index::WholeLog => ("records r WHERE length(kind) >= 0", ""),
        Index::Agent => ("records r WHERE length(agent) >= 0", ""),
        Index::Key => ("records r WHERE true", ""),
    };
    let start = format!("SELECT {columns} FROM {source}");
    let mut select = Select::new(start, scan, "bytea");
    select.text += end;
    let select = select.first(limit);
    let query = Query::new(select.text);
    let parameters = select.parameters.into_iter();
    parameters.fold(query, |query, parameter| match parameter {
        Parameter::Text(text) => query.bytes(text),
        Parameter::Bytes(bytes) => query.bind(bytes, Type::BYTEA),
        Parameter::Number(number) => query.number(number),
    })
}

pub(super) async fn head(pool: &Pool) -> DbResult<Version> {
    let query = Query::new("SELECT head FROM counters WHERE id = 1");
    row::only_number(&pool.fetch(&query).await?)?.ok_or_else(DbError::no_counters)
}

/// `None` if nothing has happened since.
pub(super) async fn changes(pool: &Pool, after: Version) -> DbResult<Option<Changes>> {
    let head = head(pool).await?;
    if head == after {
        return Ok(None);
    }
    let query = Query::new(feed::PAGE).number(after).number(head);
    let rows = pool.fetch(&query).await?;
    Ok(Some(feed::page(after, head, rows.iter().map(row::change))))
}
