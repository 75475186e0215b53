//! What goes wrong, and at which write.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mcpkeep_testkit::{FaultyStore, StoreCall};
use tokio_util::sync::CancellationToken;

use super::disk::Space;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The process dies, and the write is not made.
    CrashBefore,
    /// The write is made, and the process dies without hearing so.
    CrashAfter,
    /// The write is not made, and the process gets an error.
    ErrorBefore,
    /// The write is made, and the process gets an error.
    ErrorAfter,
    /// The disk fills, and stays full for some seconds.
    DiskFills,
}

pub const CRASHES: [Kind; 2] = [Kind::CrashBefore, Kind::CrashAfter];
pub const ERRORS: [Kind; 2] = [Kind::ErrorBefore, Kind::ErrorAfter];

#[derive(Debug, Clone, Copy)]
pub struct Fault {
    pub kind: Kind,
    /// How many writes pass first. Taking, renewing or releasing a lease is one too.
    pub at: usize,
}

impl Fault {
    /// Each of these kinds at the first write, then at the second, and so on for ever.
    pub fn each(kinds: &[Kind]) -> impl Iterator<Item = Self> + Clone {
        (0..).flat_map(move |at| kinds.iter().map(move |&kind| Self { kind, at }))
    }

    pub fn is_crash(self) -> bool {
        CRASHES.contains(&self.kind)
    }

    /// Lies in wait in one process's store. The token is cancelled when it strikes.
    pub fn arm(self, store: &FaultyStore, space: &Arc<Space>) -> CancellationToken {
        let struck = CancellationToken::new();
        if self.is_crash() {
            let is_dead = struck.clone();
            store.intercept(move |_| is_dead.is_cancelled()).hold();
        }
        let (strike, space, writes) = (struck.clone(), space.clone(), AtomicUsize::new(0));
        let fault = store.intercept(move |call| {
            let is_write =
                call.is_commit() || call.is_lease() || matches!(call, StoreCall::Compact);
            if !is_write || writes.fetch_add(1, SeqCst) != self.at {
                return false;
            }
            strike.cancel();
            if self.kind == Kind::DiskFills {
                space.fill();
            }
            // A full disk needs no help in failing the write.
            self.kind != Kind::DiskFills
        });
        match self.kind {
            Kind::CrashBefore => fault.hold(),
            Kind::CrashAfter => fault.hold_after(),
            Kind::ErrorBefore | Kind::DiskFills => fault.fail(),
            Kind::ErrorAfter => fault.fail_after(),
        };
        struck
    }
}
