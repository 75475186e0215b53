//! Lists of tools, prompts and resources. Equal lists are stored once, and held in memory once.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use mcpkeep_core::{Result, digest};
use mcpkeep_store::Key;
use mcpkeep_wire::{Budget, Charge, Item, Json, List, ListKind, Resource, Withheld};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Db, Row, Transaction};

const TAG: &str = "list:";

/// A list's place in an array that is in the order of [`ListKind::ALL`].
pub(crate) fn slot(kind: ListKind) -> usize {
    kind as usize
}

/// Deleted by the transaction that drops the last server's tag for it.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListRow {
    items: Vec<Json>,
    withheld: Vec<Withheld>,
}

impl ListRow {
    pub fn key(hash: &str) -> Key {
        Key::new(Self::KIND, "", "", hash)
    }

    pub fn tag(hash: &str) -> String {
        format!("{TAG}{hash}")
    }

    pub fn key_for_tag(tag: &str) -> Option<Key> {
        tag.strip_prefix(TAG).map(Self::key)
    }

    /// Stores the list unless it is there, for a transaction whose rows refer to it.
    pub async fn ensure(tx: &mut Transaction, shared: Option<&SharedList>) -> Result<()> {
        let Some(SharedList { hash, list, .. }) = shared else {
            return Ok(());
        };
        let key = Self::key(hash);
        if tx.read_intact::<Self>(&key).await?.is_none() {
            let items = list
                .items
                .iter()
                .map(|item| item.definition.clone())
                .collect();
            tx.put(
                &key,
                &Self {
                    items,
                    withheld: list.withheld.clone(),
                },
            )?;
        }
        Ok(())
    }
}

impl Row for ListRow {
    const KIND: &'static str = "list";
}

pub(crate) struct SharedList {
    pub hash: String,
    pub list: List,
    /// To the tenant that was the first to have it.
    _charge: Charge,
}

impl SharedList {
    pub fn bytes(&self) -> usize {
        bytes(&self.list)
    }

    pub fn find(&self, key: &str) -> Option<&Item> {
        let items = &self.list.items;
        let place = items.binary_search_by(|item| item.key.as_str().cmp(key));
        Some(items.get(place.ok()?)?)
    }
}

#[derive(Default)]
pub(crate) struct ListCache(Mutex<HashMap<String, Weak<SharedList>>>);

impl ListCache {
    /// The one copy of this list, or nothing if it is empty. It is sorted, because some servers
    /// list in a new order each time, and that is no change.
    pub fn share(
        &self,
        kind: ListKind,
        mut list: List,
        budget: &Budget,
    ) -> Result<Option<Arc<SharedList>>> {
        if list.items.is_empty() && list.withheld.is_empty() {
            return Ok(None);
        }
        list.items.sort_by(|a, b| a.key.cmp(&b.key));
        list.withheld.sort_by(|a, b| a.name.cmp(&b.name));
        let items = list.items.iter().map(|item| item.definition.as_str());
        let withheld = list
            .withheld
            .iter()
            .flat_map(|item| [item.name.as_str(), item.reason.as_str()]);
        let hash = digest(
            [kind.method()]
                .into_iter()
                .chain(items)
                .chain([""])
                .chain(withheld),
        );
        self.hold(hash, list, budget).map(Some)
    }

    /// A list that is gone, damaged or over the budget counts as never listed. The next connection
    /// stores it again, or says why it cannot.
    pub async fn load(
        &self,
        db: &Db,
        kind: ListKind,
        hash: Option<&str>,
        budget: &Budget,
    ) -> Result<Option<Arc<SharedList>>> {
        let Some(hash) = hash else { return Ok(None) };
        if let Some(held) = self.0.lock().get(hash).and_then(Weak::upgrade) {
            return Ok(Some(held));
        }
        let stored = db.get_intact::<ListRow>(&ListRow::key(hash)).await?;
        Ok(stored.and_then(|ListRow { items, withheld }| {
            let items = items.into_iter();
            let items = items
                .filter_map(|json| Item::new(kind, json).ok().map(Arc::new))
                .collect();
            self.hold(hash.to_owned(), List { items, withheld }, budget)
                .ok()
        }))
    }

    fn hold(&self, hash: String, mut list: List, budget: &Budget) -> Result<Arc<SharedList>> {
        let mut held = self.0.lock();
        if let Some(existing) = held.get(&hash).and_then(Weak::upgrade) {
            return Ok(existing);
        }
        let charge = budget.try_charge(Resource::Lists, bytes(&list))?;
        // Each is a part of its message, all of which would stay in memory.
        for item in list.items.iter_mut().map(Arc::make_mut) {
            item.definition = item.definition.detached();
        }
        // Sweeping only when the map is about to grow keeps the cost per insert constant.
        if held.len() == held.capacity() {
            held.retain(|_, list| list.strong_count() > 0);
        }
        let shared = Arc::new(SharedList {
            hash: hash.clone(),
            list,
            _charge: charge,
        });
        held.insert(hash, Arc::downgrade(&shared));
        Ok(shared)
    }
}

fn bytes(list: &List) -> usize {
    list.items.iter().map(|item| item.bytes()).sum()
}
