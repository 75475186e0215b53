//! Adding, changing and removing one server. Each operation writes the server's row, and then waits
//! for its supervisor.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::hint::{Action, Reader, Worded};
use mcpkeep_core::sensitive::is_secret_label;
use mcpkeep_core::{
    Code, Error, OAuthSettings, Result, Secret, ServerName, ServerSpec, Source, Status, hint,
};
use mcpkeep_store::Key;
use serde::Serialize;

use super::edit::{AgentEdit, UnusedGrant};
use super::{AgentHandle, spec_input};
use crate::auth::{AccountRow, Remote, cleanup, token_check};
use crate::db::{GivenClient, ServerRow, Transaction};
use crate::supervisor::{Plan, Supervisor, demand, hints};

/// How long a caller waits for a revocation, which then goes on in the background.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);

/// What removing a server did.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Removed {
    /// The server that is gone.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub name: ServerName,
    /// A warning if a reconcile added it, since the next one may add it again.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub warning: Option<String>,
    /// Why its grant is not revoked yet. It can no longer be used, and any running mcpkeep tries
    /// again until it is revoked and deleted.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub cleanup_pending: Option<Error>,
}

impl Worded for Removed {
    fn worded(mut self, reader: &dyn Reader) -> Self {
        self.cleanup_pending = self.cleanup_pending.worded(reader);
        self
    }
}

/// Stores a server and connects it. Without `replace`, an existing one must be the same server.
pub(crate) async fn put(
    agent: &AgentHandle,
    name: &str,
    mut spec: ServerSpec,
    replace: bool,
) -> Result<Status> {
    let name = ServerName::new(name)?;
    spec_input::prepare(agent, &mut spec)?;
    let (key, found_at) = (agent.key(&name), spec_input::locate(agent, &spec)?);
    agent.load().await?;
    if !replace
        && let Some(existing) = agent.find_fresh(&name).await?
        && let Ok(old) = existing.row()
    {
        agent.refuse_if_managed(&name, &old)?;
        existing.intent().check_allowed()?;
        let checked = Box::pin(check_new_keys(agent, old.spec(), spec.clone())).await;
        checked.map_err(|error| hints::for_server(error, &key))?;
    }
    let is_ready = |server: Arc<Supervisor>| server.status().state.is_ready();
    let editing = agent.db().transact(async |tx| {
        let stored = tx.read::<ServerRow>(&key).await?;
        let old = match stored.as_ref().map(|stored| &stored.row) {
            Some(Err(error)) if !replace => return Err(hints::damaged_server(error.clone(), &key)),
            old => old.and_then(|row| row.as_ref().ok()),
        };
        let mut row = match old {
            Some(old) => updated_row(agent, &name, old, &spec, replace)?,
            None => ServerRow::new(&agent.db().env, Source::Manual, &name, spec.clone()),
        };
        row.found_at.clone_from(&found_at);
        if let Some(id) = old.and_then(|old| old.account.as_ref())
            && !replace
            && Some(id) != row.account.as_ref()
            && let Some(account) = tx
                .read_intact::<AccountRow>(&AccountRow::key(agent.tenant(), id))
                .await?
            && account.signed_in
        {
            return Err(needs_replace(
                &key,
                "is signed in, and these options would sign it out",
            ));
        }
        if old != Some(&row) || !agent.find_fresh(&name).await?.is_some_and(is_ready) {
            row.request_attempt();
        }
        let mut edit = AgentEdit::new(agent, tx, UnusedGrant::Revoke);
        edit.put(&name, stored.as_ref(), row).await?;
        edit.finish().await
    });
    // Getting the server reloads it, and no other has changed.
    let removed_account = editing.await?.removed_accounts.pop();
    let server = agent.get_fresh(name.as_str()).await?;
    let (status, _) = tokio::join!(demand::retry(&server), clean_up(agent, removed_account));
    demand::unless_stopped(&server, status)
}

/// A mistyped key must not take the place of one that works.
async fn check_new_keys(agent: &AgentHandle, old: ServerSpec, new: ServerSpec) -> Result<()> {
    let is_replaced =
        |(name, value): (&String, _)| is_secret_label(name) && new.headers.get(name) != Some(value);
    if old.url != new.url || new.disabled || !old.headers.iter().any(is_replaced) {
        return Ok(());
    }
    let services = &agent.services;
    let remote = async |spec: ServerSpec| {
        let variables = Plan::variables(&spec, services).await.ok()?;
        Remote::of(
            &Plan::resolve(spec, &variables, &services.settings).ok()?,
            &services.accounts,
        )
        .ok()?
    };
    match (remote(new.clone()).await, remote(old).await) {
        (Some(with_new), Some(with_old)) => {
            token_check::check_headers(&with_new, &with_old, &agent.db().env.wire, &new).await
        }
        _ => Ok(()),
    }
}

