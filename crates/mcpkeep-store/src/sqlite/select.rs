//! Turning a scan into a query that seeks in an index.

use std::cmp::Ordering;

use sqlx::{QueryBuilder, Sqlite, SqlitePool};

use super::fault::Outcome;
use super::row::{self, RECORD_COLUMNS, number};
use crate::{Key, Record, Scan};

const KEY_COLUMNS: [&str; 4] = ["kind", "tenant", "agent", "name"];

type Sql = QueryBuilder<Sqlite>;

pub(super) async fn get(pool: &SqlitePool, key: &Key) -> Outcome<Option<Record>> {
    let mut sql = Sql::new(format!("SELECT {RECORD_COLUMNS} FROM records r WHERE 1"));
    for (column, part) in KEY_COLUMNS.iter().zip(parts(key)) {
        sql.push(format_args!(" AND {column} = ")).push_bind(part);
    }
    let found = sql.build().fetch_optional(pool).await?;
    Ok(found.as_ref().and_then(row::record))
}

pub(super) async fn scan(pool: &SqlitePool, scan: &Scan) -> Outcome<Vec<Record>> {
    let wanted = scan.limit.unwrap_or(usize::MAX);
    let mut limit = wanted;
    loop {
        let mut sql = Sql::new("");
        push_select(&mut sql, scan, limit);
        let rows = sql.build().fetch_all(pool).await?;
        let records: Vec<_> = rows.iter().filter_map(row::record).take(wanted).collect();
        if records.len() == wanted || rows.len() < limit {
            return Ok(records);
        }
        // Rows with damaged keys took up room, and a short page would read as the last one.
        limit = limit.saturating_mul(2);
    }
}

/// The index is named, since without statistics the planner may prefer one that saves a sort.
pub(super) fn push_select(sql: &mut Sql, scan: &Scan, limit: usize) {
    let (source, keys) = match scan {
        Scan {
            tagged: Some(_), ..
        } => (
            "tagged t INDEXED BY tagged_by_tag CROSS JOIN records r INDEXED BY records_by_key
             USING (kind, tenant, agent, name)",
            "t",
        ),
        Scan {
            due_by: Some(_), ..
        } => ("records r INDEXED BY records_by_due", "r"),
        Scan {
            written_after: Some(_),
            tenant: Some(_),
            agent: Some(_),
            ..
        } => ("records r INDEXED BY agent_log", "r"),
        Scan {
            written_after: Some(_),
            ..
        } => ("records r INDEXED BY whole_log", "r"),
        Scan {
            tenant: Some(_), ..
        } => ("records r INDEXED BY records_by_key", "r"),
        Scan { agent: Some(_), .. } => ("records r INDEXED BY records_by_agent", "r"),
        Scan {
            name_prefix: Some(_),
            ..
        } => ("records r INDEXED BY records_by_name", "r"),
        _ => ("records r INDEXED BY records_by_key", "r"),
    };
    sql.push(format_args!(
        "SELECT {RECORD_COLUMNS} FROM {source} WHERE 1"
    ));
    let fixed = [Some(&scan.kind), scan.tenant.as_ref(), scan.agent.as_ref()];
    for (column, part) in KEY_COLUMNS.iter().zip(fixed) {
        if let Some(part) = part {
            sql.push(format_args!(" AND {keys}.{column} = "));
            sql.push_bind(part);
        }
    }
    if let Some(tag) = &scan.tagged {
        sql.push(" AND t.tag = ").push_bind(tag);
    }
    if let Some(due) = scan.due_by {
        sql.push(" AND r.due_second IS NOT NULL AND (r.due_second, r.due_nanosecond) <= (");
        sql.push_bind(due.as_second()).push(", ");
        sql.push_bind(due.subsec_nanosecond()).push(")");
    }
    // Of two lower bounds on the name, the planner seeks to the first.
    if let Some(after) = &scan.after {
        push_after(sql, keys, &fixed, after);
    }
    if let Some(prefix) = &scan.name_prefix {
        // No UTF-8 text has this byte, so it sorts after every way to go on.
        let end = [prefix.as_bytes(), &[0xff]].concat();
        sql.push(format_args!(" AND {keys}.name >= "))
            .push_bind(prefix);
        sql.push(format_args!(" AND {keys}.name < CAST("));
        sql.push_bind(end).push(" AS TEXT)");
    }
    match scan.written_after {
        Some(version) => sql
            .push(" AND r.version > ")
            .push_bind(number(version))
            .push(" ORDER BY r.version,"),
        None => sql.push(" ORDER BY"),
    };
    sql.push(format_args!(
        " {keys}.tenant, {keys}.agent, {keys}.name LIMIT "
    ));
    sql.push_bind(number(limit));
}

/// Compares the parts that the scan fixes here, so that SQLite can seek on the rest.
fn push_after(sql: &mut Sql, keys: &str, fixed: &[Option<&String>], after: &Key) {
    let after = parts(after);
    let mut settled = 0;
    for (fixed, part) in fixed.iter().map_while(|fixed| *fixed).zip(after) {
        match fixed.cmp(part) {
            Ordering::Greater => return,
            Ordering::Equal => settled += 1,
            Ordering::Less => {
                // A literal would fold away the condition that the partial index depends on.
                sql.push(" AND ").push_bind(false);
                return;
            }
        }
    }
    if let [_, None, Some(_)] = fixed {
        // The index by agent has its columns in another order, so it needs a bound of its own.
        sql.push(format_args!(" AND {keys}.tenant >= "));
        sql.push_bind(after[1]);
    }
    let columns = KEY_COLUMNS[settled..].join(&format!(", {keys}."));
    sql.push(format_args!(" AND ({keys}.{columns}) > ("));
    let mut values = sql.separated(", ");
    for part in &after[settled..] {
        values.push_bind(*part);
    }
    sql.push(")");
}

fn parts(key: &Key) -> [&String; 4] {
    [&key.kind, &key.tenant, &key.agent, &key.name]
}
