//! Making an agent's applied servers equal to a desired set.

use std::collections::BTreeMap;

use mcpkeep_core::lifecycle::{Demand, Event};
use mcpkeep_core::reconcile::{Diff, Present, diff, refusal};
use mcpkeep_core::{Code, Error, Result, ServerName, ServerSpec, Source, Status};
use mcpkeep_store::{Key, Scan};
use serde::{Deserialize, Serialize};

use super::Agent;
use crate::ServerSet;
use crate::records::{Challenged, Row, ServerRow, Stored};
use crate::roster_edit::{MAX_SERVERS, RosterEdit, UnusedGrant};

/// How far a reconcile goes.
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

/// Written by every reconcile that changes anything. Two at once that add different names touch no
/// row in common but this, and without it would leave a mixture of their sets.
#[derive(Serialize, Deserialize)]
pub(crate) struct AgentRow {}

impl AgentRow {
    pub fn key(tenant: &str, agent: &str) -> Key {
        Key::new(Self::KIND, tenant, agent, "")
    }
}

impl Row for AgentRow {
    const KIND: &'static str = "agent";
}

type Rows = BTreeMap<ServerName, Stored<ServerRow>>;

impl Agent {
    /// Makes the agent's applied servers equal to `desired`. Call it on every turn.
    ///
    /// It is one transaction, it does not wait for connections, and an unchanged set writes nothing.
    /// A change only to tool policy, time-outs or headers keeps the connection. A detached server's
    /// grant is kept for thirty days. If any entry is bad, nothing changes, and the error names each.
    pub async fn reconcile(&self, desired: impl Into<ServerSet>) -> Result<Reconciled> {
        self.reconcile_with(desired, ReconcileOptions::default())
            .await
    }

    /// As [`Agent::reconcile`], with options.
    pub async fn reconcile_with(
        &self,
        desired: impl Into<ServerSet>,
        options: ReconcileOptions,
    ) -> Result<Reconciled> {
        let desired = self.admit_all(desired.into())?;
        self.make_equal(&desired, options, |name| desired.contains_key(name))
            .await
    }

    /// Detaches every server, whoever added it, in one transaction. Grants are kept for thirty
    /// days. If a server is managed and the author is no admin, nothing changes.
    pub async fn delete(&self) -> Result<Reconciled> {
        let options = ReconcileOptions {
            prune: true,
            dry_run: false,
        };
        self.make_equal(&BTreeMap::new(), options, |_| true).await
    }

    /// A server that this author may not change is left alone, or is an error if it `is_at_stake`.
    async fn make_equal(
        &self,
        desired: &BTreeMap<ServerName, ServerSpec>,
        options: ReconcileOptions,
        is_at_stake: impl Fn(&ServerName) -> bool,
    ) -> Result<Reconciled> {
        self.roster.load().await?;
        let guard = AgentRow::key(&self.roster.tenant, &self.roster.agent);
        let mut edit = RosterEdit::new(&self.roster, UnusedGrant::Keep);
        edit.is_by_admin = self.may_manage();
        let (changes, rows) = loop {
            edit.transaction.read::<AgentRow>(&guard).await?;
            let rows = self.stored_rows().await?;
            let changes = diff(
                &self.changeable(&rows, &is_at_stake)?,
                desired,
                options.prune,
            )?;
            if options.dry_run || changes == Diff::default() {
                break (changes, rows);
            }
            self.stage(&mut edit, &changes, &rows, desired)?;
            match desired.is_empty() {
                true => edit.transaction.delete(&guard),
                false => edit.transaction.put(&guard, &AgentRow {})?,
            }
            if edit.commit().await?.is_some() {
                break (changes, rows);
            }
        };
        // Another process may have made the same change a moment ago, ahead of the change feed.
        self.roster
            .catch_up(rows.iter().map(|(name, stored)| (name, stored.version)))
            .await?;
        for name in changes
            .added
            .iter()
            .chain(&changes.changed)
            .filter(|_| !options.dry_run)
        {
            let demand = if rows.contains_key(name) {
                Demand::Keep
            } else {
                Demand::Ask
            };
            if let Ok(supervisor) = self.roster.get(name.as_str()).await {
                supervisor.step(Event::Demanded(demand));
            }
        }
        let Diff {
            added,
            changed,
            removed,
        } = changes;
        Ok(Reconciled {
            added,
            changed,
            removed,
            servers: self.statuses().await?,
        })
    }

