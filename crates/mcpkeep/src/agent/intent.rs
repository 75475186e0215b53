//! Changing what is wanted. Each method writes intent and wakes the supervisor, and nothing else.

use std::path::PathBuf;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result, ServerName, ServerSpec, Source, Status, parse_http_url};
use mcpkeep_store::{Key, Scan};
use serde::Serialize;

use super::Agent;
use crate::advice;
use crate::auth::Account;
use crate::records::{AccountRow, Row, ServerRow, Transaction, account_tag, accounts_in};
use crate::supervisor::Plan;

/// How long a caller waits for a revocation that goes on without it.
const CLEANUP_PATIENCE: Duration = Duration::from_secs(10);

/// What [`Agent::remove`] did.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Removed {
    /// The server that is gone.
    pub name: ServerName,
    /// Why its grant is not revoked yet. It can no longer be used, and any running mcpkeep tries
    /// again until it is revoked and deleted.
    pub cleanup_pending: Option<Error>,
}

impl Agent {
    /// Stores a server, connects, and returns the outcome of that attempt.
    ///
    /// Repeating it is safe: it takes over the spec's options, and asks again unless the server is
    /// ready. It refuses a change of URL or command, or one that would cost the sign-in; those take
    /// [`Agent::replace`].
    pub async fn add(&self, name: &str, spec: ServerSpec) -> Result<Status> {
        self.put(name, spec, false).await
    }

