//! Append-only logs, which hold events and notices.
//!
//! A commit adds at most one row to a log, and that row is never rewritten. So the store's order of
//! commits numbers the entries, and a reader with a cursor can neither miss nor repeat one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use mcpkeep_core::{Result, Timestamp, after};
use mcpkeep_store::{Scan, Version};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Db, Row, cursor};
use crate::env::Env;

/// An entry's id is its commit's number times this, plus its row's offset and its place in the row.
pub(super) const IDS_PER_COMMIT: u64 = 1 << 16;
pub(super) const COMMITS_PER_PAGE: usize = 500;

/// An entry of a log.
pub(crate) trait Logged: Serialize + DeserializeOwned + Send + Sync {
    const KIND: &'static str;
    const KEPT_FOR: Duration;
    /// Whether the entries of all tenants can be read as one log.
    const SPANS_TENANTS: bool;

    /// What [`read_last`] can find it by. Tags are not encrypted.
    fn tag(&self) -> Option<String> {
        None
    }
}

/// The entries of one commit.
#[derive(Serialize, Deserialize)]
pub(super) struct LogRow<T> {
    entries: Vec<T>,
    /// Random. A restored store gives out its commit numbers again, and this tells the ids apart.
    #[serde(default)]
    offset: u64,
    pub prune_at: Timestamp,
}

impl<T> LogRow<T> {
    pub fn new(entries: Vec<T>, kept_for: Duration, env: &Env) -> Self {
        // Offset 0 is that of version 0.1.0's rows, and the last id is for `last_id_of`.
        let room = (IDS_PER_COMMIT - 1).saturating_sub(entries.len() as u64);
        Self {
            entries,
            offset: 1 + env.random_number() % room.max(1),
            prune_at: after(env.now(), kept_for),
        }
    }

    pub fn ids(&self, commit: Version) -> Range<u64> {
        let first = commit * IDS_PER_COMMIT + self.offset;
        first..first + self.entries.len() as u64
    }
}

impl<T: Logged> Row for LogRow<T> {
    const KIND: &'static str = T::KIND;
}

/// A cursor from which only the entries of later commits are read.
pub(crate) fn last_id_of(commit: Version) -> u64 {
    commit.saturating_add(1).saturating_mul(IDS_PER_COMMIT) - 1
}

/// A page of the wanted entries after an id, with their ids. It is empty only if there are none.
pub(crate) async fn read<T: Logged>(
    db: &Db,
    log: Scan,
    after: u64,
    wanted: impl Fn(&T) -> bool,
) -> Result<Vec<(u64, T)>> {
    let mut commit = (after / IDS_PER_COMMIT).saturating_sub(1);
    loop {
        let page = log.clone().written_after(commit).limit(COMMITS_PER_PAGE);
        let rows = db.page::<LogRow<T>>(&page).await?;
        let is_last = rows.len() < COMMITS_PER_PAGE;
        let mut found = Vec::new();
        for stored in rows {
            commit = stored.version;
            let Ok(row) = stored.row else { continue };
            let numbered = row.ids(commit).zip(row.entries);
            found.extend(numbered.filter(|(id, entry)| *id > after && wanted(entry)));
        }
        if is_last || !found.is_empty() {
            // Afterwards, so that it also sees what was pruned while this was reading.
            cursor::check::<T>(db, &log, after).await?;
            return Ok(found);
        }
    }
}

/// The last `limit` wanted entries, by id. Only rows that have one of the tags are read.
pub(crate) async fn read_last<T: Logged>(
    db: &Db,
    log: Scan,
    tags: &[String],
    limit: usize,
    wanted: impl Fn(&T) -> bool,
) -> Result<BTreeMap<u64, T>> {
    let scans = tagged(db, log, tags).await?;
    let mut found = BTreeMap::new();
    for scan in scans {
        let mut next = Some(scan.limit(COMMITS_PER_PAGE));
        while let Some(scan) = next {
            let rows = db.page::<LogRow<T>>(&scan).await?;
            next = (rows.get(COMMITS_PER_PAGE - 1)).map(|last| scan.after(last.key.clone()));
            for stored in rows {
                let Ok(row) = stored.row else { continue };
                let numbered = row.ids(stored.version).zip(row.entries);
                found.extend(numbered.filter(|(_, entry)| wanted(entry)));
            }
            while found.len() > limit {
                found.pop_first();
            }
        }
    }
    Ok(found)
}

/// Visits the entries of each row that has the tag, in the order of their ids.
pub(crate) async fn for_each<T: Logged>(
    db: &Db,
    log: Scan,
    tag: &str,
    mut visit: impl FnMut(u64, T),
) -> Result<()> {
    for scan in tagged(db, log, &[tag.to_owned()]).await? {
        let mut next = Some(0);
        while let Some(commit) = next {
            let page = scan.clone().written_after(commit).limit(COMMITS_PER_PAGE);
            let rows = db.page::<LogRow<T>>(&page).await?;
            next = rows.get(COMMITS_PER_PAGE - 1).map(|last| last.version);
            for stored in rows {
                let Ok(row) = stored.row else { continue };
                let numbered = row.ids(stored.version).zip(row.entries);
                numbered.for_each(|(id, entry)| visit(id, entry));
            }
        }
    }
    Ok(())
}

/// A scan for each tag. Version 0.1.0 wrote no tags, so a log that still begins with its rows is
/// read whole.
async fn tagged(db: &Db, log: Scan, tags: &[String]) -> Result<Vec<Scan>> {
    let first = log.clone().written_after(0).limit(1);
    let oldest = db.store.scan(&first).await?;
    Ok(match oldest.iter().any(|row| row.value.tags.is_empty()) {
        true => vec![log],
        false => tags.iter().map(|tag| log.clone().tagged(tag)).collect(),
    })
}
