//! Bringing the store's copy of a registry up to date.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result, Timestamp, digest, until};
use mcpkeep_store::{Key, Scan};
use serde::Serialize;

use super::listing::Listing;
use super::registry::Registry;
use super::stored::{EntryRow, Reached, SyncRow, synced_id};
use crate::db::{Db, Row};

const MAX_PAGES: usize = 5_000;
const MAX_ENTRIES: usize = 200_000;
const WRITES_AT_ONCE: usize = 100;
/// Allows for a cached page, and for a change that was stamped before it became visible.
const OVERLAP: Duration = Duration::from_secs(3600);
/// Only a full read shows what a registry dropped without marking it deleted.
const FULL_SYNC_EVERY: Duration = Duration::from_secs(7 * 86_400);

/// How far a sync has come. A registry does not say how much is left.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SyncProgress {
    /// Pages read.
    pub pages: usize,
    /// Servers on those pages, usable or not.
    pub servers: usize,
}

/// What a sync did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Synced {
    /// New entries.
    pub added: usize,
    /// Entries whose text or URL changed.
    pub updated: usize,
    /// Entries that are gone.
    pub removed: usize,
    /// Servers that make no entry: deleted, malformed, old versions, or without a usable URL.
    pub skipped: usize,
    /// Synced entries in the store now.
    pub total: usize,
}

pub(super) struct SyncRun<'a> {
    db: &'a Db,
    registry: Registry,
    row: SyncRow,
    /// What the store holds, by id, with `None` for a damaged row. Only this run writes to it.
    held: BTreeMap<String, Option<EntryRow>>,
    /// The ids that the registry has listed in this run.
    listed: HashSet<String>,
    outcome: Synced,
}

type Write = (Key, Option<EntryRow>);

impl<'a> SyncRun<'a> {
    pub async fn begin(db: &'a Db, registry: Registry) -> Result<Self> {
        let claiming = db.transact(async |tx| {
            let earlier = tx.read_intact::<SyncRow>(&SyncRow::key()).await?;
            let earlier = earlier.filter(|earlier| earlier.registry == registry.url.as_str());
            let row = SyncRow {
                registry: registry.url.to_string(),
                run: db.random_id(),
                reached: earlier.and_then(|earlier| earlier.reached),
            };
            tx.put(&SyncRow::key(), &row).map(|()| row)
        });
        let row = claiming.await?;
        let held = db.all(Scan::kind(EntryRow::KIND)).await?;
        let held = held
            .into_iter()
            .map(|stored| (stored.key.name, stored.row.ok()));
        Ok(Self {
            db,
            registry,
            row,
            held: held.collect(),
            listed: HashSet::new(),
            outcome: Synced::default(),
        })
    }

    pub async fn complete(mut self, progress: impl FnMut(SyncProgress)) -> Result<Synced> {
        let started = self.db.env.now();
        let is_whole = self.held.values().all(Option::is_some);
        let is_recent =
            |reached: &Reached| until(reached.last_full_sync, started) < FULL_SYNC_EVERY;
        let earlier = self.row.reached.filter(is_recent).filter(|_| is_whole);
        let since = earlier.and_then(|earlier| earlier.changes_until.checked_sub(OVERLAP).ok());
        let first_served = self.read_pages(since, progress).await?;
        if since.is_none() {
            self.remove_unlisted().await?;
        }
        self.row.reached = Some(Reached {
            changes_until: first_served.map_or(started, |served| served.min(started)),
            last_full_sync: earlier.map_or(started, |earlier| earlier.last_full_sync),
        });
        self.commit(&[]).await?;
        self.outcome.total = self.held.len();
        Ok(self.outcome)
    }

    /// Returns when the registry says that it served the first page.
    async fn read_pages(
        &mut self,
        since: Option<Timestamp>,
        mut report: impl FnMut(SyncProgress),
    ) -> Result<Option<Timestamp>> {
        let (mut progress, mut first_served) = (SyncProgress::default(), None);
        let (mut cursor, mut followed) = (None, HashSet::new());
        loop {
            let page = (self.registry.page(&self.db.env, since, cursor.as_deref())).await?;
            first_served = first_served.or(page.served_at);
            progress.pages += 1;
            progress.servers += page.listings.len();
            let listings = page.listings.into_iter();
            let writes: Vec<Write> = listings.filter_map(|listing| self.note(listing)).collect();
            if self.held.len() > MAX_ENTRIES {
                return Err(self.endless(&format!("it has over {MAX_ENTRIES} servers")));
            }
            self.store(&writes).await?;
            report(progress);
            cursor = match page.next_cursor {
                None => return Ok(first_served),
                Some(next) if !followed.insert(digest([&next])) => {
                    return Err(self.endless("its pages go round in a circle"));
                }
                Some(_) if progress.pages == MAX_PAGES => {
                    return Err(self.endless(&format!("it has over {MAX_PAGES} pages")));
                }
                next => next,
            };
        }
    }

    fn endless(&self, why: &str) -> Error {
        let error = Error::new(Code::Protocol, why).with_hint("the pages stored so far are kept");
        self.registry.in_context(error)
    }

    /// Counts a listing, and says what to write for it.
    fn note(&mut self, listing: Listing) -> Option<Write> {
        // If two names ever hash to one id, the one that has it keeps it.
        let id = listing.name().map(synced_id).filter(|id| {
            let holder = self.held.get(id).and_then(Option::as_ref);
            holder.is_none_or(|holder| Some(&*holder.registry_name) == listing.name())
        });
        match (id, listing) {
            (Some(id), Listing::Usable(row)) => {
                self.listed.insert(id.clone());
                match self.held.insert(id.clone(), Some(row.clone())) {
                    Some(Some(before)) if before == row => return None,
                    Some(_) => self.outcome.updated += 1,
                    None => self.outcome.added += 1,
                }
                Some((EntryRow::key(&id), Some(row)))
            }
            (Some(id), _) if self.held.remove(&id).is_some() => {
                self.outcome.removed += 1;
                Some((EntryRow::key(&id), None))
            }
            _ => {
                self.outcome.skipped += 1;
                None
            }
        }
    }

    async fn remove_unlisted(&mut self) -> Result<()> {
        let unlisted = self.held.extract_if(.., |id, _| !self.listed.contains(id));
        let writes: Vec<Write> = unlisted.map(|(id, _)| (EntryRow::key(&id), None)).collect();
        self.outcome.removed += writes.len();
        self.store(&writes).await
    }

    /// In small commits, so that other writers never wait long.
    async fn store(&self, writes: &[Write]) -> Result<()> {
        for writes in writes.chunks(WRITES_AT_ONCE) {
            self.commit(writes).await?;
        }
        Ok(())
    }

    async fn commit(&self, writes: &[Write]) -> Result<()> {
        let writing = self.db.transact(async |tx| {
            let latest = tx.read_intact::<SyncRow>(&SyncRow::key()).await?;
            if latest.is_none_or(|latest| latest.run != self.row.run) {
                let message = "a later catalog sync has taken over";
                return Err(Error::new(Code::Overloaded, message).with_hint("let that one finish"));
            }
            for (key, row) in writes {
                tx.read::<EntryRow>(key).await?;
                match row {
                    Some(row) => tx.put(key, row)?,
                    None => tx.delete(key),
                }
            }
            tx.put(&SyncRow::key(), &self.row)
        });
        writing.await
    }
}
