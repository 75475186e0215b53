//! Fetching a server's lists, and storing them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep_core::lifecycle::Run;
use mcpkeep_core::{Class, Result};
use mcpkeep_wire::{Connection, Failure, List, ListKind, Withheld};

use super::connection::Signals;
use super::listing::RawLists;
use super::tool_changes::{summary, tool_changes};
use super::{ActiveConnection, Plan, State, Supervisor};
use crate::db::{CachedListing, ListRow, ServerRow, SharedList, slot};
use crate::events::{Event, EventKind};

/// Prompts, resources and the store may each delay a server's tools this long. After that they are
/// retried in the background.
const SECONDARY_TIMEOUT: Duration = Duration::from_secs(5);
/// A write holds several copies of its lists, so those above this size are written one at a time.
const LARGE_LISTS_BYTES: usize = 1 << 20;

pub(super) async fn list_all(
    supervisor: &Supervisor,
    connection: &Connection,
    plan: &Plan,
    signals: &Signals,
) -> Result<Arc<RawLists>, Failure> {
    let timeout = |kind| match kind {
        ListKind::Tools => plan.spec.startup_deadline(),
        _ => SECONDARY_TIMEOUT,
    };
    let answers = join_all(ListKind::ALL.map(|kind| connection.list(kind, timeout(kind)))).await;
    let mut lists: [Option<Arc<SharedList>>; 4] = Default::default();
    for (kind, answer) in ListKind::ALL.into_iter().zip(answers) {
        if matches!(&answer, Err(failure) if failure.error.class() == Class::Transient) {
            signals.list_changed[slot(kind)].notify_one();
        }
        lists[slot(kind)] = list_from(supervisor, kind, answer)?;
    }
    Ok(raw_lists(supervisor, connection, lists)?)
}

/// Lists that have not changed need no more room, so a tenant at its limit can still reconnect.
fn raw_lists(
    supervisor: &Supervisor,
    connection: &Connection,
    lists: [Option<Arc<SharedList>>; 4],
) -> Result<Arc<RawLists>> {
    let (dialect, server) = (connection.dialect(), connection.server());
    match supervisor.listing().raw() {
        Some(same) if same.has(dialect, &server, &lists) => Ok(same.clone()),
        _ => RawLists::new(dialect, server, lists, &supervisor.agent.budget),
    }
}

/// Only a failure to list tools fails the server. Any other list keeps its last content, or says
/// why it is empty.
fn list_from(
    supervisor: &Supervisor,
    kind: ListKind,
    answer: Result<List, Failure>,
) -> Result<Option<Arc<SharedList>>, Failure> {
    let list = match answer {
        Ok(list) => list,
        Err(failure) if kind == ListKind::Tools => return Err(failure),
        Err(failure) => {
            if let Some(last) = supervisor.listing().unfiltered(kind) {
                return Ok(Some(last.clone()));
            }
            let (name, reason) = (kind.method().to_owned(), failure.error.to_string());
            List {
                items: Vec::new(),
                withheld: vec![Withheld { name, reason }],
            }
        }
    };
    let budget = &supervisor.agent.budget;
    Ok(supervisor.services.lists.share(kind, list, budget)?)
}

/// Lists one kind again on a ready connection. Callers that wait together share one listing.
pub(crate) async fn relist(
    supervisor: &Supervisor,
    active: &ActiveConnection,
    kind: ListKind,
) -> Result<(), Failure> {
    let begun_before = active.listings_begun.load(Ordering::SeqCst);
    let mut last_listing = active.last_listing[slot(kind)].lock().await;
    if *last_listing > begun_before {
        return Ok(());
    }
    let number = active.listings_begun.fetch_add(1, Ordering::SeqCst) + 1;
    let list = match active
        .connection
        .list(kind, active.plan.spec.startup_deadline())
        .await
    {
        Err(failure) if failure.error.class() == Class::Transient => return Err(failure),
        answer => list_from(supervisor, kind, answer)?,
    };
    *last_listing = number;
    let (dialect, server) = (active.connection.dialect(), active.connection.server());
    let mut state = supervisor.state.lock();
    let Some(before) = state.listing.raw().cloned() else {
        return Ok(());
    };
    let mut lists = before.lists.clone();
    lists[slot(kind)] = list;
    if before.has(dialect, &server, &lists) {
        return Ok(());
    }
    let lists = RawLists::new(dialect, server, lists, &supervisor.agent.budget)?;
    if adopt(supervisor, &mut state, active.run, lists) {
        supervisor.announce();
        active.signals.lists_unsaved.notify_one();
    }
    Ok(())
}

