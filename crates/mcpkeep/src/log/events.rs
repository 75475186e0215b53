//! What happened, for people.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Error, Result, Timestamp};
use mcpkeep_store::{Key, Scan};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::Logged;
use crate::shared::Shared;
use crate::tenants::TenantRow;

const MAX_QUEUED: usize = 4096;

/// The kinds of [`Event`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A server was added.
    Added,
    /// Its spec changed.
    Changed,
    /// It was removed or detached.
    Removed,
    /// It was switched on.
    Enabled,
    /// It was switched off.
    Disabled,
    /// One process's connection came to the event's `state`.
    State,
    /// A sign-in link was made.
    SignInStarted,
    /// A sign-in gave a grant.
    SignInFinished,
    /// A sign-in was declined, cancelled or refused, or expired.
    SignInFailed,
    /// A grant ended, by a logout or by its provider.
    SignedOut,
    /// OAuth could not start, so a token or a client is needed.
    TokenFallback,
    /// A pasted token was stored.
    TokenStored,
    /// A token was refreshed.
    Refreshed,
    /// Tools were added, changed or removed.
    ToolsChanged,
    /// A person approved changed tools.
    ToolsApproved,
    /// A kind from a newer version.
    #[serde(other)]
    Other,
}

/// One thing that happened. It holds no secret, and is kept for seven days.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Rises with each event. Pass the last one seen to read on.
    pub id: u64,
    /// When.
    #[serde(serialize_with = "super::to_the_second")]
    pub at: Timestamp,
    /// What sort of thing.
    pub kind: EventKind,
    /// Whose server it concerns.
    pub tenant: String,
    /// `None` for a grant, which the tenant's agents share.
    pub agent: Option<String>,
    /// The server's name.
    pub server: String,
    /// One line for a person.
    pub message: String,
    /// The state that was entered, by its name in JSON.
    pub state: Option<String>,
    /// The failure, if it was one.
    pub error: Option<Error>,
    /// The process that saw it, beginning with its process id.
    pub process: String,
}

impl Logged for Event {
    const KIND: &'static str = "event";
    const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
}

impl Event {
    /// An event about a grant concerns all of the tenant's agents.
    pub(crate) fn concerns(&self, agent: &str) -> bool {
        self.agent.as_deref().is_none_or(|own| own == agent)
    }

    pub(crate) fn with_error(mut self, error: Option<&Error>) -> Self {
        self.error = error.cloned();
        self
    }
}

/// Events that have no write of their own to go with.
#[derive(Default)]
pub(crate) struct EventQueue {
    waiting: Mutex<Vec<Event>>,
    writing: tokio::sync::Mutex<()>,
    /// Rung when any process has written events.
    pub written: watch::Sender<()>,
}

impl Shared {
    /// An event about the server with this key. An empty agent means all of the tenant's.
    pub fn event(&self, kind: EventKind, server: &Key, message: impl Into<String>) -> Event {
        Event {
            id: 0,
            at: self.now(),
            kind,
            tenant: server.tenant.clone(),
            agent: Some(server.agent.clone()).filter(|agent| !agent.is_empty()),
            server: server.name.clone(),
            message: message.into(),
            state: None,
            error: None,
            process: self.process_id.clone(),
        }
    }

    /// Writes it in the background. While the store is down, such events are lost.
    pub fn log(self: &Arc<Self>, event: Event) {
        let mut waiting = self.events.waiting.lock();
        if waiting.is_empty() {
            self.finish(self.clone().write_events());
        }
        if waiting.len() < MAX_QUEUED {
            waiting.push(event);
        }
    }

    async fn write_events(self: Arc<Self>) {
        let _in_order = self.events.writing.lock().await;
        let mut by_tenant = BTreeMap::<String, Vec<Event>>::new();
        for event in std::mem::take(&mut *self.events.waiting.lock()) {
            by_tenant
                .entry(event.tenant.clone())
                .or_default()
                .push(event);
        }
        for (tenant, events) in by_tenant {
            if let Err(error) = self.write_unless_removed(&tenant, &events).await {
                tracing::debug!(%error, "events were not stored");
            }
        }
    }

    async fn write_unless_removed(&self, tenant: &str, events: &[Event]) -> Result<()> {
        let mut transaction = self.records.transaction();
        while !TenantRow::is_gone(&mut transaction, tenant).await? {
            events
                .iter()
                .for_each(|event| transaction.log(event.clone()));
            if transaction.commit().await? {
                break;
            }
        }
        Ok(())
    }
}

/// A page of one tenant's events or of all, and of one agent's or of all.
pub(crate) async fn read_events(
    shared: &Shared,
    tenant: Option<&str>,
    agent: Option<&str>,
    after: u64,
) -> Result<Vec<Event>> {
    let scope = match tenant {
        Some(tenant) => Scan::kind(Event::KIND).tenant(tenant).agent(""),
        None => Scan::kind(Event::KIND),
    };
    let wanted = |event: &Event| agent.is_none_or(|agent| event.concerns(agent));
    let events = super::read(&shared.records, scope, after, wanted).await?;
    Ok(events
        .into_iter()
        .map(|(id, event)| Event { id, ..event })
        .collect())
}
