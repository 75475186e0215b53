//! Giving a server another name. Its sign-in, switches, approvals and tool policy go with it.

use mcpkeep_core::{Code, Error, Result, ServerName, Status, exposed_prefix};
use mcpkeep_wire::ListKind;

use super::AgentHandle;
use super::edit::{AgentEdit, UnusedGrant};
use crate::db::ServerRow;
use crate::events::ServerLogRow;
use crate::supervisor::{Supervisor, ToolPolicy, hints};

const MAX_FORMER_NAMES: usize = 16;

pub(crate) async fn rename(agent: &AgentHandle, typed: &str, new: &str) -> Result<Status> {
    let (server, new) = (agent.get_fresh(typed).await?, ServerName::new(new)?);
    let new_key = agent.key(&new);
    let editing = agent.db().transact(async |tx| {
        let stored = tx
            .read::<ServerRow>(&server.key)
            .await?
            .ok_or_else(|| agent.unknown(typed))?;
        let old = stored
            .row
            .as_ref()
            .map_err(|error| hints::damaged_server(error.clone(), &server.key))?;
        agent.refuse_if_managed(&server.name, old)?;
        if tx.read::<ServerRow>(&new_key).await?.is_some() {
            return Err(name_is_taken(&new));
        }
        let log = tx
            .db
            .get_intact::<ServerLogRow>(&ServerLogRow::key(&server.key))
            .await?;
        log.map_or(Ok(()), |log| tx.put(&ServerLogRow::key(&new_key), &log))?;
        let mut edit = AgentEdit::new(agent, tx, UnusedGrant::Keep);
        edit.delete(&server.name, &stored, None)?;
        edit.put(&new, None, renamed(&server, old, &new)).await?;
        edit.finish().await
    });
    editing.await?.reload(agent).await?;
    Ok(agent.get_fresh(new.as_str()).await?.status())
}

pub(super) fn name_is_taken(name: &ServerName) -> Error {
    Error::new(Code::ServerExists, format!("a server named {name} exists"))
        .with_hint("choose another name")
}

fn renamed(server: &Supervisor, old: &ServerRow, new: &ServerName) -> ServerRow {
    let mut row = old.clone();
    row.former_names.retain(|former| former != new.as_str());
    row.former_names.insert(0, server.name.to_string());
    row.former_names.truncate(MAX_FORMER_NAMES);
    // The sign-in's label was the name.
    if row.account.is_some() {
        let label = row
            .spec
            .account
            .take()
            .unwrap_or_else(|| server.name.to_string());
        row.spec.account = Some(label).filter(|label| label != new.as_str());
    }
    let own = [&mut row.spec.deny_tools, &mut row.spec.ask_tools];
    let beside_entry =
        (row.follows.iter_mut()).flat_map(|it| [&mut it.deny_tools, &mut it.ask_tools]);
    for patterns in own.into_iter().chain(beside_entry) {
        *patterns = renamed_patterns(server, old, patterns, new);
    }
    row
}

/// A pattern that restricts may match a tool's exposed name, which begins with the server's. These
/// match every tool that `patterns` did.
fn renamed_patterns(
    server: &Supervisor,
    row: &ServerRow,
    patterns: &[String],
    new: &ServerName,
) -> Vec<String> {
    let (listing, prefix) = (server.listing(), exposed_prefix(&server.name));
    let listed = listing.unfiltered(ListKind::Tools);
    let tools = listed.into_iter().flat_map(|tools| &tools.list.items);
    let (tools, mut renamed) = (tools.map(|tool| &*tool.key), patterns.to_vec());
    if listed.is_some() && !tools.clone().any(|tool| tool.starts_with(&prefix)) {
        renamed.retain(|pattern| !pattern.starts_with(&prefix));
    }
    let unprefixed = patterns.iter().filter_map(|it| it.strip_prefix(&prefix));
    renamed.extend(unprefixed.map(|rest| format!("{}{rest}", exposed_prefix(new))));
    let (before, now) = (
        server.policy(row),
        ToolPolicy::new(new, row, server.intent().tenant, &server.services.settings),
    );
    let is_released =
        |tool: &&str| before.restricts(patterns, tool) && !now.restricts(&renamed, tool);
    let released = Vec::from_iter(tools.filter(is_released).map(String::from));
    [renamed, released].concat()
}

pub(crate) async fn current_name(agent: &AgentHandle, name: &str) -> Result<ServerName> {
    let found = agent.get(name).await.map(|server| server.name.clone());
    let had_it = |server: &&std::sync::Arc<Supervisor>| {
        server
            .row()
            .is_ok_and(|row| row.former_names.iter().any(|former| former == name))
    };
    found.or_else(|error| {
        agent
            .in_memory()
            .iter()
            .find(had_it)
            .map(|server| server.name.clone())
            .ok_or(error)
    })
}
