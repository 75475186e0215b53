//! The catalog, its sync, and tool search. No entry's URL is ever contacted.

mod entries;
mod files;
mod keys;
mod registry;
mod sync;
mod sync_faults;
mod synced_entries;
mod tools;

use mcpkeep::{Catalog, Manager};

/// The ids of the first ten results.
async fn found(catalog: &Catalog, manager: &Manager, query: &str) -> Vec<String> {
    let entries = catalog.search(manager, query, 10).await.unwrap();
    entries.iter().map(|entry| entry.id.to_string()).collect()
}
