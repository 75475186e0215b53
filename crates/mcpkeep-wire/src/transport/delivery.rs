//! The one record of whether a request may have run.

use std::sync::Arc;

use parking_lot::Mutex;

/// Shared by a request and whatever writes it. The writer and a caller that gives up race for it,
/// so a request that is reported as not sent is never sent afterwards.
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

    /// Records proof that what was begun did not run.
    pub fn refuse(&self) {
        self.0.lock().sent = false;
    }

    pub fn may_have_run(&self) -> bool {
        self.0.lock().sent
    }

    /// Forbids sending from now on, and says whether it is too late for that.
    pub fn withdraw(&self) -> bool {
        let mut state = self.0.lock();
        state.withdrawn = true;
        state.sent
    }
}
