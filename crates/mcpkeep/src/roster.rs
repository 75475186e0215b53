//! One agent's supervisors in this process, kept equal to its rows in the store.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use mcpkeep_core::lifecycle::{Demand, Event};
use mcpkeep_core::{Code, Result, ServerName};
use mcpkeep_store::{Key, Scan, Version};
use mcpkeep_wire::{Capabilities, ListKind, Notification, ServerRequest};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Semaphore, broadcast, mpsc, watch};

use crate::auth::{Account, sharing};
use crate::offer::{Listing, slot};
use crate::presence::Presence;
use crate::records::{AccountRow, Memory, Row, ServerRow, Stored};
use crate::search::ToolIndex;
use crate::shared::{Shared, closed};
use crate::supervisor::{Intent, Supervisor};
use crate::{advice, elicitation};

/// Each server's row points at others, and reading those one by one would mostly be waiting.
const READ_AT_ONCE: usize = 4;

pub(crate) struct Roster {
    pub shared: Arc<Shared>,
    pub tenant: String,
    pub agent: String,
    servers: RwLock<BTreeMap<ServerName, Arc<Supervisor>>>,
    /// Locked while reading the store, so that an older row never replaces a newer.
    reading: tokio::sync::Mutex<()>,
    loaded: AtomicBool,
    in_use: AtomicBool,
    pub presence: Presence,
    pub changed: watch::Sender<()>,
    pub notifications: OnceLock<broadcast::Sender<(ServerName, Notification)>>,
    pub host: Mutex<Option<Host>>,
    /// What the latest of several hosts can answer.
    pub expected: Mutex<Capabilities>,
    /// With the fingerprint of the tools that it was built from.
    pub tool_index: Mutex<Option<Arc<(String, ToolIndex)>>>,
    open_questions: Arc<Semaphore>,
}

/// The one MCP client that this process serves the agent to.
pub(crate) struct Host {
    pub capabilities: Capabilities,
    pub questions: mpsc::Sender<(ServerName, ServerRequest)>,
}

impl Roster {
    /// Reads nothing yet.
    pub fn of(shared: &Arc<Shared>, tenant: &str, agent: &str) -> Arc<Self> {
        let create = || {
            Arc::new(Self {
                shared: shared.clone(),
                tenant: tenant.to_owned(),
                agent: agent.to_owned(),
                servers: RwLock::default(),
                reading: tokio::sync::Mutex::default(),
                loaded: AtomicBool::new(false),
                in_use: AtomicBool::new(false),
                presence: Presence::new(),
                changed: watch::Sender::new(()),
                notifications: OnceLock::new(),
                host: Mutex::default(),
                expected: Mutex::default(),
                tool_index: Mutex::default(),
                open_questions: Arc::new(Semaphore::new(elicitation::MAX_OPEN_QUESTIONS)),
            })
        };
        shared
            .rosters
            .lock()
            .entry((tenant.to_owned(), agent.to_owned()))
            .or_insert_with(create)
            .clone()
    }

    pub fn key(&self, name: &ServerName) -> Key {
        ServerRow::key(&self.tenant, &self.agent, name)
    }

    /// Every server, in the order of their names.
    pub async fn all(self: &Arc<Self>) -> Result<Vec<Arc<Supervisor>>> {
        self.load().await?;
        Ok(self.known())
    }

    /// Lets a list show what another process has just written. Only on SQLite, where that costs one
    /// local read; replicas on a database hear of each other's changes within a second.
    pub async fn wait_for_changes(&self) {
        let shared = &self.shared;
        let is_open = !shared.closing.is_cancelled();
        if shared.settings.store_is_local && self.loaded.load(Ordering::Acquire) && is_open {
            Box::pin(shared.feed.catch_up(&*shared.records.store)).await;
        }
    }

    pub fn known(&self) -> Vec<Arc<Supervisor>> {
        self.servers.read().values().cloned().collect()
    }

    /// The server of this name. Only a miss reads the store.
    pub async fn get(self: &Arc<Self>, typed: &str) -> Result<Arc<Supervisor>> {
        self.presence.visit();
        if self.loaded.load(Ordering::Acquire)
            && let Some(supervisor) = self.servers.read().get(typed)
        {
            return Ok(supervisor.clone());
        }
        // Boxed, since every call's future would otherwise have room for reading the store.
        Box::pin(self.get_fresh(typed)).await
    }

    /// The server of this name, as the store has it now.
    pub async fn get_fresh(self: &Arc<Self>, typed: &str) -> Result<Arc<Supervisor>> {
        match self.fresh(&ServerName::new(typed)?).await? {
            Some(supervisor) => Ok(supervisor),
            None => Err(self.unknown(typed)),
        }
    }

    pub fn unknown(&self, typed: &str) -> mcpkeep_core::Error {
        let agent = Key::new("", &self.tenant, &self.agent, "");
        let otherwise = format!(
            "`{}` shows the servers that there are",
            advice::command("list", &agent)
        );
        let servers = self.servers.read();
        advice::unknown(
            Code::UnknownServer,
            "there is no server named",
            typed,
            servers.keys().map(ServerName::as_str),
            otherwise,
        )
    }

