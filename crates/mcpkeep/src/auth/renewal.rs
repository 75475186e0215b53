//! One renewal at a time in this process, shared by all who want one and cancelled by none.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Backoff, Class, Error, Result, Secret};
use mcpkeep_wire::http::Challenge;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{Account, Remote};
use crate::deadline::Deadline;
use crate::shared::closed;

/// How long a refresh may hold up callers whose token still works.
const TIMEOUT: Duration = Duration::from_secs(2);
const EARLY_BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));
pub(super) const MAX_RETRY_AFTER: Duration = Duration::from_secs(900);

/// Why a new token is wanted.
#[derive(Clone)]
pub(super) enum Reason {
    Due,
    Rejected {
        token: Arc<Secret>,
        challenge: Option<Challenge>,
        brand_new: bool,
    },
    /// A client that acts alone has no token yet.
    Missing(Option<Challenge>),
}

/// Lets a renewal answer its waiters before it ends, as when it cannot store what it got.
pub(super) type Verdict = watch::Sender<Option<Result<()>>>;

#[derive(Default)]
pub(super) struct Renewal {
    running: Option<Running>,
    last_failure: Option<Failure>,
}

#[derive(Clone)]
struct Running {
    began: Instant,
    remote: Arc<Remote>,
    rejected: Option<Arc<Secret>>,
    verdict: watch::Receiver<Option<Result<()>>>,
}

struct Failure {
    error: Error,
    in_a_row: u32,
    /// The issuer's own `Retry-After`, which holds for everyone.
    barred_until: Deadline,
    /// Our backoff, which holds only while the old token works.
    resting_until: Deadline,
}

impl Account {
    /// For callers with no usable token.
    pub(super) async fn renew(
        self: &Arc<Self>,
        remote: &Arc<Remote>,
        reason: Reason,
    ) -> Result<()> {
        let running = self.start_or_join(remote, &reason)?;
        // A renewal that began before the 401 may have found the rejected token good enough.
        let knew = !matches!(&reason, Reason::Rejected { token, .. } if running.rejected.as_ref() != Some(token));
        // One that a replaced connection began may have sent a client secret that was changed since.
        let same_client = running.remote.oauth == remote.oauth;
        match running.verdict().await {
            Ok(()) if knew => Ok(()),
            Err(error) if same_client => Err(error),
            _ => self.start_or_join(remote, &reason)?.verdict().await,
        }
    }

    /// For callers whose token is due but works, so that a failure costs them nothing.
    pub(super) async fn renew_early(self: &Arc<Self>, remote: &Arc<Remote>) {
        if self
            .renewal
            .lock()
            .last_failure
            .as_ref()
            .is_some_and(|failure| failure.resting_until.is_ahead(&self.shared))
        {
            return;
        }
        if let Ok(running) = self.start_or_join(remote, &Reason::Due) {
            let _ = timeout_at(running.began + TIMEOUT, running.verdict()).await;
        }
    }

    fn start_or_join(self: &Arc<Self>, remote: &Arc<Remote>, reason: &Reason) -> Result<Running> {
        let mut renewal = self.renewal.lock();
        if let Some(running) = renewal
            .running
            .as_ref()
            .filter(|running| running.verdict.has_changed().is_ok())
        {
            return Ok(running.clone());
        }
        if let Some(failure) = renewal
            .last_failure
            .as_ref()
            .filter(|f| f.barred_until.is_ahead(&self.shared))
        {
            return Err(failure.error.clone());
        }
        if self.shared.closing.is_cancelled() {
            return Err(closed());
        }
        let (verdict, receiver) = watch::channel(None);
        let rejected = match reason {
            Reason::Rejected { token, .. } => Some(token.clone()),
            _ => None,
        };
        let running = Running {
            began: Instant::now(),
            remote: remote.clone(),
            rejected,
            verdict: receiver,
        };
        renewal.running = Some(running.clone());
        let (account, remote, reason) = (self.clone(), remote.clone(), reason.clone());
        self.shared.finish(async move {
            let outcome = account.refresh(&remote, &reason, &verdict).await;
            account.note_outcome(&outcome);
            verdict.send_replace(Some(outcome));
        });
        Ok(running)
    }

    fn note_outcome(&self, outcome: &Result<()>) {
        let mut renewal = self.renewal.lock();
        let in_a_row = renewal
            .last_failure
            .as_ref()
            .map_or(0, |failure| failure.in_a_row);
        renewal.running = None;
        renewal.last_failure = outcome.clone().err().map(|error| {
            // The old token may hide an outage for a while; anything else is in the status at once.
            if error.class() == Class::Transient {
                tracing::warn!(%error, "a token was not renewed");
            } else {
                tracing::info!(%error, "a token was not renewed");
            }
            Failure {
                in_a_row: in_a_row.saturating_add(1),
                barred_until: Deadline::after(
                    &self.shared,
                    error.retry_after().unwrap_or_default().min(MAX_RETRY_AFTER),
                ),
                resting_until: Deadline::after(
                    &self.shared,
                    EARLY_BACKOFF.wait(in_a_row, self.shared.jitter()),
                ),
                error,
            }
        });
    }
}

impl Running {
    async fn verdict(mut self) -> Result<()> {
        let verdict = self
            .verdict
            .wait_for(Option::is_some)
            .await
            .map_err(|_| closed())?;
        verdict.clone().unwrap_or(Ok(()))
    }
}
