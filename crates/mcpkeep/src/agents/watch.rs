//! Following an agent: a snapshot of its statuses, and then its changes and events.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{BoxStream, unfold};
use mcpkeep_core::hint::{Reader, Worded};
use mcpkeep_core::{Code, Result, ServerName, Status};
use tokio::sync::watch;

use super::AgentHandle;
use crate::db::log::last_id_of;
use crate::events::Event;
use crate::supervisor::watched;

/// A link's expiry changes a status without any write, so statuses are also compared this often.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// An item of [`Agent::watch`](crate::Agent::watch).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Update {
    /// Every server's status. It comes first, and only once.
    Snapshot(Vec<Status>),
    /// A server is new, or its status is different. States that passed unseen are left out.
    Status(Box<Status>),
    /// A server is gone.
    Removed(ServerName),
    /// Something happened, in any process.
    Event(Box<Event>),
}

impl Worded for Update {
    fn worded(self, reader: &dyn Reader) -> Self {
        match self {
            Self::Snapshot(statuses) => Self::Snapshot(statuses.worded(reader)),
            Self::Status(status) => Self::Status(status.worded(reader).into()),
            Self::Event(event) => Self::Event(event.worded(reader).into()),
            other => other,
        }
    }
}

struct Watcher {
    agent: AgentHandle,
    statuses_changed: watch::Receiver<()>,
    events_written: watch::Receiver<()>,
    /// The store is read only while this is set, so a quiet watcher costs it nothing.
    has_unread_events: bool,
    shown: BTreeMap<ServerName, Status>,
    last_event: u64,
    ready: VecDeque<Update>,
}

pub(crate) async fn watch(agent: &AgentHandle) -> Result<BoxStream<'static, Result<Update>>> {
    let statuses_changed = agent.context.changed.subscribe();
    let events_written = agent.services.events.subscribe(agent.tenant());
    let last_event = last_id_of(agent.db().store.head().await?);
    let statuses = agent.statuses().await?;
    let watcher = Watcher {
        agent: agent.clone(),
        statuses_changed,
        events_written,
        has_unread_events: false,
        shown: statuses
            .iter()
            .map(|status| (status.name.clone(), status.clone()))
            .collect(),
        last_event,
        ready: [Update::Snapshot(statuses)].into(),
    };
    let updates = unfold(Some(watcher), |watcher| async {
        let mut watcher = watcher?;
        let update = watcher.next().await;
        let is_last = matches!(&update, Err(error) if error.code() == Code::Closed);
        Some((update, (!is_last).then_some(watcher)))
    });
    Ok(updates.fuse().boxed())
}

impl Watcher {
    async fn next(&mut self) -> Result<Update> {
        loop {
            if let Some(update) = self.ready.pop_front() {
                return Ok(update);
            }
            self.statuses_changed.mark_unchanged();
            self.has_unread_events |= self.events_written.borrow_and_update().has_changed();
            self.compare_statuses().await?;
            if self.has_unread_events {
                self.has_unread_events = self.read_events().await?;
            } else if self.ready.is_empty() {
                tokio::select! {
                    _ = self.statuses_changed.changed() => {}
                    _ = self.events_written.changed() => self.has_unread_events = true,
                    () = tokio::time::sleep(POLL_INTERVAL) => {}
                }
            }
        }
    }

    /// Reads a page of the whole tenant's events, so that the cursor passes those of other agents.
    /// Says whether there were any.
    async fn read_events(&mut self) -> Result<bool> {
        let agent = &self.agent;
        let read = agent
            .services
            .events
            .read(Some(agent.tenant()), None, self.last_event)
            .await;
        if read
            .as_ref()
            .is_err_and(|error| error.code() == Code::CursorLost)
        {
            self.last_event = last_id_of(agent.db().store.head().await?);
        }
        let events = read?;
        let Some(last) = events.last() else {
            return Ok(false);
        };
        self.last_event = last.id;
        let own = events
            .into_iter()
            .filter(|event| event.concerns(agent.name()));
        self.ready
            .extend(own.map(|event| Update::Event(Box::new(event))));
        Ok(true)
    }

    async fn compare_statuses(&mut self) -> Result<()> {
        let servers = self.agent.all().await?;
        servers.iter().for_each(watched::note);
        let mut gone = std::mem::take(&mut self.shown);
        for status in servers.iter().map(|server| server.status()) {
            if gone.remove(&status.name).as_ref() != Some(&status) {
                self.ready
                    .push_back(Update::Status(Box::new(status.clone())));
            }
            self.shown.insert(status.name.clone(), status);
        }
        self.ready.extend(gone.into_keys().map(Update::Removed));
        Ok(())
    }
}