    pub async fn fresh(self: &Arc<Self>, name: &ServerName) -> Result<Option<Arc<Supervisor>>> {
        self.load().await?;
        self.follow(name, None).await?;
        Ok(self.servers.read().get(name).cloned())
    }

    /// Reads one row again, unless this version of it is known or nothing is loaded.
    pub async fn follow(
        self: &Arc<Self>,
        name: &ServerName,
        changed_in: Option<Version>,
    ) -> Result<()> {
        let _reading = self.reading.lock().await;
        let known = self
            .servers
            .read()
            .get(name)
            .map(|supervisor| supervisor.version());
        if !self.loaded.load(Ordering::Acquire)
            || changed_in.is_some_and(|version| known >= Some(version))
        {
            return Ok(());
        }
        match self.shared.records.get(&self.key(name)).await? {
            Some(stored) => self.apply(name, stored).await,
            None => {
                self.retire(name);
                Ok(())
            }
        }
    }

    pub async fn load(self: &Arc<Self>) -> Result<()> {
        if self.shared.closing.is_cancelled() {
            return Err(closed());
        }
        self.presence.visit();
        if !self.loaded.load(Ordering::Acquire) {
            let _reading = self.reading.lock().await;
            if !self.loaded.load(Ordering::Acquire) {
                Box::pin(self.read_all()).await?;
                self.loaded.store(true, Ordering::Release);
            }
        }
        Ok(())
    }

    /// Reads again whichever servers are not at these versions, the caller's view of the store.
    pub async fn catch_up<'a>(
        self: &Arc<Self>,
        versions: impl Iterator<Item = (&'a ServerName, Version)>,
    ) -> Result<()> {
        let mut unlisted = self.servers.read().clone();
        let is_behind = |(name, version): &(&ServerName, Version)| {
            unlisted
                .remove(*name)
                .is_none_or(|known| known.version() < *version)
        };
        let behind: Vec<ServerName> = versions
            .filter(is_behind)
            .map(|(name, _)| name.clone())
            .collect();
        for name in behind.iter().chain(unlisted.keys()) {
            self.follow(name, None).await?;
        }
        Ok(())
    }

    /// Reads every row again, if any were loaded.
    pub async fn follow_all(self: &Arc<Self>) -> Result<()> {
        let _reading = self.reading.lock().await;
        if self.loaded.load(Ordering::Acquire) {
            self.read_all().await
        } else {
            Ok(())
        }
    }

    async fn read_all(self: &Arc<Self>) -> Result<()> {
        let scan = Scan::kind(ServerRow::KIND)
            .tenant(&self.tenant)
            .agent(&self.agent);
        let mut gone = self.servers.read().clone();
        let mut applying = FuturesUnordered::new();
        for stored in self.shared.records.all::<ServerRow>(scan).await? {
            let Ok(name) = ServerName::new(&stored.key.name) else {
                continue;
            };
            gone.remove(&name);
            applying.push(async move { self.apply(&name, stored).await });
            if applying.len() == READ_AT_ONCE {
                applying.try_next().await?;
            }
        }
        while applying.try_next().await?.is_some() {}
        gone.keys().for_each(|name| self.retire(name));
        Ok(())
    }

    /// `None` if the row turns out to be stale.
    async fn intent_of(&self, stored: Stored<ServerRow>) -> Result<Option<Intent>> {
        let mut row = stored
            .row
            .map(Arc::new)
            .map_err(|error| advice::damaged_server(error, &stored.key));
        let (mut account, mut remembered, mut approved) = (None, None, None);
        if let Ok(row) = &row {
            if let Some(memory) = &row.memory {
                remembered = self.recall(memory).await?;
            }
            let hash = row
                .approved
                .as_ref()
                .and_then(|approved| approved.list.as_deref());
            approved = self
                .shared
                .lists
                .load(&self.shared.records, ListKind::Tools, hash)
                .await?;
            // Last, so that it cannot end before the supervisor watches it.
            if let Some(id) = &row.account {
                let key = AccountRow::key(&self.tenant, id);
                account =
                    Account::open_for(&self.shared, key, (&stored.key, stored.version)).await?;
                if account.is_none() {
                    return Ok(None);
                }
            }
        }
        if let (Ok(server), Some(opened)) = (&row, &account)
            && !server.spec.managed
            && let Ok(opened_row) = opened.row()
            && sharing::is_managed(&self.shared.records, &opened.key, &opened_row).await?
                == Some(true)
        {
            // An admin may just have made this very server a managed one.
            let current = self.shared.records.store.get(&stored.key).await?;
            if current.is_none_or(|current| current.version != stored.version) {
                return Ok(None);
            }
            row = Err(sharing::taken_by_managed(&stored.key.name));
            (account, remembered, approved) = (None, None, None);
        }
        Ok(Some(Intent {
            version: stored.version,
            row,
            account,
            remembered,
            approved,
        }))
    }

