//! Making an agent's applied servers equal to a desired set.

use std::collections::BTreeMap;

use mcpkeep_core::hint::{Reader, Worded};
use mcpkeep_core::lifecycle::{Demand, Event};
use mcpkeep_core::reconcile::{Diff, Present, diff, refusal};
use mcpkeep_core::{Code, Error, Result, ServerName, ServerSpec, Source, Status};
use serde::Serialize;

use super::edit::{AgentEdit, Edited, MAX_SERVERS, UnusedGrant, check_new_target};
use super::model_text::ModelReader;
use super::{AgentHandle, ServerSet, spec_input};
use crate::db::{AgentRow, Challenged, ServerRow, Stored};

/// Options for [`Agent::reconcile_with`](crate::Agent::reconcile_with).
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct ReconcileOptions {
    /// Also detach the servers that a person or the model added, or take them over by name.
    pub prune: bool,
    /// Only say what would change.
    pub dry_run: bool,
}

/// What a reconcile changed.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Reconciled {
    /// Servers that are new.
    pub added: Vec<ServerName>,
    /// Servers whose spec is different.
    pub changed: Vec<ServerName>,
    /// Servers that were detached.
    pub removed: Vec<ServerName>,
    /// All of the agent's servers, whose attempts may still be under way.
    pub servers: Vec<Status>,
}

impl Worded for Reconciled {
    fn worded(mut self, reader: &dyn Reader) -> Self {
        self.servers = self.servers.worded(reader);
        self
    }
}

type Rows = BTreeMap<ServerName, Stored<ServerRow>>;
type Specs = BTreeMap<ServerName, ServerSpec>;

pub(crate) async fn reconcile(
    agent: &AgentHandle,
    desired: ServerSet,
    options: ReconcileOptions,
) -> Result<Reconciled> {
    let desired = prepare_all(agent, desired)?;
    make_equal(agent, &desired, options, |name| desired.contains_key(name)).await
}

pub(crate) async fn detach_all(agent: &AgentHandle) -> Result<Reconciled> {
    let options = ReconcileOptions {
        prune: true,
        dry_run: false,
    };
    make_equal(agent, &Specs::new(), options, |_| true).await
}

/// A managed server that the author may not change is left alone, or is an error if `must_change`.
async fn make_equal(
    agent: &AgentHandle,
    desired: &Specs,
    options: ReconcileOptions,
    must_change: impl Fn(&ServerName) -> bool + Sync,
) -> Result<Reconciled> {
    agent.load().await?;
    let agent_key = AgentRow::key(agent.tenant(), agent.name());
    let reconciling = agent.db().transact(async |tx| {
        tx.read::<AgentRow>(&agent_key).await?;
        let rows = agent
            .db()
            .all(ServerRow::of_agent(agent.tenant(), agent.name()))
            .await?;
        let named =
            |stored: Stored<ServerRow>| Some((ServerName::new(&stored.key.name).ok()?, stored));
        let rows: Rows = rows.into_iter().filter_map(named).collect();
        let changes = diff(
            &changeable(agent, &rows, &must_change)?,
            desired,
            options.prune,
        )?;
        let applied = applied_rows(agent, &rows, &changes, desired).await?;
        if options.dry_run || changes == Diff::default() {
            return Ok((Edited::default(), changes, rows));
        }
        match desired.is_empty() {
            true => tx.delete(&agent_key),
            false => tx.put(&agent_key, &AgentRow {})?,
        }
        let mut edit = AgentEdit::new(agent, tx, UnusedGrant::Keep);
        for name in &changes.removed {
            edit.delete(name, &rows[name], None)?;
        }
        for (name, row) in applied {
            edit.put(&name, rows.get(&name), row).await?;
        }
        Ok((edit.finish().await?, changes, rows))
    });
    let (
        edited,
        Diff {
            added,
            changed,
            removed,
        },
        rows,
    ) = reconciling.await?;
    edited.reload(agent).await?;
    // Another process may have made the same change a moment ago, ahead of the change feed.
    agent
        .reload_outdated(
            rows.iter()
                .map(|(name, stored)| (name, stored.version))
                .collect(),
        )
        .await?;
    for name in added.iter().chain(&changed) {
        let demand = if rows.contains_key(name) || desired[name].lazy {
            Demand::Keep
        } else {
            Demand::Ask
        };
        if !options.dry_run
            && let Ok(server) = agent.get(name.as_str()).await
        {
            server.step(Event::Demanded(demand));
        }
    }
    let servers = agent.statuses().await?;
    Ok(Reconciled {
        added,
        changed,
        removed,
        servers,
    })
}

