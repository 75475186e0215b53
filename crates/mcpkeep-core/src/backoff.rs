//! How long to wait before trying again.

use std::time::Duration;

/// Waits that double up to a cap. Each is drawn from the upper half of its range, so the jitter
/// remains at the cap.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    first: Duration,
    cap: Duration,
}

impl Backoff {
    /// Starts at no more than `first`, and never exceeds `cap`.
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap }
    }

    /// The wait after `earlier_failures` failures before this one. `jitter` is any random number.
    pub fn wait(&self, earlier_failures: u32, jitter: u64) -> Duration {
        let doubled = self
            .first
            .saturating_mul(2u32.saturating_pow(earlier_failures));
        let half = doubled.min(self.cap) / 2;
        half + half / 1024 * (jitter % 1025) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: Backoff = Backoff::new(Duration::from_millis(512), Duration::from_secs(64));

    #[test]
    fn waits_double() {
        let waits = [0, 1, 2].map(|failures| BACKOFF.wait(failures, 1024).as_millis());
        assert_eq!(waits, [512, 1024, 2048]);
    }

    #[test]
    fn jitter_remains_at_the_cap() {
        assert_eq!(BACKOFF.wait(u32::MAX, 0), Duration::from_secs(32));
        assert_eq!(BACKOFF.wait(u32::MAX, 1024), Duration::from_secs(64));
    }
}
