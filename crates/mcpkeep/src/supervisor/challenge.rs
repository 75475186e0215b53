//! What follows when a server demands a sign-in: that is stored, a link is made, and the model is told.

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Class, Code, Error, Result, StoredError};
use mcpkeep_store::Key;
use mcpkeep_wire::Failure;

use super::{Plan, Supervisor, hints};
use crate::auth::AccountRow;
use crate::auth::link::{self, Requester};
use crate::db::{Challenged, Notified, ServerRow};
use crate::events::{Event, EventKind, NoticeEntry, NoticeKind};

/// Stores the demand, so that every process shows it, also after a restart.
pub(super) async fn record(
    supervisor: &Supervisor,
    plan: &Plan,
    failure: &Failure,
    on_call: bool,
) -> Result<()> {
    let Some(tokens) = &plan.tokens else {
        return Ok(());
    };
    tokens.note_if_lost().await?;
    let code = failure.error.code();
    if code == Code::InsufficientScope {
        link::want_scopes(tokens, failure.challenge.as_ref()).await?;
    }
    let challenge = failure
        .challenge
        .as_ref()
        .filter(|_| code != Code::InsufficientScope);
    let recording = supervisor.services.db.transact(async |tx| {
        let row = tx.read_intact::<ServerRow>(&supervisor.key).await?;
        let account = tx.read_intact::<AccountRow>(&tokens.account.key).await?;
        let (Some(mut row), Some(mut account)) = (row, account) else {
            return Ok(());
        };
        if row.identity() != plan.row.identity() || account.epoch != plan.epoch {
            return Ok(());
        }
        let known = row.challenged_in(plan.epoch);
        let is_first = known.is_none();
        if known.is_none_or(|known| known.error.code() != code || on_call && !known.on_call) {
            row.challenged = Some(Challenged {
                epoch: plan.epoch,
                error: StoredError(failure.error.clone()),
                since: known.map_or_else(|| supervisor.env().now(), |known| known.since),
                on_call,
            });
            tx.put(&supervisor.key, &row)?;
        }
        if is_first || challenge.is_some() && challenge != account.challenge.as_ref() {
            account.challenge = challenge.cloned().or(account.challenge);
            // If a grant has ended, whatever ended it has decided whether to make a link.
            if is_first && account.ended.is_none() {
                (account.link_owed, account.last_failure) = (true, None);
            }
            // A pasted token is kept for another try, so nothing else says that it stopped working.
            if code == Code::TokenRejected
                && account.signed_in
                && account.rejected_in.replace(plan.epoch) != Some(plan.epoch)
            {
                let server = Key::new("", &supervisor.key.tenant, "", &account.server);
                let message = failure.error.message();
                let event = Event::new(supervisor.env(), EventKind::SignedOut, &server, message);
                event.with_error(Some(&failure.error)).write(tx)?;
            }
            tx.put(&tokens.account.key, &account)?;
        }
        Ok(())
    });
    recording.await?;
    tokens.account.reload().await?;
    supervisor.reload().await
}

/// A 401 on a call stands until someone signs in. If the server has no OAuth provider, it would
/// stand for ever, even if it was a temporary fault. So asking for a new attempt clears it.
pub(super) async fn forget_refused_call(supervisor: &Supervisor) -> Result<()> {
    let Ok((row, Some(account))) = supervisor.intent().rows() else {
        return Ok(());
    };
    let is_refused = |row: &ServerRow| {
        let challenged = row.challenged_in(account.epoch);
        challenged.is_some_and(|it| it.on_call && it.error.code() == Code::SignInRequired)
    };
    let last_failure = account.last_failure.as_deref().map(Error::code);
    if last_failure != Some(Code::OAuthUnavailable) || !is_refused(&row) {
        return Ok(());
    }
    let forgetting = supervisor.services.db.transact(async |tx| {
        let Some(mut row) = tx.read_intact(&supervisor.key).await?.filter(is_refused) else {
            return Ok(());
        };
        row.challenged = None;
        // An attempt that is under way may have seen the refusal already.
        row.restart += 1;
        tx.put(&supervisor.key, &row)
    });
    forgetting.await?;
    supervisor.reload().await
}

/// Makes a link if one was asked for or is owed, and then writes the notice, which will show that
/// link. Returns the error that ends the attempt.
pub(super) async fn ask_for_sign_in(
    supervisor: &Supervisor,
    plan: &Plan,
    make_link: bool,
    need: Error,
) -> Error {
    if let Some(tokens) = &plan.tokens
        && (make_link || tokens.account.row().is_ok_and(|row| row.link_owed))
        && let Err(error) = link::link(tokens, &supervisor.key, Requester::Connection).await
        // Any other failure is stored with the account, and the status shows it from there.
        && error.class() == Class::Transient
    {
        return error.context("no sign-in link could be made");
    }
    notify_model(supervisor, plan, need.code())
        .await
        .err()
        .unwrap_or(need)
}

/// Writes one notice for each need and each requested attempt, however many processes find the
/// need. The row records the notice in the same transaction.
async fn notify_model(supervisor: &Supervisor, plan: &Plan, code: Code) -> Result<()> {
    let (key, epoch) = (&supervisor.key, plan.epoch);
    let mark = |row: &ServerRow| {
        Some(Notified {
            epoch,
            attempt: row.attempt,
        })
    };
    if supervisor.row().is_ok_and(|row| row.notified == mark(&row)) {
        return Ok(());
    }
    let writing = supervisor.services.db.transact(async |tx| {
        match tx.read_intact::<ServerRow>(key).await? {
            Some(mut row)
                if row.identity() == plan.row.identity() && row.notified != mark(&row) =>
            {
                row.notified = mark(&row);
                tx.put(key, &row)?;
                NoticeEntry::write(tx, key, NoticeKind::SignInNeeded, Some(code)).map(|()| true)
            }
            _ => Ok(false),
        }
    });
    match writing.await? {
        true => supervisor.reload().await,
        false => Ok(()),
    }
}

/// The error for a call that needs more scope. It carries a link, and the server stays ready.
pub(crate) async fn step_up(supervisor: &Supervisor, plan: &Plan, failure: Failure) -> Error {
    let challenge = failure.challenge.as_ref();
    let need = failure.error.context(
        match challenge.and_then(|challenge| challenge.scope.as_deref()) {
            Some(scope) => format!("this needs the scope `{}`", excerpt(scope, 200)),
            None => "this needs more scope".to_owned(),
        },
    );
    let Some(tokens) = &plan.tokens else {
        return need.with_hint("give the server's `Authorization` header a token that has it");
    };
    let linking = async {
        link::want_scopes(tokens, challenge).await?;
        link::link(tokens, &supervisor.key, Requester::Connection).await
    };
    match linking.await {
        Ok(link) => need.with_auth_url(link.url()),
        Err(error) if error.code() == Code::InsufficientScope => error,
        Err(error) => hints::for_server(error, &supervisor.key)
            .with_code(Code::InsufficientScope)
            .context(format!("{need}; no link could be made")),
    }
}
