//! An MCP registry on loopback.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::{Catalog, CatalogEntry, Clock, Manager, Result, Synced, Timestamp};
use mcpkeep_testkit::{Reply, Request, Site, TestClock};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::world::{Process, World};

pub const LIST: &str = "/v0.1/servers";
pub const OFFICIAL: &str = "io.modelcontextprotocol.registry/official";
pub const DAY: Duration = Duration::from_secs(86_400);

type Items = BTreeMap<String, (Timestamp, Value)>;

pub struct Registry {
    pub site: Site,
    clock: Arc<TestClock>,
    items: Arc<Mutex<Items>>,
}

/// A world with one process, and a registry that has these servers.
pub async fn start(names: &[&str]) -> (World, Process, Registry) {
    let world = World::on_disk().await;
    let registry = Registry::scripted(&world).await;
    registry.serve();
    names.iter().for_each(|name| registry.publish(item(name)));
    let process = world.open().await;
    (world, process, registry)
}

/// An active remote server.
pub fn item(name: &str) -> Value {
    json!({
        "server": {
            "name": name,
            "description": "A sample",
            "version": "1.0.0",
            "remotes": [{"type": "streamable-http", "url": format!("https://remote.test/{name}")}],
        },
        "_meta": {OFFICIAL: {"status": "active", "isLatest": true}},
    })
}

pub fn item_with(name: &str, field: &str, value: Value) -> Value {
    let mut item = item(name);
    match field {
        "status" | "isLatest" => item["_meta"][OFFICIAL][field] = value,
        _ => item["server"][field] = value,
    }
    item
}

pub fn page(items: &[Value], next: Option<&str>) -> Reply {
    Reply::json(
        200,
        json!({"servers": items, "metadata": {"nextCursor": next}}),
    )
}

/// Every synced entry that has the word `sample`, by name.
pub async fn samples(manager: &Manager) -> Vec<CatalogEntry> {
    let found = Catalog::empty().search(manager, "sample", usize::MAX).await;
    let mut entries = found.unwrap();
    entries.sort_by_key(|entry| entry.registry_name.clone());
    entries
}

pub async fn names(manager: &Manager) -> Vec<String> {
    let entries = samples(manager).await.into_iter();
    entries.filter_map(|entry| entry.registry_name).collect()
}

impl Registry {
    /// It answers only what it is told to, until [`Registry::serve`].
    pub async fn scripted(world: &World) -> Self {
        Self {
            site: Site::blank().await,
            clock: world.clock.clone(),
            items: Arc::default(),
        }
    }

    pub fn serve(&self) {
        let (items, clock) = (self.items.clone(), self.clock.clone());
        self.site.intercept_path(LIST).reply_with(move |request| {
            let date = clock.now().strftime("%a, %d %b %Y %T GMT");
            list(&items.lock(), request).header("date", date.to_string())
        });
    }

    pub fn publish(&self, item: Value) {
        let name = item["server"]["name"].as_str().unwrap().to_owned();
        self.items.lock().insert(name, (self.clock.now(), item));
    }

    /// Leaves no mark that it was deleted.
    pub fn purge(&self, name: &str) {
        self.items.lock().remove(name);
    }

    pub async fn sync(&self, process: &Process) -> Result<Synced> {
        Catalog::sync(&process.manager, self.site.origin(), |_| ()).await
    }

    pub fn last_since(&self) -> Option<Timestamp> {
        since(self.site.requests().last().unwrap())
    }
}

fn since(request: &Request) -> Option<Timestamp> {
    let since = request.query("updated_since")?;
    Some(since.parse().unwrap())
}

fn list(items: &Items, request: &Request) -> Reply {
    let limit: usize = request.query("limit").unwrap().parse().unwrap();
    let (cursor, since) = (request.query("cursor").unwrap_or_default(), since(request));
    let listed: Vec<_> = (items.range(cursor.clone()..))
        .filter(|(name, (updated, item))| {
            let is_live = item["_meta"][OFFICIAL]["status"] != "deleted";
            **name != cursor && since.map_or(is_live, |since| *updated > since)
        })
        .take(limit)
        .collect();
    let next = listed.get(limit - 1).map(|(name, _)| name.as_str());
    let items: Vec<Value> = listed.iter().map(|(_, (_, item))| item.clone()).collect();
    page(&items, next)
}
