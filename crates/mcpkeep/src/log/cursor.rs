//! Whether a reader can go on from an id, and deleting entries in a way that keeps that known.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result, Timestamp, after};
use mcpkeep_store::{Key, Scan, Version};
use serde::{Deserialize, Serialize};

use super::{COMMITS_PER_PAGE, Event, IDS_PER_COMMIT, LogRow, Logged, NoticeEntry, last_id_of};
use crate::records::{Records, Row, Transaction};

/// How long a reader that had read everything can stay away.
const MARK_KEPT_FOR: Duration = Duration::from_secs(365 * 24 * 3600);

/// What is remembered of deleted entries: the last id that was pruned from a log, or the ids of a
/// removed tenant's events.
#[derive(Serialize, Deserialize)]
pub(crate) struct MarkRow {
    first_id: u64,
    last_id: u64,
    prune_at: Timestamp,
}

impl Row for MarkRow {
    const KIND: &'static str = "log-mark";

    fn due_at(&self) -> Option<Timestamp> {
        Some(self.prune_at)
    }
}

/// An empty tenant stands for the events of all tenants.
fn pruned_key<T: Logged>(tenant: &str, agent: &str) -> Key {
    Key::new(MarkRow::KIND, tenant, agent, T::KIND)
}

fn erased_key(commit: Version) -> Key {
    Key::new(MarkRow::KIND, "", "", commit.to_string())
}

/// Fails if entries after this id are gone, or if this store never gave the id out.
pub(super) async fn check<T: Logged>(records: &Records, scope: &Scan, id: u64) -> Result<()> {
    let commit = id / IDS_PER_COMMIT;
    if commit == 0 {
        return Ok(());
    }
    let mark = async |key: Key| {
        let stored = records.get::<MarkRow>(&key).await?;
        Ok::<_, Error>(stored.and_then(|stored| stored.row.ok()))
    };
    let [tenant, agent] = [&scope.tenant, &scope.agent].map(|name| name.as_deref().unwrap_or(""));
    match mark(pruned_key::<T>(tenant, agent)).await? {
        Some(pruned) if id < pruned.last_id => {
            return Err(lost::<T>(id, "later ones are no longer kept"));
        }
        Some(pruned) if id == pruned.last_id => return Ok(()),
        _ => {}
    }
    let next = scope.clone().written_after(commit - 1).limit(1);
    let next = records.page::<LogRow<T>>(&next).await?.pop();
    let is_known = match next.filter(|stored| stored.version == commit) {
        _ if id == last_id_of(commit) => commit <= records.store.head().await?,
        Some(stored) => stored.row.map_or(true, |row| row.ids(commit).contains(&id)),
        None if tenant.is_empty() => {
            let erased = mark(erased_key(commit)).await?;
            erased.is_some_and(|erased| (erased.first_id..=erased.last_id).contains(&id))
        }
        None => false,
    };
    match is_known {
        true => Ok(()),
        false => Err(lost::<T>(
            id,
            "this log has no such id, as after a restore from a backup",
        )),
    }
}

fn lost<T: Logged>(id: u64, why: &str) -> Error {
    let message = format!("{}s cannot be read on from {id}: {why}", T::KIND);
    Error::new(Code::CursorLost, message)
        .with_hint("some may have been missed: read the servers' statuses, and begin again after 0")
}

/// Deletes the events and notices that have been kept long enough.
pub(crate) async fn prune(records: &Records) -> Result<()> {
    while prune_page::<Event>(records).await? {}
    while prune_page::<NoticeEntry>(records).await? {}
    Ok(())
}

/// False if nothing is due, or if another process is at the same work.
async fn prune_page<T: Logged>(records: &Records) -> Result<bool> {
    let now = records.clock.now();
    let due = Scan::kind(T::KIND).due_by(now).limit(COMMITS_PER_PAGE);
    let (mut transaction, mut last_ids) = (records.transaction(), BTreeMap::new());
    for stored in records.page::<LogRow<T>>(&due).await? {
        transaction.rely_on(&stored);
        transaction.delete(&stored.key);
        let commit = stored.version;
        let last_id = stored
            .row
            .map_or(last_id_of(commit), |row| row.ids(commit).end - 1);
        let own_log = pruned_key::<T>(&stored.key.tenant, &stored.key.agent);
        let all_tenants = (T::KIND == Event::KIND).then(|| pruned_key::<T>("", ""));
        for key in all_tenants.into_iter().chain([own_log]) {
            let highest: &mut u64 = last_ids.entry(key).or_default();
            *highest = last_id.max(*highest);
        }
    }
    for (key, &last_id) in &last_ids {
        let earlier = transaction.read_whole::<MarkRow>(key).await?;
        let mark = MarkRow {
            first_id: 0,
            last_id: earlier.map_or(last_id, |earlier| earlier.last_id.max(last_id)),
            prune_at: after(now, MARK_KEPT_FOR),
        };
        transaction.put(key, &mark)?;
    }
    Ok(!last_ids.is_empty() && transaction.commit().await?)
}

/// Deletes some of a removed tenant's events. False if there are none. Their ids are remembered
/// without the tenant's name, since a reader of all tenants' events may have stopped at one.
pub(crate) async fn erase_events(
    records: &Records,
    transaction: &mut Transaction<'_>,
    tenant: &str,
    limit: usize,
) -> Result<bool> {
    let events = Scan::kind(Event::KIND).tenant(tenant).limit(limit);
    let rows = records.page::<LogRow<Event>>(&events).await?;
    for stored in &rows {
        transaction.rely_on(stored);
        transaction.delete(&stored.key);
        if let Ok(row) = &stored.row {
            let ids = row.ids(stored.version);
            let mark = MarkRow {
                first_id: ids.start,
                last_id: ids.end - 1,
                prune_at: row.prune_at,
            };
            transaction.put(&erased_key(stored.version), &mark)?;
        }
    }
    Ok(!rows.is_empty())
}
