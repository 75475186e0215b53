//! Wall clocks that only the simulation moves.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use mcpkeep::{Clock, Timestamp};
use parking_lot::Mutex;

/// The true time, which the store and the issuer go by.
#[derive(Debug)]
pub struct TrueClock(Mutex<Timestamp>);

impl TrueClock {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(Timestamp::constant(1_893_456_000, 0))))
    }

    pub fn advance(&self, by: Duration) {
        *self.0.lock() += by;
    }
}

impl Clock for TrueClock {
    fn now(&self) -> Timestamp {
        *self.0.lock()
    }
}

/// A replica's clock, which may be wrong.
#[derive(Debug)]
pub struct OwnClock {
    truth: Arc<TrueClock>,
    skew: Mutex<SignedDuration>,
}

impl OwnClock {
    pub fn new(truth: Arc<TrueClock>) -> Arc<Self> {
        let skew = Mutex::default();
        Arc::new(Self { truth, skew })
    }

    pub fn set_skew(&self, seconds: i64) {
        *self.skew.lock() = SignedDuration::from_secs(seconds);
    }
}

impl Clock for OwnClock {
    fn now(&self) -> Timestamp {
        self.truth.now() + *self.skew.lock()
    }
}
