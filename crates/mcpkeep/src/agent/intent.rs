//! Changing what is wanted. Each method writes intent and wakes the supervisor, and nothing else.

use std::path::PathBuf;
use std::time::Duration;

use mcpkeep_core::{
    Code, Error, OAuthSettings, Result, ServerName, ServerSpec, Source, Status, parse_http_url,
};
use mcpkeep_store::Key;
use serde::Serialize;

use super::Agent;
use crate::advice;
use crate::auth::Account;
use crate::records::ServerRow;
use crate::roster_edit::{RosterEdit, UnusedGrant};
use crate::supervisor::Plan;

/// How long a caller waits for a revocation that goes on without it.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);

/// What [`Agent::remove`] did.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Removed {
    /// The server that is gone.
    pub name: ServerName,
    /// Says so if a reconcile put it there, since the next one may add it again.
    pub warning: Option<String>,
    /// Why its grant is not revoked yet. It can no longer be used, and any running mcpkeep tries
    /// again until it is revoked and deleted.
    pub cleanup_pending: Option<Error>,
}

impl Agent {
    /// Stores a server, connects, and returns the outcome of that attempt.
    ///
    /// Repeating it is safe: it takes over the spec's options, and asks again unless the server is
    /// ready. The same program may get other arguments. It refuses another URL or program, such as
    /// another package for `npx`, or a change that would cost the sign-in; those take
    /// [`Agent::replace`].
    pub async fn add(&self, name: &str, spec: ServerSpec) -> Result<Status> {
        self.put(name, spec, false).await
    }

    /// As [`Agent::add`], whatever has that name now. A grant that is left unused is revoked.
    pub async fn replace(&self, name: &str, spec: ServerSpec) -> Result<Status> {
        self.put(name, spec, true).await
    }

