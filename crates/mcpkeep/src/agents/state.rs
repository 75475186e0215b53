//! One agent's supervisors in this process, kept equal to its rows in the store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use mcpkeep_core::lifecycle::{Demand, Event};
use mcpkeep_core::{Error, Result, ServerName, Status};
use mcpkeep_store::{Key, Version};
use parking_lot::{Mutex, RwLock};

use super::tool_index::ToolIndex;
use super::usage::Usage;
use crate::db::{Db, ServerRow, Stored};
use crate::env::closed;
use crate::supervisor::{
    AgentContext, Intent, ReloadServer, ServerListing, Services, Supervisor, hints,
};

/// Each server's row refers to others, and reading them one at a time would mostly be waiting.
const SERVERS_READ_AT_ONCE: usize = 4;

pub(crate) struct AgentState {
    pub services: Arc<Services>,
    pub context: Arc<AgentContext>,
    pub usage: Mutex<Usage>,
    /// With the fingerprint of the tools that it was built from.
    pub(super) tool_index: Mutex<Option<Arc<(String, ToolIndex)>>>,
    servers: RwLock<BTreeMap<ServerName, Arc<Supervisor>>>,
    /// The servers that this process acts as if the agent did not have.
    left_out: Mutex<LeftOut>,
    /// Locked while reading the store, so that an older row never replaces a newer one.
    reading: tokio::sync::Mutex<()>,
    loaded: AtomicBool,
    /// All its servers are kept connected, including those that are added later.
    keeps_connected: AtomicBool,
}

#[derive(Default)]
struct LeftOut {
    names: BTreeSet<String>,
    urls: BTreeSet<String>,
}

/// Finding its servers.
impl AgentState {
    pub(super) fn new(services: &Arc<Services>, tenant: &str, name: &str) -> Arc<Self> {
        Arc::new_cyclic(|own: &Weak<Self>| Self {
            context: Arc::new(AgentContext::new(tenant, name, services, own.clone())),
            services: services.clone(),
            usage: Mutex::default(),
            tool_index: Mutex::default(),
            servers: RwLock::default(),
            left_out: Mutex::default(),
            reading: tokio::sync::Mutex::default(),
            loaded: AtomicBool::new(false),
            keeps_connected: AtomicBool::new(false),
        })
    }

    pub fn tenant(&self) -> &str {
        &self.context.tenant
    }

    pub fn name(&self) -> &str {
        &self.context.name
    }

    pub fn db(&self) -> &Db {
        &self.services.db
    }

    pub fn key(&self, server: &ServerName) -> Key {
        ServerRow::key(self.tenant(), self.name(), server)
    }

    /// Every server, in the order of their names.
    pub async fn all(&self) -> Result<Vec<Arc<Supervisor>>> {
        self.load().await?;
        Ok(self.in_memory())
    }

    pub fn in_memory(&self) -> Vec<Arc<Supervisor>> {
        self.servers.read().values().cloned().collect()
    }

    pub async fn statuses(&self) -> Result<Vec<Status>> {
        self.catch_up().await;
        Ok(self
            .all()
            .await?
            .iter()
            .map(|server| server.status())
            .collect())
    }

    pub async fn listings(&self) -> Result<Vec<Arc<ServerListing>>> {
        Ok(self
            .all()
            .await?
            .iter()
            .map(|server| server.listing())
            .collect())
    }

    /// The server of this name. It reads the store only if the name is not in memory.
    pub async fn get(&self, typed: &str) -> Result<Arc<Supervisor>> {
        self.context.activity.mark_used();
        if self.is_loaded()
            && let Some(supervisor) = self.servers.read().get(typed)
        {
            return Ok(supervisor.clone());
        }
        // Boxed, since every call's future would otherwise have room for reading the store.
        Box::pin(self.get_fresh(typed)).await
    }

    /// The server of this name, as the store has it now.
    pub async fn get_fresh(&self, typed: &str) -> Result<Arc<Supervisor>> {
        let found = self.find_fresh(&ServerName::new(typed)?).await?;
        found.ok_or_else(|| self.unknown(typed))
    }

