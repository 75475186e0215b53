//! Holding a lease for as long as a piece of work takes.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Backoff, Code, Error, Result};
use mcpkeep_store::Lease;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::Db;
use crate::env::{Deadline, closed};

const POLL: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(200));
/// Longer than a holder can wait for the slowest token endpoint.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(60);

/// A lease that is renewed in the background, and released when this is dropped.
#[derive(derive_more::Debug)]
#[debug("LeaseGuard")]
pub struct LeaseGuard {
    held: Arc<HeldLease>,
    _renewing: AbortOnDropHandle<()>,
}

struct HeldLease {
    db: Db,
    lease: Lease,
    ttl: Duration,
    /// Measured from before the store was asked, so that it is never later than the store's own.
    expires: Mutex<Deadline>,
}

impl LeaseGuard {
    /// Waits until no other holder has the lease, and takes it.
    pub(crate) async fn acquire(db: &Db, name: &str, ttl: Duration) -> Result<Self> {
        let give_up = Instant::now() + ACQUIRE_TIMEOUT;
        for round in 0.. {
            if let Some(guard) = Self::try_acquire(db, name.to_owned(), ttl).await? {
                return Ok(guard);
            }
            if Instant::now() >= give_up {
                break;
            }
            sleep(POLL.wait(round, db.env.random_number())).await;
        }
        let message = "another process is still working on this sign-in";
        Err(Error::new(Code::Timeout, message))
    }

    /// Takes the lease unless another holder has it.
    pub async fn try_acquire(db: &Db, name: String, ttl: Duration) -> Result<Option<Self>> {
        // In a task of its own, so that a lease granted to a cancelled caller is released.
        db.env
            .spawn(Self::ask(db.clone(), name, ttl))
            .await
            .map_err(|_| closed())?
    }

    async fn ask(db: Db, name: String, ttl: Duration) -> Result<Option<Self>> {
        let expires = Mutex::new(Deadline::after(&db.env, ttl));
        let Some(lease) = db.store.acquire(&name, &db.env.process_id, ttl).await? else {
            return Ok(None);
        };
        let held = Arc::new(HeldLease {
            db,
            lease,
            ttl,
            expires,
        });
        let renewing = tokio::spawn(held.clone().keep_renewed());
        let _renewing = AbortOnDropHandle::new(renewing);
        Ok(Some(Self { held, _renewing }))
    }

    /// Asks the store whether the lease is still ours.
    pub(crate) async fn confirm(&self) -> Result<bool> {
        self.held.renew().await
    }

    /// Waits until the lease may have expired.
    pub async fn lost(&self) {
        let held = &self.held;
        while held.expires.lock().is_ahead(&held.db.env) {
            let left = held.expires.lock().time_left();
            sleep(left.min(held.ttl / 8)).await;
        }
    }

    /// Answers the same question without the store, for the instant before a request is written.
    pub fn still_ours(&self) -> Arc<dyn Fn() -> bool + Send + Sync> {
        let held = self.held.clone();
        Arc::new(move || held.expires.lock().is_ahead(&held.db.env))
    }
}

impl HeldLease {
    async fn keep_renewed(self: Arc<Self>) {
        sleep(self.ttl / 4).await;
        while self.renew().await != Ok(false) {
            sleep(self.ttl / 4).await;
        }
    }

    async fn renew(&self) -> Result<bool> {
        let expires = Deadline::after(&self.db.env, self.ttl);
        let renewed = self.db.store.renew(&self.lease, self.ttl).await?;
        *self.expires.lock() = match renewed {
            true => expires,
            false => Deadline::after(&self.db.env, Duration::ZERO),
        };
        Ok(renewed)
    }
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        let held = self.held.clone();
        self.held.db.env.spawn(async move {
            if let Err(error) = held.db.store.release(&held.lease).await {
                tracing::debug!(%error, "a lease is left to expire");
            }
        });
    }
}
