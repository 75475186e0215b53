//! What one server offers an agent: its lists, after tool policy, under their exposed names.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Result, ServerName, Withheld, digest};
use mcpkeep_wire::{Budget, Charge, Dialect, Item, Json, ListKind, Object, Resource, ServerInfo};
use serde::{Serialize, Serializer};

use super::tool_changes::has_same;
use super::{Services, ToolPolicy};
use crate::db::{CachedListing, SharedList, slot};

/// What an [`Entry`] and its exposed name take, for each server that has the item.
const ENTRY_BYTES: usize = 160;
/// A server's description is also held by its row, and copied while that is written.
const INFO_COPIES: usize = 3;

/// What a server listed, before tool policy.
pub(super) struct RawLists {
    pub dialect: Dialect,
    pub server: ServerInfo,
    pub lists: [Option<Arc<SharedList>>; 4],
    _charge: Charge,
}

impl RawLists {
    pub fn new(
        dialect: Dialect,
        server: ServerInfo,
        lists: [Option<Arc<SharedList>>; 4],
        budget: &Budget,
    ) -> Result<Arc<Self>> {
        let items: usize = lists.iter().flatten().map(|it| it.list.items.len()).sum();
        let bytes = items * ENTRY_BYTES + server.bytes() * INFO_COPIES;
        let _charge = budget.try_charge(Resource::Lists, bytes)?;
        Ok(Arc::new(Self {
            dialect,
            server,
            lists,
            _charge,
        }))
    }

    /// Whether these are what it holds.
    pub fn has(
        &self,
        dialect: Dialect,
        server: &ServerInfo,
        lists: &[Option<Arc<SharedList>>; 4],
    ) -> bool {
        let hash = |list: &Option<Arc<SharedList>>| list.as_ref().map(|list| list.hash.clone());
        (self.dialect, &self.server) == (dialect, server)
            && self.lists.iter().map(hash).eq(lists.iter().map(hash))
    }

    /// `None` if one of the stored lists is gone, or there is no room for them.
    pub async fn load(
        services: &Services,
        cached: &CachedListing,
        budget: &Budget,
    ) -> Result<Option<Arc<Self>>> {
        let mut lists: [Option<Arc<SharedList>>; 4] = Default::default();
        for kind in ListKind::ALL {
            let hash = cached.lists[slot(kind)].as_deref();
            lists[slot(kind)] = services
                .lists
                .load(&services.db, kind, hash, budget)
                .await?;
            if hash.is_some() && lists[slot(kind)].is_none() {
                return Ok(None);
            }
        }
        Ok(Self::new(cached.dialect, cached.server.clone(), lists, budget).ok())
    }

    pub fn to_cached(&self) -> CachedListing {
        let hash = |list: &Option<Arc<SharedList>>| list.as_ref().map(|list| list.hash.clone());
        CachedListing {
            dialect: self.dialect,
            server: self.server.clone(),
            lists: self.lists.each_ref().map(hash),
        }
    }
}

/// A snapshot of one server's tools, prompts, resources and templates.
pub struct ServerListing {
    server: ServerName,
    raw: Option<Arc<RawLists>>,
    entries: [Entries; 4],
    fingerprints: [String; 4],
    model_fingerprint: String,
    /// Pinned tools that are new or changed.
    unapproved: Vec<String>,
    warnings: Vec<String>,
}

/// One list, and where each of the server's own names is in it.
#[derive(Default, derive_more::Debug, derive_more::Deref)]
#[debug("{all:?}")]
struct Entries {
    #[deref]
    all: Vec<Entry>,
    places: HashTable<u32>,
    hasher: RandomState,
}

impl Entries {
    fn new(all: Vec<Entry>) -> Self {
        let (mut places, hasher) = (HashTable::with_capacity(all.len()), RandomState::default());
        let hash = |place: &u32| hasher.hash_one(all[*place as usize].original_name());
        for place in 0..all.len() as u32 {
            places.insert_unique(hash(&place), place, hash);
        }
        Self {
            all,
            places,
            hasher,
        }
    }

