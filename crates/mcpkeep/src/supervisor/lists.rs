//! Listing a server, and remembering what it listed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep_core::lifecycle::Run;
use mcpkeep_core::{Class, Result};
use mcpkeep_wire::{Connection, Failure, List, ListKind, Withheld};

use super::live::Chores;
use super::{Inner, Live, Plan, Supervisor};
use crate::log::EventKind;
use crate::offer::{Listing, slot};
use crate::records::{ListRow, Memory, ServerRow, SharedList};
use crate::tool_changes::{summary, tool_changes};

/// Prompts, resources and the store may each hold up a server's tools this long. Then they follow
/// when they can.
const SECONDARY_TIMEOUT: Duration = Duration::from_secs(5);

impl Supervisor {
    pub(super) async fn list_all(
        &self,
        connection: &Connection,
        plan: &Plan,
        chores: &Chores,
    ) -> Result<Arc<Listing>, Failure> {
        let deadline = |kind| match kind {
            ListKind::Tools => plan.spec.startup_deadline(),
            _ => SECONDARY_TIMEOUT,
        };
        let answers =
            join_all(ListKind::ALL.map(|kind| connection.list(kind, deadline(kind)))).await;
        let mut lists: [Option<Arc<SharedList>>; 4] = Default::default();
        for (kind, answer) in ListKind::ALL.into_iter().zip(answers) {
            if answer
                .as_ref()
                .is_err_and(|failure| failure.error.class() == Class::Transient)
            {
                chores.stale[slot(kind)].notify_one();
            }
            lists[slot(kind)] = self.list_from(kind, answer)?;
        }
        Ok(Arc::new(Listing {
            dialect: connection.dialect(),
            server: connection.server(),
            lists,
        }))
    }

    /// Only the tools can fail a server. Another list keeps its last content, or says why it is empty.
    fn list_from(
        &self,
        kind: ListKind,
        answer: Result<List, Failure>,
    ) -> Result<Option<Arc<SharedList>>, Failure> {
        let list = match answer {
            Ok(list) => list,
            Err(failure) if kind == ListKind::Tools => return Err(failure),
            Err(failure) => {
                if let Some(last) = self.offer().listed(kind) {
                    return Ok(Some(last.clone()));
                }
                let withheld = vec![Withheld {
                    name: kind.method().to_owned(),
                    reason: failure.error.to_string(),
                }];
                List {
                    items: Vec::new(),
                    withheld,
                }
            }
        };
        Ok(self.shared().lists.share(kind, list))
    }

    /// Lists one kind again on a live connection. Callers that wait together share one listing.
    pub async fn relist(&self, live: &Live, kind: ListKind) -> Result<(), Failure> {
        let begun_before = live.listings_begun.load(Ordering::SeqCst);
        let mut last_listing = live.listing[slot(kind)].lock().await;
        if *last_listing > begun_before {
            return Ok(());
        }
        let number = live.listings_begun.fetch_add(1, Ordering::SeqCst) + 1;
        let list = match live
            .connection
            .list(kind, live.plan.spec.startup_deadline())
            .await
        {
            Err(failure) if failure.error.class() == Class::Transient => return Err(failure),
            answer => self.list_from(kind, answer)?,
        };
        *last_listing = number;
        let server = live.connection.server();
        let mut inner = self.inner.lock();
        let Some(before) = inner.offer.listing().cloned() else {
            return Ok(());
        };
        let mut listing = Listing {
            server,
            ..Listing::clone(&before)
        };
        listing.lists[slot(kind)] = list;
        if listing.memory() != before.memory()
            && self.adopt(&mut inner, live.run, Arc::new(listing))
        {
            self.announce();
            live.chores.unsaved.notify_one();
        }
        Ok(())
    }

    /// Makes a listing this process's own, unless its run is over.
    pub(super) fn adopt(&self, inner: &mut Inner, run: Run, listing: Arc<Listing>) -> bool {
        let is_current = inner.lifecycle.is_current(run);
        if is_current {
            inner.offer = inner.intent.offer(&self.name, Some(listing), self.shared());
            inner.listed_here = true;
        }
        is_current
    }

    /// Stores what was learned, or leaves that as a chore: the store must not cost the connection.
    pub(super) async fn remember(&self, plan: &Plan, listing: &Listing, chores: &Chores) -> bool {
        let (intent, memory) = (self.intent(), listing.memory());
        if intent.remembered.is_some()
            && intent
                .row
                .is_ok_and(|row| !learn(&mut ServerRow::clone(&row), &memory))
        {
            return true;
        }
        let written =
            tokio::time::timeout(SECONDARY_TIMEOUT, self.write_memory(plan, listing, &memory))
                .await;
        if let Ok(Err(error)) = &written {
            tracing::debug!(server = %self.name, %error, "its lists are not stored yet");
        }
        let is_written = matches!(written, Ok(Ok(())));
        if !is_written {
            chores.unsaved.notify_one();
        }
        is_written
    }

    async fn write_memory(&self, plan: &Plan, listing: &Listing, memory: &Memory) -> Result<()> {
        let (shared, tools) = (self.shared(), slot(ListKind::Tools));
        let mut transaction = shared.records.transaction();
        loop {
            let row = transaction.read_whole::<ServerRow>(&self.key).await?;
            let Some(mut row) = row.filter(|row| row.identity() == plan.row.identity()) else {
                return Ok(());
            };
            if let Some(before) = row
                .memory
                .as_ref()
                .filter(|before| before.lists[tools] != memory.lists[tools])
            {
                let before = shared
                    .lists
                    .load(
                        &shared.records,
                        ListKind::Tools,
                        before.lists[tools].as_deref(),
                    )
                    .await?;
                let changes = tool_changes(before.as_deref(), listing.lists[tools].as_deref());
                if !changes.is_empty() {
                    transaction.log(shared.event(
                        EventKind::ToolsChanged,
                        &self.key,
                        summary(&changes),
                    ));
                }
            }
            learn(&mut row, memory);
            for list in &listing.lists {
                ListRow::ensure(&mut transaction, list.as_deref()).await?;
            }
            transaction.put(&self.key, &row)?;
            if transaction.commit().await? {
                return self.roster.follow(&self.name, None).await;
            }
        }
    }
}

/// Puts a good connection's findings in the row, and says whether any was news.
fn learn(row: &mut ServerRow, memory: &Memory) -> bool {
    let disproved = row
        .challenged
        .take_if(|challenged| !challenged.on_call)
        .is_some();
    let is_different = row.memory.replace(memory.clone()).as_ref() != Some(memory);
    row.pin_first_listing() || disproved || is_different
}
