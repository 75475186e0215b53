//! Turning a scan into a query that seeks in an index.

use std::cmp::Ordering;

use super::number;
use crate::{Key, Record, Scan};

/// A key, and the length of its secret. Neither database reads the secret for that.
pub(crate) const SIZE_COLUMNS: &str =
    "r.kind, r.tenant, r.agent, r.name, CAST(coalesce(length(r.secret), 0) AS BIGINT)";
const KEY_COLUMNS: [&str; 4] = ["kind", "tenant", "agent", "name"];

/// The index that serves a scan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Index {
    Tag,
    Due,
    AgentLog,
    WholeLog,
    Key,
    Agent,
    Name,
}

impl Index {
    pub(crate) fn of(scan: &Scan) -> Self {
        let (by_tenant, by_agent) = (scan.tenant.is_some(), scan.agent.is_some());
        match scan.written_after {
            _ if scan.tagged.is_some() => Self::Tag,
            _ if scan.due_by.is_some() => Self::Due,
            Some(_) if by_tenant && by_agent => Self::AgentLog,
            Some(_) => Self::WholeLog,
            None if by_tenant => Self::Key,
            None if by_agent => Self::Agent,
            None if scan.name_prefix.is_some() => Self::Name,
            None => Self::Key,
        }
    }
}

pub(crate) enum Parameter<'a> {
    Text(&'a str),
    Bytes(Vec<u8>),
    Number(i64),
}

/// A query on the records as `r` and, for [`Index::Tag`], their tags as `t`.
pub(crate) struct Select<'a> {
    pub text: String,
    pub parameters: Vec<Parameter<'a>>,
    scan: &'a Scan,
    /// The table whose copy of the key is in the index.
    keys: &'static str,
}

impl<'a> Select<'a> {
    /// Appends the scan's conditions to `start`, which ends in a `WHERE` clause. Keys have the SQL
    /// type `key_type`.
    pub(crate) fn new(start: String, scan: &'a Scan, key_type: &str) -> Self {
        let keys = if scan.tagged.is_some() { "t" } else { "r" };
        let mut select = Self {
            text: start,
            parameters: Vec::new(),
            scan,
            keys,
        };
        let fixed = [Some(&scan.kind), scan.tenant.as_ref(), scan.agent.as_ref()];
        for (column, part) in KEY_COLUMNS.iter().zip(fixed) {
            if let Some(part) = part {
                select.and(&format!("{keys}.{column} ="), [Parameter::Text(part)]);
            }
        }
        if let Some(tag) = &scan.tagged {
            select.and("t.tag =", [Parameter::Text(tag)]);
        }
        if let Some(due) = scan.due_by {
            select.and(
                "r.due_second IS NOT NULL AND (r.due_second, r.due_nanosecond) <=",
                [due.as_second(), due.subsec_nanosecond().into()].map(Parameter::Number),
            );
        }
        // Of two lower bounds on the name, SQLite seeks to the first.
        if let Some(after) = &scan.after {
            select.after(&fixed, after);
        }
        if let Some(prefix) = &scan.name_prefix {
            select.and(&format!("{keys}.name >="), [Parameter::Text(prefix)]);
            // No UTF-8 text has the byte 0xff, so this sorts after every name with the prefix.
            let end = select.bind(Parameter::Bytes([prefix.as_bytes(), &[0xff]].concat()));
            select.text += &format!(" AND {keys}.name < CAST({end} AS {key_type})");
        }
        if let Some(version) = scan.written_after {
            select.and("r.version >", [Parameter::Number(number(version))]);
        }
        select
    }

    /// Ends the query with the scan's order.
    pub(crate) fn first(mut self, rows: usize) -> Self {
        let log = self.scan.written_after.map_or("", |_| "r.version, ");
        let (keys, rows) = (self.keys, self.bind(Parameter::Number(number(rows))));
        self.text +=
            &format!(" ORDER BY {log}{keys}.tenant, {keys}.agent, {keys}.name LIMIT {rows}");
        self
    }

    /// Adds the condition for paging. The parts of the key that the scan fixes are compared in
    /// Rust, so that the database can seek on the rest.
    fn after(&mut self, fixed: &[Option<&String>], after: &'a Key) {
        let (keys, after) = (self.keys, after.parts());
        let mut settled = 0;
        for (fixed, part) in fixed.iter().map_while(|fixed| *fixed).zip(after) {
            match fixed.as_str().cmp(part) {
                Ordering::Greater => return,
                Ordering::Equal => settled += 1,
                // A literal would fold away the condition that a partial index depends on.
                Ordering::Less => return self.and("0 =", [Parameter::Number(1)]),
            }
        }
        if let [_, None, Some(_)] = fixed {
            // The index by agent has its columns in another order, so it needs a bound of its own.
            self.and(&format!("{keys}.tenant >="), [Parameter::Text(after[1])]);
        }
        let columns = KEY_COLUMNS[settled..].join(&format!(", {keys}."));
        let rest = after.into_iter().skip(settled).map(Parameter::Text);
        self.and(&format!("({keys}.{columns}) >"), rest);
    }

    fn and(&mut self, comparison: &str, values: impl IntoIterator<Item = Parameter<'a>>) {
        let places: Vec<_> = values.into_iter().map(|value| self.bind(value)).collect();
        self.text += &format!(" AND {comparison} ({})", places.join(", "));
    }

    fn bind(&mut self, value: Parameter<'a>) -> String {
        self.parameters.push(value);
        format!("${}", self.parameters.len())
    }
}

/// Fills a page of the scan. `first(n)` reads its first `n` rows, with `None` for a damaged key.
pub(crate) async fn full_page<E, F: Future<Output = Result<Vec<Option<Record>>, E>>>(
    scan: &Scan,
    first: impl Fn(usize) -> F,
) -> Result<Vec<Record>, E> {
    let wanted = scan.limit.unwrap_or(usize::MAX);
    let mut limit = wanted;
    loop {
        let rows = first(limit).await?;
        let is_all = rows.len() < limit;
        let records: Vec<_> = rows.into_iter().flatten().take(wanted).collect();
        if records.len() == wanted || is_all {
            return Ok(records);
        }
        // Rows with damaged keys took up room, and a short page would read as the last one.
        limit = limit.saturating_mul(2);
    }
}
