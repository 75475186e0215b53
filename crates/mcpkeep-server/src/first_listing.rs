//! The one bounded wait that a server gets before lists go out without it.

use std::collections::HashMap;
use std::time::Duration;

use mcpkeep::{Result, ServerName, State};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::digest::digest;
use crate::route::Route;

/// Servers that are removed while unlisted leave entries. Forgetting one costs a second wait.
const MAX_REMEMBERED: usize = 65_536;

/// When each unlisted server's wait ends. Lists that are asked for together share it.
#[derive(Default)]
pub(crate) struct FirstListings(Mutex<HashMap<u128, Instant>>);

impl FirstListings {
    fn deadline(&self, server: u128, wait: Duration) -> Instant {
        let (now, mut deadlines) = (Instant::now(), self.0.lock());
        if deadlines.len() >= MAX_REMEMBERED {
            deadlines.retain(|_, deadline| *deadline > now);
        }
        let deadline = deadlines.entry(server).or_insert(now + wait);
        *deadline = (now + wait).min(*deadline);
        *deadline
    }
}

impl Route {
    /// Starts the connections, and waits for servers that have nothing remembered to list.
    pub async fn wait_for_first_listings(&self) -> Result<()> {
        let mut changes = self.agent.changes();
        let is_settled = self.connect().await?;
        while let Some(deadline) = self.last_deadline(is_settled).await? {
            let _ = timeout_at(deadline, changes.next()).await;
        }
        Ok(())
    }

    async fn last_deadline(&self, is_settled: bool) -> Result<Option<Instant>> {
        let listings = &self.service.first_listings;
        let mut last = None;
        for offer in self.offers().await? {
            let key = self.key_of(offer.server());
            if offer.info().is_some() {
                listings.0.lock().remove(&key);
                continue;
            }
            let status = self.agent.status(offer.server().as_str()).await;
            let wait = match status.map(|status| status.state) {
                Ok(State::Connecting) if !is_settled => self.service.endpoint.first_list_wait,
                // A later attempt is no first attempt.
                Ok(State::Retrying { .. }) => Duration::ZERO,
                _ => continue,
            };
            last = last.max(Some(listings.deadline(key, wait)));
        }
        Ok(last.filter(|&last| last > Instant::now()))
    }

    fn key_of(&self, server: &ServerName) -> u128 {
        digest([self.agent.tenant_name(), self.agent.name(), server.as_str()])
    }
}
