//! Recording in the store that an agent is used, so that no process deletes it as unused.
//!
//! Only a manager that deletes unused agents creates usage rows. Every process keeps an existing row
//! up to date, so a store without such a manager sees no write for this.

use mcpkeep_core::{Result, Timestamp};

use super::{AgentState, Agents};
use crate::db::UsageRow;

/// What this process knows of an agent's usage row.
#[derive(Default)]
pub(crate) struct Usage {
    /// Use up to this time needs no write. `None` if the row has to be read again.
    pub covered_until: Option<Timestamp>,
    used_in_last_sweep: bool,
    /// It was used, and the store has not been told yet.
    unrecorded: bool,
}

impl Usage {
    pub fn is_recent(&self) -> bool {
        self.used_in_last_sweep || self.unrecorded
    }
}

/// Updates the usage row of each agent that was used since the last call.
pub(crate) async fn record_all(agents: &Agents) {
    let mut store_answers = true;
    for agent in agents.all_in_memory() {
        let is_unrecorded = {
            let mut usage = agent.usage.lock();
            usage.used_in_last_sweep = agent.context.activity.take_used();
            let is_covered = usage
                .covered_until
                .is_some_and(|end| agent.db().env.now() <= end);
            usage.unrecorded |= usage.used_in_last_sweep && !is_covered;
            usage.unrecorded
        };
        if is_unrecorded && store_answers {
            store_answers = record(&agent).await.is_ok();
        }
    }
}

async fn record(agent: &AgentState) -> Result<()> {
    let (db, key) = (agent.db(), UsageRow::key(agent.tenant(), agent.name()));
    // With no row, all use is covered. This is set before reading, so that it does not overwrite
    // the news of a row that is made meanwhile.
    agent.usage.lock().covered_until = Some(Timestamp::MAX);
    let covering = db.transact(async |tx| match tx.read_intact::<UsageRow>(&key).await? {
        Some(row) if row.covers_until < db.env.now() => {
            let row = UsageRow::used_at(db.env.now(), row.precision);
            tx.put(&key, &row).map(|()| Some(row.covers_until))
        }
        row => Ok(row.map(|row| row.covers_until)),
    });
    let covered_until = covering.await?;
    let mut usage = agent.usage.lock();
    usage.covered_until = covered_until.or(usage.covered_until);
    usage.unrecorded = false;
    Ok(())
}