    async fn apply(
        self: &Arc<Self>,
        name: &ServerName,
        mut stored: Stored<ServerRow>,
    ) -> Result<()> {
        let intent = loop {
            if let Some(intent) = self.intent_of(stored).await? {
                break intent;
            }
            let Some(newer) = self.shared.records.get(&self.key(name)).await? else {
                self.retire(name);
                return Ok(());
            };
            stored = newer;
        };
        let existing = self.servers.read().get(name).cloned();
        if let Some(supervisor) = existing {
            supervisor.set_intent(intent);
            return Ok(());
        }
        let supervisor = Supervisor::new(self, name.clone(), intent);
        // Under the lock, so that nobody sees it listed yet idle, nor misses it at shutdown.
        let mut servers = self.servers.write();
        if self.shared.closing.is_cancelled() {
            return Err(closed());
        }
        if self.in_use.load(Ordering::SeqCst) {
            supervisor.step(Event::Demanded(Demand::Keep));
        }
        servers.insert(name.clone(), supervisor);
        drop(servers);
        self.changed.send_replace(());
        Ok(())
    }

    async fn recall(&self, memory: &Memory) -> Result<Option<Arc<Listing>>> {
        let mut listing = Listing {
            dialect: memory.dialect,
            server: memory.server.clone(),
            lists: Default::default(),
        };
        for kind in ListKind::ALL {
            let Some(hash) = &memory.lists[slot(kind)] else {
                continue;
            };
            let Some(list) = self
                .shared
                .lists
                .load(&self.shared.records, kind, Some(hash))
                .await?
            else {
                return Ok(None);
            };
            listing.lists[slot(kind)] = Some(list);
        }
        Ok(Some(Arc::new(listing)))
    }

    fn retire(&self, name: &ServerName) {
        let retired = self.servers.write().remove(name);
        if let Some(supervisor) = retired {
            supervisor.retire();
        }
    }

    pub fn retire_all(&self) {
        let servers = std::mem::take(&mut *self.servers.write());
        servers.values().for_each(|supervisor| supervisor.retire());
    }

    /// Connects every server in the background, and those that are added later.
    pub async fn keep_connected(self: &Arc<Self>) -> Result<Vec<Arc<Supervisor>>> {
        self.presence.want();
        self.in_use.store(true, Ordering::SeqCst);
        let servers = self.all().await?;
        servers
            .iter()
            .for_each(|supervisor| supervisor.step(Event::Demanded(Demand::Keep)));
        Ok(servers)
    }

    /// Undoes every demand, unless one has just come.
    pub fn rest(&self) {
        if self.in_use.swap(false, Ordering::SeqCst) && self.presence.is_wanted() {
            self.in_use.store(true, Ordering::SeqCst);
        }
        self.known().iter().for_each(Supervisor::rest);
    }

    /// Whether only the manager's map and its own resting servers hold it.
    pub fn is_abandoned(self: &Arc<Self>) -> bool {
        let servers = self.servers.read();
        let is_dormant = |server| Arc::strong_count(server) == 1 && !Supervisor::is_in_use(server);
        Arc::strong_count(self) == servers.len() + 1
            && servers.values().all(is_dormant)
            && !self.has_listeners()
    }

    pub fn has_listeners(&self) -> bool {
        let has_host = self
            .host
            .lock()
            .as_ref()
            .is_some_and(|host| !host.questions.is_closed());
        has_host
            || self
                .notifications
                .get()
                .is_some_and(|listeners| listeners.receiver_count() > 0)
    }

    /// What a connection declares when no caller says otherwise.
    pub fn capabilities(&self) -> Capabilities {
        let host = self.host.lock().as_ref().map(|host| host.capabilities);
        self.with_handler(&host.unwrap_or_else(|| *self.expected.lock()))
    }

    pub fn with_handler(&self, callers: &Capabilities) -> Capabilities {
        match self.shared.settings.elicitation {
            Some(_) => callers.union(&elicitation::capabilities()),
            None => *callers,
        }
    }

    /// Finds someone for a question that belongs to no call. Dropping it refuses it.
    pub fn route_question(self: &Arc<Self>, server: &ServerName, question: ServerRequest) {
        if let Some(host) = &*self.host.lock()
            && !host.questions.is_closed()
            && host
                .capabilities
                .can_answer(&question.method, &question.params)
        {
            let _ = host.questions.try_send((server.clone(), question));
            return;
        }
        let handler = self
            .shared
            .settings
            .elicitation
            .clone()
            .filter(|_| question.method == elicitation::METHOD);
        if let (Some(handler), Ok(permit)) =
            (handler, self.open_questions.clone().try_acquire_owned())
        {
            let (roster, server) = (self.clone(), server.clone());
            self.shared.in_background(async move {
                elicitation::answer(handler, &roster.tenant, &roster.agent, &server, question)
                    .await;
                drop(permit);
            });
        }
    }
}