    fn find(&self, name: &str) -> Option<&Entry> {
        let candidates = self.places.iter_hash(self.hasher.hash_one(name));
        let mut candidates = candidates.map(|place| &self.all[*place as usize]);
        candidates.find(|entry| entry.original_name() == name)
    }
}

/// Changes exactly when the tools that these listings have for a model do.
pub(crate) fn tools_fingerprint(listings: &[Arc<ServerListing>]) -> String {
    digest(
        listings
            .iter()
            .map(|listing| listing.model_fingerprint.as_str())
            .filter(|print| !print.is_empty()),
    )
}

/// Empty for an empty list.
fn fingerprint<'a>(entries: impl Iterator<Item = &'a Entry>) -> String {
    let mut entries = entries.peekable();
    match entries.peek() {
        Some(_) => digest(entries.flat_map(|entry| [entry.name(), entry.original().as_str()])),
        None => String::new(),
    }
}

impl ServerListing {
    pub(crate) fn empty(server: &ServerName) -> Self {
        Self {
            server: server.clone(),
            raw: None,
            entries: Default::default(),
            fingerprints: Default::default(),
            model_fingerprint: String::new(),
            unapproved: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub(super) fn new(
        raw: Option<Arc<RawLists>>,
        policy: &ToolPolicy<'_>,
        approved: Option<&SharedList>,
    ) -> Self {
        let (server, row) = (policy.server, policy.row);
        let is_approved = |tool: &Item| !row.is_pinned() || has_same(approved, tool);
        let list = |kind| raw.as_ref().and_then(|raw| raw.lists[slot(kind)].as_ref());
        let entries = ListKind::ALL.map(|kind| {
            let Some(shared) = list(kind) else {
                return Entries::default();
            };
            let allowed =
                shared.list.items.iter().filter(|item| {
                    kind != ListKind::Tools || policy.offers(item) && is_approved(item)
                });
            let is_named = matches!(kind, ListKind::Tools | ListKind::Prompts);
            let entry = |item: &Arc<Item>| Entry {
                server: server.clone(),
                exposed: is_named.then(|| policy.exposed_name(&item.key).into()),
                item: item.clone(),
                _list: shared.clone(),
            };
            Entries::new(allowed.map(entry).collect())
        });
        let fingerprints = entries
            .each_ref()
            .map(|entries| fingerprint(entries.iter()));
        let all_tools = &entries[slot(ListKind::Tools)];
        let model_fingerprint = match all_tools.iter().all(|tool| tool.item().is_for_model) {
            true => fingerprints[slot(ListKind::Tools)].clone(),
            false => fingerprint(all_tools.iter().filter(|tool| tool.item().is_for_model)),
        };
        let tools = list(ListKind::Tools)
            .into_iter()
            .flat_map(|shared| &shared.list.items);
        let names: Vec<&str> = tools.clone().map(|tool| tool.key.as_str()).collect();
        let warnings = match raw {
            Some(_) => policy.warnings(&names),
            None => Vec::new(),
        };
        let unapproved = tools
            .filter(|tool| policy.offers(tool) && !is_approved(tool))
            .map(|tool| tool.key.to_string())
            .collect();
        Self {
            server: server.clone(),
            raw,
            entries,
            fingerprints,
            model_fingerprint,
            unapproved,
            warnings,
        }
    }

    /// The server that listed these.
    pub fn server(&self) -> &ServerName {
        &self.server
    }

    /// The server's capabilities and instructions, or `None` if it has never been listed.
    pub fn info(&self) -> Option<&ServerInfo> {
        self.raw.as_ref().map(|raw| &raw.server)
    }

    /// One list, in the order of the server's own names.
    pub fn entries(&self, kind: ListKind) -> &[Entry] {
        &self.entries[slot(kind)]
    }

    /// Equal for equal lists, and empty for an empty one.
    pub fn fingerprint(&self, kind: ListKind) -> &str {
        &self.fingerprints[slot(kind)]
    }

    /// The entry that the server itself calls `name`.
    pub fn find(&self, kind: ListKind, name: &str) -> Option<&Entry> {
        self.entries[slot(kind)].find(name)
    }

    /// The entry that is exposed as `name`.
    pub fn find_exposed(&self, kind: ListKind, name: &str) -> Option<&Entry> {
        let unmended = name
            .split_once('_')
            .and_then(|(_, original)| self.find(kind, original));
        let has_name = |entry: &&Entry| entry.name() == name;
        unmended
            .filter(has_name)
            .or_else(|| self.entries(kind).iter().find(has_name))
    }

    pub(super) fn raw(&self) -> Option<&Arc<RawLists>> {
        self.raw.as_ref()
    }

    /// One list as the server gave it, before any policy.
    pub(crate) fn unfiltered(&self, kind: ListKind) -> Option<&Arc<SharedList>> {
        self.raw.as_ref()?.lists[slot(kind)].as_ref()
    }

    pub(crate) fn awaits_approval(&self, tool: &str) -> bool {
        self.unapproved.iter().any(|name| name == tool)
    }

    pub(crate) fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The tools that a model may see and call.
    pub(crate) fn model_tools(&self) -> impl Iterator<Item = &Entry> {
        let tools = self.entries(ListKind::Tools).iter();
        tools.filter(|tool| tool.item().is_for_model)
    }

    pub(crate) fn withheld(&self) -> Vec<Withheld> {
        let lists = self.raw.iter().flat_map(|raw| raw.lists.iter().flatten());
        lists
            .flat_map(|shared| &shared.list.withheld)
            .map(|item| Withheld::new(&item.name, &item.reason))
            .chain(self.unapproved.iter().map(|name| {
                Withheld::new(
                    excerpt(name, 128),
                    "it is new or changed, and waits for approval",
                )
            }))
            .collect()
    }
}

impl fmt::Debug for ServerListing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerListing")
            .field("server", &self.server)
            .field("entries", &self.entries)
            .finish()
    }
}

