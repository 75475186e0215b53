//! Keeping a status true while someone watches it.
//!
//! With no call and no notification stream, nothing would show that a remote server has stopped or
//! that its token was revoked. A local server needs no check, since its exit is seen at once.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::lifecycle::{Demand, Event};
use mcpkeep_core::{Class, until};
use mcpkeep_wire::{Failure, ListKind};
use tokio::time::Instant;

use super::pacing::paced;
use super::{ActiveConnection, Supervisor, lists};

const CHECK_INTERVAL: Duration = Duration::from_secs(20);
/// A watcher calls [`note`] more often than this.
pub(super) const WATCHED_FOR: Duration = Duration::from_secs(15);

/// Someone is watching now. However many do, a server is checked once in each interval.
pub(crate) fn note(supervisor: &Arc<Supervisor>) {
    let mut state = supervisor.state.lock();
    state.watched_at = Some(Instant::now());
    if let Some(active) = &state.connection {
        if active.plan.remote.is_some() {
            active.signals.watched.notify_one();
        }
    } else if !state.lifecycle.is_in_use() && state.is_down() {
        // Only an attempt can show that it is back.
        drop(state);
        supervisor.step(Event::Demanded(Demand::Keep));
    }
}

/// Checks the connection when a watcher asks, until a check fails.
pub(super) async fn keep_checked(supervisor: &Supervisor, active: &ActiveConnection) -> Failure {
    loop {
        active.signals.watched.notified().await;
        let checked_at = supervisor.state.lock().checked_at;
        let now = supervisor.env().now();
        // A server that is busy with a call may not answer a ping. The call shows how it is.
        if active.has_calls()
            || checked_at.is_some_and(|at| at <= now && until(at, now) < CHECK_INTERVAL)
        {
            continue;
        }
        match Box::pin(paced(supervisor, check(supervisor, active))).await {
            Ok(Ok(())) => {}
            Ok(Err(failure)) => return failure,
            Err(_no_room) => continue,
        }
        supervisor.state.lock().checked_at = Some(supervisor.env().now());
        supervisor.announce();
    }
}

/// Some servers mishandle a ping, and being watched must not cost them their connection.
async fn check(supervisor: &Supervisor, active: &ActiveConnection) -> Result<(), Failure> {
    match active.connection.check().await {
        Err(failure) if failure.error.class() != Class::SignIn => {
            lists::relist(supervisor, active, ListKind::Tools).await
        }
        checked => checked,
    }
}
