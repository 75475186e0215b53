//! Limits on refreshes under way in this process.
//!
//! A crash loses each grant whose refresh is between sending and storing, so few may be there at
//! once. One tenant, or one provider that hangs, cannot take all the places.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

const MAX_IN_PROCESS: usize = 32;
const MAX_FOR_PROVIDER: usize = 16;
const MAX_FOR_TENANT: usize = 8;
const WAIT_TIMEOUT: Duration = Duration::from_secs(100);

pub(super) struct RefreshLimits {
    process: Arc<Semaphore>,
    providers: Semaphores,
    tenants: Semaphores,
}

/// Held from before a refresh is sent until its reply is stored.
pub(super) struct RefreshPermit {
    _held: [OwnedSemaphorePermit; 3],
}

impl Default for RefreshLimits {
    fn default() -> Self {
        Self {
            process: Arc::new(Semaphore::new(MAX_IN_PROCESS)),
            providers: Semaphores::default(),
            tenants: Semaphores::default(),
        }
    }
}

impl RefreshLimits {
    /// The narrowest limit comes first, so that a tenant's backlog waits in its own queue.
    pub async fn acquire(&self, tenant: &str, provider: &str) -> Result<RefreshPermit> {
        let acquiring = async {
            let for_tenant = self
                .tenants
                .get(tenant, MAX_FOR_TENANT)
                .acquire_owned()
                .await
                .ok()?;
            let for_provider = self
                .providers
                .get(provider, MAX_FOR_PROVIDER)
                .acquire_owned()
                .await
                .ok()?;
            Some([
                for_tenant,
                for_provider,
                self.process.clone().acquire_owned().await.ok()?,
            ])
        };
        let held = timeout(WAIT_TIMEOUT, acquiring).await.ok().flatten();
        let busy = || {
            Error::new(
                Code::Overloaded,
                "too many tokens are waiting to be refreshed",
            )
        };
        held.map(|_held| RefreshPermit { _held }).ok_or_else(busy)
    }
}

/// One for each name, for as long as somebody holds it or waits for it.
#[derive(Default)]
struct Semaphores(Mutex<HashMap<String, Weak<Semaphore>>>);

impl Semaphores {
    fn get(&self, name: &str, permits: usize) -> Arc<Semaphore> {
        let mut all = self.0.lock();
        if let Some(semaphore) = all.get(name).and_then(Weak::upgrade) {
            return semaphore;
        }
        // Sweeping only when the map is about to grow keeps the cost per insert constant.
        if all.len() == all.capacity() {
            all.retain(|_, semaphore| semaphore.upgrade().is_some());
        }
        let semaphore = Arc::new(Semaphore::new(permits));
        all.insert(name.to_owned(), Arc::downgrade(&semaphore));
        semaphore
    }
}