    pub async fn find_fresh(&self, name: &ServerName) -> Result<Option<Arc<Supervisor>>> {
        self.load().await?;
        self.reload(name, None).await?;
        Ok(self.servers.read().get(name).cloned())
    }

    pub fn unknown(&self, typed: &str) -> Error {
        let agent = Key::new("", self.tenant(), self.name(), "");
        hints::unknown_server(
            &agent,
            typed,
            self.servers.read().keys().map(ServerName::as_str),
        )
    }
}

/// Following the store.
impl AgentState {
    fn is_loaded(&self) -> bool {
        self.loaded.load(Ordering::Acquire)
    }

    /// Reads all its rows, unless that has been done.
    pub async fn load(&self) -> Result<()> {
        if self.db().env.closing.is_cancelled() {
            return Err(closed());
        }
        self.context.activity.mark_used();
        if !self.is_loaded() {
            let _reading = self.reading.lock().await;
            if !self.is_loaded() {
                Box::pin(self.read_all()).await?;
                self.loaded.store(true, Ordering::Release);
            }
        }
        Ok(())
    }

    /// Lets a list show what another process has just written. This is done only on SQLite, where it
    /// costs one local read. Replicas on a database hear of each other's changes within a second.
    pub async fn catch_up(&self) {
        let db = self.db();
        if db.is_local && self.is_loaded() && !db.env.closing.is_cancelled() {
            Box::pin(db.feed.catch_up(&*db.store)).await;
        }
    }

    /// Reads one row again, unless the agent is not loaded or has that row at `version` already.
    pub async fn reload(&self, name: &ServerName, version: Option<Version>) -> Result<()> {
        let _reading = self.reading.lock().await;
        let known = self.servers.read().get(name).map(|server| server.version());
        if !self.is_loaded() || version.is_some() && known >= version {
            return Ok(());
        }
        self.apply(name, self.db().get(&self.key(name)).await?)
            .await
    }

    /// Reads again each server that is not at these versions, which the caller has just read.
    pub async fn reload_outdated(&self, versions: BTreeMap<&ServerName, Version>) -> Result<()> {
        let known = self.servers.read().clone();
        let gone = known.keys().filter(|name| !versions.contains_key(name));
        let is_outdated = |name: &&ServerName| {
            known
                .get(*name)
                .is_none_or(|server| server.version() < versions[name])
        };
        let outdated: Vec<_> = versions
            .keys()
            .copied()
            .filter(is_outdated)
            .chain(gone)
            .collect();
        for name in outdated {
            self.reload(name, None).await?;
        }
        Ok(())
    }

    /// Reads every row again, if the agent is loaded.
    pub async fn reload_all(&self) -> Result<()> {
        let _reading = self.reading.lock().await;
        match self.is_loaded() {
            true => self.read_all().await,
            false => Ok(()),
        }
    }

    async fn read_all(&self) -> Result<()> {
        let mut gone = self.servers.read().clone();
        let mut applying = FuturesUnordered::new();
        for stored in self
            .db()
            .all(ServerRow::of_agent(self.tenant(), self.name()))
            .await?
        {
            let Ok(name) = ServerName::new(&stored.key.name) else {
                continue;
            };
            gone.remove(&name);
            applying.push(async move { self.apply(&name, Some(stored)).await });
            if applying.len() == SERVERS_READ_AT_ONCE {
                applying.try_next().await?;
            }
        }
        while applying.try_next().await?.is_some() {}
        gone.keys().for_each(|name| self.remove(name));
        Ok(())
    }

