//! Signing in and out on request.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Link, Result, Secret, State, Status, digest};
use serde::{Serialize, Serializer};

use super::Agent;
use crate::advice::{advise, command};
use crate::auth::{Account, Asker, Tokens, sharing};
use crate::log::account_changed;
use crate::records::{AccountRow, ServerRow, SignIn, Stage};
use crate::supervisor::Supervisor;

const AFTER_LOGOUT_TIMEOUT: Duration = Duration::from_secs(10);

/// A server's status, and the link to open if there is a sign-in to finish.
///
/// A server can be ready and still have a link, as when it lists its tools to anyone. It serialises
/// as the status, with this link.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Login {
    /// Where the server stands.
    pub status: Status,
    /// What the person should open.
    pub link: Option<Link>,
}

impl From<Status> for Login {
    fn from(status: Status) -> Self {
        Self {
            link: status.state.link().cloned(),
            status,
        }
    }
}

impl Serialize for Login {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.status
            .serialize_with_link(self.link.as_ref(), serializer)
    }
}

/// How [`Agent::login_with`] differs from [`Agent::login`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LoginOptions {
    /// Always make a new link. A grant works on until that one is used.
    pub force: bool,
    /// Where the provider is to send the browser, in place of the manager's own redirect URI.
    ///
    /// The link is then the provider's own URL, and no status shows it. Pass what arrives to
    /// [`Tenant::complete_sign_in`](crate::Tenant::complete_sign_in). Never take this from a tenant
    /// unchecked: whoever owns it receives the code.
    pub redirect_uri: Option<String>,
}

impl Agent {
    /// Asks again, and gives a link if the server has no grant or needs more scope. A live link is
    /// shared. If none can be made, the error says why.
    pub async fn login(&self, name: &str) -> Result<Login> {
        self.begin_sign_in(name, Asker::Person, None).await
    }

    /// As [`Agent::login`], but always with a new link. A grant works on until that one is used.
    pub async fn force_login(&self, name: &str) -> Result<Login> {
        self.begin_sign_in(name, Asker::PersonInsisting, None).await
    }

    /// As [`Agent::login`], with options.
    pub async fn login_with(&self, name: &str, options: LoginOptions) -> Result<Login> {
        let asker = match options.force {
            true => Asker::PersonInsisting,
            false => Asker::Person,
        };
        self.begin_sign_in(name, asker, options.redirect_uri.as_deref())
            .await
    }

    /// Waits until this link's sign-in ends, in whichever process, and then connects.
    ///
    /// A decline, a cancellation and expiry are errors. The result has a link if the person is
    /// needed once more, as when another program took the callback port.
    pub async fn wait_for_sign_in(&self, name: &str, link: &Link) -> Result<Login> {
        let supervisor = self.roster.get_fresh(name).await?;
        let account = account_of(&supervisor)?;
        let (shared, mut changes) = (&self.roster.shared, account.changes());
        let mut moves = shared.loopback.moves();
        let fail = |code, message: &str| Err(advise(Error::new(code, message), &supervisor.key));
        loop {
            let row = account.row().ok();
            let Some(sign_in) = row
                .as_ref()
                .and_then(|row| row.sign_ins.iter().find(|s| is_behind(s, link)))
            else {
                // If a removal ended it, signing in again is no advice.
                self.roster.get_fresh(name).await?;
                return fail(Code::SignInCancelled, "the sign-in was called off");
            };
            match &sign_in.stage {
                _ if sign_in.superseded => {
                    // Another thread may have read this row and not yet shown it to the supervisor.
                    supervisor.observe();
                    return supervisor
                        .unless_retired(supervisor.check().await)
                        .map(Login::from);
                }
                Stage::Ended(error) => return Err(advise(error.clone(), &supervisor.key)),
                Stage::Invited { .. } => {
                    let setback = row.as_ref().and_then(|row| row.setback.clone());
                    let is_answer =
                        |e: &Error| matches!(e.code(), Code::SignInDeclined | Code::SignInFailed);
                    if let Some(error) = setback.filter(is_answer) {
                        return Err(advise(error, &supervisor.key));
                    }
                }
                _ if sign_in.expires_at <= shared.now() => {
                    return fail(Code::SignInExpired, "the sign-in link has expired");
                }
                Stage::Waiting { .. } if sign_in.loopback && !account.may_show(sign_in) => {
                    return self.login(name).await;
                }
                _ => {}
            }
            tokio::select! {
                _ = changes.changed() => {}
                _ = moves.changed() => {}
                () = shared.sleep_until(sign_in.expires_at) => {}
                () = shared.closing.cancelled() => return Err(crate::shared::closed()),
            }
        }
    }

