//! Looking at an agent: statuses, lists, and waiting for them to settle or change.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep_core::lifecycle::{Demand, Event};
use mcpkeep_core::{Result, Status};
use tokio::sync::watch;
use tokio::task::consume_budget;
use tokio::time::timeout;

use super::Agent;
use crate::offer::{Entry, Offer, tools_fingerprint};
use crate::search::ToolIndex;
use crate::supervisor::Supervisor;

/// Wakes its holder when an agent's servers, states or lists may have changed.
#[derive(Debug)]
pub struct Changes(watch::Receiver<()>, Agent);

impl Changes {
    /// Waits for a change since this was made or last woke. Changes in between are merged.
    pub async fn next(&mut self) {
        // The agent that we hold keeps the sender alive.
        let _ = self.0.changed().await;
    }

    /// The agent that it watches.
    pub fn agent(&self) -> &Agent {
        &self.1
    }
}

impl Agent {
    /// One server's status. It connects nothing.
    pub async fn status(&self, name: &str) -> Result<Status> {
        self.roster.wait_for_changes().await;
        Ok(self.roster.get(name).await?.status())
    }

    /// Every server's status, in the order of their names. It connects nothing.
    pub async fn statuses(&self) -> Result<Vec<Status>> {
        self.roster.wait_for_changes().await;
        let servers = self.roster.all().await?;
        Ok(servers.iter().map(Supervisor::status).collect())
    }

    /// Connects one server now, and returns its status after the attempt or after `wait`.
    pub async fn check(&self, name: &str, wait: Duration) -> Result<Status> {
        self.roster.wait_for_changes().await;
        let supervisor = self.roster.get(name).await?;
        supervisor.unless_retired(check(&supervisor, wait).await)
    }

    /// As [`Agent::check`], but a server that is ready also has to show that it still answers.
    pub async fn recheck(&self, name: &str, wait: Duration) -> Result<Status> {
        let supervisor = self.roster.get(name).await?;
        let checking = async {
            supervisor.probe().await;
            supervisor.check().await
        };
        let _ = timeout(wait, checking).await;
        supervisor.unless_retired(supervisor.status())
    }

    /// As [`Agent::check`], for all servers in parallel.
    pub async fn check_all(&self, wait: Duration) -> Result<Vec<Status>> {
        self.roster.wait_for_changes().await;
        let servers = self.roster.all().await?;
        join_all(servers.iter().map(|supervisor| check(supervisor, wait))).await;
        self.statuses().await
    }

    /// Keeps all servers connected from now on, those added later too, and waits at most `wait` for
    /// the first attempts under way. A server that is retrying delays nothing.
    ///
    /// Returns whether they all ended in time.
    pub async fn wait_settled(&self, wait: Duration) -> Result<bool> {
        self.roster.wait_for_changes().await;
        let servers = self.roster.keep_connected().await?;
        if wait.is_zero() {
            // A timer would let every attempt that has just begun go ahead of the caller.
            consume_budget().await;
            return Ok(servers.iter().all(|supervisor| supervisor.is_settled()));
        }
        let settling = join_all(servers.iter().map(|supervisor| supervisor.settled()));
        Ok(timeout(wait, settling).await.is_ok())
    }

    /// Every tool that a model may call, under its exposed name, remembered ones included. It
    /// connects nothing.
    pub async fn tools(&self) -> Result<Vec<Entry>> {
        self.roster.wait_for_changes().await;
        let offers = self.offers().await?;
        Ok(offers
            .iter()
            .flat_map(|offer| offer.model_tools())
            .cloned()
            .collect())
    }

    /// The tools that best match a few words or an exact name, best first. It connects nothing.
    pub async fn search_tools(&self, query: &str, limit: usize) -> Result<Vec<Entry>> {
        self.roster.wait_for_changes().await;
        let offers = self.offers().await?;
        let fingerprint = tools_fingerprint(&offers);
        let cached = self
            .roster
            .tool_index
            .lock()
            .clone()
            .filter(|cached| cached.0 == fingerprint);
        let index = cached.unwrap_or_else(|| {
            let tools = offers
                .iter()
                .flat_map(|offer| offer.model_tools())
                .cloned()
                .collect();
            let index = Arc::new((fingerprint, ToolIndex::new(tools)));
            *self.roster.tool_index.lock() = Some(index.clone());
            index
        });
        Ok(index.1.search(query, limit))
    }

    /// What each server offers, in the order of their names. It connects nothing.
    pub async fn offers(&self) -> Result<Vec<Arc<Offer>>> {
        Ok(self
            .roster
            .all()
            .await?
            .iter()
            .map(|supervisor| supervisor.offer())
            .collect())
    }

    /// What one server offers. It connects nothing.
    pub async fn offer(&self, name: &str) -> Result<Arc<Offer>> {
        Ok(self.roster.get(name).await?.offer())
    }

    /// Follows changes made by any process. Make it before the first look, so that none is missed.
    pub fn changes(&self) -> Changes {
        Changes(self.roster.changed.subscribe(), self.clone())
    }
}

async fn check(supervisor: &Arc<Supervisor>, wait: Duration) -> Status {
    let checking = async {
        // Not every server announces a change, and a status has to show what a pin withholds.
        if !wait.is_zero() && supervisor.is_pinned() {
            supervisor.probe().await;
        }
        supervisor.step(Event::Demanded(Demand::Now));
        supervisor.attempt_over().await;
    };
    let _ = timeout(wait, checking).await;
    supervisor.status()
}
