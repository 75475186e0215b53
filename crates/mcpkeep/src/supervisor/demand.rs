//! Asking a supervisor for a connection, and waiting a bounded time for the outcome.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::lifecycle::{Demand, Event};
use mcpkeep_core::{Code, Error, Result, State, Status, until};
use mcpkeep_wire::ListKind;
use tokio::time::{Instant, timeout};

use super::{ActiveConnection, Supervisor, challenge, hints, lists};
use crate::env::closed;

/// Each step of an attempt has its own deadline. This covers the steps after the handshake.
const AFTER_STARTUP_TIMEOUT: Duration = Duration::from_secs(90);
const STORE_TIMEOUT: Duration = Duration::from_secs(2);
const JUST_JOINED: Duration = Duration::from_secs(1);

/// The status after an attempt now, which is made unless a person has to act first.
pub(crate) async fn connect(supervisor: &Arc<Supervisor>) -> Status {
    outcome(supervisor, Demand::Now).await
}

/// The status after a real attempt, unless it is ready. It has a link if a sign-in is needed.
pub(crate) async fn retry(supervisor: &Arc<Supervisor>) -> Status {
    if let Err(error) = challenge::forget_refused_call(supervisor).await {
        tracing::debug!(server = %supervisor.name, %error, "a refused call still stands");
    }
    outcome(supervisor, Demand::Ask).await
}

async fn outcome(supervisor: &Arc<Supervisor>, demand: Demand) -> Status {
    supervisor.step(Event::Demanded(demand));
    let startup = supervisor.row().map(|row| row.spec.startup_deadline());
    let _ = timeout(
        startup.unwrap_or_default() + AFTER_STARTUP_TIMEOUT,
        supervisor.attempt_over(),
    )
    .await;
    supervisor.status()
}

/// Asks a connected server whether it still answers, and what tools it has.
pub(crate) async fn probe(supervisor: &Arc<Supervisor>) {
    let Some(active) = supervisor.connection() else {
        return;
    };
    let probing = async {
        active.connection.check().await?;
        lists::relist(supervisor, &active, ListKind::Tools).await
    };
    match probing.await {
        Ok(()) => {
            supervisor.state.lock().checked_at = Some(supervisor.env().now());
            supervisor.announce();
        }
        Err(failure) => active.fail(supervisor, failure).await,
    }
}

/// The connection for a call, or why there is none, with a link if one would help.
pub(crate) async fn connection_for_call(
    supervisor: &Arc<Supervisor>,
) -> Result<Arc<ActiveConnection>> {
    supervisor.agent.activity.mark_wanted();
    match supervisor.connection() {
        Some(active) => Ok(active),
        None => Box::pin(connect_for_call(supervisor)).await,
    }
}

async fn connect_for_call(supervisor: &Arc<Supervisor>) -> Result<Arc<ActiveConnection>> {
    // Another process may have finished a sign-in a moment ago.
    if let Some(account) = supervisor.intent().account {
        let _ = timeout(STORE_TIMEOUT, account.reload()).await;
    }
    let min_link_life = supervisor.services.accounts.settings.min_link_life();
    let has_usable_link = |status: &Status| {
        let is_far = |end| until(supervisor.env().now(), end) > min_link_life;
        let link = status.state.link();
        link.is_some_and(|link| link.expires_at().is_none_or(is_far))
    };
    let mut status = supervisor.status();
    if !matches!(status.state, State::NeedsAuth { .. }) {
        status = join_or_connect(supervisor).await;
    }
    if matches!(status.state, State::NeedsAuth { .. }) && !has_usable_link(&status) {
        status = outcome(supervisor, Demand::Ask).await;
    }
    supervisor
        .connection()
        .ok_or_else(|| why_not_ready(supervisor, &status))
}

/// If an attempt fails just as a call joins it, its outage may be over, so the call makes its own.
async fn join_or_connect(supervisor: &Arc<Supervisor>) -> Status {
    let (joined, began) = (
        supervisor.state.lock().lifecycle.is_connecting(),
        Instant::now(),
    );
    let status = connect(supervisor).await;
    let may_be_stale = joined && began.elapsed() < JUST_JOINED;
    match &status.state {
        State::Retrying { error, .. } if may_be_stale && error.retry_after().is_none() => {
            connect(supervisor).await
        }
        _ => status,
    }
}

/// The status, or an error if the server was removed or the manager shut down meanwhile.
pub(crate) fn unless_stopped(supervisor: &Supervisor, status: Status) -> Result<Status> {
    if !supervisor.state.lock().stopped {
        return Ok(status);
    }
    Err(match supervisor.env().closing.is_cancelled() {
        true => closed(),
        false => hints::unknown_server(&supervisor.key, supervisor.name.as_str(), []),
    })
}

/// The error of a call to a server that has this status.
pub(crate) fn why_not_ready(supervisor: &Supervisor, status: &Status) -> Error {
    if let Err(stopped) = unless_stopped(supervisor, status.clone()) {
        return stopped;
    }
    let error = match (&status.state, status.state.error()) {
        (_, Some(error)) => error.clone(),
        (State::Disabled, _) => Error::new(Code::Disabled, "it is disabled"),
        _ => Error::new(Code::NotReady, "it is still connecting"),
    };
    let error = hints::for_server(error.context(&supervisor.name), &supervisor.key);
    match status.state.link() {
        Some(link) => error.with_auth_url(link.url()),
        None => error,
    }
}
