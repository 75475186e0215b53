//! The two logs: events tell people what happened, and notices tell the model what changed.
//!
//! A commit adds at most one row to each, which is never rewritten. So the store's own order of
//! commits numbers the entries, and a reader with a cursor can neither miss nor repeat one. If a
//! restore or pruning has taken entries away, the reader is told.

mod cursor;
mod events;
mod notices;
mod sign_ins;

use std::ops::Range;
use std::time::Duration;

use mcpkeep_core::{Result, Timestamp};
use mcpkeep_store::{Key, Scan, Version};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::cursor::{MarkRow, erase_events, prune};
pub use self::events::{Event, EventKind};
pub(crate) use self::events::{EventQueue, read_events};
pub use self::notices::{Notice, NoticeKind};
pub(crate) use self::notices::{NoticeEntry, read_notices};
pub(crate) use self::sign_ins::{account_changed, needs_token};
use crate::records::{Records, Row};

/// An entry's id is its commit's number times this, plus its row's offset and its place in the row.
const IDS_PER_COMMIT: u64 = 1 << 16;
const COMMITS_PER_PAGE: usize = 500;

pub(crate) trait Logged: Serialize + DeserializeOwned + Send {
    const KIND: &'static str;
    const KEPT_FOR: Duration;
}

/// The entries of one commit.
#[derive(Serialize, Deserialize)]
pub(crate) struct LogRow<T> {
    entries: Vec<T>,
    /// Random. A restored store gives out its commit numbers again, and this tells the ids apart.
    #[serde(default)]
    offset: u64,
    prune_at: Timestamp,
}

impl<T: Logged> LogRow<T> {
    pub fn new(entries: Vec<T>, now: Timestamp, random: u64) -> Self {
        // Offset 0 is that of version 0.1.0's rows, and the last id is for `last_id_of`.
        let room = (IDS_PER_COMMIT - 1).saturating_sub(entries.len() as u64);
        Self {
            entries,
            offset: 1 + random % room.max(1),
            prune_at: mcpkeep_core::after(now, T::KEPT_FOR),
        }
    }

    fn ids(&self, commit: Version) -> Range<u64> {
        let first = commit * IDS_PER_COMMIT + self.offset;
        first..first + self.entries.len() as u64
    }

    pub fn key(tenant: &str, agent: &str, unique: String) -> Key {
        Key::new(T::KIND, tenant, agent, unique)
    }
}

impl<T: Logged> Row for LogRow<T> {
    const KIND: &'static str = T::KIND;

    fn due_at(&self) -> Option<Timestamp> {
        Some(self.prune_at)
    }
}

/// The id that every entry of later commits is above.
pub(crate) fn last_id_of(commit: u64) -> u64 {
    commit.saturating_add(1).saturating_mul(IDS_PER_COMMIT) - 1
}

/// The entries above `after` that are wanted, with their ids: at least one unless there are none.
async fn read<T: Logged>(
    records: &Records,
    scope: Scan,
    after: u64,
    wanted: impl Fn(&T) -> bool,
) -> Result<Vec<(u64, T)>> {
    let mut commit = (after / IDS_PER_COMMIT).saturating_sub(1);
    loop {
        let rows = records
            .page::<LogRow<T>>(&scope.clone().written_after(commit).limit(COMMITS_PER_PAGE))
            .await?;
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
            cursor::check::<T>(records, &scope, after).await?;
            return Ok(found);
        }
    }
}

/// Serialises a time to the second, as statuses do.
fn to_the_second<S: serde::Serializer>(at: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{at:.0}"))
}
