//! Whether a reader can go on from an id, and deleting entries in a way that keeps that known.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result, Timestamp, after};
use mcpkeep_store::{Key, Scan, Version};
use serde::{Deserialize, Serialize};

use super::log::{COMMITS_PER_PAGE, IDS_PER_COMMIT, LogRow, Logged, last_id_of};
use super::{Db, Row, Transaction};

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
pub(super) async fn check<T: Logged>(db: &Db, scope: &Scan, id: u64) -> Result<()> {
    let commit = id / IDS_PER_COMMIT;
    if commit == 0 {
        return Ok(());
    }
    let [tenant, agent] = [&scope.tenant, &scope.agent].map(|name| name.as_deref().unwrap_or(""));
    match db
        .get_intact::<MarkRow>(&pruned_key::<T>(tenant, agent))
        .await?
    {
        Some(pruned) if id < pruned.last_id => {
            return Err(lost::<T>(id, "later ones are no longer kept"));
        }
        Some(pruned) if id == pruned.last_id => return Ok(()),
        _ => {}
    }
    let next = scope.clone().written_after(commit - 1).limit(1);
    let next = db.page::<LogRow<T>>(&next).await?.pop();
    let is_known = match next.filter(|stored| stored.version == commit) {
        _ if id == last_id_of(commit) => commit <= db.store.head().await?,
        Some(stored) => stored.row.map_or(true, |row| row.ids(commit).contains(&id)),
        None if tenant.is_empty() => {
            let erased = db.get_intact::<MarkRow>(&erased_key(commit)).await?;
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

/// Deletes the entries that have been kept long enough.
pub(crate) async fn prune<T: Logged>(db: &Db) -> Result<()> {
    while db.transact(async |tx| prune_page::<T>(tx).await).await? {}
    Ok(())
}

/// False if nothing is due.
async fn prune_page<T: Logged>(tx: &mut Transaction) -> Result<bool> {
    let (now, mut last_ids) = (tx.db.env.now(), BTreeMap::new());
    let due = Scan::kind(T::KIND).due_by(now).limit(COMMITS_PER_PAGE);
    for stored in tx.db.page::<LogRow<T>>(&due).await? {
        tx.depend_on(&stored);
        tx.delete(&stored.key);
        let ids = stored.row.map(|row| row.ids(stored.version));
        let last_id = ids.map_or(last_id_of(stored.version), |ids| ids.end - 1);
        let own_log = pruned_key::<T>(&stored.key.tenant, &stored.key.agent);
        let all_tenants = T::SPANS_TENANTS.then(|| pruned_key::<T>("", ""));
        for key in all_tenants.into_iter().chain([own_log]) {
            let highest: &mut u64 = last_ids.entry(key).or_default();
            *highest = last_id.max(*highest);
        }
    }
    for (key, &last_id) in &last_ids {
        let earlier = tx.read_intact::<MarkRow>(key).await?;
        let mark = MarkRow {
            first_id: 0,
            last_id: earlier.map_or(last_id, |earlier| earlier.last_id.max(last_id)),
            prune_at: after(now, MARK_KEPT_FOR),
        };
        tx.put(key, &mark)?;
    }
    Ok(!last_ids.is_empty())
}

/// Deletes some of a removed tenant's entries. False if there are none. Their ids are remembered
/// without the tenant's name, since a reader of all tenants' entries may have stopped at one.
pub(crate) async fn erase<T: Logged>(
    tx: &mut Transaction,
    tenant: &str,
    limit: usize,
) -> Result<bool> {
    let log = Scan::kind(T::KIND).tenant(tenant).limit(limit);
    let rows = tx.db.page::<LogRow<T>>(&log).await?;
    for stored in &rows {
        tx.depend_on(stored);
        tx.delete(&stored.key);
        if let Ok(row) = &stored.row {
            let ids = row.ids(stored.version);
            let mark = MarkRow {
                first_id: ids.start,
                last_id: ids.end - 1,
                prune_at: row.prune_at,
            };
            tx.put(&erased_key(stored.version), &mark)?;
        }
    }
    Ok(!rows.is_empty())
}
