//! Changing a few of a server's settings, for a caller who may not read its secrets.

use std::collections::BTreeMap;

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{
    Code, Error, References, Result, Secret, ServerName, ServerSpec, Source, Status, Writes,
};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{AgentHandle, rename, servers, spec_input};
use crate::db::ServerRow;
use crate::env::DEFAULT_NAME;
use crate::supervisor::demand;

const MAX_HEADER_BYTES: usize = 64 << 10;

/// The parts of a server's spec that hold no secret, and that its status does not show.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ServerSettings {
    /// The names of its headers.
    pub headers: Vec<String>,
    /// What happens to a tool that may write.
    pub writes: Writes,
    /// The least strict `writes` that this caller can set.
    pub least_writes: Writes,
    /// The OAuth client that was given for it, or else the one in its spec.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub client_id: Option<String>,
}

/// Changes to a server. Whatever is left out stays as it is.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerPatch {
    /// A new name. It keeps its sign-in, switches and approvals.
    pub name: Option<String>,
    /// A new URL, which ends its sign-in. For another origin, give or remove each header too.
    pub url: Option<String>,
    /// Headers to set, or with null, to remove.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, Option<String>>))]
    pub headers: BTreeMap<String, Option<Secret>>,
    /// What happens to a tool that may write. It survives a reconcile, whose rule it can only tighten.
    pub writes: Option<Writes>,
}

pub(crate) async fn read(agent: &AgentHandle, name: &str) -> Result<ServerSettings> {
    let row = agent.get_fresh(name).await?.row()?;
    let spec = row.effective_spec();
    Ok(ServerSettings {
        headers: spec.headers.into_keys().collect(),
        writes: row.writes(),
        least_writes: match owns_spec(agent, &row) {
            true => Writes::Allow,
            false => spec.writes,
        },
        client_id: spec.oauth.client_id,
    })
}

pub(crate) async fn patch(agent: &AgentHandle, name: &str, patch: &ServerPatch) -> Result<Status> {
    let server = agent.get_fresh(name).await?;
    let new_name = patch.name.as_deref().map(ServerName::new).transpose()?;
    let new_name = new_name.filter(|new| *new != server.name);
    // Renaming comes last, and should not be refused once the rest is stored.
    if let Some(new) = &new_name
        && agent.find_fresh(new).await?.is_some()
    {
        return Err(rename::name_is_taken(new));
    }
    let change = |row: &mut ServerRow| {
        agent.refuse_if_managed(&server.name, row)?;
        if let Some(writes) = patch.writes {
            set_writes(agent, &server.name, row, writes)?;
        }
        let changes_connection = patch.url.is_some() || !patch.headers.is_empty();
        if changes_connection || new_name.is_some() {
            refuse_if_applied(&server.name, row)?;
        }
        if changes_connection {
            let spec = with_connection(agent, row, patch)?;
            row.set_spec(&server.name, spec);
            row.request_attempt();
        }
        Ok(())
    };
    let removed_account = servers::update(agent, &server.name, change).await?;
    let status = match new_name {
        Some(new) => rename::rename(agent, name, new.as_str()).await,
        None => Ok(server.status()),
    };
    servers::clean_up(agent, removed_account).await;
    status
}

/// False if a reconcile or a catalog entry would undo a change, or if the operator wrote the spec
/// and the caller is someone else.
fn owns_spec(agent: &AgentHandle, row: &ServerRow) -> bool {
    let is_local = agent.author.is_some_and(|it| it.is_local) && agent.tenant() == DEFAULT_NAME;
    row.source != Source::Applied
        && row.follows.is_none()
        && (!row.trusted || agent.is_admin() || is_local)
}

fn set_writes(
    agent: &AgentHandle,
    name: &ServerName,
    row: &mut ServerRow,
    writes: Writes,
) -> Result<()> {
    if owns_spec(agent, row) {
        (row.spec.writes, row.own_writes) = (writes, None);
    } else if writes >= row.spec.writes {
        row.own_writes = Some(writes).filter(|writes| *writes != Writes::Allow);
    } else {
        let message = format!("whoever set up {name} has chosen a stricter rule for writes");
        return Err(Error::new(Code::NotAllowed, message).with_hint("ask them to change it"));
    }
    Ok(())
}

