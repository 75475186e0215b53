//! Reading the change feed.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::{Change, Changes, Version};

/// The changes after commit `$1`, up to the commit that brings them to 1000, or else to head `$2`.
pub(crate) const PAGE: &str = "
    SELECT kind, tenant, agent, name, version FROM changes
    WHERE version > $1 AND version <= coalesce(
        (SELECT version FROM changes WHERE version > $1 ORDER BY version LIMIT 1 OFFSET 999), $2)
    ORDER BY version";

/// Makes a page of the rows of [`PAGE`]. Every commit has a row, so a gap means some were pruned.
pub(crate) fn page(
    after: Version,
    head: Version,
    rows: impl Iterator<Item = Option<Change>>,
) -> Changes {
    let changes = rows.collect::<Option<Vec<_>>>().unwrap_or_default();
    match (changes.first(), changes.last()) {
        (Some(first), Some(last)) if first.version == after.saturating_add(1) => Changes::Since {
            cursor: last.version,
            changes,
        },
        _ => Changes::Missed { cursor: head },
    }
}

/// Wakes those who wait for changes.
#[derive(Debug, Clone)]
pub(crate) struct Notifier {
    signal: watch::Sender<()>,
    /// How often a waiter polls when it is not notified.
    poll: Duration,
}

impl Notifier {
    pub(crate) fn new(poll: Duration) -> Self {
        let signal = watch::Sender::new(());
        Self { signal, poll }
    }

    pub(crate) fn notify(&self) {
        self.signal.send_replace(());
    }

    /// Calls `look` until it finds a page, or `wait` has passed.
    pub(crate) async fn wait<E, F: Future<Output = Result<Option<Changes>, E>>>(
        &self,
        after: Version,
        wait: Duration,
        look: impl Fn() -> F,
    ) -> Result<Changes, E> {
        let began = Instant::now();
        let mut signal = self.signal.subscribe();
        loop {
            if let Some(changes) = look().await? {
                return Ok(changes);
            }
            let left = wait.saturating_sub(began.elapsed());
            if left.is_zero() {
                return Ok(Changes::Since {
                    changes: Vec::new(),
                    cursor: after,
                });
            }
            let _ = timeout(left.min(self.poll), signal.changed()).await;
        }
    }
}
