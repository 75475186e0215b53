//! Connecting servers on request, and waiting a bounded time for their attempts.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep_core::lifecycle::{Demand, Event};
use mcpkeep_core::{Result, Status};
use tokio::time::timeout;

use super::AgentState;
use crate::supervisor::{Supervisor, demand};

pub(crate) async fn check(agent: &AgentState, name: &str, wait: Duration) -> Result<Status> {
    agent.catch_up().await;
    let server = agent.get(name).await?;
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
    join_all(servers.iter().map(|server| connect(server, wait, false))).await;
    agent.statuses().await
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
        server.step(Event::Demanded(Demand::Now));
        server.attempt_over().await;
    };
    let _ = timeout(wait, checking).await;
}
