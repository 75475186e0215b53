//! Deleting the agents that no process has used for a time.
//!
//! Only a manager that deletes agents gives each a usage row. Every process keeps an existing row up
//! to date, so use by any of them counts, and a store without such a manager sees no write for it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use mcpkeep_core::{Result, ServerName, Timestamp, after};
use mcpkeep_store::{Key, Scan};
use serde::{Deserialize, Serialize};

use super::Presence;
use crate::agent::AgentRow;
use crate::records::{Row, ServerRow};
use crate::roster::Roster;
use crate::roster_edit::{RosterEdit, UnusedGrant};
use crate::shared::Shared;

const COARSEST_PRECISION: Duration = Duration::from_secs(3600);
const LEASE: &str = "delete-unused-agents";

#[derive(Serialize, Deserialize)]
pub(crate) struct UsageRow {
    /// Use up to this time needs no write.
    covers_until: Timestamp,
    /// How far ahead a write sets that time.
    precision: Duration,
}

impl Row for UsageRow {
    const KIND: &'static str = "usage";

    fn due_at(&self) -> Option<Timestamp> {
        Some(self.covers_until)
    }
}

impl UsageRow {
    fn key(tenant: &str, agent: &str) -> Key {
        Key::new(Self::KIND, tenant, agent, "")
    }

    fn used_now(shared: &Shared, precision: Duration) -> Self {
        Self {
            covers_until: after(shared.now(), precision),
            precision,
        }
    }
}

/// What this process knows of an agent's usage row.
#[derive(Default)]
pub(super) struct Stamp {
    /// Use up to this time is covered. Without a row, all use is.
    covers_until: Option<Timestamp>,
    /// It was visited before the last sweep, but since the one before.
    just_visited: bool,
    /// It was visited, and the store could not be told.
    owed: bool,
}

impl Stamp {
    pub fn is_fresh(&self) -> bool {
        self.just_visited || self.owed
    }
}

impl Presence {
    /// The usage row was made, written or deleted.
    pub fn forget_stamp(&self) {
        self.stamp.lock().covers_until = None;
    }
}

pub(super) fn precision(unused_for: Duration) -> Duration {
    (unused_for / 10).min(COARSEST_PRECISION)
}

/// Tells the store of each agent that was visited since the last time, if it keeps track.
pub(crate) async fn record_all_use(shared: &Shared) {
    let mut store_answers = true;
    for roster in shared.loaded_rosters() {
        let presence = &roster.presence;
        let is_owed = {
            let mut stamp = presence.stamp.lock();
            stamp.just_visited = presence.visited.swap(false, Ordering::Relaxed);
            let is_covered = stamp.covers_until.is_some_and(|end| shared.now() <= end);
            stamp.owed |= stamp.just_visited && !is_covered;
            stamp.owed
        };
        if is_owed && store_answers {
            store_answers = record_use(&roster).await.is_ok();
        }
    }
}

async fn record_use(roster: &Roster) -> Result<()> {
    let (shared, stamp) = (&roster.shared, &roster.presence.stamp);
    let key = UsageRow::key(&roster.tenant, &roster.agent);
    let mut transaction = shared.records.transaction();
    // Set before reading, so that news of a row that is made meanwhile is not overwritten.
    stamp.lock().covers_until = Some(Timestamp::MAX);
    while let Some(mut row) = transaction.read_whole::<UsageRow>(&key).await? {
        if row.covers_until < shared.now() {
            row = UsageRow::used_now(shared, row.precision);
            transaction.put(&key, &row)?;
        }
        if transaction.commit().await? {
            stamp.lock().covers_until = Some(row.covers_until);
            break;
        }
    }
    stamp.lock().owed = false;
    Ok(())
}

/// Runs for as long as the manager does.
pub(crate) async fn delete_unused_agents(shared: Arc<Shared>, unused_for: Duration) {
    let interval = precision(unused_for);
    loop {
        // Waiting first keeps start-up from reading every agent.
        tokio::time::sleep(interval).await;
        if let Err(error) = take_a_turn(&shared, unused_for).await {
            tracing::debug!(%error, "unused agents are left for later");
        }
    }
}

async fn take_a_turn(shared: &Arc<Shared>, unused_for: Duration) -> Result<()> {
    let (store, precision) = (&shared.records.store, precision(unused_for));
    // Left to expire, so that the replicas between them make one round in each interval.
    if (store.acquire(LEASE, &shared.process_id, precision).await?).is_none() {
        return Ok(());
    }
    track_every_agent(shared, precision).await?;
    let Ok(unused_since) = shared.now().checked_sub(unused_for) else {
        return Ok(());
    };
    let overdue = Scan::kind(UsageRow::KIND).due_by(unused_since);
    for Key { tenant, agent, .. } in (store.scan(&overdue).await?.into_iter()).map(|row| row.key) {
        delete_if_unused(&Roster::of(shared, &tenant, &agent), unused_since).await?;
    }
    Ok(())
}

async fn track_every_agent(shared: &Shared, precision: Duration) -> Result<()> {
    let mut past = ServerRow::past_agent("", "");
    loop {
        let next = Scan::kind(ServerRow::KIND).after(past).limit(1);
        let Some(server) = shared.records.page::<ServerRow>(&next).await?.pop() else {
            return Ok(());
        };
        let Key { tenant, agent, .. } = &server.key;
        let (key, mut transaction) = (UsageRow::key(tenant, agent), shared.records.transaction());
        if transaction.read_whole::<UsageRow>(&key).await?.is_none() {
            // If the server has changed or gone meanwhile, the next round looks again.
            transaction.rely_on(&server);
            transaction.put(&key, &UsageRow::used_now(shared, precision))?;
            transaction.commit().await?;
        }
        past = ServerRow::past_agent(tenant, agent);
    }
}

async fn delete_if_unused(roster: &Arc<Roster>, unused_since: Timestamp) -> Result<()> {
    let Roster { tenant, agent, .. } = &**roster;
    let (shared, key) = (&roster.shared, UsageRow::key(tenant, agent));
    let mut edit = RosterEdit::new(roster, UnusedGrant::Keep);
    loop {
        let Some(usage) = edit.transaction.read::<UsageRow>(&key).await? else {
            return Ok(());
        };
        let row = usage.row.as_ref().ok();
        if row.is_some_and(|row| row.covers_until > unused_since) {
            return Ok(());
        }
        let servers = Scan::kind(ServerRow::KIND).tenant(tenant).agent(agent);
        let servers = shared.records.all::<ServerRow>(servers).await?;
        edit.transaction.delete(&key);
        // A later write is use that a process did not live to record. Its time starts anew.
        if row.is_some() && servers.iter().all(|server| server.version <= usage.version) {
            let guard = AgentRow::key(tenant, agent);
            edit.transaction.read::<AgentRow>(&guard).await?;
            edit.transaction.delete(&guard);
            for server in &servers {
                edit.transaction.rely_on(server);
                edit.delete(&ServerName::new(&server.key.name)?, server);
            }
        }
        if edit.commit().await?.is_some() {
            return Ok(());
        }
    }
}
