//! Read, decide, write: all or nothing, and only if nothing that was read has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Backoff, Code, Error, Result};
use mcpkeep_store::{Batch, Commit, Expect, Key, Scan, Value, Version};

use super::{ListRow, Records, Row, Stored};
use crate::log::{Event, LogRow, Logged, NoticeEntry, NoticeKind};
use crate::observe::{Observation, Observer};

const CONFLICT_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(4), Duration::from_millis(250));
const MAX_CONFLICTS: u32 = 60;

/// Used in a loop that ends when [`Transaction::commit`] says true.
pub(crate) struct Transaction<'a> {
    records: &'a Records,
    seen: BTreeMap<Key, Seen>,
    writes: BTreeMap<Key, Option<Value>>,
    events: Vec<Event>,
    notices: BTreeMap<(String, String), Vec<NoticeEntry>>,
    observations: Vec<(Arc<dyn Observer>, Observation)>,
    conflicts: u32,
}

#[derive(Default)]
struct Seen {
    version: Option<Version>,
    tags: Vec<String>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(records: &'a Records) -> Self {
        Self {
            records,
            seen: BTreeMap::new(),
            writes: BTreeMap::new(),
            events: Vec::new(),
            notices: BTreeMap::new(),
            observations: Vec::new(),
            conflicts: 0,
        }
    }

    pub async fn read<R: Row>(&mut self, key: &Key) -> Result<Option<Stored<R>>> {
        let stored = self.records.get::<R>(key).await?;
        match &stored {
            Some(stored) => self.rely_on(stored),
            None => drop(self.seen.entry(key.clone()).or_default()),
        }
        Ok(stored)
    }

    /// The row, if it is there and whole.
    pub async fn read_whole<R: Row>(&mut self, key: &Key) -> Result<Option<R>> {
        Ok(self.read(key).await?.and_then(|stored| stored.row.ok()))
    }

    /// Counts a row that a scan found as read.
    pub fn rely_on<R>(&mut self, stored: &Stored<R>) {
        let seen = Seen {
            version: Some(stored.version),
            tags: stored.tags.clone(),
        };
        self.seen.entry(stored.key.clone()).or_insert(seen);
    }

    /// A key that was not read is expected to be absent.
    pub fn put<R: Row>(&mut self, key: &Key, row: &R) -> Result<()> {
        self.writes
            .insert(key.clone(), Some(self.records.encode(key, row)?));
        Ok(())
    }

    pub fn delete(&mut self, key: &Key) {
        self.writes.insert(key.clone(), None);
    }

    /// Deletes the first `most` matches, whatever they hold. False if there are none.
    pub async fn delete_page(&mut self, scan: Scan, most: usize) -> Result<bool> {
        let records = self.records.store.scan(&scan.limit(most)).await?;
        for record in &records {
            let seen = Seen {
                version: Some(record.version),
                tags: record.value.tags.clone(),
            };
            self.seen.insert(record.key.clone(), seen);
            self.delete(&record.key);
        }
        Ok(!records.is_empty())
    }

    /// All of a transaction's events must be one tenant's.
    pub fn log(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Tells the observer, if this round is the one that is committed.
    pub fn observe(&mut self, observer: Option<&Arc<dyn Observer>>, observation: Observation) {
        self.observations
            .extend(observer.map(|observer| (observer.clone(), observation)));
    }

    /// Tells the agent of the server with this key.
    pub fn notify(&mut self, server: &Key, kind: NoticeKind, code: Option<Code>) {
        let notice = NoticeEntry {
            at: self.records.clock.now(),
            kind,
            server: server.name.clone(),
            code,
        };
        self.notices
            .entry((server.tenant.clone(), server.agent.clone()))
            .or_default()
            .push(notice);
    }

    fn append<T: Logged>(&mut self, tenant: &str, agent: &str, entries: Vec<T>) -> Result<()> {
        let key = LogRow::<T>::key(tenant, agent, self.records.random.id());
        let (now, random) = (self.records.clock.now(), self.records.random.number());
        self.put(&key, &LogRow::new(entries, now, random))
    }

    /// False means that someone else came first: read and decide again.
    pub async fn commit(&mut self) -> Result<bool> {
        let observations = std::mem::take(&mut self.observations);
        let events = std::mem::take(&mut self.events);
        if let Some(tenant) = events.first().map(|event| event.tenant.clone()) {
            self.append(&tenant, "", events)?;
        }
        for ((tenant, agent), notices) in std::mem::take(&mut self.notices) {
            self.append(&tenant, &agent, notices)?;
        }
        let batch = self.take_batch();
        if batch.is_empty() || matches!(self.records.store.commit(batch).await?, Commit::Applied(_))
        {
            for (observer, observation) in observations {
                observer.observe(observation);
            }
            return Ok(true);
        }
        if self.conflicts == MAX_CONFLICTS {
            let message = "other processes keep changing the same record";
            return Err(Error::new(Code::StoreUnavailable, message).with_hint("try again"));
        }
        tokio::time::sleep(CONFLICT_BACKOFF.wait(self.conflicts, self.records.random.number()))
            .await;
        self.conflicts += 1;
        Ok(false)
    }

    fn take_batch(&mut self) -> Batch {
        let (mut seen, writes) = (
            std::mem::take(&mut self.seen),
            std::mem::take(&mut self.writes),
        );
        let mut batch = Batch::new();
        if writes.is_empty() {
            return batch;
        }
        let mut dropped_tags = BTreeSet::new();
        for (key, value) in writes {
            let before = seen.remove(&key).unwrap_or_default();
            let kept = |tag: &String| value.as_ref().is_some_and(|value| value.tags.contains(tag));
            dropped_tags.extend(before.tags.into_iter().filter(|tag| !kept(tag)));
            match value {
                Some(value) => batch.put(key, Expect::from(before.version), value),
                None => batch.delete(key, Expect::from(before.version)),
            };
        }
        for (key, before) in seen {
            batch.check(key, Expect::from(before.version));
        }
        for tag in dropped_tags {
            if let Some(list) = ListRow::key_for_tag(&tag) {
                batch.delete_if_untagged(list, tag);
            }
        }
        batch
    }
}
