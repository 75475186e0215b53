//! Deleting the agents that no process has used for a time.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Result, ServerName, Timestamp};
use mcpkeep_store::{Key, Scan};

use crate::agents::edit::{AgentEdit, Edited, UnusedGrant};
use crate::agents::{AgentHandle, Agents};
use crate::db::{AgentRow, Db, Row, ServerRow, UsageRow};

const MAX_PRECISION: Duration = Duration::from_secs(3600);
const LEASE: &str = "delete-unused-agents";

/// How often use is recorded, and how often unused agents are looked for.
pub(super) fn precision(unused_for: Duration) -> Duration {
    (unused_for / 10).min(MAX_PRECISION)
}

pub(super) async fn delete(agents: Arc<Agents>, unused_for: Duration) {
    loop {
        // Waiting first keeps start-up from reading every agent.
        tokio::time::sleep(precision(unused_for)).await;
        if let Err(error) = delete_once(&agents, unused_for).await {
            tracing::debug!(%error, "unused agents are left for later");
        }
    }
}

async fn delete_once(agents: &Agents, unused_for: Duration) -> Result<()> {
    let (db, precision) = (&agents.services.db, precision(unused_for));
    // The lease is left to expire, so that only one replica does this in each interval.
    if db
        .store
        .acquire(LEASE, &db.env.process_id, precision)
        .await?
        .is_none()
    {
        return Ok(());
    }
    add_missing_usage_rows(db, precision).await?;
    let Ok(unused_since) = db.env.now().checked_sub(unused_for) else {
        return Ok(());
    };
    for record in db
        .store
        .scan(&Scan::kind(UsageRow::KIND).due_by(unused_since))
        .await?
    {
        delete_if_unused(
            &agents.get(&record.key.tenant, &record.key.agent),
            unused_since,
        )
        .await?;
    }
    Ok(())
}

async fn add_missing_usage_rows(db: &Db, precision: Duration) -> Result<()> {
    let mut past = ServerRow::past_agent("", "");
    loop {
        let next = Scan::kind(ServerRow::KIND).after(past).limit(1);
        let Some(server) = db.store.scan(&next).await?.pop() else {
            return Ok(());
        };
        let Key { tenant, agent, .. } = &server.key;
        let key = UsageRow::key(tenant, agent);
        let adding = db.transact(async |tx| {
            let is_missing = tx.read_intact::<UsageRow>(&key).await?.is_none();
            match is_missing && tx.read::<ServerRow>(&server.key).await?.is_some() {
                true => tx.put(&key, &UsageRow::used_at(db.env.now(), precision)),
                false => Ok(()),
            }
        });
        adding.await?;
        past = ServerRow::past_agent(tenant, agent);
    }
}

async fn delete_if_unused(agent: &AgentHandle, unused_since: Timestamp) -> Result<()> {
    let (tenant, name) = (agent.tenant(), agent.name());
    let (usage_key, agent_key) = (UsageRow::key(tenant, name), AgentRow::key(tenant, name));
    let deleting = agent.db().transact(async |tx| {
        let usage = tx.read::<UsageRow>(&usage_key).await?;
        let Some(usage) = usage.filter(|usage| {
            !usage
                .row
                .as_ref()
                .is_ok_and(|row| row.covers_until > unused_since)
        }) else {
            return Ok(Edited::default());
        };
        let servers = agent
            .db()
            .all::<ServerRow>(ServerRow::of_agent(tenant, name))
            .await?;
        tx.delete(&usage_key);
        // A server that was written after the usage row shows use that a process did not live to
        // record. Without its row, the agent's time starts again.
        if usage.row.is_err() || servers.iter().any(|server| server.version > usage.version) {
            return Ok(Edited::default());
        }
        tx.read::<AgentRow>(&agent_key).await?;
        tx.delete(&agent_key);
        let mut edit = AgentEdit::new(agent, tx, UnusedGrant::Keep);
        for server in &servers {
            edit.delete(&ServerName::new(&server.key.name)?, server, None)?;
        }
        edit.finish().await
    });
    deleting.await?.reload(agent).await.map(drop)
}
