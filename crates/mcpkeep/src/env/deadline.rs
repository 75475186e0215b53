//! A deadline that holds across sleep and clock changes.

use std::time::Duration;

use mcpkeep_core::{Timestamp, after};
use tokio::time::Instant;

use super::Env;

/// Passes when either clock reaches it. The monotonic clock can stand still while the machine
/// sleeps, and the wall clock can be set back.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    monotonic: Instant,
    wall: Timestamp,
}

impl Deadline {
    pub fn after(env: &Env, wait: Duration) -> Self {
        Self {
            monotonic: Instant::now() + wait,
            wall: after(env.now(), wait),
        }
    }

    /// Unless a clock jumps meanwhile.
    pub fn time_left(self) -> Duration {
        self.monotonic.saturating_duration_since(Instant::now())
    }

    pub fn is_ahead(self, env: &Env) -> bool {
        Instant::now() < self.monotonic && env.now() < self.wall
    }
}
