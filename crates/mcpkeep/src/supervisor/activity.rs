//! When an agent was last used. A request only sets a flag, and the background sweep reads the clock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) struct Activity {
    /// A connection was wanted since the last sweep.
    wanted: AtomicBool,
    /// Anything at all was asked of the agent since the last sweep.
    used: AtomicBool,
    last_wanted: Mutex<Instant>,
}

impl Activity {
    pub fn new() -> Self {
        Self {
            wanted: AtomicBool::new(false),
            used: AtomicBool::new(false),
            last_wanted: Mutex::new(Instant::now()),
        }
    }

    pub fn mark_wanted(&self) {
        self.wanted.store(true, Ordering::SeqCst);
        self.mark_used();
    }

    pub fn mark_used(&self) {
        self.used.store(true, Ordering::Relaxed);
    }

    pub fn is_wanted(&self) -> bool {
        self.wanted.load(Ordering::SeqCst)
    }

    /// For the sweep: how long ago a connection was last wanted. It clears the flag.
    pub fn take_idle_time(&self) -> Duration {
        let mut last_wanted = self.last_wanted.lock();
        if self.wanted.swap(false, Ordering::SeqCst) {
            *last_wanted = Instant::now();
        }
        last_wanted.elapsed()
    }

    /// For the sweep: whether the agent was used since the last one. It clears the flag.
    pub fn take_used(&self) -> bool {
        self.used.swap(false, Ordering::Relaxed)
    }
}
