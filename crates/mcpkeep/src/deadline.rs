//! The end of a wait that only this process knows of.

use std::time::Duration;

use mcpkeep_core::{Timestamp, after};
use tokio::time::Instant;

use crate::shared::Shared;

/// Kept on both clocks: one stands still while the machine sleeps, and the other can be set back.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    monotonic: Instant,
    wall: Timestamp,
}

impl Deadline {
    pub fn after(shared: &Shared, wait: Duration) -> Self {
        Self {
            monotonic: Instant::now() + wait,
            wall: after(shared.now(), wait),
        }
    }

    pub fn is_ahead(self, shared: &Shared) -> bool {
        Instant::now() < self.monotonic && shared.now() < self.wall
    }
}
