//! The tools by which a model finds, enables and disables servers. It can name only a catalog's id,
//! and never a URL or a command.

mod enabling;

use mcpkeep_core::{CatalogRef, Code, Error, Result, ServerName, ServerSpec, Source, digest};
use serde_json::json;

pub(super) use self::enabling::Enabling;
use super::{Dispatch, SignInPrompt, Toolset, wording};
use crate::agents::{AgentHandle, sign_in, spec_input};
use crate::catalog::Catalog;
use crate::db::ServerRow;
use crate::env::DEFAULT_NAME;
use crate::supervisor::Plan;
use crate::supervisor::Supervisor;

const MAX_RESULTS: usize = 10;
const ENABLE_AGAIN: &str = "call mcp_enable_server again";

pub(super) async fn search(
    agent: &AgentHandle,
    catalog: &Catalog,
    query: &str,
) -> Result<Dispatch> {
    let statuses = agent.statuses().await?;
    // Entries that the model may not enable are left out, since nobody has vetted their text.
    let visible = match catalog.allows_unvetted() {
        true => catalog.clone(),
        false => catalog.clone().block("reg-*"),
    };
    let tenant = agent.services.tenant_settings(agent.tenant()).await?;
    let mut servers = Vec::new();
    for entry in visible.search(agent.db(), query, MAX_RESULTS).await? {
        let status = statuses.iter().find(|status| status.name == entry.id);
        let state = match status {
            Some(status) => status.state.as_str(),
            None if agent.services.check_target(&tenant, &entry.spec()).is_ok() => "available",
            None => "not_allowed",
        };
        let (id, title, description, vetted) =
            (entry.id, entry.title, entry.description, entry.vetted);
        servers.push(json!({"id": id, "title": title, "description": description, "vetted": vetted, "state": state}));
    }
    Ok(Dispatch::Done(wording::data(
        &json!({"servers": servers}).into(),
    )))
}

pub(super) async fn enable(toolset: &Toolset, catalog: &Catalog, typed: &str) -> Result<Dispatch> {
    match try_enable(toolset, catalog, typed).await {
        Err(error) if error.code() == Code::UnknownServer => {
            let text = format!(
                "{} mcp_search_servers gives the ids.",
                wording::facts(&error)
            );
            Ok(Dispatch::Done(wording::failure(&text, &error)))
        }
        outcome => outcome,
    }
}

async fn try_enable(toolset: &Toolset, catalog: &Catalog, typed: &str) -> Result<Dispatch> {
    let agent = &toolset.agent;
    let name = match ServerName::new(typed) {
        Ok(name) => name,
        // The catalog's error is used, since the name's own would suggest adding a URL.
        Err(_) => catalog.get(agent.db(), typed).await?.id,
    };
    let spec = match agent.find_fresh(&name).await?.map(|server| server.status()) {
        Some(status) if status.state.is_ready() => {
            return Ok(Dispatch::Done(wording::outcome(&status, ENABLE_AGAIN)));
        }
        Some(status) if status.source != Source::Catalog => None,
        _ => match spec_from(agent, catalog, &name).await {
            Err(error) if error.code() == Code::VariableUnset => {
                let text = format!(
                    "{name} is not enabled, because {error}. Ask the user to set it where mcpkeep runs, and to \
                     start that again."
                );
                return Ok(Dispatch::Done(wording::with_outcome(
                    "variable_unset",
                    &text,
                    None,
                )));
            }
            spec => Some(spec?),
        },
    };
    Enabling::store(agent, name, spec)
        .await?
        .connect(toolset)
        .await
}

pub(super) async fn disable(agent: &AgentHandle, typed: &str) -> Result<Dispatch> {
    loop {
        let enabling = Enabling::existing(agent, typed).await?;
        // Otherwise the row has changed since it was read, and the next round says how.
        if enabling.drop_server(agent, None).await? {
            let text = format!("{} is disabled, and its tools are gone.", enabling.name);
            return Ok(Dispatch::Done(wording::plain(&text)));
        }
    }
}

pub(super) async fn reset_auth(toolset: &Toolset, typed: &str) -> Result<Dispatch> {
    let agent = &toolset.agent;
    let Enabling { name, .. } = Enabling::existing(agent, typed).await?;
    if agent.get(name.as_str()).await?.row()?.spec.account != Some(own_account(agent, &name)) {
        let message =
            format!("{name} uses the user's own sign-in or key, which only they can reset");
        return Err(Error::new(Code::NotAllowed, message));
    }
    let login = sign_in::reset(agent, name.as_str()).await?;
    Ok(match &login.link {
        Some(link) => Dispatch::SignIn(SignInPrompt::new(toolset, &login.status, link)),
        None => Dispatch::Done(wording::outcome(&login.status, wording::TRY_AGAIN)),
    })
}

async fn spec_from(
    agent: &AgentHandle,
    catalog: &Catalog,
    name: &ServerName,
) -> Result<ServerSpec> {
    let entry = catalog.get(agent.db(), name.as_str()).await?;
    if !entry.vetted && !catalog.allows_unvetted() {
        let message = format!("{name} is an unvetted entry, and the operator does not allow those");
        return Err(Error::new(Code::NotAllowed, message));
    }
    // The process's environment is the operator's, so its API keys are not for other tenants.
    let mut spec = match agent.tenant() {
        DEFAULT_NAME => entry.spec_with_key_variable(),
        // A toolset's catalog may give an id to another server than the published entry.
        _ => Some(
            catalog
                .spec(agent.db(), &CatalogRef::new(name.as_str()))
                .await?,
        )
        .filter(|following| following.url == entry.spec().url)
        .unwrap_or_else(|| entry.spec()),
    };
    if agent.leaves_out(name, spec.url.as_deref()) {
        let message = format!("this host has its own entry for {name}, so use the tools of that");
        return Err(Error::new(Code::NotAllowed, message));
    }
    Plan::variables(&spec, &agent.services)
        .await
        .and_then(|variables| Plan::resolve(spec.clone(), &variables, &agent.services.settings))?;
    if !catalog.shares_grants() && !spec.has_authorization_header() {
        spec.account = Some(own_account(agent, name));
    }
    let is_disabled_copy = |other: &Supervisor| {
        other
            .row()
            .is_ok_and(|row| !row.is_enabled() && row.spec.url == spec.url)
    };
    if let Some(copy) = agent
        .in_memory()
        .iter()
        .find(|other| is_disabled_copy(other))
    {
        return Err(owner_disabled(&copy.name));
    }
    let is_restricted_copy = |other: &Supervisor| {
        let has_policy = |row: &ServerRow| other.policy(row).is_restrictive();
        other.name != *name
            && (other.row()).is_ok_and(|row| row.spec.url == spec.url && has_policy(&row))
    };
    if let Some(copy) = agent.in_memory().iter().find(|it| is_restricted_copy(it)) {
        let message = format!(
            "the owner has set rules for this server as {}, so use that",
            copy.name
        );
        return Err(Error::new(Code::NotAllowed, message));
    }
    // The catalog's author is the operator, on whoever's behalf the model runs.
    spec_input::prepare(&agent.on_behalf_of(None), &mut spec)?;
    Ok(spec)
}

/// An account label that no other agent has, and no person would choose.
fn own_account(agent: &AgentHandle, name: &ServerName) -> String {
    format!("{name} for agent {:.16}", digest([agent.name()]))
}

fn owner_disabled(name: &ServerName) -> Error {
    let message = format!("the owner has disabled {name}, and only they can change that");
    Error::new(Code::NotAllowed, message)
}
