//! The two logs, and metrics. An [`Event`] tells people what happened, and a notice tells the model
//! what changed. Most are written in the transaction that makes the change.

mod event;
mod notice;
mod observe;

use std::collections::BTreeMap;
use std::sync::Arc;

use mcpkeep_core::{Result, Timestamp};
use mcpkeep_store::Scan;
use parking_lot::Mutex;
use tokio::sync::watch;

pub use self::event::{Event, EventKind};
pub(crate) use self::notice::NoticeEntry;
pub use self::notice::{Notice, NoticeKind};
pub use self::observe::{Observation, Observer, RefreshOutcome, SignInMethod, SignInStep};
use crate::db::log::{self, Logged};
use crate::db::{Db, TenantRow};

const MAX_QUEUED: usize = 4096;

/// Reads events, and writes those that belong to no transaction.
pub(crate) struct EventLog {
    db: Db,
    queued: Mutex<Vec<Event>>,
    /// Held while writing, so that batches are stored in order.
    writing: tokio::sync::Mutex<()>,
    /// Signals that some process has written events.
    pub written: watch::Sender<()>,
}

impl EventLog {
    pub fn new(db: Db) -> Self {
        Self {
            db,
            queued: Mutex::default(),
            writing: tokio::sync::Mutex::default(),
            written: watch::Sender::new(()),
        }
    }

    /// Writes an event in the background. While the store is down, such events are lost.
    pub fn queue(self: &Arc<Self>, event: Event) {
        let mut queued = self.queued.lock();
        if queued.is_empty() {
            self.db.env.spawn(self.clone().write_queued());
        }
        if queued.len() < MAX_QUEUED {
            queued.push(event);
        }
    }

    async fn write_queued(self: Arc<Self>) {
        let _in_order = self.writing.lock().await;
        let mut by_tenant = BTreeMap::<String, Vec<Event>>::new();
        for event in std::mem::take(&mut *self.queued.lock()) {
            let tenant = event.tenant.clone();
            by_tenant.entry(tenant).or_default().push(event);
        }
        for (tenant, events) in by_tenant {
            let writing =
                self.db
                    .transact(async |tx| match TenantRow::is_gone(tx, &tenant).await? {
                        true => Ok(()),
                        false => events.iter().try_for_each(|event| event.write(tx)),
                    });
            if let Err(error) = writing.await {
                tracing::debug!(%error, "events were not stored");
            }
        }
    }

    /// A page of events after an id. `None` stands for every tenant, or every agent.
    pub async fn read(
        &self,
        tenant: Option<&str>,
        agent: Option<&str>,
        after: u64,
    ) -> Result<Vec<Event>> {
        let scan = match tenant {
            Some(tenant) => Scan::kind(Event::KIND).tenant(tenant).agent(""),
            None => Scan::kind(Event::KIND),
        };
        let wanted = |event: &Event| agent.is_none_or(|agent| event.concerns(agent));
        let events = log::read(&self.db, scan, after, wanted).await?.into_iter();
        Ok(events.map(|(id, event)| Event { id, ..event }).collect())
    }
}

/// Serialises a time to the second, as statuses do.
fn to_the_second<S: serde::Serializer>(at: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{at:.0}"))
}
