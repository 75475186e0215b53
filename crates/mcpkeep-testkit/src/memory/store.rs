//! A store with no database.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::{Clock, Result, Timestamp, after};
use mcpkeep_store::{
    Batch, Change, Changes, Commit, Key, Lease, Record, Scan, Store, Version, Write,
};
use parking_lot::Mutex;
use tokio::sync::watch;

/// A page ends with the commit that takes it to this many changes.
const PAGE_CHANGES: usize = 100;

/// A [`Store`] in memory. Share one between managers to make them replicas.
#[derive(Debug)]
pub struct MemoryStore {
    clock: Arc<dyn Clock>,
    data: Mutex<Data>,
    head: watch::Sender<Version>,
}

#[derive(Debug, Clone, Default)]
struct Data {
    records: BTreeMap<Key, Record>,
    /// The keys that each commit changed.
    feed: BTreeMap<Version, BTreeSet<Key>>,
    /// The feed has forgotten the commits up to this one.
    forgotten: Version,
    leases: HashMap<String, (Lease, Timestamp)>,
    fences: u64,
}

impl MemoryStore {
    /// An empty store whose leases run on `clock`, ready to be injected.
    pub fn new(clock: Arc<dyn Clock>) -> Arc<Self> {
        Arc::new(Self {
            clock,
            data: Mutex::default(),
            head: watch::Sender::new(0),
        })
    }

    /// Every record of every kind, in the order of their keys.
    pub fn records(&self) -> Vec<Record> {
        self.data.lock().records.values().cloned().collect()
    }

    /// Empties the change feed, so that a reader that is behind gets [`Changes::Missed`].
    pub fn forget_changes(&self) {
        let mut data = self.data.lock();
        data.feed.clear();
        data.forgotten = *self.head.borrow();
    }

    /// Takes a backup, and gives the function that restores it.
    pub fn back_up(self: &Arc<Self>) -> impl FnOnce() + use<> {
        let (store, data, head) = (self.clone(), self.data.lock().clone(), *self.head.borrow());
        move || {
            *store.data.lock() = data;
            store.head.send_replace(head);
        }
    }

    fn page(&self, after: Version) -> Changes {
        let data = self.data.lock();
        let head = *self.head.borrow();
        if after < data.forgotten || after > head {
            return Changes::Missed { cursor: head };
        }
        let mut changes = Vec::new();
        for (&version, keys) in data.feed.range(after + 1..) {
            changes.extend(keys.iter().cloned().map(|key| Change { key, version }));
            if changes.len() >= PAGE_CHANGES {
                break;
            }
        }
        let cursor = changes.last().map_or(after, |change| change.version);
        Changes::Since { changes, cursor }
    }
}

/// For each key that a batch has changed, what was there before.
type Undo = BTreeMap<Key, Option<Record>>;

impl Data {
    fn holds(&self, lease: &Lease, now: Timestamp) -> bool {
        let current = self.leases.get(&lease.name);
        current.is_some_and(|(held, until)| held == lease && now < *until)
    }

    /// False on a conflict.
    fn apply(&mut self, write: Write, version: Version, undo: &mut Undo) -> bool {
        let found = |key: &Key| self.records.get(key).map(|record| record.version);
        let (key, value) = match write {
            Write::Check { key, expect } => return expect.accepts(found(&key)),
            Write::Put { key, expect, value } if expect.accepts(found(&key)) => (key, Some(value)),
            Write::Delete { key, expect } if expect.accepts(found(&key)) => (key, None),
            Write::Put { .. } | Write::Delete { .. } => return false,
            Write::DeleteIfUntagged { key, tag } => {
                if (self.records.values()).any(|record| record.value.tags.contains(&tag)) {
                    return true;
                }
                (key, None)
            }
        };
        let record = value.map(|value| Record {
            key: key.clone(),
            version,
            value,
        });
        if record.is_some() || self.records.contains_key(&key) {
            let before = self.set(key.clone(), record);
            undo.entry(key).or_insert(before);
        }
        true
    }

    fn set(&mut self, key: Key, record: Option<Record>) -> Option<Record> {
        match record {
            Some(record) => self.records.insert(key, record),
            None => self.records.remove(&key),
        }
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        interleave().await;
        Ok(self.data.lock().records.get(key).cloned())
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Record>> {
        interleave().await;
        Ok(scan.select(self.data.lock().records.values()))
    }

    async fn commit(&self, batch: Batch) -> Result<Commit> {
        interleave().await;
        let mut data = self.data.lock();
        let head = *self.head.borrow();
        let mut undo = Undo::new();
        let mut writes = batch.into_writes().into_iter();
        if !writes.all(|write| data.apply(write, head + 1, &mut undo)) {
            for (key, before) in undo {
                data.set(key, before);
            }
            return Ok(Commit::Conflict);
        }
        if undo.is_empty() {
            return Ok(Commit::Applied(head));
        }
        data.feed.insert(head + 1, undo.into_keys().collect());
        self.head.send_replace(head + 1);
        Ok(Commit::Applied(head + 1))
    }

    async fn acquire(&self, name: &str, owner: &str, ttl: Duration) -> Result<Option<Lease>> {
        interleave().await;
        let (mut data, now) = (self.data.lock(), self.clock.now());
        if data.leases.get(name).is_some_and(|(_, until)| now < *until) {
            return Ok(None);
        }
        data.fences += 1;
        let lease = Lease {
            name: name.to_owned(),
            owner: owner.to_owned(),
            fence: data.fences,
        };
        let held = (lease.clone(), after(now, ttl));
        data.leases.insert(name.to_owned(), held);
        Ok(Some(lease))
    }

    async fn renew(&self, lease: &Lease, ttl: Duration) -> Result<bool> {
        interleave().await;
        let (mut data, now) = (self.data.lock(), self.clock.now());
        let holds = data.holds(lease, now);
        if holds {
            let held = (lease.clone(), after(now, ttl));
            data.leases.insert(lease.name.clone(), held);
        }
        Ok(holds)
    }

    async fn release(&self, lease: &Lease) -> Result<()> {
        interleave().await;
        self.data.lock().leases.retain(|_, (held, _)| held != lease);
        Ok(())
    }

    async fn head(&self) -> Result<Version> {
        interleave().await;
        Ok(*self.head.borrow())
    }

    async fn changes(&self, after: Version, wait: Duration) -> Result<Changes> {
        interleave().await;
        let mut head = self.head.subscribe();
        let moved = async { head.wait_for(|head| *head != after).await.is_ok() };
        let _ = tokio::time::timeout(wait, moved).await;
        Ok(self.page(after))
    }
}

/// Lets other tasks run between two calls, as a real database does, or no race could show.
async fn interleave() {
    tokio::task::yield_now().await;
}
