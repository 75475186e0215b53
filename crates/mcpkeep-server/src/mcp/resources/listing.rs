//! Listing resources and templates. A URI that several servers have gets its server's name in
//! front.

use std::collections::HashMap;
use std::sync::Arc;

use mcpkeep::protocol::{Object, ServerListing};
use mcpkeep::{Entry, Json, ListKind};

use super::{looks_qualified, qualify, template};

pub(crate) fn exposed_list(listings: &[Arc<ServerListing>], kind: ListKind) -> Vec<Json> {
    let mut holders = HashMap::<&str, usize>::new();
    for entry in entries(listings, kind) {
        *holders.entry(entry.original_name()).or_default() += 1;
    }
    let expose = |entry: &Entry| {
        let uri = entry.original_name();
        let is_clash = holders.get(uri) > Some(&1)
            || looks_qualified(uri)
            || kind == ListKind::Templates && reaches_another_server(listings, entry);
        match is_clash.then(|| Object::parse(entry.original())) {
            Some(Ok(definition)) => {
                let uri = Json::of(&qualify(entry.server(), uri));
                definition.with(kind.key_field(), uri).into()
            }
            _ => entry.original().clone(),
        }
    };
    entries(listings, kind).map(expose).collect()
}

fn entries(listings: &[Arc<ServerListing>], kind: ListKind) -> impl Iterator<Item = &Entry> {
    listings
        .iter()
        .flat_map(move |listing| listing.entries(kind))
}

/// Whether some expansion of this template would be taken for another server's resource.
fn reaches_another_server(listings: &[Arc<ServerListing>], entry: &Entry) -> bool {
    let ours = entry.original_name();
    let mut others = listings
        .iter()
        .filter(|listing| listing.server() != entry.server());
    others.any(|listing| {
        let theirs = |kind| listing.entries(kind).iter().map(Entry::original_name);
        theirs(ListKind::Templates).any(|other| template::overlap(ours, other))
            || theirs(ListKind::Resources).any(|uri| template::matches(ours, uri))
    })
}
