//! Waiting for a server's first listing. A new server has nothing cached, so list requests wait for
//! it, but only once and for a bounded time.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use mcpkeep::{Result, State};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::digest::digest;
use crate::mcp::route::Route;

/// A server that is removed before it is listed leaves its deadline behind. Past this many, expired
/// deadlines are dropped, which at worst makes a host wait a second time.
const MAX_DEADLINES: usize = 65_536;

/// When the wait for each unlisted server ends. Concurrent list requests share the deadline.
#[derive(Default)]
pub(crate) struct FirstListings(Mutex<HashMap<u128, Instant>>);

impl FirstListings {
    fn deadline(&self, server: u128, wait: Duration) -> Instant {
        let (now, mut deadlines) = (Instant::now(), self.0.lock());
        if deadlines.len() >= MAX_DEADLINES {
            deadlines.retain(|_, deadline| *deadline > now);
        }
        let deadline = deadlines.entry(server).or_insert(now + wait);
        *deadline = (now + wait).min(*deadline);
        *deadline
    }
}

/// Starts connecting, and waits for the servers that have no cached listing.
pub async fn wait(route: &Route) -> Result<()> {
    let mut changes = route.agent.gateway().changes();
    let is_settled = route.connect().await?;
    while let Some(deadline) = last_deadline(route, is_settled).await? {
        let _ = timeout_at(deadline, changes.next()).await;
    }
    Ok(())
}

async fn last_deadline(route: &Route, is_settled: bool) -> Result<Option<Instant>> {
    let deadlines = &route.service.first_listings;
    let mut last = None;
    for listing in route.listings().await? {
        let key = digest([
            route.agent.tenant_name(),
            route.agent.name(),
            listing.server().as_str(),
        ]);
        if listing.info().is_some() {
            deadlines.0.lock().remove(&key);
            continue;
        }
        let status = route.agent.status(listing.server().as_str()).await;
        let wait = match status.map(|status| status.state) {
            Ok(State::Connecting) if !is_settled => route.service.config.first_list_wait,
            // Its first attempt has failed, and retries are not waited for.
            Ok(State::Retrying { .. }) => Duration::ZERO,
            _ => continue,
        };
        last = last.max(Some(deadlines.deadline(key, wait)));
    }
    Ok(last.filter(|&last| last > Instant::now()))
}
