//! What a sync keeps in the store.

use std::collections::BTreeMap;

use mcpkeep_core::{Result, ServerName, ServerSpec, Timestamp, digest};
use mcpkeep_store::Key;
use serde::{Deserialize, Serialize};

use super::CatalogEntry;
use crate::db::{Db, Row, Stored};

/// Begins every synced id, and no vetted one.
pub(super) const SYNCED_PREFIX: &str = "reg-";
/// The id prefixes each of the server's tool names, so it has to be short.
const MAX_SLUG: usize = 12;
const HASH_DIGITS: usize = 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryRow {
    pub registry_name: String,
    pub title: String,
    pub description: String,
    pub url: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub token_headers: BTreeMap<String, String>,
}

impl Row for EntryRow {
    const KIND: &'static str = "catalog_entry";
}

impl EntryRow {
    pub fn key(id: &str) -> Key {
        Key::new(Self::KIND, "", "", id)
    }

    pub async fn find(db: &Db, id: &ServerName) -> Result<Option<CatalogEntry>> {
        let stored = db.get(&Self::key(id.as_str())).await?;
        Ok(stored.and_then(Self::entry))
    }

    /// A damaged row is no entry. The next full sync replaces it.
    pub fn entry(stored: Stored<Self>) -> Option<CatalogEntry> {
        let (id, row) = (ServerName::new(&stored.key.name).ok()?, stored.row.ok()?);
        let mut spec = ServerSpec::remote(row.url);
        spec.headers.extend(
            row.headers
                .into_iter()
                .map(|(name, value)| (name, value.into())),
        );
        spec.token_headers = row.token_headers;
        let mut entry = CatalogEntry::new(id, &row.title, &row.description, spec);
        entry.registry_name = Some(row.registry_name);
        Some(entry)
    }
}

/// Depends on the name alone, so it is the same in every store and after every update.
pub(super) fn synced_id(registry_name: &str) -> String {
    let (publisher, server) = registry_name.split_once('/').unwrap_or(("", registry_name));
    let is_distinctive = |word: &&str| {
        let common = ["", "mcp", "server", "remote"];
        !common
            .iter()
            .any(|common| word.eq_ignore_ascii_case(common))
    };
    let words = server.split(|c: char| !c.is_ascii_alphanumeric());
    let mut words: Vec<&str> = words.filter(is_distinctive).collect();
    if words.is_empty() {
        words.extend(
            publisher
                .rsplit(|c: char| !c.is_ascii_alphanumeric())
                .find(is_distinctive),
        );
    }
    let mut slug = words.join("-").to_ascii_lowercase();
    slug.truncate(MAX_SLUG);
    let start = format!("{SYNCED_PREFIX}{slug}");
    let hash = digest([registry_name]);
    format!("{}-{}", start.trim_end_matches('-'), &hash[..HASH_DIGITS])
}

/// Written with every change to the entries, so its version stands for all of them.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SyncRow {
    pub registry: String,
    /// The sync that started last. No other may write.
    pub run: String,
    /// `None` until a sync of this registry has reached the end.
    pub reached: Option<Reached>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Reached {
    /// Every change before this is stored.
    pub changes_until: Timestamp,
    pub last_full_sync: Timestamp,
}

impl Row for SyncRow {
    const KIND: &'static str = "catalog_sync";
}

impl SyncRow {
    pub fn key() -> Key {
        Key::new(Self::KIND, "", "", "")
    }
}
