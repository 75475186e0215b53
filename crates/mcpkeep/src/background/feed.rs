//! Following the store's change feed, which is how a process learns what others have written.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{TryStreamExt, stream};
use mcpkeep_core::{Code, Result, ServerName, TenantSettings};
use mcpkeep_store::{Change, Changes, Key, Version};

use crate::agents::Agents;
use crate::auth::{AccountRow, CallbackPort, GrantRow};
use crate::db::log::Logged;
use crate::db::{Row, ServerRow, UsageRow};
use crate::events::Event;

const LONG_POLL: Duration = Duration::from_secs(30);
const TENANTS_AT_ONCE: usize = 32;
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// The cursor moves only past changes that were applied, so a store failure loses none.
pub(super) async fn follow(agents: Arc<Agents>) {
    let (db, mut is_down) = (&agents.services.db, false);
    loop {
        let cursor = *db.feed.applied.borrow();
        // During an outage it does not wait for changes, so that the end is seen even if there are none.
        let wait = if is_down { Duration::ZERO } else { LONG_POLL };
        let page = tokio::select! {
            biased;
            page = db.store.changes(cursor, wait) => page,
            () = db.feed.read_now.notified() => db.store.changes(cursor, Duration::ZERO).await,
        };
        match async { apply(&agents, page?).await }.await {
            Ok(cursor) => {
                db.feed.applied.send_replace(cursor);
                if std::mem::take(&mut is_down) {
                    tracing::warn!("the store answers again");
                }
            }
            Err(error) => {
                if error.code() == Code::StoreUnavailable && !is_down {
                    is_down = true;
                    tracing::warn!(%error, "the store is down, so writes and refreshes fail");
                }
                tracing::debug!(%error, "changes from other processes are delayed");
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        }
    }
}

/// Returns the cursor after this page.
async fn apply(agents: &Agents, page: Changes) -> Result<Version> {
    for follower in agents.services.db.feed.followers() {
        follower.follow(&page).await?;
    }
    match page {
        Changes::Since { changes, cursor } => {
            reload_changed(agents, changes).await.map(|()| cursor)
        }
        Changes::Missed { cursor } => reload_everything(agents).await.map(|()| cursor),
    }
}

async fn reload_changed(agents: &Agents, changes: Vec<Change>) -> Result<()> {
    let mut by_tenant = BTreeMap::<String, BTreeMap<Key, Version>>::new();
    for Change { key, version } in changes {
        let latest = by_tenant.entry(key.tenant.clone()).or_default();
        latest.insert(key, version);
    }
    let tenants: Vec<_> = by_tenant.into_values().map(Ok).collect();
    let reload = |latest| reload_tenant(agents, latest);
    (stream::iter(tenants).try_for_each_concurrent(TENANTS_AT_ONCE, reload)).await
}

async fn reload_tenant(agents: &Agents, latest: BTreeMap<Key, Version>) -> Result<()> {
    // Servers come first, so that one that was removed does not react to the end of its account.
    for (key, version) in &latest {
        if key.kind == ServerRow::KIND
            && let (Some(agent), Ok(name)) = (agents.in_memory(key), ServerName::new(&key.name))
        {
            agent.reload(&name, Some(*version)).await?;
        }
    }
    let services = &agents.services;
    for key in latest.keys() {
        match key.kind.as_str() {
            AccountRow::KIND => services.accounts.row_changed(key).await?,
            GrantRow::KIND => services.accounts.grant_changed(key),
            CallbackPort::KIND => drop(services.accounts.port.reload().await?),
            Event::KIND => services.events.announce(Some(&key.tenant)),
            TenantSettings::KIND => agents.reload_tenant(&key.tenant).await?,
            UsageRow::KIND => {
                if let Some(agent) = agents.in_memory(key) {
                    agent.usage.lock().covered_until = None;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

async fn reload_everything(agents: &Agents) -> Result<()> {
    let services = &agents.services;
    services.events.announce(None);
    services.tenants.retain(|_| false);
    services.accounts.port.reload().await?;
    for agent in agents.all_in_memory() {
        agent.usage.lock().covered_until = None;
        agent.reload_all().await?;
    }
    services.accounts.listener.sign_ins_changed();
    Ok(())
}
