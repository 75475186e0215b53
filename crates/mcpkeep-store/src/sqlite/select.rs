//! Reading records.

use sqlx::{AssertSqlSafe, Row, SqlitePool};

use super::error::DbResult;
use super::row::{self, RECORD_COLUMNS, SqliteQuery};
use crate::sql::select::{Index, Parameter, SIZE_COLUMNS, Select, full_page};
use crate::{Key, Record, Scan};

pub(super) async fn get(pool: &SqlitePool, key: &Key) -> DbResult<Option<Record>> {
    let sql = format!(
        "SELECT {RECORD_COLUMNS} FROM records r
         WHERE kind = ? AND tenant = ? AND agent = ? AND name = ?"
    );
    let found = row::keyed(AssertSqlSafe(sql), key).fetch_optional(pool);
    Ok(found.await?.as_ref().and_then(row::record))
}

pub(super) async fn scan(pool: &SqlitePool, scan: &Scan) -> DbResult<Vec<Record>> {
    full_page(scan, |limit| async move {
        let rows = query(select(scan, limit)).fetch_all(pool).await?;
        Ok(rows.iter().map(row::record).collect())
    })
    .await
}

pub(super) async fn count(pool: &SqlitePool, scan: &Scan) -> DbResult<usize> {
    let mut select = select_columns("1", scan, scan.limit.unwrap_or(usize::MAX));
    select.text = format!("SELECT count(*) FROM ({})", select.text);
    Ok(query(select).fetch_one(pool).await?.try_get::<u64, _>(0)? as usize)
}

pub(super) async fn sizes(pool: &SqlitePool, scan: &Scan) -> DbResult<Vec<(Key, usize)>> {
    let select = select_columns(SIZE_COLUMNS, scan, scan.limit.unwrap_or(usize::MAX));
    let rows = query(select).fetch_all(pool).await?;
    let size = |row| Some((row::key(row)?, row.try_get::<u64, _>(4).ok()? as usize));
    Ok(rows.iter().filter_map(size).collect())
}

pub(super) fn select(scan: &Scan, limit: usize) -> Select<'_> {
    select_columns(RECORD_COLUMNS, scan, limit)
}

/// The index is named, since without statistics the planner may prefer one that saves a sort.
fn select_columns<'a>(columns: &str, scan: &'a Scan, limit: usize) -> Select<'a> {
    let source = match Index::of(scan) {
        Index::Tag => {
            "tagged t INDEXED BY tagged_by_tag CROSS JOIN records r INDEXED BY records_by_key
             USING (kind, tenant, agent, name)"
        }
        Index::Due => "records r INDEXED BY records_by_due",
        Index::AgentLog => "records r INDEXED BY agent_log",
        Index::WholeLog => "records r INDEXED BY whole_log",
        Index::Key => "records r INDEXED BY records_by_key",
        Index::Agent => "records r INDEXED BY records_by_agent",
        Index::Name => "records r INDEXED BY records_by_name",
    };
    let start = format!("SELECT {columns} FROM {source} WHERE 1");
    Select::new(start, scan, "TEXT").first(limit)
}

pub(super) fn query(select: Select<'_>) -> SqliteQuery {
    let query = sqlx::query(AssertSqlSafe(select.text));
    let parameters = select.parameters.into_iter();
    parameters.fold(query, |query, parameter| match parameter {
        Parameter::Text(text) => query.bind(text),
        Parameter::Bytes(bytes) => query.bind(bytes),
        Parameter::Number(number) => query.bind(number),
    })
}
