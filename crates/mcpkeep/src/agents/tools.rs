//! An agent's tools under their exposed names: listing them, searching them, and finding their server.

use std::sync::Arc;

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result, server_of_exposed};
use mcpkeep_wire::ListKind;

use super::AgentState;
use super::tool_index::ToolIndex;
use crate::call::policy;
use crate::search::is_typo;
use crate::supervisor::{
    Entry, ServerListing, Supervisor, demand, fresh_lists, hints, tools_fingerprint,
};

/// Every tool that a model may call.
pub(crate) async fn list(agent: &AgentState) -> Result<Vec<Entry>> {
    agent.catch_up().await;
    fresh_lists::refresh(agent.in_memory(), ListKind::Tools).await;
    Ok(model_tools(&agent.listings().await?))
}

/// Every server's prompts, resources or templates.
pub(crate) async fn list_of(agent: &AgentState, kind: ListKind) -> Result<Vec<Entry>> {
    agent.catch_up().await;
    let listings = agent.listings().await?;
    let entries = listings.iter().flat_map(|listing| listing.entries(kind));
    Ok(entries.cloned().collect())
}

pub(crate) async fn search(agent: &AgentState, query: &str, limit: usize) -> Result<Vec<Entry>> {
    agent.catch_up().await;
    fresh_lists::refresh(agent.in_memory(), ListKind::Tools).await;
    let listings = agent.listings().await?;
    let fingerprint = tools_fingerprint(&listings);
    // An outdated index is dropped first, to make room for the new one.
    agent
        .tool_index
        .lock()
        .take_if(|cached| cached.0 != fingerprint);
    let cached = agent.tool_index.lock().clone();
    let index = match cached {
        Some(index) => index,
        None => {
            let index = ToolIndex::new(model_tools(&listings), &agent.context.budget)?;
            agent
                .tool_index
                .lock()
                .insert(Arc::new((fingerprint, index)))
                .clone()
        }
    };
    Ok(index.1.search(query, limit))
}

fn model_tools(listings: &[Arc<ServerListing>]) -> Vec<Entry> {
    listings
        .iter()
        .flat_map(|listing| listing.model_tools())
        .cloned()
        .collect()
}

/// The server of an exposed tool or prompt, and that server's own name for it. For a name that is
/// not known, this connects the server or lists again.
pub(crate) async fn resolve(
    agent: &AgentState,
    kind: ListKind,
    exposed: &str,
) -> Result<(Arc<Supervisor>, String)> {
    let server = match agent
        .get(server_of_exposed(exposed).unwrap_or_default())
        .await
    {
        Err(error) if matches!(error.code(), Code::UnknownServer | Code::InvalidName) => {
            return Err(Box::pin(unknown(agent, kind, exposed)).await);
        }
        found => found?,
    };
    let find = || match server.listing().find_exposed(kind, exposed) {
        Some(entry) => Some(entry.original_name().to_owned()),
        // A denied tool is in no listing. The call is passed on, so that the policy check refuses it.
        None => (exposed.split_once('_').map(|(_, own)| own.to_owned()))
            .filter(|own| kind == ListKind::Tools && policy::is_denied(&server, own)),
    };
    let mut name = find();
    if name.is_none() {
        let was_connected = server.connection().is_some();
        let active = demand::connection_for_call(&server).await?;
        if was_connected {
            policy::relist(&server, &active, kind).await?;
        }
        name = find();
    }
    match name {
        Some(name) => Ok((server, name)),
        None => Err(Box::pin(unknown(agent, kind, exposed)).await),
    }
}

/// The error for an exposed name that is not offered.
pub(crate) async fn unknown(agent: &AgentState, kind: ListKind, exposed: &str) -> Error {
    let listings = agent.listings().await.unwrap_or_default();
    let prefix = server_of_exposed(exposed).map(str::to_lowercase);
    let has_prefix = |server: &str| prefix.as_deref() == Some(server);
    let names_a_server = listings
        .iter()
        .any(|listing| has_prefix(listing.server().as_str()));
    // A model follows a suggestion. One from another server would send a call there that was meant
    // for a server that has been detached.
    let may_be_meant = |entry: &&Entry| match &prefix {
        _ if !entry.item().is_for_model => false,
        Some(_) if names_a_server => has_prefix(entry.server().as_str()),
        Some(prefix) => {
            is_typo(entry.server().as_str(), prefix) || entry.original_name() == exposed
        }
        None => true,
    };
    let known = listings.iter().flat_map(|listing| listing.entries(kind));
    let otherwise = match names_a_server {
        true => "list them again: they may have changed",
        false => "no server with that prefix is attached now: list them again",
    };
    let hint = hints::did_you_mean(exposed, known.filter(may_be_meant).map(Entry::name));
    let noun = if kind == ListKind::Tools {
        "tool"
    } else {
        "prompt"
    };
    let message = format!("there is no {noun} named `{}`", excerpt(exposed, 128));
    Error::new(Code::UnknownTool, message).with_hint(hint.unwrap_or(otherwise.into()))
}