    fn admit_all(&self, desired: ServerSet) -> Result<BTreeMap<ServerName, ServerSpec>> {
        let (entries, mut bad) = desired.into_parts();
        if entries.len() > MAX_SERVERS {
            let message = format!(
                "the set has {} servers, and the limit is {MAX_SERVERS}",
                entries.len()
            );
            return Err(
                Error::new(Code::InvalidSpec, message).with_hint("spread them over several agents")
            );
        }
        let mut admitted = BTreeMap::new();
        for (typed, mut spec) in entries {
            match ServerName::new(&typed).and_then(|name| self.admit(&mut spec).map(|()| name)) {
                Ok(name) if admitted.contains_key(&name) => {
                    bad.push((typed, format!("another entry is also named {name}")))
                }
                Ok(name) => drop(admitted.insert(name, spec)),
                Err(error) => bad.push((
                    typed,
                    format!("{error} ({})", error.hint().unwrap_or("mend it")),
                )),
            }
        }
        match refusal(Code::InvalidSpec, &bad) {
            Some(error) => Err(error.with_hint("mend those entries, and apply the set again")),
            None => Ok(admitted),
        }
    }

    async fn stored_rows(&self) -> Result<Rows> {
        let scan = Scan::kind(ServerRow::KIND)
            .tenant(&self.roster.tenant)
            .agent(&self.roster.agent);
        let rows = self.roster.shared.records.all::<ServerRow>(scan).await?;
        Ok(rows
            .into_iter()
            .filter_map(|stored| Some((ServerName::new(&stored.key.name).ok()?, stored)))
            .collect())
    }

    fn changeable(
        &self,
        rows: &Rows,
        is_at_stake: impl Fn(&ServerName) -> bool,
    ) -> Result<BTreeMap<ServerName, Present>> {
        let (mut present, mut clashes) = (BTreeMap::new(), Vec::new());
        for (name, stored) in rows {
            let spec = stored.row.as_ref().ok().map(ServerRow::spec);
            if self.may_manage() || !spec.as_ref().is_some_and(|spec| spec.managed) {
                let source = ServerRow::source_in(&stored.tags);
                present.insert(name.clone(), Present { source, spec });
            } else if is_at_stake(name) {
                clashes.push((
                    name.to_string(),
                    "it is managed, so only an admin can change it".to_owned(),
                ));
            }
        }
        match refusal(Code::NotAllowed, &clashes) {
            Some(error) => Err(error.with_hint("leave those servers out, or ask the operator")),
            None => Ok(present),
        }
    }

    fn stage(
        &self,
        edit: &mut RosterEdit<'_>,
        changes: &Diff,
        rows: &Rows,
        desired: &BTreeMap<ServerName, ServerSpec>,
    ) -> Result<()> {
        for (name, stored) in changes
            .removed
            .iter()
            .filter_map(|name| rows.get_key_value(name))
        {
            edit.transaction.rely_on(stored);
            edit.delete(name, stored);
        }
        for (name, spec) in changes
            .added
            .iter()
            .chain(&changes.changed)
            .filter_map(|name| desired.get_key_value(name))
        {
            let stored = rows
                .get(name)
                .inspect(|stored| edit.transaction.rely_on(stored));
            let old = stored.and_then(|stored| stored.row.as_ref().ok());
            let mut row = old
                .cloned()
                .unwrap_or_else(|| self.new_row(Source::Applied));
            row.source = Source::Applied;
            row.set_spec(name, spec.clone());
            if old.is_none_or(|old| old.target() != row.target()) {
                // A missing command is that server's failure, not the whole set's.
                row.found_at = self.locate(spec).ok().flatten();
                row.ask_again();
            } else if row.challenged.is_none() {
                // New headers get to disprove a need by connecting. Were it forgotten instead, a
                // header that rotates would find it anew on every turn, and make a link each time.
                let known = old.and_then(|old| old.challenged.clone());
                row.challenged = known.map(|known| Challenged {
                    on_call: false,
                    ..known
                });
            }
            edit.put(name, stored, &row)?;
        }
        Ok(())
    }
}
