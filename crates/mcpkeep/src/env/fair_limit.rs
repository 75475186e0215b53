//! A limit on work that talks to other hosts, shared fairly among tenants and origins.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// How much of one kind of work may be under way.
///
/// Work waits for each place in the order of these fields, so a tenant's backlog at one origin waits
/// in a queue of its own. Keep `tenant_at_origin` below `tenant`, and `origin` below `process`, so
/// that an origin that hangs leaves room for the others.
pub(crate) struct Places {
    pub tenant_at_origin: usize,
    pub origin: usize,
    pub tenant: usize,
    pub process: usize,
    pub max_wait: Duration,
    /// The message for work that has waited that long.
    pub refusal: &'static str,
}

pub(crate) struct FairLimit {
    places: Places,
    tenants_at_origins: Semaphores<(String, String)>,
    origins: Semaphores<String>,
    tenants: Semaphores<String>,
    process: Arc<Semaphore>,
}

pub(crate) struct Permit {
    _at_origin: [OwnedSemaphorePermit; 2],
    overall: Option<[OwnedSemaphorePermit; 2]>,
}

impl Permit {
    /// Gives back the places that work for other origins could use.
    pub fn keep_only_origin(&mut self) {
        self.overall = None;
    }
}

impl FairLimit {
    pub fn new(places: Places) -> Self {
        Self {
            process: Arc::new(Semaphore::new(places.process)),
            tenants_at_origins: Semaphores::default(),
            origins: Semaphores::default(),
            tenants: Semaphores::default(),
            places,
        }
    }

    pub async fn acquire(&self, tenant: &str, origin: &str) -> Result<Permit> {
        let (places, tenant, origin) = (&self.places, tenant.to_owned(), origin.to_owned());
        let acquiring = async {
            let both = (tenant.clone(), origin.clone());
            let _at_origin = [
                (self
                    .tenants_at_origins
                    .acquire(both, places.tenant_at_origin))
                .await?,
                self.origins.acquire(origin, places.origin).await?,
            ];
            let overall = Some([
                self.tenants.acquire(tenant, places.tenant).await?,
                self.process.clone().acquire_owned().await.ok()?,
            ]);
            Some(Permit {
                _at_origin,
                overall,
            })
        };
        let permit = timeout(places.max_wait, acquiring).await.ok().flatten();
        permit.ok_or_else(|| Error::new(Code::Overloaded, places.refusal))
    }
}

/// One for each name, for as long as somebody holds it or waits for it.
#[derive(Default)]
struct Semaphores<N>(Mutex<HashMap<N, Weak<Semaphore>>>);

impl<N: Hash + Eq> Semaphores<N> {
    async fn acquire(&self, name: N, permits: usize) -> Option<OwnedSemaphorePermit> {
        self.get(name, permits).acquire_owned().await.ok()
    }

    fn get(&self, name: N, permits: usize) -> Arc<Semaphore> {
        let mut all = self.0.lock();
        if let Some(semaphore) = all.get(&name).and_then(Weak::upgrade) {
            return semaphore;
        }
        // Sweeping only when the map is about to grow keeps the cost per insert constant.
        if all.len() == all.capacity() {
            all.retain(|_, semaphore| semaphore.strong_count() > 0);
        }
        let semaphore = Arc::new(Semaphore::new(permits));
        all.insert(name, Arc::downgrade(&semaphore));
        semaphore
    }
}
