//! Calls that are suspended until their stateless hosts repeat the request with an answer.

use std::collections::HashMap;
use std::sync::Arc;

use mcpkeep::Json;
use mcpkeep::protocol::{CallTarget, Relay, ServerRequest, SignInPrompt};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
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
    pub fn tool(&self) -> Option<Arc<CallTarget>> {
        match self {
            Self::Call(relay, ..) => relay.target().cloned(),
            Self::SignIn(_) => None,
        }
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

/// Room for one call, out of its tenant's share.
pub(super) type Slot = OwnedSemaphorePermit;

struct Waiting {
    slot: Slot,
    suspended: Suspended,
    _owner_task: AbortOnDropHandle<()>,
}

pub(crate) struct SuspendedCalls {
    /// Identifies this replica.
    pub owner: String,
    max_per_tenant: usize,
    slots: Mutex<HashMap<String, Arc<Semaphore>>>,
    waiting: Mutex<HashMap<String, Waiting>>,
}

impl SuspendedCalls {
    pub fn new(owner: String, max_per_tenant: usize) -> Self {
        Self {
            owner,
            max_per_tenant: max_per_tenant.min(Semaphore::MAX_PERMITS),
            slots: Mutex::default(),
            waiting: Mutex::default(),
        }
    }

    pub(super) fn reserve(&self, tenant: &str) -> Option<Slot> {
        let (mut slots, max) = (self.slots.lock(), self.max_per_tenant);
        slots.retain(|_, free| free.available_permits() < max);
        let free = slots.entry(tenant.to_owned());
        let free = free.or_insert_with(|| Arc::new(Semaphore::new(max)));
        free.clone().try_acquire_owned().ok()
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