/// Makes these the lists that this process shows. False if their connection has been replaced.
pub(super) fn adopt(
    supervisor: &Supervisor,
    state: &mut State,
    run: Run,
    lists: Arc<RawLists>,
) -> bool {
    let is_current = state.lifecycle.is_current(run);
    if is_current {
        state.set_lists(&supervisor.name, Some(lists), &supervisor.services.settings);
        state.listed_here = true;
    }
    is_current
}

/// Stores the lists. If the store fails, this returns false and is retried in the background, so
/// that an outage of the store does not cost the connection.
pub(super) async fn store(
    supervisor: &Supervisor,
    plan: &Plan,
    lists: &RawLists,
    signals: &Signals,
) -> bool {
    let (intent, cached) = (supervisor.intent(), lists.to_cached());
    let is_up_to_date = |row: Arc<ServerRow>| !update_row(&mut ServerRow::clone(&row), &cached);
    if intent.cached_lists.is_some() && intent.row.is_ok_and(is_up_to_date) {
        return true;
    }
    let written =
        tokio::time::timeout(SECONDARY_TIMEOUT, write(supervisor, plan, lists, &cached)).await;
    if let Ok(Err(error)) = &written {
        tracing::debug!(server = %supervisor.name, %error, "its lists are not stored yet");
    }
    let is_written = matches!(written, Ok(Ok(())));
    if !is_written {
        signals.lists_unsaved.notify_one();
    }
    is_written
}

async fn write(
    supervisor: &Supervisor,
    plan: &Plan,
    lists: &RawLists,
    cached: &CachedListing,
) -> Result<()> {
    let (services, key, tools) = (&supervisor.services, &supervisor.key, slot(ListKind::Tools));
    let bytes: usize = lists.lists.iter().flatten().map(|list| list.bytes()).sum();
    let _turn = match bytes > LARGE_LISTS_BYTES {
        true => Some(services.large_write.lock().await),
        false => None,
    };
    let writing = services.db.transact(async |tx| {
        let row = tx.read_intact::<ServerRow>(key).await?;
        let Some(mut row) = row.filter(|row| row.identity() == plan.row.identity()) else {
            return Ok(false);
        };
        if let Some(before) = row.listing.as_ref().map(|before| &before.lists[tools])
            && *before != cached.lists[tools]
        {
            let before = services
                .lists
                .load(
                    &services.db,
                    ListKind::Tools,
                    before.as_deref(),
                    &supervisor.agent.budget,
                )
                .await?;
            let changes = tool_changes(before.as_deref(), lists.lists[tools].as_deref());
            if !changes.is_empty() {
                Event::new(
                    supervisor.env(),
                    EventKind::ToolsChanged,
                    key,
                    summary(&changes),
                )
                .write(tx)?;
            }
        }
        update_row(&mut row, cached);
        for list in &lists.lists {
            ListRow::ensure(tx, list.as_deref()).await?;
        }
        tx.put(key, &row).map(|()| true)
    });
    match writing.await? {
        true => supervisor.reload().await,
        false => Ok(()),
    }
}

/// Records a successful listing in the row, and says whether that changed it.
fn update_row(row: &mut ServerRow, cached: &CachedListing) -> bool {
    let was_challenged = row
        .challenged
        .take_if(|challenged| !challenged.on_call)
        .is_some();
    let is_different = row.listing.replace(cached.clone()).as_ref() != Some(cached);
    row.pin_first_listing() || was_challenged || is_different
}