/// A tool, prompt, resource or template. It serialises as its [`Entry::definition`].
#[derive(Clone)]
pub struct Entry {
    server: ServerName,
    exposed: Option<CompactString>,
    item: Arc<Item>,
    /// Keeps the item's bytes charged to the budget.
    _list: Arc<SharedList>,
}

impl Entry {
    /// The server that has it.
    pub fn server(&self) -> &ServerName {
        &self.server
    }

    /// A tool's or prompt's exposed name, or else the URI or template.
    pub fn name(&self) -> &str {
        self.exposed.as_deref().unwrap_or(self.original_name())
    }

    /// The server's own name for it.
    pub fn original_name(&self) -> &str {
        &self.item().key
    }

    /// The server's own words, to be escaped before they are shown.
    pub fn description(&self) -> Option<String> {
        Object::parse(self.original()).ok()?.string("description")
    }

    /// The MCP definition under the exposed name, and otherwise as the server sent it.
    pub fn definition(&self) -> Json {
        match (&self.exposed, Object::parse(self.original())) {
            (Some(exposed), Ok(mut definition)) => {
                definition.set("name", serde_json::Value::from(&**exposed).into());
                definition.to_json()
            }
            _ => self.original().clone(),
        }
    }

    /// [`Entry::definition`] with a `server` member, since a resource's URI does not name one.
    pub fn definition_with_server(&self) -> Json {
        let definition = Object::parse(&self.definition()).unwrap_or_default();
        definition.with("server", Json::of(&self.server)).into()
    }

    /// The MCP definition exactly as the server sent it.
    pub fn original(&self) -> &Json {
        &self.item().definition
    }

    /// The definition as the protocol layer holds it, with its mirrored headers.
    #[doc(hidden)]
    pub fn item(&self) -> &Arc<Item> {
        &self.item
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.definition().serialize(serializer)
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Entry").field(&self.name()).finish()
    }
}
