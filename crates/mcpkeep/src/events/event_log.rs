//! Reading events, hearing of new ones, and writing those that belong to no transaction.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use mcpkeep_core::{Result, Status};
use mcpkeep_store::{Key, Scan};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::history::{self, HistoryBuilder};
use super::{Event, EventKind, History};
use crate::db::log::{self, Logged};
use crate::db::{Db, TenantRow};

const MAX_QUEUED: usize = 32_768;
const MAX_QUEUED_OF_TENANT: usize = 4096;
const TENANTS_WRITTEN_AT_ONCE: usize = 32;
const MAX_WAIT: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct EventLog {
    db: Db,
    queued: Mutex<Queued>,
    /// Held while writing, so that batches are stored in order.
    writing: tokio::sync::Mutex<()>,
    /// By tenant.
    watchers: Mutex<HashMap<String, watch::Sender<()>>>,
    /// Signals the events of any tenant.
    any: watch::Sender<()>,
}

#[derive(Default)]
struct Queued {
    by_tenant: BTreeMap<String, Vec<Event>>,
    total: usize,
}

impl EventLog {
    pub fn new(db: Db) -> Self {
        Self {
            db,
            queued: Mutex::default(),
            writing: tokio::sync::Mutex::default(),
            watchers: Mutex::default(),
            any: watch::Sender::new(()),
        }
    }

    /// Writes an event in the background. While the store is down, such events are lost.
    pub fn queue(self: &Arc<Self>, event: Event) {
        let mut queued = self.queued.lock();
        match queued.total {
            0 => drop(self.db.env.spawn(self.clone().write_queued())),
            MAX_QUEUED => return,
            _ => {}
        }
        let of_tenant = queued.by_tenant.entry(event.tenant.clone()).or_default();
        if of_tenant.len() < MAX_QUEUED_OF_TENANT {
            of_tenant.push(event);
            queued.total += 1;
        }
    }

    async fn write_queued(self: Arc<Self>) {
        let _in_order = self.writing.lock().await;
        let queued = std::mem::take(&mut *self.queued.lock());
        let write = |(tenant, events)| self.write(tenant, events);
        (stream::iter(queued.by_tenant).for_each_concurrent(TENANTS_WRITTEN_AT_ONCE, write)).await;
    }

    async fn write(&self, tenant: String, events: Vec<Event>) {
        let writing = self
            .db
            .transact(async |tx| match TenantRow::is_gone(tx, &tenant).await? {
                true => Ok(()),
                false => events.iter().try_for_each(|event| event.write(tx)),
            });
        if let Err(error) = writing.await {
            tracing::debug!(%error, "events were not stored");
        }
    }

    /// Signals that some process has written events of this tenant.
    pub fn subscribe(&self, tenant: &str) -> watch::Receiver<()> {
        let mut watchers = self.watchers.lock();
        // Sweeping only when the map is about to grow keeps the cost per insert constant.
        if watchers.len() == watchers.capacity() {
            watchers.retain(|_, signal| !signal.is_closed());
        }
        watchers.entry(tenant.to_owned()).or_default().subscribe()
    }

    /// Wakes the watchers of one tenant, or of all.
    pub fn announce(&self, tenant: Option<&str>) {
        self.any.send_replace(());
        let (watchers, wake) = (self.watchers.lock(), |it: &watch::Sender<()>| {
            it.send_replace(())
        });
        match tenant {
            Some(tenant) => watchers.get(tenant).into_iter().for_each(wake),
            None => watchers.values().for_each(wake),
        }
    }

    /// A page of events after an id. `None` stands for every tenant, or every agent.
    pub async fn read(
        &self,
        tenant: Option<&str>,
        agent: Option<&str>,
        after: u64,
    ) -> Result<Vec<Event>> {
        let scan = tenant.map_or_else(|| Scan::kind(Event::KIND), log_of);
        let wanted = |event: &Event| agent.is_none_or(|agent| event.concerns(agent));
        Ok(numbered(log::read(&self.db, scan, after, wanted).await?))
    }

    /// As [`EventLog::read`], but if there are none, it waits up to `wait` for some.
    pub async fn next(
        &self,
        tenant: Option<&str>,
        after: u64,
        wait: Duration,
    ) -> Result<Vec<Event>> {
        let deadline = Instant::now() + wait.min(MAX_WAIT);
        let mut written = tenant.map_or_else(|| self.any.subscribe(), |it| self.subscribe(it));
        loop {
            let events = self.read(tenant, None, after).await?;
            if !events.is_empty() || timeout_at(deadline, written.changed()).await.is_err() {
                return Ok(events);
            }
        }
    }

    /// The last events of one server, with those about its grant.
    pub async fn last_of_server(
        &self,
        [tenant, agent, server]: [&str; 3],
        limit: usize,
    ) -> Result<Vec<Event>> {
        let tags = [agent, ""].map(|agent| Event::server_tag(agent, server));
        let wanted = |event: &Event| event.server == server && event.concerns(agent);
        let found = log::read_last(&self.db, log_of(tenant), &tags, limit, wanted);
        Ok(numbered(found.await?))
    }

    /// `status` is the server's in this process.
    pub async fn history(&self, server: &Key, status: &Status) -> Result<History> {
        let (db, log) = (&self.db, log_of(&server.tenant));
        let is_of = |event: &Event, agent: Option<&str>| {
            event.server == server.name && event.agent.as_deref() == agent
        };
        let mut builder = HistoryBuilder::default();
        let add = |id, event: Event| {
            if is_of(&event, Some(server.agent.as_str())) {
                builder.add(Event { id, ..event });
            }
        };
        let tag = Event::server_tag(&server.agent, &server.name);
        log::for_each(db, log.clone(), &tag, add).await?;
        let tags = [Event::server_tag("", &server.name)];
        let wanted = |event: &Event| is_of(event, None) && event.kind != EventKind::Refreshed;
        let of_grant = log::read_last(db, log, &tags, history::MAX_EVENTS, wanted).await?;
        Ok(builder.finish(numbered(of_grant), &db.env.process_id, status))
    }
}

fn log_of(tenant: &str) -> Scan {
    Scan::kind(Event::KIND).tenant(tenant).agent("")
}

fn numbered(events: impl IntoIterator<Item = (u64, Event)>) -> Vec<Event> {
    (events.into_iter().map(|(id, event)| Event { id, ..event })).collect()
}