/// The row's spec with the patch's URL and headers.
fn with_connection(
    agent: &AgentHandle,
    row: &ServerRow,
    patch: &ServerPatch,
) -> Result<ServerSpec> {
    let mut spec = row.spec();
    // The spec takes its new author's trust, with which these would be sent as they are written.
    let References {
        variables, sources, ..
    } = References::of(&spec);
    if agent.author.is_some() && !(variables.is_empty() && sources.is_empty()) {
        let message = "this server reads the operator's variables or files";
        return Err(Error::new(Code::NotAllowed, message)
            .with_hint("ask whoever runs mcpkeep to change its URL or headers"));
    }
    let is_patched = |old: &str| patch.headers.keys().any(|it| it.eq_ignore_ascii_case(old));
    spec.headers.retain(|name, _| !is_patched(name));
    if !owns_spec(agent, row) {
        refuse_if_secrets_remain(&spec, "is the operator's, and cannot be kept")?;
    }
    if let Some(url) = &patch.url {
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        if spec
            .url
            .as_deref()
            .is_some_and(|old| origin(old) != origin(url))
        {
            refuse_if_secrets_remain(&spec, "is not sent to another origin")?;
            spec.allow_http = false;
        }
        spec.url = Some(url.clone());
    }
    let given = patch.headers.clone().into_iter();
    (spec.headers).extend(given.filter_map(|(name, value)| Some((name, value?))));
    let sizes = spec
        .headers
        .iter()
        .map(|(name, it)| name.len() + it.expose().len());
    if sizes.sum::<usize>() + spec.url.as_ref().map_or(0, String::len) > MAX_HEADER_BYTES {
        let message = "the URL and headers are over the limit of 64 KiB";
        return Err(Error::new(Code::InvalidSpec, message).with_hint("shorten them"));
    }
    spec_input::prepare(agent, &mut spec)?;
    Ok(spec)
}

/// A caller who cannot read a secret must not be able to put it to a use of their own.
fn refuse_if_secrets_remain(spec: &ServerSpec, why: &str) -> Result<()> {
    let (what, hint) = if let Some(name) = spec.headers.keys().next() {
        let what = format!("the header `{}`", excerpt(name, 40));
        (what, "give its value again, or remove it")
    } else if spec.oauth.client_secret.is_some() || spec.oauth.private_key.is_some() {
        ("its OAuth client".to_owned(), "clear the client first")
    } else if spec.client_cert.is_some() {
        (
            "its client certificate".to_owned(),
            "add a new server instead",
        )
    } else {
        return Ok(());
    };
    let message = format!("{what} {why}");
    Err(Error::new(Code::InvalidInput, message).with_hint(hint))
}

/// Drops the client that was given, or if there is none, the one in the spec.
pub(crate) async fn clear_client(agent: &AgentHandle, name: &str) -> Result<Status> {
    let server = agent.get_fresh(name).await?;
    let clear = |row: &mut ServerRow| {
        agent.refuse_if_managed(&server.name, row)?;
        let mut spec = row.spec();
        if row.client.take().is_none() {
            if spec.oauth.client_id.take().is_none() {
                return Ok(());
            }
            refuse_if_applied(&server.name, row)?;
            let oauth = &mut spec.oauth;
            (oauth.client_secret, oauth.private_key, oauth.key_id) = (None, None, None);
            (oauth.signing_algorithm, oauth.token_auth_method) = (None, None);
            spec.validate()?;
        }
        row.set_spec(&server.name, spec);
        row.request_attempt();
        Ok(())
    };
    let removed_account = servers::update(agent, &server.name, clear).await?;
    let cleaning = servers::clean_up(agent, removed_account);
    let (status, _) = tokio::join!(demand::retry(&server), cleaning);
    demand::unless_stopped(&server, status)
}

/// The next reconcile would undo the change.
fn refuse_if_applied(name: &ServerName, row: &ServerRow) -> Result<()> {
    if row.source != Source::Applied {
        return Ok(());
    }
    let message = format!("{name} was attached by a host or a file, which would undo this");
    Err(Error::new(Code::NotAllowed, message).with_hint("make the change there"))
}
