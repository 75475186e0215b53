//! Limits on connecting, so that an origin that restarts is not met by all its clients at once.

use std::future::pending;
use std::sync::Weak;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use mcpkeep_core::Result;
use mcpkeep_wire::Pacer;
use tokio::time::sleep;
use url::Url;

use super::Supervisor;
use crate::env::{FairLimit, Places};

const PLACES: Places = Places {
    tenant_at_origin: 32,
    origin: 128,
    tenant: 64,
    process: 512,
    max_wait: Duration::from_secs(100),
    refusal: "too many connections to its host are waiting to be made",
};
/// An attempt that takes this long is waiting for its server, and no longer counts against the
/// servers of other origins.
const SLOW: Duration = Duration::from_secs(1);
/// After this much longer it counts as hanging, and makes room at its own origin too.
const HANGING: Duration = Duration::from_secs(9);

pub(crate) struct Pacing {
    background: FairLimit,
    /// Attempts that a caller waits for have places of their own, so they pass the others.
    awaited: FairLimit,
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            background: FairLimit::new(PLACES),
            awaited: FairLimit::new(PLACES),
        }
    }
}

/// Runs `work`, which may open a connection to the supervisor's server, once there is room for it.
pub(super) async fn paced<T>(supervisor: &Supervisor, work: impl Future<Output = T>) -> Result<T> {
    let Some(url) = supervisor.row().ok().and_then(|row| row.spec.url.clone()) else {
        return Ok(work.await);
    };
    // A URL that begins with a variable does not parse, and stands for its own origin.
    let origin = Url::parse(&url).map_or(url, |url| url.origin().ascii_serialization());
    let (pacing, tenant) = (&supervisor.services.pacing, &supervisor.key.tenant);
    let for_caller = async {
        supervisor
            .wait_until(|state| state.waiting_callers > 0)
            .await;
        pacing.awaited.acquire(tenant, &origin).await
    };
    let mut permit = tokio::select! {
        biased;
        permit = for_caller => permit?,
        permit = pacing.background.acquire(tenant, &origin) => permit?,
    };
    let holding = async move {
        sleep(SLOW).await;
        permit.keep_only_origin();
        sleep(HANGING).await;
        drop(permit);
        pending().await
    };
    tokio::select! {
        biased;
        outcome = work => Ok(outcome),
        never = holding => never,
    }
}

/// Paces the notification streams that a connection opens again by itself.
pub(super) struct StreamPacer(pub Weak<Supervisor>);

#[async_trait]
impl Pacer for StreamPacer {
    async fn pace(&self, opening: BoxFuture<'_, ()>) {
        if let Some(supervisor) = self.0.upgrade() {
            let _no_room = paced(&supervisor, opening).await;
        }
    }
}

/// Says that somebody waits for the supervisor's attempt, for as long as this is held.
pub(super) struct WaitingCaller<'a>(&'a Supervisor);

impl<'a> WaitingCaller<'a> {
    pub fn new(supervisor: &'a Supervisor) -> Self {
        supervisor.state.lock().waiting_callers += 1;
        supervisor.changed.send_replace(());
        Self(supervisor)
    }
}

impl Drop for WaitingCaller<'_> {
    fn drop(&mut self) {
        self.0.state.lock().waiting_callers -= 1;
    }
}
