//! All entries with their search index, built again only after a sync has changed something.

use std::sync::Arc;

use mcpkeep_core::Result;
use mcpkeep_store::{Scan, Version};
use tokio::sync::Mutex;

use super::CatalogEntry;
use super::stored::{EntryRow, SyncRow};
use crate::db::{Db, Row};
use crate::env::closed;
use crate::search::{Document, Index, is_typo};

/// Anyone can publish to a registry, and can pack an entry with a better-known one's words.
const UNVETTED_PENALTY: f32 = 0.4;

pub(super) struct CatalogIndex {
    entries: Vec<CatalogEntry>,
    index: Index,
}

impl CatalogIndex {
    fn new(entries: Vec<CatalogEntry>) -> Self {
        let index = Index::new(entries.iter().map(document), usize::MAX);
        Self { entries, index }
    }

    /// A mistyped vetted id finds that entry first, even if a stranger has published that spelling.
    pub fn search(&self, query: &str) -> impl Iterator<Item = &CatalogEntry> {
        let typed = query.trim().to_lowercase();
        let meant = self.entries.iter().enumerate().filter(|(_, entry)| {
            let id = entry.id.as_str();
            entry.vetted && (id == typed || is_typo(&typed, id))
        });
        let meant = meant.min_by_key(|(_, entry)| entry.id.as_str() != typed);
        let meant = meant.map(|(position, _)| position);
        let found = self.index.search(query).into_iter();
        let others = found.filter(move |position| Some(*position) != meant);
        let positions = meant.into_iter().chain(others);
        positions.map(|position| &self.entries[position])
    }
}

fn document(entry: &CatalogEntry) -> Document {
    let id = entry.id.to_string();
    let shared = Document {
        title: entry.title.clone(),
        group: entry.tags.join(" "),
        description: entry.description.clone(),
        details: entry.host().unwrap_or_default(),
        ..Document::default()
    };
    match &entry.registry_name {
        None => Document {
            exact_names: vec![id.clone(), entry.title.clone()],
            name: id,
            ..shared
        },
        Some(name) => Document {
            exact_names: vec![id, name.clone()],
            // Publishing through GitHub does not make a server about GitHub.
            name: name.trim_start_matches("io.github.").to_owned(),
            penalty: UNVETTED_PENALTY,
            ..shared
        },
    }
}

/// Which manager's store, and as of which commit. `None` for any store that was never synced.
type StoreVersion = Option<(String, Version)>;

#[derive(Default)]
pub(super) struct IndexCache(Mutex<Option<(StoreVersion, Arc<CatalogIndex>)>>);

impl IndexCache {
    pub async fn get(
        &self,
        db: &Db,
        vetted: impl Iterator<Item = &CatalogEntry>,
    ) -> Result<Arc<CatalogIndex>> {
        // Held throughout, so that searches that arrive together build one index.
        let mut cached = self.0.lock().await;
        let sync = db.store.get(&SyncRow::key()).await?;
        let version = sync.map(|record| (db.env.process_id.clone(), record.version));
        if let Some((_, index)) = cached.as_ref().filter(|(held, _)| *held == version) {
            return Ok(index.clone());
        }
        let mut entries: Vec<CatalogEntry> = vetted.cloned().collect();
        let synced = db.all(Scan::kind(EntryRow::KIND)).await?;
        let building = tokio::task::spawn_blocking(move || {
            entries.extend(synced.into_iter().filter_map(EntryRow::entry));
            Arc::new(CatalogIndex::new(entries))
        });
        let index = building.await.map_err(|_| closed())?;
        *cached = Some((version, index.clone()));
        Ok(index)
    }
}
