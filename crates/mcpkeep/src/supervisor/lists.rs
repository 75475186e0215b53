//! Listing a server, and remembering what it listed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep_core::lifecycle::Run;
use mcpkeep_core::{Class, Result};
use mcpkeep_wire::{Connection, Failure, List, ListKind, Withheld};

use super::live::Chores;
use super::{Inner, Live, Plan, Supervisor};
use crate::offer::{Listing, slot};
use crate::records::{ListRow, ServerRow, SharedList};

/// Prompts and resources may hold up a server's tools this long. Then they follow when they can.
const SECONDARY_PATIENCE: Duration = Duration::from_secs(5);

impl Supervisor {
    pub(super) async fn list_all(
        &self,
        connection: &Connection,
        plan: &Plan,
        chores: &Chores,
    ) -> Result<Arc<Listing>, Failure> {
        let deadline = |kind| match kind {
            ListKind::Tools => plan.spec.startup_deadline(),
            _ => SECONDARY_PATIENCE,
        };
        let answers =
            join_all(ListKind::ALL.map(|kind| connection.list(kind, deadline(kind)))).await;
        let mut lists: [Option<Arc<SharedList>>; 4] = Default::default();
        for (kind, answer) in ListKind::ALL.into_iter().zip(answers) {
            if answer
                .as_ref()
                .is_err_and(|failure| failure.error.class() == Class::Passing)
            {
                chores.ask(|chores| chores.stale[slot(kind)] = true);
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
                if let Some(last) = self
                    .offer()
                    .listing()
                    .and_then(|listing| listing.lists[slot(kind)].clone())
                {
                    return Ok(Some(last));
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

    /// Lists one kind again on a live connection.
    pub async fn relist(&self, live: &Live, kind: ListKind) -> Result<(), Failure> {
        let _one_at_a_time = live.listing.lock().await;
        let list = match live
            .connection
            .list(kind, live.plan.spec.startup_deadline())
            .await
        {
            Err(failure) if failure.error.class() == Class::Passing => return Err(failure),
            answer => self.list_from(kind, answer)?,
        };
        let Some(mut listing) = self
            .offer()
            .listing()
            .map(|listing| Listing::clone(listing))
        else {
            return Ok(());
        };
        let before = listing.memory();
        listing.lists[slot(kind)] = list;
        listing.server = live.connection.server();
        let listing = Arc::new(listing);
        if listing.memory() != before
            && self.adopt(&mut self.inner.lock(), live.run, listing.clone())
        {
            self.announce();
            self.remember(&live.plan, &listing, false).await;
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

    /// Stores what was learned. A store that cannot be written does not cost the connection.
    pub(super) async fn remember(&self, plan: &Plan, listing: &Listing, after_handshake: bool) {
        let intent = self.intent();
        let is_stored = |row: &ServerRow| {
            let disproved = after_handshake && row.challenged.as_ref().is_some_and(|c| !c.on_call);
            !disproved && row.memory.as_ref() == Some(&listing.memory())
        };
        if intent.remembered.is_some() && intent.row.is_ok_and(|row| is_stored(&row)) {
            return;
        }
        if let Err(error) = self.write_memory(plan, listing, after_handshake).await {
            tracing::warn!(server = %self.name, %error, "its lists are not remembered");
        }
    }

    async fn write_memory(
        &self,
        plan: &Plan,
        listing: &Listing,
        after_handshake: bool,
    ) -> Result<()> {
        let mut transaction = self.shared().records.transaction();
        loop {
            let row = transaction.read_whole::<ServerRow>(&self.key).await?;
            let Some(mut row) = row.filter(|row| row.identity() == plan.row.identity()) else {
                return Ok(());
            };
            row.challenged
                .take_if(|challenged| after_handshake && !challenged.on_call);
            row.memory = Some(listing.memory());
            for shared in listing.lists.iter().flatten() {
                let key = ListRow::key(&shared.hash);
                if transaction.read_whole::<ListRow>(&key).await?.is_none() {
                    transaction.put(&key, &ListRow::of(&shared.list))?;
                }
            }
            transaction.put(&self.key, &row)?;
            if transaction.commit().await? {
                return self.roster.follow(&self.name, None).await;
            }
        }
    }
}
