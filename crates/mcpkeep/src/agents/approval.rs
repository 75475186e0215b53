//! A person's decisions about single tools: approving changed ones, and switching one off.

use std::sync::Arc;

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result, ServerName, Status, Writes};
use mcpkeep_wire::{Item, Json, List, ListKind};
use serde::Serialize;

use super::{AgentHandle, servers};
use crate::db::{Approved, ListRow, ServerRow, SharedList, Transaction};
use crate::events::{Event, EventKind};
use crate::supervisor::tool_changes::{ToolChange, summary, tool_changes};
use crate::supervisor::{Services, Supervisor, fresh_lists, hints};

/// How a server with `pin_tools` differs from what was last approved.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct PendingTools {
    /// Whose tools these are.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub server: ServerName,
    /// The new and changed ones are withheld. Empty if nothing waits.
    pub changes: Vec<ToolChange>,
    /// Names the list that was compared. Pass it back to approve the changes.
    pub fingerprint: String,
}

/// Whether a tool is offered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Availability {
    /// It is.
    Enabled,
    /// A person switched it off.
    SwitchedOff,
    /// The spec's tool policy keeps it out.
    Denied,
    /// It is new or changed, and the server's tools are pinned.
    AwaitingApproval,
}

/// One of a server's tools, offered or not.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ToolState {
    /// The server's own name for it.
    pub name: String,
    /// The name under which a model sees it.
    pub exposed_name: String,
    /// Whether it is offered.
    pub availability: Availability,
    /// Whether each call needs a person's approval.
    pub asks_first: bool,
    /// As the server sent it.
    #[cfg_attr(feature = "openapi", schema(value_type = mcpkeep_core::openapi::Tool))]
    pub definition: Json,
}

pub(crate) async fn pending_tools(agent: &AgentHandle, name: &str) -> Result<PendingTools> {
    let server = agent.get_fresh(name).await?;
    let (intent, listing) = (server.intent(), server.listing());
    let listed = listing.unfiltered(ListKind::Tools);
    let changes = match intent.row?.is_pinned() && listing.info().is_some() {
        true => tool_changes(intent.approved_tools.as_deref(), listed.map(|list| &**list)),
        false => Vec::new(),
    };
    Ok(PendingTools {
        server: server.name.clone(),
        changes,
        fingerprint: listed.map(|list| list.hash.clone()).unwrap_or_default(),
    })
}

/// Approves the changes to these tools, or with `None`, all of them.
pub(crate) async fn approve(
    agent: &AgentHandle,
    name: &str,
    fingerprint: &str,
    only: Option<&[String]>,
) -> Result<Status> {
    let mut pending = pending_tools(agent, name).await?;
    let server = agent.get(name).await?;
    agent.refuse_if_managed(&server.name, &*server.row()?)?;
    let listed = server.listing().unfiltered(ListKind::Tools).cloned();
    let hash = listed.as_ref().map(|list| list.hash.clone());
    if pending.fingerprint != fingerprint || hash.as_deref().unwrap_or_default() != fingerprint {
        let message = format!("the tools of {} have changed again", server.name);
        return Err(Error::new(Code::InvalidInput, message)
            .with_hint("look at the new difference, and approve that"));
    }
    let is_chosen = |tool: &str| only.is_none_or(|only| only.iter().any(|it| it == tool));
    let is_all = pending.changes.iter().all(|change| is_chosen(&change.name));
    pending.changes.retain(|change| is_chosen(&change.name));
    if pending.changes.is_empty() {
        return Ok(server.status());
    }
    let approving = agent.db().transact(async |tx| {
        let row = tx.read_intact::<ServerRow>(&server.key).await?;
        let mut row = row.ok_or_else(|| agent.unknown(name))?;
        agent.refuse_if_managed(&server.name, &row)?;
        let approved = match is_all {
            true => listed.clone(),
            false => partly_approved(&server, &row, listed.as_deref(), is_chosen).await?,
        };
        let list = approved.as_ref().map(|approved| approved.hash.clone());
        row.approved = Some(Approved { list });
        ListRow::ensure(tx, approved.as_deref()).await?;
        tx.put(&server.key, &row)?;
        let message = format!("approved this: {}", summary(&pending.changes));
        let event = Event::new(server.env(), EventKind::ToolsApproved, &server.key, message);
        event.done_by(agent.actor()).write(tx)
    });
    approving.await?;
    agent.reload(&server.name, None).await?;
    Ok(server.status())
}

