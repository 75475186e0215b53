//! Calls that are suspended until their stateless hosts repeat the request with an answer.

use std::collections::HashMap;
use std::sync::Arc;

use mcpkeep::Json;
use mcpkeep::protocol::{Relay, ServerRequest, SignInPrompt};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::call::Target;
use crate::compat::elicitation;

/// Dropping it refuses the server's request and cancels the call.
pub(super) enum Suspended {
    /// A handshake server waits for the answer to its request.
    Call(Relay, Target, ServerRequest),
    /// One of mcpkeep's own tools waits for the host to show a sign-in link.
    SignIn(SignInPrompt),
}

impl Suspended {
    /// The server, and its own name for what is called.
    pub fn tool(&self) -> Option<(String, String)> {
        let Self::Call(_, Target { server, name, .. }, _) = self else {
            return None;
        };
        Some((server.clone(), name.as_ref()?.string()?.into_owned()))
    }

    pub fn input_request(&self) -> Json {
        match self {
            Self::Call(_, _, server_request) => {
                elicitation::input_request(&server_request.method, server_request.params.clone())
            }
            Self::SignIn(prompt) => {
                let url_request = elicitation::url_params(prompt.url(), &prompt.message());
                elicitation::input_request(elicitation::ELICIT, url_request)
            }
        }
    }
}

type Counts = Arc<Mutex<HashMap<String, usize>>>;

/// Room for one call, out of its tenant's share.
pub(super) struct Slot {
    counts: Counts,
    tenant: String,
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut counts = self.counts.lock();
        match counts.get_mut(&self.tenant) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&self.tenant)),
        }
    }
}

struct Waiting {
    slot: Slot,
    suspended: Suspended,
    _owner_task: AbortOnDropHandle<()>,
}

pub(crate) struct SuspendedCalls {
    /// Identifies this replica.
    pub owner: String,
    max_per_tenant: usize,
    counts: Counts,
    waiting: Mutex<HashMap<String, Waiting>>,
}

impl SuspendedCalls {
    pub fn new(owner: String, max_per_tenant: usize) -> Self {
        Self {
            owner,
            max_per_tenant,
            counts: Counts::default(),
            waiting: Mutex::default(),
        }
    }

    pub(super) fn reserve(&self, tenant: &str) -> Option<Slot> {
        let mut counts = self.counts.lock();
        if counts.get(tenant).copied().unwrap_or_default() >= self.max_per_tenant {
            return None;
        }
        *counts.entry(tenant.to_owned()).or_default() += 1;
        Some(Slot {
            counts: self.counts.clone(),
            tenant: tenant.to_owned(),
        })
    }

    /// `owner_task` runs until the call is taken.
    pub(super) fn put(
        &self,
        id: String,
        slot: Slot,
        suspended: Suspended,
        owner_task: impl Future<Output = ()> + Send + 'static,
    ) {
        let mut waiting = self.waiting.lock();
        let entry = Waiting {
            slot,
            suspended,
            _owner_task: AbortOnDropHandle::new(tokio::spawn(owner_task)),
        };
        waiting.insert(id, entry);
    }

    /// Each call can be taken once.
    pub(super) fn take(&self, id: &str) -> Option<(Slot, Suspended)> {
        let waiting = self.waiting.lock().remove(id)?;
        Some((waiting.slot, waiting.suspended))
    }

    pub fn cancel_all(&self) {
        let _cancelled = std::mem::take(&mut *self.waiting.lock());
    }
}
