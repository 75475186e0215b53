//! Sharing a process's memory and open files among its tenants.
//!
//! A [`Budget`] is one tenant's view of the process's totals. What it holds is counted by a
//! [`Charge`], which is usually attached to the bytes that it counts.
//!
//! The rule is that a tenant may hold as much as is still free. One tenant therefore gets half of a
//! total, two get a third each, and a tenant that holds little always finds room.

mod body;
mod charge;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use mcpkeep_core::hint::Part;
use mcpkeep_core::{Code, Error, Result, hint};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::charge::Charge;

/// Stands for no limit, and leaves room for arithmetic.
const UNLIMITED: usize = usize::MAX / 4;

/// What is counted. Each has its own total, so that a request which waits for its reply never holds
/// the room that the reply needs.
#[derive(Debug, Clone, Copy)]
pub enum Resource {
    /// Bytes from callers.
    Requests,
    /// Bytes from servers, and to callers.
    Replies,
    /// Bytes of lists, search indexes and subscriptions, which stay for as long as their agent does.
    Lists,
    /// Open files.
    Files,
}

/// One tenant's share. The default has no limit.
#[derive(Clone, derive_more::Debug)]
#[debug("Budget {{ .. }}")]
pub struct Budget(Arc<Share>);

struct Share {
    process: Arc<Process>,
    held: [AtomicUsize; 4],
    /// Only the first of a tenant's waiters watches for releases, so a release wakes few tasks.
    first_waiter: [tokio::sync::Mutex<()>; 4],
}

struct Process {
    totals: [usize; 4],
    held: [AtomicUsize; 4],
    released: [Notify; 4],
    tenants: Mutex<HashMap<String, Weak<Share>>>,
}

impl Budget {
    /// How many times the longest message the bytes must be, for such a message always to fit.
    pub const MIN_MESSAGES: usize = 12;

    /// The budget of a process. A third of `bytes` each is for requests, replies and lists.
    pub fn new(bytes: Option<usize>, files: Option<usize>) -> Self {
        let bounded = |total: Option<usize>| total.unwrap_or(UNLIMITED).min(UNLIMITED);
        let third = bounded(bytes.map(|bytes| bytes / 3));
        Self::of(Arc::new(Process {
            totals: [third, third, third, bounded(files)],
            held: Default::default(),
            released: Default::default(),
            tenants: Mutex::default(),
        }))
    }

    fn of(process: Arc<Process>) -> Self {
        Self(Arc::new(Share {
            process,
            held: Default::default(),
            first_waiter: Default::default(),
        }))
    }

    /// That tenant's share of the same process.
    #[must_use]
    pub fn for_tenant(&self, name: &str) -> Self {
        let mut tenants = self.0.process.tenants.lock();
        if let Some(share) = tenants.get(name).and_then(Weak::upgrade) {
            return Self(share);
        }
        // Sweeping only when the map is about to grow keeps the cost of an insert constant.
        if tenants.len() == tenants.capacity() {
            tenants.retain(|_, share| share.strong_count() > 0);
        }
        let budget = Self::of(self.0.process.clone());
        tenants.insert(name.to_owned(), Arc::downgrade(&budget.0));
        budget
    }

    /// What all tenants together hold.
    pub fn used(&self, resource: Resource) -> usize {
        self.0.process.held[resource as usize].load(SeqCst)
    }

    /// What no tenant holds.
    pub fn free(&self, resource: Resource) -> usize {
        self.total(resource).saturating_sub(self.used(resource))
    }

    fn total(&self, resource: Resource) -> usize {
        self.0.process.totals[resource as usize]
    }

    fn held(&self, resource: Resource) -> usize {
        self.0.held[resource as usize].load(SeqCst)
    }

    /// How much more this tenant can take, and then still hold no more than is free.
    pub fn room(&self, resource: Resource) -> usize {
        self.free(resource).saturating_sub(self.held(resource)) / 2
    }

    /// Counts what is already held, whether or not there is room. Others then wait for it.
    pub fn charge(&self, resource: Resource, amount: usize) -> Charge {
        Charge::new(self.clone(), resource, amount)
    }

    /// Fails unless there is [`room`](Self::room) for `amount`.
    pub fn require(&self, resource: Resource, amount: usize) -> Result<()> {
        match amount <= self.room(resource) {
            true => Ok(()),
            false => Err(no_room(resource)),
        }
    }

    /// Counts `amount` if there is room for it.
    pub fn try_charge(&self, resource: Resource, amount: usize) -> Result<Charge> {
        self.require(resource, amount)?;
        Ok(self.charge(resource, amount))
    }

    /// Counts open files for the length of one request. These may go a little past the tenant's
    /// share, so that a tenant whose streams and servers fill it can still make requests.
    pub fn try_charge_request(&self, files: usize) -> Result<Charge> {
        match self.held(Resource::Files) + files <= 2 * self.free(Resource::Files) {
            true => Ok(self.charge(Resource::Files, files)),
            false => Err(no_room(Resource::Files)),
        }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(None, None)
    }
}

fn no_room(resource: Resource) -> Error {
    let raise_bytes = || hint!["raise ", Part::setting("max_buffered_bytes")];
    let (what, hint) = match resource {
        Resource::Requests | Resource::Replies => (
            "the tenant's unread replies fill its share of memory",
            hint!["read or close the open responses, and try again"].or(raise_bytes()),
        ),
        Resource::Lists => (
            "the lists and subscriptions of the tenant's servers fill its share of memory",
            hint!["remove or disable a server that lists much"].or(raise_bytes()),
        ),
        Resource::Files => (
            "the tenant's connections fill its share of open files",
            hint!["close streams that are not needed, and try again"].or(Part::for_operator(
                "raise the limit on open files (`ulimit -n`)",
            )),
        ),
    };
    Error::new(Code::Overloaded, what).with_hint(hint)
}
