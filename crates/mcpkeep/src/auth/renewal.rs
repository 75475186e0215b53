//! One refresh at a time in this process. All callers who need it share it, and none can cancel it.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Backoff, Class, Error, Result, Secret};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::refresh::{MAX_RETRY_AFTER, Reason, Refresh};
use super::{Account, Remote};
use crate::env::{Deadline, Env, closed};

/// How long a refresh may delay callers whose token still works.
const EARLY_REFRESH_TIMEOUT: Duration = Duration::from_secs(2);
const EARLY_BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));

#[derive(Default)]
pub(super) struct Renewal(Mutex<State>);

#[derive(Default)]
struct State {
    running: Option<Running>,
    last_failure: Option<Failure>,
}

#[derive(Clone)]
struct Running {
    began: Instant,
    remote: Arc<Remote>,
    rejected: Option<Arc<Secret>>,
    outcome: watch::Receiver<Option<Result<()>>>,
}

struct Failure {
    error: Error,
    in_a_row: u32,
    /// The issuer's `Retry-After`, which holds for every refresh.
    retry_after: Deadline,
    /// Our own backoff, which holds only while the old token works.
    backoff: Deadline,
}

/// Waits for a refresh, for a caller with no usable token.
pub(super) async fn renew(
    account: &Arc<Account>,
    remote: &Arc<Remote>,
    reason: Reason,
) -> Result<()> {
    let running = start_or_join(account, remote, &reason)?;
    // A refresh that began before the 401 may have found the rejected token good enough.
    let had_same_reason = reason
        .rejected()
        .is_none_or(|token| running.rejected.as_ref() == Some(token));
    // A refresh that an older connection began may have sent a client secret that has changed since.
    let had_same_client = running.remote.oauth == remote.oauth;
    match running.outcome().await {
        Ok(()) if had_same_reason => Ok(()),
        Err(error) if had_same_client => Err(error),
        _ => start_or_join(account, remote, &reason)?.outcome().await,
    }
}

/// Waits briefly for a refresh, for a caller whose token is due but still works.
pub(super) async fn renew_early(account: &Arc<Account>, remote: &Arc<Remote>) {
    let is_backing_off = |failure: &Failure| failure.backoff.is_ahead(account.env());
    if account
        .renewal
        .0
        .lock()
        .last_failure
        .as_ref()
        .is_some_and(is_backing_off)
    {
        return;
    }
    if let Ok(running) = start_or_join(account, remote, &Reason::Due) {
        let _ = timeout_at(running.began + EARLY_REFRESH_TIMEOUT, running.outcome()).await;
    }
}

fn start_or_join(account: &Arc<Account>, remote: &Arc<Remote>, reason: &Reason) -> Result<Running> {
    let (env, mut state) = (account.env(), account.renewal.0.lock());
    match (&state.running, &state.last_failure) {
        (Some(running), _) if running.outcome.has_changed().is_ok() => return Ok(running.clone()),
        (_, Some(failure)) if failure.retry_after.is_ahead(env) => {
            return Err(failure.error.clone());
        }
        _ if env.closing.is_cancelled() => return Err(closed()),
        _ => {}
    }
    let (report, outcome) = watch::channel(None);
    let running = Running {
        began: Instant::now(),
        remote: remote.clone(),
        rejected: reason.rejected().cloned(),
        outcome,
    };
    state.running = Some(running.clone());
    let span = tracing::debug_span!(
        "refresh",
        tenant = account.key.tenant,
        account = account.key.name
    );
    let (account, remote, reason) = (account.clone(), remote.clone(), reason.clone());
    let refreshing = async move {
        let refresh = Refresh {
            account: &account,
            remote: &remote,
            reason: &reason,
            report: &report,
        };
        let outcome = refresh.run().await;
        account.renewal.finish(&outcome, account.env());
        report.send_replace(Some(outcome));
    };
    env.spawn(refreshing.instrument(span));
    Ok(running)
}

impl Renewal {
    fn finish(&self, outcome: &Result<()>, env: &Env) {
        let mut state = self.0.lock();
        let in_a_row = state
            .last_failure
            .as_ref()
            .map_or(0, |failure| failure.in_a_row);
        state.running = None;
        state.last_failure = outcome.clone().err().map(|error| {
            // The old token can hide an outage for a while. Any other failure is in the status at once.
            if error.class() == Class::Transient {
                tracing::warn!(%error, "a token was not renewed");
            } else {
                tracing::info!(%error, "a token was not renewed");
            }
            let retry_after = error.retry_after().unwrap_or_default().min(MAX_RETRY_AFTER);
            Failure {
                in_a_row: in_a_row.saturating_add(1),
                retry_after: Deadline::after(env, retry_after),
                backoff: Deadline::after(env, EARLY_BACKOFF.wait(in_a_row, env.random_number())),
                error,
            }
        });
    }
}

impl Running {
    async fn outcome(mut self) -> Result<()> {
        let outcome = self.outcome.wait_for(Option::is_some).await;
        outcome.map_err(|_| closed())?.clone().unwrap_or(Ok(()))
    }
}
