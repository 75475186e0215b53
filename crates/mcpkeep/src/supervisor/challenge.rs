//! What follows when a server turns us away: the fact is stored, and a link is made.

use std::sync::Arc;

use mcpkeep_core::lifecycle::Event;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Class, Code, Error, Result};
use mcpkeep_wire::Failure;

use super::{Live, Plan, Supervisor};
use crate::advice::advise;
use crate::auth::Asker;
use crate::records::{AccountRow, Challenged, ServerRow};

impl Supervisor {
    /// Stores the need, so that every process says the same, also after a restart.
    pub(super) async fn record_challenge(
        &self,
        plan: &Plan,
        failure: &Failure,
        on_call: bool,
    ) -> Result<()> {
        let Some(tokens) = &plan.tokens else {
            return Ok(());
        };
        tokens.note_if_lost().await?;
        if failure.error.code() == Code::InsufficientScope {
            tokens
                .account
                .want_scopes(&tokens.remote, failure.challenge.as_ref())
                .await?;
        }
        let mut transaction = self.shared().records.transaction();
        loop {
            let row = transaction.read_whole::<ServerRow>(&self.key).await?;
            let account = transaction
                .read_whole::<AccountRow>(&tokens.account.key)
                .await?;
            let (Some(mut row), Some(mut account)) = (row, account) else {
                break;
            };
            if row.identity() != plan.row.identity() || account.epoch != plan.epoch {
                break;
            }
            let known = row
                .challenged
                .as_ref()
                .filter(|known| known.epoch == plan.epoch);
            let is_new = known.is_none();
            let is_news = known.is_none_or(|known| {
                known.error.code() != failure.error.code() || on_call && !known.on_call
            });
            let challenge = failure
                .challenge
                .clone()
                .filter(|_| failure.error.code() != Code::InsufficientScope);
            if is_news {
                let since = known.map_or_else(|| self.shared().now(), |known| known.since);
                row.challenged = Some(Challenged {
                    epoch: plan.epoch,
                    error: failure.error.clone(),
                    since,
                    on_call,
                });
                transaction.put(&self.key, &row)?;
            }
            if is_new || challenge.is_some() && challenge != account.challenge {
                account.challenge = challenge.or(account.challenge);
                // A grant that ended has settled already whether it is owed a link.
                if is_new && account.ended.is_none() {
                    (account.link_owed, account.setback) = (true, None);
                }
                transaction.put(&tokens.account.key, &account)?;
            }
            if transaction.commit().await? {
                break;
            }
        }
        tokens.account.reload().await?;
        self.roster.follow(&self.name, None).await
    }

    /// A 401 on a call stands until somebody signs in. Where nobody can, it would stand for ever,
    /// though it may have been a passing fault, so asking again puts it aside.
    pub(super) async fn forget_refused_call(&self) -> Result<()> {
        let Ok((row, Some(account))) = self.intent().rows() else {
            return Ok(());
        };
        let is_refused = |row: &ServerRow| {
            row.challenged.as_ref().is_some_and(|challenged| {
                challenged.on_call
                    && challenged.epoch == account.epoch
                    && challenged.error.code() == Code::SignInRequired
            })
        };
        let setback = account.setback.as_ref().map(Error::code);
        if setback != Some(Code::OAuthUnavailable) || !is_refused(&row) {
            return Ok(());
        }
        let mut transaction = self.shared().records.transaction();
        loop {
            let row = transaction.read_whole::<ServerRow>(&self.key).await?;
            let Some(mut row) = row.filter(is_refused) else {
                break;
            };
            row.challenged = None;
            // An attempt that is under way may have seen the refusal already.
            row.restart += 1;
            transaction.put(&self.key, &row)?;
            if transaction.commit().await? {
                break;
            }
        }
        self.roster.follow(&self.name, None).await
    }

    /// Makes a link if one is owed or was asked for. Returns the error that ends the attempt.
    pub(super) async fn offer_link(&self, plan: &Plan, asked: bool, need: Error) -> Error {
        let Some(tokens) = &plan.tokens else {
            return need;
        };
        if !asked && !tokens.account.row().is_ok_and(|row| row.link_owed) {
            return need;
        }
        match tokens
            .account
            .link(&self.key, &tokens.remote, Asker::Server)
            .await
        {
            Err(error) if error.class() == Class::Transient => {
                error.context("no sign-in link could be made")
            }
            // A lasting failure is stored, and the status takes it from there.
            _ => need,
        }
    }

    /// Reports a failure that ends this connection.
    pub async fn broke(self: &Arc<Self>, live: &Live, failure: Failure) {
        let is_current = self.inner.lock().lifecycle.is_current(live.run);
        let mut error = self.in_context(failure.error.clone());
        if is_current && error.class() == Class::SignIn {
            error = self
                .record_challenge(&live.plan, &failure, true)
                .await
                .err()
                .unwrap_or(error);
        }
        // One message spoils a shared pipe, not the server. If connecting meets it again, that is final.
        if error.code() == Code::MessageTooLarge {
            error = error.with_code(Code::ConnectionLost);
        }
        self.step(Event::Broke(live.run, error));
    }

    /// One call wants more scope. The server stays ready, and that call's error carries the link.
    pub async fn step_up(&self, live: &Live, failure: Failure) -> Error {
        let need = wanting_scope(&failure);
        let Some(tokens) = &live.plan.tokens else {
            return need.with_hint("give the server's `Authorization` header a token that has it");
        };
        let linking = async {
            tokens
                .account
                .want_scopes(&tokens.remote, failure.challenge.as_ref())
                .await?;
            tokens
                .account
                .link(&self.key, &tokens.remote, Asker::Server)
                .await
        };
        match linking.await {
            Ok(link) => need.with_auth_url(link.url()),
            Err(error) if error.code() == Code::InsufficientScope => error,
            Err(error) => advise(error, &self.key)
                .with_code(Code::InsufficientScope)
                .context(format!("{need}; no link could be made")),
        }
    }
}

/// The words of a plain 403 do not say what is missing.
fn wanting_scope(failure: &Failure) -> Error {
    let challenge = failure.challenge.as_ref();
    let need = match challenge.and_then(|challenge| challenge.scope.as_deref()) {
        Some(scope) => format!("this needs the scope `{}`", excerpt(scope, 200)),
        None => "this needs more scope".to_owned(),
    };
    failure.error.clone().context(need)
}
