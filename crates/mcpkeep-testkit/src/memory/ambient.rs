//! A clock and a generator that repeat from run to run.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use mcpkeep_core::{Clock, Random, Timestamp, after};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

/// A wall clock that runs with tokio's time, real or paused, and can jump. Clones share it.
#[derive(Clone, Debug)]
pub struct TestClock {
    began: Instant,
    /// The clock's reading at `began`, plus every jump since.
    base: Arc<Mutex<Timestamp>>,
}

/// Starts at 2030-01-01T00:00:00Z, so that code which asks the system's clock stands out.
impl Default for TestClock {
    fn default() -> Self {
        Self::starting_at(Timestamp::constant(1_893_456_000, 0))
    }
}

impl TestClock {
    /// The default clock, ready to be injected.
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// A clock that says `now` now.
    pub fn starting_at(now: Timestamp) -> Self {
        Self {
            began: Instant::now(),
            base: Arc::new(Mutex::new(now)),
        }
    }

    /// Jumps ahead and fires no timer, as when a laptop wakes.
    pub fn advance(&self, by: Duration) {
        *self.base.lock() += by;
    }

    /// Jumps back, as when a clock is corrected.
    pub fn rewind(&self, by: Duration) {
        *self.base.lock() -= by;
    }
}

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        after(*self.base.lock(), self.began.elapsed())
    }
}

/// The same bytes for the same seed. Give each simulated process a seed of its own, or share one
/// generator, or they will all choose the same ids.
#[derive(Debug)]
pub struct SeededRandom {
    seed: u64,
    blocks: AtomicU64,
}

impl SeededRandom {
    /// A generator, ready to be injected.
    pub fn new(seed: u64) -> Arc<Self> {
        let blocks = AtomicU64::new(0);
        Arc::new(Self { seed, blocks })
    }
}

impl Random for SeededRandom {
    fn fill(&self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(32) {
            let input = [self.seed, self.blocks.fetch_add(1, SeqCst)].map(u64::to_le_bytes);
            chunk.copy_from_slice(&Sha256::digest(input.as_flattened())[..chunk.len()]);
        }
    }
}
