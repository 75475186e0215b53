//! Optimistic transactions: writes are applied together, and only if nothing that was read has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcpkeep_core::Result;
use mcpkeep_store::{Batch, Commit, Expect, Key, Scan, Value, Version};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::log::{LogRow, Logged};
use super::{Db, ListRow, Row, Stored, TenantRow, unstorable};

/// The async closures that [`Db::transact`] takes. Rust cannot yet say of an `AsyncFn` that its
/// future is `Send`, so this trait says it.
pub trait Work<'a, T>: Fn(&'a mut Transaction) -> Self::Future + Send + Sync {
    /// What the closure returns.
    type Future: Future<Output = Result<T>> + Send;
}

impl<'a, T, F, Fut> Work<'a, T> for F
where
    F: Fn(&'a mut Transaction) -> Fut + Send + Sync,
    Fut: Future<Output = Result<T>> + Send,
{
    type Future = Fut;
}

/// The reads and writes of one run of a [`Db::transact`] closure.
pub struct Transaction {
    pub(crate) db: Db,
    read: BTreeMap<Key, AsRead>,
    writes: BTreeMap<Key, Option<Value>>,
    deleted_unread: Vec<Key>,
    /// By the log's kind, tenant and agent.
    appended: BTreeMap<Key, Appended>,
    on_commit: Vec<Box<dyn FnOnce() + Send + Sync>>,
}

/// New entries of one log.
#[derive(Default)]
struct Appended {
    entries: Vec<Box<RawValue>>,
    tags: BTreeSet<String>,
    kept_for: Duration,
}

#[derive(Default)]
struct AsRead {
    version: Option<Version>,
    tags: Vec<String>,
}

impl Transaction {
    pub(super) fn new(db: &Db) -> Self {
        Self {
            db: db.clone(),
            read: BTreeMap::new(),
            writes: BTreeMap::new(),
            deleted_unread: Vec::new(),
            appended: BTreeMap::new(),
            on_commit: Vec::new(),
        }
    }

    /// Reads a row. The commit conflicts if it changes, or appears.
    pub async fn read<R: Row>(&mut self, key: &Key) -> Result<Option<Stored<R>>> {
        let stored = self.db.get::<R>(key).await?;
        match &stored {
            Some(stored) => self.depend_on(stored),
            None => drop(self.read.entry(key.clone()).or_default()),
        }
        Ok(stored)
    }

    /// As [`Transaction::read`], but a damaged row counts as absent.
    pub async fn read_intact<R: Row>(&mut self, key: &Key) -> Result<Option<R>> {
        Ok(self.read(key).await?.and_then(|stored| stored.row.ok()))
    }

    /// For a row that was read outside this transaction, as by a scan: the commit conflicts if it has
    /// changed since.
    pub fn depend_on<R>(&mut self, stored: &Stored<R>) {
        let read = AsRead {
            version: Some(stored.version),
            tags: stored.tags.clone(),
        };
        self.read.entry(stored.key.clone()).or_insert(read);
    }

    /// Writes a row. A key that was not read is expected to be absent.
    pub fn put<R: Row + Serialize>(&mut self, key: &Key, row: &R) -> Result<()> {
        let mut value = self.db.encode(key, row)?;
        (value.tags, value.due_at) = (row.tags(), row.due_at());
        self.writes.insert(key.clone(), Some(value));
        Ok(())
    }

    /// Deletes a row that was read.
    pub fn delete(&mut self, key: &Key) {
        self.writes.insert(key.clone(), None);
    }

    /// Deletes a row along with this transaction's other writes, whatever it holds by then.
    pub(crate) fn delete_unread(&mut self, key: Key) {
        self.deleted_unread.push(key);
    }

    /// Adds the tenant if it is new. The commit conflicts if its removal begins meanwhile.
    pub async fn require_tenant(&mut self, name: &str) -> Result<()> {
        TenantRow::ensure(self, name).await.map(drop)
    }

    /// Deletes the first `limit` matches, whatever they hold. False if there are none.
    pub async fn delete_page(&mut self, scan: Scan, limit: usize) -> Result<bool> {
        let records = self.db.store.scan(&scan.limit(limit)).await?;
        for record in &records {
            let read = AsRead {
                version: Some(record.version),
                tags: record.value.tags.clone(),
            };
            self.read.insert(record.key.clone(), read);
            self.delete(&record.key);
        }
        Ok(!records.is_empty())
    }

    /// Adds an entry to the log of this tenant, or of one of its agents.
    pub(crate) fn append<T: Logged>(&mut self, tenant: &str, agent: &str, entry: &T) -> Result<()> {
        let log = self.appended.entry(Key::new(T::KIND, tenant, agent, ""));
        let log = log.or_default();
        log.entries.push(to_raw_value(entry).map_err(unstorable)?);
        log.tags.extend(entry.tag());
        log.kept_for = T::KEPT_FOR;
        Ok(())
    }

    /// Runs `callback` if this run is the one that is committed.
    pub(crate) fn on_commit(&mut self, callback: impl FnOnce() + Send + Sync + 'static) {
        self.on_commit.push(Box::new(callback));
    }

    /// False on a conflict.
    pub(super) async fn commit(mut self) -> Result<bool> {
        for (mut key, log) in std::mem::take(&mut self.appended) {
            key.name = self.db.random_id();
            let row = LogRow::new(log.entries, log.kept_for, &self.db.env);
            let mut value =
                (self.db).encode_text(&key, &serde_json::to_vec(&row).map_err(unstorable)?, false);
            (value.tags, value.due_at) = (Vec::from_iter(log.tags), Some(row.prune_at));
            self.writes.insert(key, Some(value));
        }
        if !self.writes.is_empty() {
            let mut batch = batch(self.read, self.writes);
            for key in self.deleted_unread {
                batch.delete(key, Expect::Any);
            }
            let commit = self.db.commit(batch).await?;
            if !matches!(commit, Commit::Applied(_)) {
                return Ok(false);
            }
        }
        self.on_commit.into_iter().for_each(|callback| callback());
        Ok(true)
    }
}

fn batch(mut read: BTreeMap<Key, AsRead>, writes: BTreeMap<Key, Option<Value>>) -> Batch {
    let (mut batch, mut dropped_tags) = (Batch::new(), BTreeSet::new());
    for (key, value) in writes {
        let before = read.remove(&key).unwrap_or_default();
        let kept = |tag: &String| value.as_ref().is_some_and(|value| value.tags.contains(tag));
        dropped_tags.extend(before.tags.into_iter().filter(|tag| !kept(tag)));
        match value {
            Some(value) => batch.put(key, Expect::from(before.version), value),
            None => batch.delete(key, Expect::from(before.version)),
        };
    }
    for (key, before) in read {
        batch.check(key, Expect::from(before.version));
    }
    // A stored list goes with the last server that refers to it.
    for tag in dropped_tags {
        if let Some(list) = ListRow::key_for_tag(&tag) {
            batch.delete_if_untagged(list, tag);
        }
    }
    batch
}
