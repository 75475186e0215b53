//! Holding a lease for as long as a piece of work takes.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Backoff, Code, Error, Result};
use mcpkeep_store::Lease;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::deadline::Deadline;
use crate::shared::Shared;

const POLL: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(200));
/// Outlasts a holder that waits for the slowest token endpoint.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// Renewed in the background, and released when dropped.
pub(crate) struct Held {
    term: Arc<Term>,
    _renewing: AbortOnDropHandle<()>,
}

struct Term {
    shared: Arc<Shared>,
    lease: Lease,
    ends: Mutex<Deadline>,
}

impl Held {
    /// Waits for its turn.
    pub async fn acquire(shared: &Arc<Shared>, name: &str) -> Result<Self> {
        let give_up = Instant::now() + MAX_WAIT;
        for round in 0.. {
            // In a task of its own, so that a lease granted to a cancelled caller is released.
            let trying = shared
                .tasks
                .spawn(Self::try_acquire(shared.clone(), name.to_owned()));
            if let Some(held) = trying.await.map_err(|_| crate::shared::closed())?? {
                return Ok(held);
            }
            if Instant::now() >= give_up {
                break;
            }
            sleep(POLL.wait(round, shared.jitter())).await;
        }
        Err(Error::new(
            Code::Timeout,
            "another process is still working on this sign-in",
        ))
    }

    async fn try_acquire(shared: Arc<Shared>, name: String) -> Result<Option<Self>> {
        let ttl = shared.settings.lease_ttl;
        let ends = Mutex::new(term_from_now(&shared));
        let Some(lease) = shared
            .records
            .store
            .acquire(&name, &shared.process_id, ttl)
            .await?
        else {
            return Ok(None);
        };
        let term = Arc::new(Term {
            shared,
            lease,
            ends,
        });
        let renewing = tokio::spawn({
            let term = term.clone();
            async move {
                loop {
                    sleep(ttl / 4).await;
                    if matches!(term.renew().await, Ok(false)) {
                        return;
                    }
                }
            }
        });
        Ok(Some(Self {
            term,
            _renewing: AbortOnDropHandle::new(renewing),
        }))
    }

    /// Asks the store whether the lease is still ours.
    pub async fn confirm(&self) -> Result<bool> {
        self.term.renew().await
    }

    /// The same question without the store, for the instant before a request is written.
    pub fn still_ours(&self) -> Arc<dyn Fn() -> bool + Send + Sync> {
        let term = self.term.clone();
        Arc::new(move || term.ends.lock().is_ahead(&term.shared))
    }
}

impl Term {
    async fn renew(&self) -> Result<bool> {
        let ends = term_from_now(&self.shared);
        let renewed = self
            .shared
            .records
            .store
            .renew(&self.lease, self.shared.settings.lease_ttl)
            .await?;
        *self.ends.lock() = if renewed {
            ends
        } else {
            Deadline::after(&self.shared, Duration::ZERO)
        };
        Ok(renewed)
    }
}

/// Measured from before the store is asked, so our term never outlasts the store's.
fn term_from_now(shared: &Shared) -> Deadline {
    Deadline::after(shared, shared.settings.lease_ttl)
}

impl Drop for Held {
    fn drop(&mut self) {
        let term = self.term.clone();
        self.term.shared.finish(async move {
            if let Err(error) = term.shared.records.store.release(&term.lease).await {
                tracing::debug!(%error, "a lease is left to expire");
            }
        });
    }
}