    /// Makes a link that has not been used yet unusable. Asking again then gives a new one.
    pub async fn cancel_sign_in(&self, name: &str, link: &Link) -> Result<Status> {
        let supervisor = self.roster.get_fresh(name).await?;
        let cancel = |row: &mut AccountRow| {
            let found = row.sign_ins.iter().find(|s| is_behind(s, link));
            if let Some(id) = found.map(|sign_in| sign_in.id.clone()) {
                row.cancel_sign_in(&id, self.roster.shared.now());
            }
            Ok(())
        };
        account_of(&supervisor)?.update(cancel).await?;
        Ok(supervisor.status())
    }

    /// Stores a bearer token in place of any grant, and connects with it.
    ///
    /// While there is a sign-in that works, the token is tried first, and nothing changes unless it
    /// is shown to work. The error is then [`Code::TokenRejected`], [`Code::TokenUnverified`] if the
    /// server lists its tools to anyone, or whatever kept the server from answering.
    pub async fn set_token(&self, name: &str, token: impl Into<Secret>) -> Result<Status> {
        let token = token.into();
        let supervisor = self.roster.get_fresh(name).await?;
        if is_damaged(&supervisor.status()) {
            self.sign_out(&supervisor).await?;
        }
        let tokens = tokens_of(&supervisor).await?;
        tokens.account.reload().await?;
        let status = supervisor.status();
        if status.signed_in && !matches!(status.state, State::NeedsAuth { .. }) {
            let (wire, row) = (&self.roster.shared.wire, supervisor.row()?);
            Box::pin(tokens.remote.try_token(wire, &row.spec, &token)).await?;
        }
        tokens.account.set_token(&tokens.remote, &token).await?;
        supervisor.unless_retired(supervisor.check().await)
    }

    /// Revokes and forgets the grant, for all of the tenant's servers that share it, along with
    /// their pending sign-ins and remembered lists.
    ///
    /// The grant is unusable at once. If its provider is down, the revocation is retried.
    pub async fn logout(&self, name: &str) -> Result<Status> {
        let supervisor = self.roster.get_fresh(name).await?;
        self.sign_out(&supervisor).await?;
        self.check(name, AFTER_LOGOUT_TIMEOUT).await
    }

    /// Signs out and asks again, in one write, so that the model is told of the need once.
    pub(crate) async fn sign_in_afresh(&self, name: &str) -> Result<Login> {
        let supervisor = self.roster.get_fresh(name).await?;
        if !supervisor.intent().has_credentials() {
            return self.force_login(name).await;
        }
        self.sign_out_and(&supervisor, ServerRow::ask_again).await?;
        let status = supervisor.unless_retired(supervisor.ask().await)?;
        match status.state.is_ready() {
            // It lists its tools to anyone, so connecting made no link.
            true => self.login(name).await,
            false => Ok(status.into()),
        }
    }

    async fn sign_out(&self, supervisor: &Supervisor) -> Result<()> {
        self.sign_out_and(supervisor, |_| {}).await
    }

    async fn sign_out_and(
        &self,
        supervisor: &Supervisor,
        change: fn(&mut ServerRow),
    ) -> Result<()> {
        let (account, records) = (account_of(supervisor)?, &self.roster.shared.records);
        let mut transaction = records.transaction();
        loop {
            let mut row = AccountRow::or_anew(transaction.read(&account.key).await?);
            if row.server.is_empty() {
                row.server = supervisor.name.to_string();
                row.label = supervisor
                    .row()?
                    .spec
                    .account
                    .clone()
                    .unwrap_or_else(|| row.server.clone());
            }
            let (shared, before) = (&self.roster.shared, row.clone());
            row.sign_out(shared.now());
            account_changed(shared, &mut transaction, &account.key, &before, &row).await?;
            transaction.put(&account.key, &row)?;
            let users = records
                .all::<ServerRow>(sharing::users_of(&account.key))
                .await?;
            if users.is_empty() {
                return Err(self.roster.unknown(supervisor.name.as_str()));
            }
            for user in users {
                transaction.rely_on(&user);
                if let Ok(mut server) = user.row {
                    server.forget_lists();
                    if user.key == supervisor.key {
                        change(&mut server);
                    }
                    transaction.put(&user.key, &server)?;
                }
            }
            if transaction.commit().await? {
                break;
            }
        }
        self.roster.follow(&supervisor.name, None).await?;
        if let Some(error) = self.clean_up(Some(account.key.clone())).await {
            tracing::warn!(server = %supervisor.name, %error, "the grant is forgotten, but not revoked yet");
        }
        Ok(())
    }