    /// What [`Agent::replace`] would drop that no spec shows, in words for a person. It changes
    /// nothing, and fails for a spec that would be refused.
    #[doc(hidden)]
    pub async fn preview_replace(
        &self,
        name: &str,
        mut spec: ServerSpec,
    ) -> Result<Vec<&'static str>> {
        self.admit(&mut spec)?;
        self.locate(&spec)?;
        let supervisor = self.roster.get_fresh(name).await?;
        let old = supervisor.row()?;
        let mut row = ServerRow::clone(&old);
        row.client = None;
        row.set_spec(&supervisor.name, spec);
        let signs_out = supervisor.intent().has_credentials() && row.account != old.account;
        let client = old
            .client
            .as_ref()
            .map(|_| "the OAuth client that was given for it");
        Ok(signs_out
            .then_some("its sign-in")
            .into_iter()
            .chain(client)
            .collect())
    }

    /// The stored spec, secrets included, with its variables unresolved.
    pub async fn spec(&self, name: &str) -> Result<ServerSpec> {
        Ok(self.roster.get_fresh(name).await?.row()?.spec())
    }

    /// Switches a server on, and asks again unless it is ready.
    pub async fn enable(&self, name: &str) -> Result<Status> {
        let supervisor = self.roster.get_fresh(name).await?;
        if !supervisor.status().state.is_ready() {
            self.edit(&supervisor.name, |row| {
                if !row.is_enabled() {
                    self.refuse_if_managed(&supervisor.name, row)?;
                }
                row.switch = row.spec.disabled.then_some(true);
                row.ask_again();
                Ok(())
            })
            .await?;
        }
        supervisor.unless_retired(supervisor.ask().await)
    }

    /// Switches a server off in every process. It keeps its grant, and a reconcile leaves it off.
    pub async fn disable(&self, name: &str) -> Result<Status> {
        let supervisor = self.roster.get_fresh(name).await?;
        self.edit(&supervisor.name, |row| {
            self.refuse_if_managed(&supervisor.name, row)?;
            if row.is_enabled() {
                row.forget_lists();
            }
            row.switch = Some(false);
            Ok(())
        })
        .await?;
        supervisor.stopped().await;
        Ok(supervisor.status())
    }

    /// Makes a new connection in every process that uses the server, even if it is ready.
    pub async fn reconnect(&self, name: &str) -> Result<Status> {
        let supervisor = self.roster.get_fresh(name).await?;
        self.edit(&supervisor.name, |row| {
            self.refuse_if_disabled(&supervisor.name, row)?;
            row.restart += 1;
            row.ask_again();
            Ok(())
        })
        .await?;
        supervisor.unless_retired(supervisor.ask().await)
    }

    /// Removes a server and stops its child. If no other server uses its grant, that is revoked
    /// and deleted.
    pub async fn remove(&self, name: &str) -> Result<Removed> {
        let supervisor = self.roster.get_fresh(name).await?;
        let mut edit = RosterEdit::new(&self.roster, UnusedGrant::Revoke);
        let (stored, mut released) = loop {
            let stored = edit
                .read(&supervisor.name)
                .await?
                .ok_or_else(|| self.roster.unknown(name))?;
            stored
                .row
                .iter()
                .try_for_each(|row| self.refuse_if_managed(&supervisor.name, row))?;
            edit.delete(&supervisor.name, &stored);
            if let Some(released) = edit.commit().await? {
                break (stored, released);
            }
        };
        let was_applied = stored.row.is_ok_and(|row| row.source == Source::Applied);
        let warning = was_applied.then(|| {
            format!("{} was applied, so the next reconcile may add it again; take it out of the desired set too", supervisor.name)
        });
        let (cleanup_pending, ()) =
            tokio::join!(self.clean_up(released.pop()), supervisor.stopped());
        Ok(Removed {
            name: supervisor.name.clone(),
            warning,
            cleanup_pending,
        })
    }

    async fn put(&self, name: &str, mut spec: ServerSpec, replace: bool) -> Result<Status> {
        let name = ServerName::new(name)?;
        self.admit(&mut spec)?;
        let found_at = self.locate(&spec)?;
        let is_ready = self
            .roster
            .fresh(&name)
            .await?
            .is_some_and(|supervisor| supervisor.status().state.is_ready());
        let mut edit = RosterEdit::new(&self.roster, UnusedGrant::Revoke);
        edit.is_by_admin = self.may_manage();
        let mut released = loop {
            let stored = edit.read(&name).await?;
            let old = match stored.as_ref().map(|stored| &stored.row) {
                Some(Err(error)) if !replace => {
                    return Err(advice::damaged_server(
                        error.clone(),
                        &self.roster.key(&name),
                    ));
                }
                old => old.and_then(|row| row.as_ref().ok()),
            };
            old.iter()
                .try_for_each(|old| self.refuse_if_managed(&name, old))?;
            let mut row = old.cloned().unwrap_or_else(|| self.new_row(Source::Manual));
            if old.is_some() && !replace && !row.spec.is_same_server(&spec) {
                let why = match spec.command.is_some() && spec.command == row.spec.command {
                    true => "already runs another program with that command",
                    false => "already has another URL or command",
                };
                return Err(needs_replace(&name, why));
            }
            if replace && !row.has_target_of(&spec) {
                row.source = Source::Manual;
            }
            // A person's disable also holds against a reconcile, so it stays while the server is off.
            row.switch.take_if(|is_on| *is_on || !spec.disabled);
            row.found_at.clone_from(&found_at);
            if replace {
                row.client = None;
            } else if names_same_client(&row.spec.oauth, &spec.oauth) {
                // Otherwise `set_spec` takes any new setting for a new provider, and drops the
                // client that a person gave.
                row.spec.oauth = spec.oauth.clone();
            }
            row.set_spec(&name, spec.clone());
            if let Some(old) = old.filter(|old| !replace && old.account != row.account)
                && edit
                    .account(old.account.as_deref())
                    .await?
                    .is_some_and(|account| account.signed_in)
            {
                return Err(needs_replace(
                    &name,
                    "is signed in, and these options would sign it out",
                ));
            }
            if !is_ready || old != Some(&row) {
                row.ask_again();
            }
            edit.put(&name, stored.as_ref(), &row)?;
            if let Some(released) = edit.commit().await? {
                break released;
            }
        };
        let supervisor = self.roster.get_fresh(name.as_str()).await?;
        supervisor.unless_retired(tokio::join!(supervisor.ask(), self.clean_up(released.pop())).0)
    }

    pub(crate) fn new_row(&self, source: Source) -> ServerRow {
        ServerRow::new(self.roster.shared.wire.random.id(), source)
    }

    /// Checks and tidies a spec before it is stored.
    pub(crate) fn admit(&self, spec: &mut ServerSpec) -> Result<()> {
        self.stamp(spec)?;
        spec.validate()?;
        if let Some(url) = spec
            .url
            .as_mut()
            .filter(|url| !spec.trusted || !url.contains("${"))
        {
            parse_http_url(url)?;
            *url = url.trim().split('#').next().unwrap_or_default().to_owned();
        }
        match Plan::resolve(spec.clone(), &self.roster.shared.settings) {
            // It may be set in the process that connects.
            Err(error) if error.code() == Code::VariableUnset => Ok(()),
            resolved => resolved.map(drop),
        }
    }

    /// Where the spec's command is, if it has one whose variables are set here.
    pub(super) fn locate(&self, spec: &ServerSpec) -> Result<Option<PathBuf>> {
        let mut bare = spec.clone();
        bare.args.clear();
        bare.env.retain(|name, _| name == "PATH");
        let shared = &self.roster.shared;
        let launch = Plan::resolve(bare, &shared.settings)
            .ok()
            .and_then(|spec| Plan::launch(&spec, None));
        launch
            .map(|launch| shared.wire.spawner.locate(&launch))
            .transpose()
    }

    /// Reads, edits and writes a server's row, and shows the result to its supervisor.
    pub(crate) async fn edit(
        &self,
        name: &ServerName,
        change: impl Fn(&mut ServerRow) -> Result<()>,
    ) -> Result<()> {
        let mut edit = RosterEdit::new(&self.roster, UnusedGrant::Keep);
        loop {
            let stored = edit
                .read(name)
                .await?
                .ok_or_else(|| self.roster.unknown(name.as_str()))?;
            let mut row = stored
                .row
                .clone()
                .map_err(|error| advice::damaged_server(error, &stored.key))?;
            change(&mut row)?;
            edit.put(name, Some(&stored), &row)?;
            if edit.commit().await?.is_some() {
                return Ok(());
            }
        }
    }

    pub(super) fn refuse_if_disabled(&self, name: &ServerName, row: &ServerRow) -> Result<()> {
        let disabled = || {
            advice::advise(
                Error::new(Code::Disabled, format!("{name} is disabled")),
                &self.roster.key(name),
            )
        };
        if row.is_enabled() {
            Ok(())
        } else {
            Err(disabled())
        }
    }

    /// Starts an account's clean-up, and says why it is not done yet if it is not.
    pub(super) async fn clean_up(&self, account: Option<Key>) -> Option<Error> {
        let (shared, key) = (self.roster.shared.clone(), account?);
        let (done, outcome) = tokio::sync::oneshot::channel();
        self.roster.shared.in_background(async move {
            let _ = done.send(async { Account::open(&shared, key).await?.clean_up().await }.await);
        });
        match tokio::time::timeout(CLEANUP_TIMEOUT, outcome).await {
            Ok(Ok(outcome)) => outcome.err(),
            _ => Some(Error::new(
                Code::IssuerUnavailable,
                "the provider has not answered yet",
            )),
        }
    }
}

/// Whether both settings lead to the same provider, and name the same client there or none.
fn names_same_client(a: &OAuthSettings, b: &OAuthSettings) -> bool {
    (&a.issuer, &a.metadata_url) == (&b.issuer, &b.metadata_url)
        && (&a.client_id, &a.client_metadata_url) == (&b.client_id, &b.client_metadata_url)
        && (&a.client_secret, &a.private_key) == (&b.client_secret, &b.private_key)
}

fn needs_replace(name: &ServerName, why: &str) -> Error {
    Error::new(Code::ServerExists, format!("{name} {why}"))
        .with_hint("choose another name, or pass --replace")
}
