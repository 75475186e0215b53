//! Why a server last failed, kept so that its status still says so after it has gone idle.

use std::collections::VecDeque;

use mcpkeep_core::{Error, Timestamp};
use mcpkeep_store::Key;
use parking_lot::Mutex;

const MAX_UNLOADED: usize = 4096;

#[derive(Clone)]
pub(super) struct LastFailure {
    /// The server's identity then. The failure says nothing about another spec or sign-in.
    pub identity: String,
    pub error: Error,
    pub at: Timestamp,
}

/// The last failures of servers whose agents have left memory. The oldest make room.
#[derive(Default)]
pub(crate) struct UnloadedFailures(Mutex<VecDeque<(Key, LastFailure)>>);

impl UnloadedFailures {
    pub(super) fn put(&self, server: &Key, failure: LastFailure) {
        let mut failures = self.0.lock();
        if failures.len() >= MAX_UNLOADED {
            failures.pop_front();
        }
        failures.push_back((server.clone(), failure));
    }

    pub(super) fn take(&self, server: &Key) -> Option<LastFailure> {
        let mut failures = self.0.lock();
        let place = failures.iter().position(|(key, _)| key == server)?;
        failures.remove(place).map(|(_, failure)| failure)
    }
}
