//! Letting go of a connection that nobody uses.

use std::sync::Arc;

use mcpkeep_core::lifecycle::Event;

use super::{Inner, Supervisor};

impl Inner {
    fn is_busy(&self) -> bool {
        !self.lifecycle.is_settled()
            || !self.subscriptions.is_empty()
            || self.live.as_ref().is_some_and(|live| live.has_calls())
    }
}

impl Supervisor {
    /// Whether a first attempt, a call or a subscription is under way.
    pub fn is_busy(&self) -> bool {
        self.inner.lock().is_busy()
    }

    pub fn is_in_use(&self) -> bool {
        self.inner.lock().lifecycle.is_in_use()
    }

    /// A caller says that it wants the connection before taking it under this lock, so none has one
    /// closed under it.
    pub fn rest(self: &Arc<Self>) {
        let mut inner = self.inner.lock();
        if !inner.lifecycle.is_in_use() || inner.is_busy() || self.roster.presence.is_wanted() {
            return;
        }
        let was_connected = inner.live.is_some();
        inner.listed_here = false;
        self.step_locked(&mut inner, Event::Rested);
        if was_connected {
            self.log_state(&mut inner);
        }
    }
}