fn updated_row(
    agent: &AgentHandle,
    name: &ServerName,
    old: &ServerRow,
    spec: &ServerSpec,
    replace: bool,
) -> Result<ServerRow> {
    agent.refuse_if_managed(name, old)?;
    if !replace && !old.spec.is_same_server(spec) {
        let why = match spec.command.is_some() && spec.command == old.spec.command {
            true => "already runs another program with that command",
            false => "already has another URL or command",
        };
        return Err(needs_replace(&agent.key(name), why));
    }
    let mut row = old.clone();
    if replace && !old.has_target_of(spec) {
        row.source = Source::Manual;
    }
    // A person's disable also holds against a reconcile, so it stays while the server is off.
    row.switch.take_if(|is_on| *is_on || !spec.disabled);
    if replace {
        row.client = None;
    } else if names_same_client(&old.spec.oauth, &spec.oauth) {
        // Otherwise `set_spec` takes any new setting for a new provider, and drops the client that
        // a person gave.
        row.spec.oauth = spec.oauth.clone();
    }
    row.set_spec(name, spec.clone());
    Ok(row)
}

/// What a replace would drop that no spec shows, in words for a person.
pub(crate) async fn preview_replace(
    agent: &AgentHandle,
    name: &str,
    mut spec: ServerSpec,
) -> Result<Vec<&'static str>> {
    spec_input::prepare(agent, &mut spec)?;
    spec_input::locate(agent, &spec)?;
    let server = agent.get_fresh(name).await?;
    let old = server.row()?;
    let row = updated_row(agent, &server.name, &old, &spec, true)?;
    let signs_out = server.intent().has_credentials() && row.account != old.account;
    let dropped = [
        signs_out.then_some("its sign-in"),
        old.client
            .as_ref()
            .map(|_| "the OAuth client that was given for it"),
    ];
    Ok(dropped.into_iter().flatten().collect())
}

/// Stores a server under a free name, without connecting it.
pub(crate) async fn register(
    agent: &AgentHandle,
    name: &str,
    mut spec: ServerSpec,
) -> Result<Status> {
    let name = ServerName::new(name)?;
    spec_input::prepare(agent, &mut spec)?;
    let found_at = spec_input::locate(agent, &spec).ok().flatten();
    let row = ServerRow {
        found_at,
        ..ServerRow::new(&agent.db().env, Source::Manual, &name, spec)
    };
    let editing = agent.db().transact(async |tx| {
        if tx.read::<ServerRow>(&agent.key(&name)).await?.is_some() {
            return Err(super::rename::name_is_taken(&name));
        }
        let mut edit = AgentEdit::new(agent, tx, UnusedGrant::Keep);
        edit.put(&name, None, row.clone()).await?;
        edit.finish().await
    });
    editing.await?.reload(agent).await?;
    Ok(agent.get_fresh(name.as_str()).await?.status())
}

pub(crate) async fn enable(agent: &AgentHandle, name: &str) -> Result<Status> {
    let server = agent.get_fresh(name).await?;
    let switch_on = |row: &mut ServerRow| {
        if !row.is_enabled() {
            agent.refuse_if_managed(&server.name, row)?;
        }
        row.switch = row.spec.disabled.then_some(true);
        row.request_attempt();
        Ok(())
    };
    if !server.status().state.is_ready() {
        update(agent, &server.name, switch_on).await?;
    }
    demand::unless_stopped(&server, demand::retry(&server).await)
}

pub(crate) async fn disable(agent: &AgentHandle, name: &str) -> Result<Status> {
    let server = agent.get_fresh(name).await?;
    let switch_off = |row: &mut ServerRow| {
        agent.refuse_if_managed(&server.name, row)?;
        if row.is_enabled() {
            row.forget_lists();
        }
        row.switch = Some(false);
        Ok(())
    };
    update(agent, &server.name, switch_off).await?;
    server.children_gone().await;
    Ok(server.status())
}

pub(crate) async fn reconnect(agent: &AgentHandle, name: &str) -> Result<Status> {
    let server = agent.get_fresh(name).await?;
    let restart = |row: &mut ServerRow| {
        refuse_if_disabled(&server.key, row)?;
        row.restart += 1;
        row.request_attempt();
        Ok(())
    };
    update(agent, &server.name, restart).await?;
    demand::unless_stopped(&server, demand::retry(&server).await)
}

