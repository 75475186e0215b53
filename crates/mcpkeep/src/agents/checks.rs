//! Connecting servers on request, and waiting a bounded time for their attempts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep_core::lifecycle::{Demand, Event};
use mcpkeep_core::{Result, Status};
use tokio::time::timeout;

use super::AgentState;
use crate::supervisor::{Supervisor, demand, local};

pub(crate) async fn check(agent: &AgentState, name: &str, wait: Duration) -> Result<Status> {
    agent.catch_up().await;
    let server = agent.get(name).await?;
    if let Some(status) = local::status_elsewhere(&server) {
        return Ok(status);
    }
    connect(&server, wait, false).await;
    demand::unless_stopped(&server, server.status())
}

/// As [`check`], but a server that is ready is probed too.
pub(crate) async fn recheck(agent: &AgentState, name: &str, wait: Duration) -> Result<Status> {
    let server = agent.get(name).await?;
    connect(&server, wait, true).await;
    demand::unless_stopped(&server, server.status())
}

pub(crate) async fn check_all(agent: &AgentState, wait: Duration) -> Result<Vec<Status>> {
    agent.catch_up().await;
    let servers = agent.all().await?;
    let (mut elsewhere, mut connecting) = (BTreeMap::new(), Vec::new());
    for server in &servers {
        match local::status_elsewhere(server) {
            Some(status) => drop(elsewhere.insert(&server.name, status)),
            None => connecting.push(connect(server, wait, false)),
        }
    }
    join_all(connecting).await;
    let statuses = agent.statuses().await?.into_iter();
    Ok(statuses
        .map(|own| elsewhere.remove(&own.name).unwrap_or(own))
        .collect())
}

/// Keeps all servers connected, and says whether their first attempts ended in time.
pub(crate) async fn wait_settled(agent: &AgentState, wait: Duration) -> Result<bool> {
    agent.catch_up().await;
    let servers = agent.keep_connected().await?;
    if wait.is_zero() {
        // Even a timer of zero would let every attempt that has just begun run before the caller.
        tokio::task::consume_budget().await;
        return Ok(servers.iter().all(|server| server.is_settled()));
    }
    let settling = join_all(servers.iter().map(|server| server.settled()));
    Ok(timeout(wait, settling).await.is_ok())
}

async fn connect(server: &Arc<Supervisor>, wait: Duration, probe: bool) {
    let checking = async {
        // Not every server announces a change, and a status has to show what a pin withholds.
        if probe || !wait.is_zero() && server.is_pinned() {
            demand::probe(server).await;
        }
        // Whoever does not wait only wants the lists, and a lazy server need not run for those.
        let only_lists = wait.is_zero() && server.is_lazy();
        server.step(Event::Demanded(if only_lists {
            Demand::Keep
        } else {
            Demand::Now
        }));
        server.attempt_over().await;
    };
    let _ = timeout(wait, checking).await;
}
