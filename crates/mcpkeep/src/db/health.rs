//! Whether the store takes writes. A store on a full disk still answers reads.

use std::time::Duration;

use mcpkeep_core::{Code, Error, Result};
use mcpkeep_store::{Batch, Commit};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Db;

/// How long a failed commit counts, if no other follows it.
const FAILURE_COUNTS_FOR: Duration = Duration::from_secs(30);

/// The last commit's failure, if the store was the cause.
#[derive(Default)]
pub(crate) struct LastFailure(Mutex<Option<(Instant, Error)>>);

impl Db {
    pub(crate) async fn commit(&self, batch: Batch) -> Result<Commit> {
        let outcome = self.store.commit(batch).await;
        match &outcome {
            Ok(Commit::Applied(_)) => *self.last_failure.0.lock() = None,
            Err(error) if error.code() != Code::InvalidInput => {
                *self.last_failure.0.lock() = Some((Instant::now(), error.clone()));
            }
            _ => {}
        }
        outcome
    }

    /// A nearly full disk can take the small write that this makes and refuse a record, so a recent
    /// failure counts too.
    pub(crate) async fn check_writes(&self) -> Result<()> {
        let failure = self.last_failure.0.lock().clone();
        if let Some((_, error)) = failure.filter(|(at, _)| at.elapsed() < FAILURE_COUNTS_FOR) {
            return Err(error);
        }
        // A lease that expires at once wakes no other process, and needs no release.
        let process = &self.env.process_id;
        let name = format!("health/{process}");
        (self.store.acquire(&name, process, Duration::ZERO).await).map(drop)
    }
}