    async fn begin_sign_in(
        &self,
        name: &str,
        asker: Asker,
        elsewhere: Option<&str>,
    ) -> Result<Login> {
        let supervisor = self.roster.get_fresh(name).await?;
        self.refuse_if_disabled(&supervisor.name, &*supervisor.row()?)?;
        let account = account_of(&supervisor)?;
        let earlier: Vec<String> = account
            .row()
            .iter()
            .flat_map(|row| &row.sign_ins)
            .map(|s| s.link_digest.clone())
            .collect();
        let mut status = self.ask_again(&supervisor).await?;
        if is_damaged(&status) {
            self.sign_out(&supervisor).await?;
            status = self.ask_again(&supervisor).await?;
        }
        let is_new = status
            .state
            .link()
            .is_some_and(|link| !earlier.contains(&digest([link.url()])));
        let will_do = is_new || asker == Asker::Person && status.state.link().is_some();
        if will_do && elsewhere.is_none() {
            return Ok(status.into());
        }
        let tokens = tokens_of(&supervisor).await?;
        let is_stuck = matches!(status.state, State::NeedsAuth { .. });
        let by_choice =
            !tokens.remote.acts_alone() && tokens.account.wants_sign_in(&tokens.remote).await?;
        if asker == Asker::Person && !is_stuck && !by_choice {
            return Ok(status.into());
        }
        // The attempt has just found that OAuth cannot start, and finding it twice helps nobody.
        let cannot_start = [
            Code::ClientRequired,
            Code::RegistrationRefused,
            Code::OAuthUnavailable,
            Code::UnsafeMetadata,
        ];
        if elsewhere.is_none()
            && status
                .state
                .error()
                .is_some_and(|error| cannot_start.contains(&error.code()))
        {
            return Err(supervisor.why_not(&status));
        }
        let (key, remote) = (&supervisor.key, &tokens.remote);
        let made = match elsewhere {
            Some(uri) => account.link_returning_to(key, remote, asker, uri).await,
            None => account.link(key, remote, asker).await,
        };
        match made {
            Ok(link) => Ok(Login {
                status: supervisor.status(),
                link: Some(link),
            }),
            Err(error) if error.code() == Code::OAuthUnavailable && status.state.is_ready() => {
                let message = format!("{} is ready, and offers no OAuth sign-in", supervisor.name);
                let login = command("login", &supervisor.key);
                let hint = format!("if it takes a token, give one with `{login} --token-stdin`");
                Err(Error::new(Code::SignInUnsupported, message).with_hint(hint))
            }
            Err(error) => Err(advise(error.context(&supervisor.name), &supervisor.key)),
        }
    }

    async fn ask_again(&self, supervisor: &Arc<Supervisor>) -> Result<Status> {
        if !supervisor.status().state.is_ready() {
            self.edit(&supervisor.name, |row| {
                row.ask_again();
                Ok(())
            })
            .await?;
        }
        supervisor.unless_retired(supervisor.ask().await)
    }
}

fn is_damaged(status: &Status) -> bool {
    let error = status.state.error();
    error.is_some_and(|error| error.code() == Code::UnreadableRecord)
}

fn is_behind(sign_in: &SignIn, link: &Link) -> bool {
    sign_in.link_digest == digest([link.url()])
}

fn account_of(supervisor: &Supervisor) -> Result<Arc<Account>> {
    let intent = supervisor.intent();
    let (why, hint) = match intent.row?.spec.url {
        Some(_) => (
            "has its own Authorization header",
            "add it again with --replace and without that header",
        ),
        None => ("is a local server", "give it credentials with --env"),
    };
    let unsupported = || {
        Error::new(
            Code::SignInUnsupported,
            format!("{} {why}, so it has no sign-in", supervisor.name),
        )
    };
    intent.account.ok_or_else(|| unsupported().with_hint(hint))
}

async fn tokens_of(supervisor: &Supervisor) -> Result<Arc<Tokens>> {
    account_of(supervisor)?;
    let plan = supervisor
        .plan()
        .await
        .map_err(|error| advise(error, &supervisor.key))?;
    plan.tokens
        .ok_or_else(|| supervisor.roster.unknown(supervisor.name.as_str()))
}
