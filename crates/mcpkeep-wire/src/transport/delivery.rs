//! The one record of whether a request may have run.

use std::sync::Arc;

use parking_lot::Mutex;

/// Shared by a request and the task that writes it. Writing and withdrawing exclude each other, so
/// a request that is reported as not sent is never sent afterwards.
#[derive(Clone, Default)]
pub(crate) struct Delivery(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    sent: bool,
    withdrawn: bool,
}

impl Delivery {
    /// Called just before the first byte. On `false`, nothing may be written.
    pub fn begin(&self) -> bool {
        let mut state = self.0.lock();
        state.sent |= !state.withdrawn;
        !state.withdrawn
    }

    /// Records that the request provably did not run.
    pub fn refuse(&self) {
        self.0.lock().sent = false;
    }

    pub fn may_have_run(&self) -> bool {
        self.0.lock().sent
    }

    /// Forbids sending from now on. Returns whether the request may already have run.
    pub fn withdraw(&self) -> bool {
        let mut state = self.0.lock();
        state.withdrawn = true;
        state.sent
    }
}
