//! The simulation's choices.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use mcpkeep::Random;

/// SplitMix64. The testkit's generator hashes, which takes a sixth of a run in a debug build.
#[derive(Debug)]
pub struct Dice(AtomicU64);

impl Random for Dice {
    fn fill(&self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.number().to_le_bytes()[..chunk.len()]);
        }
    }

    fn number(&self) -> u64 {
        let mut mixed = self.0.fetch_add(0x9E37_79B9_7F4A_7C15, Relaxed);
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        // Its first number would be zero for the seed zero.
        Self(AtomicU64::new(!seed))
    }

    /// A generator for a process.
    pub fn generator(&self) -> Arc<Self> {
        Arc::new(Self::new(self.number()))
    }

    pub fn below(&self, limit: usize) -> usize {
        (self.number() % limit as u64) as usize
    }

    pub fn one_in(&self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn millis(&self, range: Range<usize>) -> Duration {
        Duration::from_millis((range.start + self.below(range.len())) as u64)
    }

    pub fn pick<T>(&self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let mut items: Vec<T> = items.into_iter().collect();
        (!items.is_empty()).then(|| items.swap_remove(self.below(items.len())))
    }

    pub fn among<T, const N: usize>(&self, items: [T; N]) -> T {
        self.pick(items).expect("a choice")
    }

    /// Each item as often as its weight says, times a factor for this run. A run that leaves some
    /// kinds out and leans on others reaches states that an even mix does not.
    pub fn swarm<T: Copy>(&self, weighted: &[(T, usize)]) -> Vec<T> {
        let copies = |&(item, weight): &(T, usize)| vec![item; weight * self.among([0, 1, 1, 3])];
        weighted.iter().flat_map(copies).collect()
    }
}
