//! The one interface through which processes coordinate.

use std::fmt::Debug;
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::Result;

use crate::{Batch, Commit, Key, Record, Scan, Version};

/// The right to do one job, for a time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    /// The job.
    pub name: String,
    /// Who took it.
    pub owner: String,
    /// Greater than that of every earlier lease of this name.
    pub fence: u64,
}

/// A record was put or deleted. Read it to learn which.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// The record.
    pub key: Key,
    /// The commit.
    pub version: Version,
}

/// One page of the change feed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Changes {
    /// What came next.
    Since {
        /// Whole commits, oldest first, with each key at most once for each commit.
        changes: Vec<Change>,
        /// Where to go on from.
        cursor: Version,
    },
    /// The feed no longer reaches back to the cursor, or has never got that far (the store was
    /// restored from a backup). Read everything again.
    Missed {
        /// Where to go on from.
        cursor: Version,
    },
}

/// Records with versions, leases and a change feed, shared by any number of processes.
///
/// Every method may be cancelled. A cancelled write happens wholly or not at all, and leaves no
/// lock behind.
#[async_trait]
pub trait Store: Debug + Send + Sync + 'static {
    /// Reads one record.
    async fn get(&self, key: &Key) -> Result<Option<Record>>;

    /// Reads the records that match, from one snapshot. A damaged record does not fail it.
    async fn scan(&self, scan: &Scan) -> Result<Vec<Record>>;

    /// How many records [`Store::scan`] would give. A store that can count without reading them
    /// should.
    async fn count_records(&self, scan: &Scan) -> Result<usize> {
        Ok(self.scan(scan).await?.len())
    }

    /// The keys that [`Store::scan`] would give, each with the length of its secret. A store that
    /// knows the lengths without reading the secrets should use that.
    async fn scan_sizes(&self, scan: &Scan) -> Result<Vec<(Key, usize)>> {
        let size = |record: Record| (record.key, record.value.secret.map_or(0, |it| it.len()));
        Ok(self.scan(scan).await?.into_iter().map(size).collect())
    }

    /// Applies a batch, as if no other ran at the same time. Commits become visible in the order of
    /// their versions. After an error, the batch may or may not have been applied.
    async fn commit(&self, batch: Batch) -> Result<Commit>;

    /// As [`Store::commit`], for a busy log that no process follows. The batch has checks, deletes,
    /// and puts of records that never change. A store should leave it out of the change feed, use
    /// up no version for it, and need not order it among other batches.
    async fn commit_unannounced(&self, batch: Batch) -> Result<Commit> {
        self.commit(batch).await
    }

    /// Takes a lease for `ttl` by the store's clock, unless anyone holds it, `owner` included. A
    /// lease has expired from the instant that its time is up. Leases are not in the change feed.
    async fn acquire(&self, name: &str, owner: &str, ttl: Duration) -> Result<Option<Lease>>;

    /// Makes a lease last `ttl` from now. False once it has expired or been released.
    async fn renew(&self, lease: &Lease, ttl: Duration) -> Result<bool>;

    /// Gives a lease up. A later holder is not disturbed.
    async fn release(&self, lease: &Lease) -> Result<()>;

    /// The latest commit, or 0 if no record has ever been written.
    async fn head(&self) -> Result<Version>;

    /// A page of the changes after a commit: about a thousand at most, rounded up to a whole
    /// commit. It returns as soon as there are any, or else with none once `wait` has passed.
    async fn changes(&self, after: Version, wait: Duration) -> Result<Changes>;

    /// Stops version 0.1.0 from writing or opening the store. A rekey does this first, since a
    /// running process of that version would go on writing under a data key that is gone.
    async fn exclude_first_version(&self) -> Result<()> {
        Ok(())
    }

    /// Erases what is left on disk of deleted and replaced records. It may be slow.
    async fn compact(&self) -> Result<()> {
        Ok(())
    }

    /// Finishes the writes under way and lets go of files and connections.
    async fn close(&self) {}
}
