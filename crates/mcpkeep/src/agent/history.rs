//! Reading an agent's notices and events, and watching it change.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mcpkeep_core::{Code, Result, ServerName, Status};
use tokio::sync::watch;

use super::Agent;
use crate::log::{Event, Notice, last_id_of, read_events, read_notices};
use crate::supervisor::Supervisor;

/// A link's expiry changes a status without any write, so statuses are also compared this often.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

/// What a [`Watch`] gives.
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

/// A snapshot of an agent, and then its changes. A slow reader costs no memory.
#[derive(Debug)]
pub struct Watch {
    agent: Agent,
    statuses_changed: watch::Receiver<()>,
    events_written: watch::Receiver<()>,
    shown: BTreeMap<ServerName, Status>,
    last_event: u64,
    ready: VecDeque<Update>,
}

impl Agent {
    /// The notices after the one with this id, oldest first; 0 reads from the start.
    ///
    /// Store the last id together with what you did with them, and a crash neither loses nor
    /// doubles one. A long backlog comes in pages, so read on until none are left.
    ///
    /// The error is [`Code::CursorLost`] if later ones have been pruned, or if the store was restored
    /// from a backup that is older than this id. Begin again from 0.
    pub async fn notices(&self, after: u64) -> Result<Vec<Notice>> {
        self.roster.load().await?;
        read_notices(&self.roster, after).await
    }

    /// A page of the events after the one with this id, oldest first; 0 reads from the start. Those
    /// about the tenant's grants are among them. It fails as [`Agent::notices`] does.
    pub async fn events(&self, after: u64) -> Result<Vec<Event>> {
        read_events(
            &self.roster.shared,
            Some(&self.roster.tenant),
            Some(&self.roster.agent),
            after,
        )
        .await
    }

    /// Watches the agent from now on. It connects nothing.
    pub async fn watch(&self) -> Result<Watch> {
        let shared = &self.roster.shared;
        let (statuses_changed, events_written) = (
            self.roster.changed.subscribe(),
            shared.events.written.subscribe(),
        );
        let last_event = last_id_of(shared.records.store.head().await?);
        let statuses = self.statuses().await?;
        let shown = statuses
            .iter()
            .map(|status| (status.name.clone(), status.clone()))
            .collect();
        let ready = [Update::Snapshot(statuses)].into();
        Ok(Watch {
            agent: self.clone(),
            statuses_changed,
            events_written,
            shown,
            last_event,
            ready,
        })
    }
}

impl Watch {
    /// Waits for the next update. Safe to cancel, and to call again after an error. After
    /// [`Code::CursorLost`], events may have been missed, and it goes on from the present.
    pub async fn next(&mut self) -> Result<Update> {
        loop {
            if let Some(update) = self.ready.pop_front() {
                return Ok(update);
            }
            self.statuses_changed.mark_unchanged();
            self.events_written.mark_unchanged();
            self.compare().await?;
            if self.read_events().await? {
                continue;
            }
            if self.ready.is_empty() {
                tokio::select! {
                    _ = self.statuses_changed.changed() => {}
                    _ = self.events_written.changed() => {}
                    () = tokio::time::sleep(LOOK_AGAIN) => {}
                }
            }
        }
    }

    /// Reads a page of the whole tenant's events, so that the cursor passes those of other agents.
    /// Says whether there were any.
    async fn read_events(&mut self) -> Result<bool> {
        let roster = &self.agent.roster;
        let read = read_events(&roster.shared, Some(&roster.tenant), None, self.last_event).await;
        if read
            .as_ref()
            .is_err_and(|error| error.code() == Code::CursorLost)
        {
            self.last_event = last_id_of(roster.shared.records.store.head().await?);
        }
        let events = read?;
        let Some(last) = events.last() else {
            return Ok(false);
        };
        self.last_event = last.id;
        let own = events
            .into_iter()
            .filter(|event| event.concerns(&roster.agent));
        self.ready
            .extend(own.map(|event| Update::Event(Box::new(event))));
        Ok(true)
    }

    async fn compare(&mut self) -> Result<()> {
        let servers = self.agent.roster.all().await?;
        let statuses = servers.iter().map(Supervisor::status);
        let mut gone = std::mem::take(&mut self.shown);
        for status in statuses {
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