fn prepare_all(agent: &AgentHandle, desired: ServerSet) -> Result<Specs> {
    let (entries, mut bad) = (desired.entries, desired.unreadable);
    let unresolved = "it names a catalog entry, and no catalog was given";
    bad.extend((desired.references.into_iter()).map(|(name, _)| (name, unresolved.to_owned())));
    if entries.len() > MAX_SERVERS {
        let message = format!(
            "the set has {} servers, and the limit is {MAX_SERVERS}",
            entries.len()
        );
        return Err(
            Error::new(Code::InvalidSpec, message).with_hint("spread them over several agents")
        );
    }
    let mut specs = Specs::new();
    for (typed, mut spec) in entries {
        match ServerName::new(&typed)
            .and_then(|name| spec_input::prepare(agent, &mut spec).map(|()| name))
        {
            Ok(name) if specs.contains_key(&name) => {
                bad.push((typed, format!("another entry is also named {name}")))
            }
            Ok(name) => drop(specs.insert(name, spec)),
            Err(error) => {
                // The hint becomes part of the message, so it may not name an operator's setting.
                let error = error.worded(&ModelReader);
                bad.push((
                    typed,
                    format!("{error} ({})", error.hint().unwrap_or("correct it")),
                ));
            }
        }
    }
    match refusal(Code::InvalidSpec, &bad) {
        Some(error) => Err(error.with_hint("correct those entries, and apply the set again")),
        None => Ok(specs),
    }
}

/// The servers that the author may change.
fn changeable(
    agent: &AgentHandle,
    rows: &Rows,
    must_change: impl Fn(&ServerName) -> bool,
) -> Result<BTreeMap<ServerName, Present>> {
    let (mut present, mut refused) = (BTreeMap::new(), Vec::new());
    for (name, stored) in rows {
        let spec = stored.row.as_ref().ok().map(|row| {
            let mut spec = row.spec();
            spec.follows.clone_from(&row.follows);
            spec
        });
        if agent.is_admin() || !spec.as_ref().is_some_and(|spec| spec.managed) {
            let source = ServerRow::source_in(&stored.tags);
            present.insert(name.clone(), Present { source, spec });
        } else if must_change(name) {
            let why = "it is managed, so only an admin can change it";
            refused.push((name.to_string(), why.to_owned()));
        }
    }
    match refusal(Code::NotAllowed, &refused) {
        Some(error) => Err(error.with_hint("leave those servers out, or ask the operator")),
        None => Ok(present),
    }
}

/// The rows to write, or one error that names each server that the tenant may not have.
async fn applied_rows(
    agent: &AgentHandle,
    rows: &Rows,
    changes: &Diff,
    desired: &Specs,
) -> Result<Vec<(ServerName, ServerRow)>> {
    let tenant = agent.services.tenant_settings(agent.tenant()).await?;
    let (mut applied, mut refused) = (Vec::new(), Vec::new());
    for name in changes.added.iter().chain(&changes.changed) {
        let old = rows.get(name).and_then(|stored| stored.row.as_ref().ok());
        let row = applied_row(agent, name, old, &desired[name]);
        match check_new_target(agent, &tenant, old, &row) {
            Ok(()) => applied.push((name.clone(), row)),
            Err(error) => refused.push((name.to_string(), error.to_string())),
        }
    }
    match refusal(Code::NotAllowed, &refused) {
        Some(error) => Err(error.with_hint("leave those servers out, or ask the operator")),
        None => Ok(applied),
    }
}

fn applied_row(
    agent: &AgentHandle,
    name: &ServerName,
    old: Option<&ServerRow>,
    spec: &ServerSpec,
) -> ServerRow {
    let new = || ServerRow::new(&agent.db().env, Source::Applied, name, spec.clone());
    let mut row = old.cloned().unwrap_or_else(new);
    (row.source, row.follows) = (Source::Applied, None);
    row.set_spec(name, spec.clone());
    if old.is_none_or(|old| old.target() != row.target()) {
        // A missing command fails that server, and not the whole set.
        row.found_at = spec_input::locate(agent, spec).ok().flatten();
        row.request_attempt();
    } else if row.challenged.is_none() {
        // New headers keep the demand for a sign-in until a connection with them succeeds. If it
        // were dropped here, a header that changes on every turn would make a new link each time.
        let known = old.and_then(|old| old.challenged.clone());
        row.challenged = known.map(|known| Challenged {
            on_call: false,
            ..known
        });
    }
    row
}
