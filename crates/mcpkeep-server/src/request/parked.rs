//! Calls that wait in memory while their stateless hosts fetch an answer.

use std::collections::HashMap;
use std::sync::Arc;

use mcpkeep::Json;
use mcpkeep::protocol::{Relay, ServerRequest, SignInPrompt};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::call::Target;
use crate::bridge::questions;

/// Dropping it refuses the question and cancels the call.
pub(super) enum Parked {
    /// A handshake-era server is in the middle of it.
    Call(Relay, Target, ServerRequest),
    /// One of our own tools has done its work, and has a link to show.
    SignIn(SignInPrompt),
}

impl Parked {
    /// The server, and its own name for what is called.
    pub fn tool(&self) -> Option<(String, String)> {
        let Self::Call(_, Target { server, name, .. }, _) = self else {
            return None;
        };
        Some((server.clone(), name.as_ref()?.string()?.into_owned()))
    }

    pub fn input_request(&self) -> Json {
        match self {
            Self::Call(_, _, question) => {
                questions::input_request(&question.method, question.params.clone())
            }
            Self::SignIn(prompt) => {
                let visit = questions::visit(prompt.url(), &prompt.message());
                questions::input_request(questions::ELICIT, visit)
            }
        }
    }
}

type Counts = Arc<Mutex<HashMap<String, usize>>>;

/// Room for one call, out of its tenant's share.
pub(super) struct Place {
    counts: Counts,
    tenant: String,
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut counts = self.counts.lock();
        match counts.get_mut(&self.tenant) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&self.tenant)),
        }
    }
}

struct Waiting {
    place: Place,
    parked: Parked,
    _holding: AbortOnDropHandle<()>,
}

pub(crate) struct ParkedCalls {
    /// Tells these from the calls of every other replica.
    pub holder: String,
    most_per_tenant: usize,
    counts: Counts,
    waiting: Mutex<HashMap<String, Waiting>>,
}

impl ParkedCalls {
    pub fn new(holder: String, most_per_tenant: usize) -> Self {
        Self {
            holder,
            most_per_tenant,
            counts: Counts::default(),
            waiting: Mutex::default(),
        }
    }

    pub(super) fn reserve(&self, tenant: &str) -> Option<Place> {
        let mut counts = self.counts.lock();
        if counts.get(tenant).copied().unwrap_or_default() >= self.most_per_tenant {
            return None;
        }
        *counts.entry(tenant.to_owned()).or_default() += 1;
        Some(Place {
            counts: self.counts.clone(),
            tenant: tenant.to_owned(),
        })
    }

    /// `holding` runs until the call is taken.
    pub(super) fn put(
        &self,
        id: String,
        place: Place,
        parked: Parked,
        holding: impl Future<Output = ()> + Send + 'static,
    ) {
        let mut waiting = self.waiting.lock();
        let entry = Waiting {
            place,
            parked,
            _holding: AbortOnDropHandle::new(tokio::spawn(holding)),
        };
        waiting.insert(id, entry);
    }

    /// Each call can be taken once.
    pub(super) fn take(&self, id: &str) -> Option<(Place, Parked)> {
        let waiting = self.waiting.lock().remove(id)?;
        Some((waiting.place, waiting.parked))
    }

    pub fn cancel_all(&self) {
        let _cancelled = std::mem::take(&mut *self.waiting.lock());
    }
}