/// The chosen tools as they are listed now, and the others as they were last approved.
async fn partly_approved(
    server: &Supervisor,
    row: &ServerRow,
    listed: Option<&SharedList>,
    is_chosen: impl Fn(&str) -> bool,
) -> Result<Option<Arc<SharedList>>> {
    let (Services { db, lists, .. }, budget) = (&*server.services, &server.agent.budget);
    let hash = row.approved.as_ref().and_then(|it| it.list.as_deref());
    let before = lists.load(db, ListKind::Tools, hash, budget).await?;
    let kept = before.iter().flat_map(|before| &before.list.items);
    let kept = kept.filter(|tool| !is_chosen(&tool.key));
    let new = listed.iter().flat_map(|listed| &listed.list.items);
    let new = new.filter(|tool| is_chosen(&tool.key));
    let list = List {
        items: kept.chain(new).cloned().collect(),
        withheld: Vec::new(),
    };
    lists.share(ListKind::Tools, list, budget)
}

pub(crate) async fn switch_tool(
    agent: &AgentHandle,
    name: &str,
    tool: &str,
    enabled: bool,
) -> Result<Status> {
    let server = agent.get_fresh(name).await?;
    let listed = server.listing().unfiltered(ListKind::Tools).cloned();
    let names = || {
        listed
            .iter()
            .flat_map(|shared| &shared.list.items)
            .map(|item| item.key.as_str())
    };
    let switch = |row: &mut ServerRow, tx: &mut Transaction| {
        agent.refuse_if_managed(&server.name, row)?;
        if !row.tools_off.contains(tool) && !names().any(|known| known == tool) {
            return Err(hints::unknown_tool(&server.key, tool, names()));
        }
        if enabled && !server.policy(row).spec_allows(tool) {
            let message = format!("the spec's tool policy denies `{}`", excerpt(tool, 128));
            return Err(Error::new(Code::ToolDenied, message)
                .with_hint("change `allow_tools` or `deny_tools` instead"));
        }
        let (has_changed, state) = match enabled {
            true => (row.tools_off.remove(tool), "on"),
            false => (row.tools_off.insert(tool.to_owned()), "off"),
        };
        if has_changed {
            let message = format!("`{}` was switched {state}", excerpt(tool, 128));
            let event = Event::new(server.env(), EventKind::ToolSwitched, &server.key, message);
            event.done_by(agent.actor()).write(tx)?;
        }
        Ok(())
    };
    servers::update_and_write(agent, &server.name, switch).await?;
    Ok(server.status())
}

pub(crate) async fn tool_states(agent: &AgentHandle, name: &str) -> Result<Vec<ToolState>> {
    let server = agent.get(name).await?;
    fresh_lists::refresh([server.clone()], ListKind::Tools).await;
    let (row, listing) = (server.row()?, server.listing());
    let policy = server.policy(&row);
    let state = |tool: &Arc<Item>| ToolState {
        name: tool.key.to_string(),
        exposed_name: policy.exposed_name(&tool.key),
        availability: match listing.find(ListKind::Tools, &tool.key) {
            Some(_) => Availability::Enabled,
            None if !policy.spec_allows(&tool.key) => Availability::Denied,
            None if policy.treatment(tool) == Writes::Deny => Availability::Denied,
            None if row.tools_off.contains(&*tool.key) => Availability::SwitchedOff,
            None => Availability::AwaitingApproval,
        },
        asks_first: policy.treatment(tool) == Writes::Ask,
        definition: tool.definition.clone(),
    };
    let listed = listing.unfiltered(ListKind::Tools).into_iter();
    Ok(listed
        .flat_map(|shared| &shared.list.items)
        .map(state)
        .collect())
}
