//! Listing resources and templates. A URI that several servers have gets its server's name in
//! front.

use std::collections::HashMap;
use std::sync::Arc;

use mcpkeep::protocol::Object;
use mcpkeep::{Entry, Json, ListKind, Offer};

use super::{QUALIFIER, qualify, template};

pub(crate) fn exposed_list(offers: &[Arc<Offer>], kind: ListKind) -> Vec<Json> {
    let mut holders = HashMap::<&str, usize>::new();
    for entry in entries(offers, kind) {
        *holders.entry(entry.original_name()).or_default() += 1;
    }
    let expose = |entry: &Entry| {
        let uri = entry.original_name();
        let is_clash = holders.get(uri) > Some(&1)
            || uri.starts_with(QUALIFIER)
            || kind == ListKind::Templates && reaches_another_server(offers, entry);
        match is_clash.then(|| Object::parse(entry.original())) {
            Some(Ok(definition)) => {
                let uri = Json::of(&qualify(entry.server(), uri));
                definition.with(kind.key_field(), uri).into()
            }
            _ => entry.original().clone(),
        }
    };
    entries(offers, kind).map(expose).collect()
}

fn entries(offers: &[Arc<Offer>], kind: ListKind) -> impl Iterator<Item = &Entry> {
    offers.iter().flat_map(move |offer| offer.entries(kind))
}

/// Whether some expansion of this template would be taken for another server's resource.
fn reaches_another_server(offers: &[Arc<Offer>], entry: &Entry) -> bool {
    let ours = entry.original_name();
    let mut others = offers
        .iter()
        .filter(|offer| offer.server() != entry.server());
    others.any(|offer| {
        let theirs = |kind| offer.entries(kind).iter().map(Entry::original_name);
        theirs(ListKind::Templates).any(|other| template::overlap(ours, other))
            || theirs(ListKind::Resources).any(|uri| template::matches(ours, uri))
    })
}