pub(crate) async fn set_client(
    agent: &AgentHandle,
    name: &str,
    id: &str,
    secret: Option<Secret>,
) -> Result<Status> {
    let server = agent.get_fresh(name).await?;
    let set = |row: &mut ServerRow| {
        agent.refuse_if_managed(&server.name, row)?;
        if row.account.is_none() {
            let message = format!("{} does not use OAuth", server.name);
            return Err(Error::new(Code::SignInUnsupported, message)
                .with_hint("replace its whole spec instead"));
        }
        refuse_if_disabled(&server.key, row)?;
        let (id, secret) = (id.to_owned(), secret.clone());
        row.client = Some(GivenClient { id, secret });
        row.effective_spec().validate()?;
        // Another client means another account.
        row.set_spec(&server.name, row.spec());
        row.request_attempt();
        Ok(())
    };
    let removed_account = update(agent, &server.name, set).await?;
    let (status, _) = tokio::join!(demand::retry(&server), clean_up(agent, removed_account));
    demand::unless_stopped(&server, status)
}

pub(crate) async fn remove(agent: &AgentHandle, typed: &str) -> Result<Removed> {
    let server = agent.get_fresh(typed).await?;
    let name = server.name.clone();
    let editing = agent.db().transact(async |tx| {
        let stored = tx.read::<ServerRow>(&server.key).await?;
        let stored = stored.ok_or_else(|| agent.unknown(typed))?;
        stored
            .row
            .iter()
            .try_for_each(|row| agent.refuse_if_managed(&name, row))?;
        let mut edit = AgentEdit::new(agent, tx, UnusedGrant::Revoke);
        edit.delete(&name, &stored, None)?;
        let was_applied = stored.row.is_ok_and(|row| row.source == Source::Applied);
        Ok((edit.finish().await?, was_applied))
    });
    let (edited, was_applied) = editing.await?;
    let removed_account = edited.reload(agent).await?;
    let (cleanup_pending, ()) =
        tokio::join!(clean_up(agent, removed_account), server.children_gone());
    let warning = was_applied.then(|| {
        format!("{name} was applied, so the next reconcile may add it again; take it out of the desired set too")
    });
    Ok(Removed {
        name,
        warning,
        cleanup_pending,
    })
}

/// Changes an existing server's row. Returns an account that the change has left unused.
pub(super) async fn update(
    agent: &AgentHandle,
    name: &ServerName,
    change: impl Fn(&mut ServerRow) -> Result<()> + Sync,
) -> Result<Option<Key>> {
    update_and_write(agent, name, |row, _| change(row)).await
}

/// As [`update`], for a change that writes more in the same transaction.
pub(super) async fn update_and_write(
    agent: &AgentHandle,
    name: &ServerName,
    change: impl Fn(&mut ServerRow, &mut Transaction) -> Result<()> + Sync,
) -> Result<Option<Key>> {
    let editing = agent.db().transact(async |tx| {
        let stored = tx.read::<ServerRow>(&agent.key(name)).await?;
        let stored = stored.ok_or_else(|| agent.unknown(name.as_str()))?;
        let mut row = stored
            .row
            .clone()
            .map_err(|error| hints::damaged_server(error, &stored.key))?;
        change(&mut row, tx)?;
        let mut edit = AgentEdit::new(agent, tx, UnusedGrant::Revoke);
        edit.put(name, Some(&stored), row).await?;
        edit.finish().await
    });
    editing.await?.reload(agent).await
}

pub(super) fn refuse_if_disabled(server: &Key, row: &ServerRow) -> Result<()> {
    let disabled = || Error::new(Code::Disabled, format!("{} is disabled", server.name));
    match row.is_enabled() {
        true => Ok(()),
        false => Err(hints::for_server(disabled(), server)),
    }
}

/// Starts an account's clean-up, and returns why it is not done yet, if it is not.
pub(super) async fn clean_up(agent: &AgentHandle, account: Option<Key>) -> Option<Error> {
    let (accounts, key) = (agent.services.accounts.clone(), account?);
    let cleaning = async move { cleanup::clean_up(&*accounts.open(key).await?).await };
    match tokio::time::timeout(CLEANUP_TIMEOUT, agent.db().env.spawn_until_closed(cleaning)).await {
        Ok(Ok(Some(outcome))) => outcome.err(),
        _ => Some(Error::new(
            Code::IssuerUnavailable,
            "the provider has not answered yet",
        )),
    }
}

/// Whether both settings lead to the same provider, and name the same client there or none.
fn names_same_client(a: &OAuthSettings, b: &OAuthSettings) -> bool {
    (&a.issuer, &a.metadata_url) == (&b.issuer, &b.metadata_url)
        && (&a.client_id, &a.client_metadata_url) == (&b.client_id, &b.client_metadata_url)
        && (&a.client_secret, &a.private_key) == (&b.client_secret, &b.private_key)
}

fn needs_replace(server: &Key, why: &str) -> Error {
    let error = Error::new(Code::ServerExists, format!("{} {why}", server.name));
    hints::for_server(
        error.with_hint(hint!["choose another name"].or(Action::Replace)),
        server,
    )
}