    /// Starts, updates or stops the supervisor of one row.
    async fn apply(&self, name: &ServerName, mut stored: Option<Stored<ServerRow>>) -> Result<()> {
        let intent = loop {
            let Some(current) = stored else {
                self.remove(name);
                return Ok(());
            };
            if self.note_if_left_out(name, current.row.as_ref().ok()) {
                self.remove(name);
                return Ok(());
            }
            match Intent::load(&self.services, current).await? {
                Some(intent) => break intent,
                None => stored = self.db().get(&self.key(name)).await?,
            }
        };
        let existing = self.servers.read().get(name).cloned();
        if let Some(supervisor) = existing {
            supervisor.set_intent(intent);
            // A lazy server is not kept connected, but has to list again if its lists are gone.
            if supervisor.is_lazy() && self.keeps_connected.load(Ordering::SeqCst) {
                supervisor.step(Event::Demanded(Demand::Keep));
            }
            return Ok(());
        }
        let supervisor = Supervisor::new(
            self.services.clone(),
            self.context.clone(),
            name.clone(),
            intent,
        );
        // Under the lock, so that nobody sees it idle before it starts, and shutdown cannot miss it.
        let mut servers = self.servers.write();
        if self.db().env.closing.is_cancelled() {
            return Err(closed());
        }
        if self.keeps_connected.load(Ordering::SeqCst) {
            supervisor.step(Event::Demanded(Demand::Keep));
        }
        servers.insert(name.clone(), supervisor);
        drop(servers);
        self.context.changed.send_replace(());
        Ok(())
    }

    fn remove(&self, name: &ServerName) {
        let removed = self.servers.write().remove(name);
        removed.iter().for_each(Supervisor::stop);
    }
}

/// Leaving servers out. Such a server gets no supervisor, so nothing can list, call or start it.
impl AgentState {
    /// Leaves out the servers that have or once had one of these names, now and later.
    pub async fn leave_out(&self, names: impl IntoIterator<Item = ServerName>) -> Result<()> {
        let names = names.into_iter().map(|name| name.to_string());
        self.left_out.lock().names.extend(names);
        self.reload_all().await
    }

    /// Whether adding a server would bring back one that is left out.
    #[cfg(feature = "catalog")]
    pub fn leaves_out(&self, name: &ServerName, url: Option<&str>) -> bool {
        let left_out = self.left_out.lock();
        left_out.names.contains(name.as_str()) || url.is_some_and(|url| left_out.urls.contains(url))
    }

    fn note_if_left_out(&self, name: &ServerName, row: Option<&ServerRow>) -> bool {
        let mut left_out = self.left_out.lock();
        let mut former = row.into_iter().flat_map(|row| &row.former_names);
        let is_left_out = left_out.names.contains(name.as_str())
            || former.any(|former| left_out.names.contains(former));
        if let Some(row) = row.filter(|_| is_left_out) {
            left_out.urls.extend(row.spec.url.clone());
        }
        is_left_out
    }
}

/// Starting and stopping its connections.
impl AgentState {
    /// Connects every server in the background, and any that is added later.
    pub async fn keep_connected(&self) -> Result<Vec<Arc<Supervisor>>> {
        self.context.activity.mark_wanted();
        self.keeps_connected.store(true, Ordering::SeqCst);
        let servers = self.all().await?;
        servers
            .iter()
            .for_each(|server| server.step(Event::Demanded(Demand::Keep)));
        Ok(servers)
    }

    /// Closes its connections, unless one has just been wanted.
    pub fn go_idle(&self) {
        if self.keeps_connected.swap(false, Ordering::SeqCst) && self.context.activity.is_wanted() {
            self.keeps_connected.store(true, Ordering::SeqCst);
        }
        self.in_memory().iter().for_each(Supervisor::go_idle);
    }

    /// Whether it may leave memory.
    pub(super) fn is_unused(&self) -> bool {
        !self.context.has_users()
            && !self.usage.lock().is_recent()
            && !self.context.host.is_listening()
            && self
                .servers
                .read()
                .values()
                .all(|server| !server.is_in_use())
    }

    pub(super) fn stop_all(&self) {
        let servers = std::mem::take(&mut *self.servers.write());
        servers.values().for_each(Supervisor::stop);
    }
}

#[async_trait]
impl ReloadServer for AgentState {
    async fn reload_server(&self, name: &ServerName) -> Result<()> {
        self.reload(name, None).await
    }
}