    /// As [`Agent::add`], whatever has that name now. A grant that is left unused is revoked.
    pub async fn replace(&self, name: &str, spec: ServerSpec) -> Result<Status> {
        self.put(name, spec, true).await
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
                row.switch = Some(true);
                row.ask_again();
                Ok(())
            })
            .await?;
        }
        Ok(supervisor.ask().await)
    }

    /// Switches a server off in every process. It keeps its grant.
    pub async fn disable(&self, name: &str) -> Result<Status> {
        let supervisor = self.roster.get_fresh(name).await?;
        self.edit(&supervisor.name, |row| {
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
        Ok(supervisor.ask().await)
    }

    /// Removes a server and stops its child. If no other server uses its grant, that is revoked
    /// and deleted.
    pub async fn remove(&self, name: &str) -> Result<Removed> {
        let supervisor = self.roster.get_fresh(name).await?;
        let mut transaction = self.roster.shared.records.transaction();
        let released = loop {
            let stored = transaction.read::<ServerRow>(&supervisor.key).await?;
            let stored = stored.ok_or_else(|| self.roster.unknown(name))?;
            let account = accounts_in(&stored.tags).next();
            let released = self
                .release_account(&mut transaction, &supervisor.key, account)
                .await?;
            transaction.delete(&supervisor.key);
            if transaction.commit().await? {
                break released;
            }
        };
        self.roster.follow(&supervisor.name, None).await?;
        let (cleanup_pending, ()) = tokio::join!(self.clean_up(released), supervisor.stopped());
        Ok(Removed {
            name: supervisor.name.clone(),
            cleanup_pending,
        })
    }

    async fn put(&self, name: &str, mut spec: ServerSpec, replace: bool) -> Result<Status> {
        let name = ServerName::new(name)?;
        let found_at = self.admit(&mut spec)?;
        let is_ready = self
            .roster
            .fresh(&name)
            .await?
            .is_some_and(|supervisor| supervisor.status().state.is_ready());
        let (shared, key) = (&self.roster.shared, self.roster.key(&name));
        let mut transaction = shared.records.transaction();
        let released = loop {
            let stored = transaction.read::<ServerRow>(&key).await?;
            let old_account = stored
                .as_ref()
                .and_then(|stored| accounts_in(&stored.tags).next())
                .map(str::to_owned);
            let old = match stored.map(|stored| stored.row) {
                Some(Err(error)) if !replace => return Err(advice::damaged_server(error, &key)),
                old => old.and_then(Result::ok),
            };
            let mut row = old
                .clone()
                .unwrap_or_else(|| ServerRow::new(shared.wire.random.id(), Source::Manual));
            if old.is_some() && !replace && !row.has_target_of(&spec) {
                return Err(needs_replace(&name, "already has another URL or command"));
            }
            (row.switch, row.found_at) = (None, found_at.clone());
            row.set_spec(&name, spec.clone());
            let mut released = None;
            if old_account != row.account {
                if !replace
                    && self
                        .is_signed_in(&mut transaction, old_account.as_deref())
                        .await?
                {
                    return Err(needs_replace(
                        &name,
                        "is signed in, and these options would sign it out",
                    ));
                }
                released = self
                    .release_account(&mut transaction, &key, old_account.as_deref())
                    .await?;
                self.claim_account(&mut transaction, &name, &row).await?;
            }
            if !is_ready || old.as_ref() != Some(&row) {
                row.ask_again();
                transaction.put(&key, &row)?;
            }
            if transaction.commit().await? {
                break released;
            }
        };
        let supervisor = self.roster.get_fresh(name.as_str()).await?;
        Ok(tokio::join!(supervisor.ask(), self.clean_up(released)).0)
    }

    /// Checks and tidies a spec before it is stored. Returns where its command is.
    pub(super) fn admit(&self, spec: &mut ServerSpec) -> Result<Option<PathBuf>> {
        spec.validate()?;
        if let Some(url) = spec
            .url
            .as_mut()
            .filter(|url| !spec.trusted || !url.contains("${"))
        {
            let parsed = parse_http_url(url)?;
            *url = url
                .trim()
                .split('#')
                .next()
                .unwrap_or(parsed.as_str())
                .to_owned();
        }
        let shared = &self.roster.shared;
        let resolved = match Plan::resolve(spec.clone(), &shared.settings) {
            // It may be set in the process that connects, so only the command is checked here.
            Err(error) if error.code() == Code::VariableUnset => {
                let mut bare = spec.clone();
                bare.args.clear();
                bare.env.retain(|name, _| name == "PATH");
                Plan::resolve(bare, &shared.settings).ok()
            }
            resolved => Some(resolved?),
        };
        resolved
            .and_then(|spec| Plan::launch(&spec, None))
            .map(|launch| shared.wire.spawner.locate(&launch))
            .transpose()
    }

    /// Reads, edits and writes a server's row, and shows the result to its supervisor.
    pub(super) async fn edit(
        &self,
        name: &ServerName,
        edit: impl Fn(&mut ServerRow) -> Result<()>,
    ) -> Result<()> {
        let key = self.roster.key(name);
        let mut transaction = self.roster.shared.records.transaction();
        loop {
            let stored = transaction
                .read::<ServerRow>(&key)
                .await?
                .ok_or_else(|| self.roster.unknown(name.as_str()))?;
            let before = stored
                .row
                .map_err(|error| advice::damaged_server(error, &key))?;
            let mut row = before.clone();
            edit(&mut row)?;
            if row != before {
                transaction.put(&key, &row)?;
            }
            if transaction.commit().await? {
                return self.roster.follow(name, None).await;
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

    async fn is_signed_in(
        &self,
        transaction: &mut Transaction<'_>,
        account: Option<&str>,
    ) -> Result<bool> {
        let Some(id) = account else { return Ok(false) };
        let row = transaction
            .read_whole::<AccountRow>(&AccountRow::key(&self.roster.tenant, id))
            .await?;
        Ok(row.is_some_and(|row| row.signed_in))
    }

    /// Always writes the account's row, so that a removal at the same moment sees this server.
    async fn claim_account(
        &self,
        transaction: &mut Transaction<'_>,
        name: &ServerName,
        server: &ServerRow,
    ) -> Result<()> {
        let Some(id) = &server.account else {
            return Ok(());
        };
        let key = AccountRow::key(&self.roster.tenant, id);
        let mut row = AccountRow::or_anew(transaction.read(&key).await?);
        row.removed = false;
        row.server = name.to_string();
        row.label = server
            .spec
            .account
            .clone()
            .unwrap_or_else(|| name.to_string());
        transaction.put(&key, &row)
    }

    /// Marks the account as removed if `leaving` was its last server, and then returns its key.
    async fn release_account(
        &self,
        transaction: &mut Transaction<'_>,
        leaving: &Key,
        id: Option<&str>,
    ) -> Result<Option<Key>> {
        let Some(id) = id else { return Ok(None) };
        let (shared, key) = (
            &self.roster.shared,
            AccountRow::key(&self.roster.tenant, id),
        );
        let mut row = AccountRow::or_anew(transaction.read(&key).await?);
        let users = Scan::kind(ServerRow::KIND)
            .tenant(&self.roster.tenant)
            .tagged(account_tag(id))
            .limit(2);
        let is_last = shared
            .records
            .store
            .scan(&users)
            .await?
            .iter()
            .all(|user| user.key == *leaving);
        if is_last {
            row.remove(shared.now());
        }
        // Written either way, so that two servers that leave together cannot each count on the other.
        transaction.put(&key, &row)?;
        Ok(is_last.then_some(key))
    }

    /// Starts an account's clean-up, and says why it is not done yet if it is not.
    pub(super) async fn clean_up(&self, account: Option<Key>) -> Option<Error> {
        let (shared, key) = (self.roster.shared.clone(), account?);
        let (done, outcome) = tokio::sync::oneshot::channel();
        self.roster.shared.in_background(async move {
            let _ = done.send(async { Account::open(&shared, key).await?.clean_up().await }.await);
        });
        match tokio::time::timeout(CLEANUP_PATIENCE, outcome).await {
            Ok(Ok(outcome)) => outcome.err(),
            _ => Some(Error::new(
                Code::IssuerUnavailable,
                "the provider has not answered yet",
            )),
        }
    }
}

fn needs_replace(name: &ServerName, why: &str) -> Error {
    Error::new(Code::ServerExists, format!("{name} {why}"))
        .with_hint("choose another name, or pass --replace")
}
