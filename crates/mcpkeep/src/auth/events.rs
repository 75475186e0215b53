//! The events, notices and metrics that follow from a change of an account's row.

use mcpkeep_core::{Code, Error, Result};
use mcpkeep_oauth::ClientOrigin;
use mcpkeep_store::Key;

use super::{Account, AccountRow, SignIn, Stage};
use crate::db::{Row, ServerRow, Transaction};
use crate::events::{
    Event, EventKind, NoticeEntry, NoticeKind, Observation, SignInMethod, SignInStep,
};

/// Whether this code says that OAuth cannot start, so that a new attempt would give no link.
pub(crate) fn needs_token(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        ClientRequired | RegistrationRefused | OAuthUnavailable | UnsafeMetadata
    )
}

/// Writes them in the transaction that changes the row from `before` to `after`.
pub(crate) async fn write_account_events(
    account: &Account,
    tx: &mut Transaction,
    before: &AccountRow,
    after: &AccountRow,
) -> Result<()> {
    let tenant = &account.key.tenant;
    let (mut events, mut steps) = (Vec::new(), Vec::new());
    let mut log = |kind, server: &str, message: &str, error: Option<&Error>| {
        let server = Key::new("", tenant, "", server);
        events.push(Event::new(account.env(), kind, &server, message).with_error(error));
    };
    // Each notice, with the server at which its sign-in began.
    let mut notices = Vec::new();
    let began_at =
        |sign_in: &SignIn| Key::new(ServerRow::KIND, tenant, &sign_in.agent, &sign_in.server);
    for sign_in in &after.sign_ins {
        let (server, method) = (&sign_in.server, method_of(sign_in));
        match (before.sign_in(&sign_in.id), &sign_in.stage) {
            (None, _) if sign_in.invitation.is_none() => {
                steps.push((method, SignInStep::Started));
                log(
                    EventKind::SignInStarted,
                    server,
                    "a sign-in link was made",
                    None,
                );
            }
            (Some(earlier), Stage::Done) if !earlier.is_over() && !earlier.is_invitation() => {
                steps.push((method, SignInStep::Finished));
                log(EventKind::SignInFinished, server, "signed in", None);
                notices.push((NoticeKind::SignInFinished, None, Some(began_at(sign_in))));
            }
            (Some(earlier), Stage::Ended(error)) if !earlier.is_over() && !sign_in.superseded => {
                steps.push((method, SignInStep::Failed));
                log(
                    EventKind::SignInFailed,
                    server,
                    error.message(),
                    Some(error),
                );
                // While another link is live, the model is not told of a failure. An invitation
                // stays live after a decline, but the model must hear of the decline.
                let is_spent = |other: &SignIn| {
                    other.is_over() || other.superseded || sign_in.invitation.is_some()
                };
                if sign_in.is_reported_failure(error) && after.sign_ins.iter().all(is_spent) {
                    let code = Some(error.code());
                    notices = vec![(NoticeKind::SignInFailed, code, Some(began_at(sign_in)))];
                }
            }
            _ => {}
        }
    }
    if after.epoch != before.epoch {
        if let Some(ended) = &after.ended {
            let failure = Some(&*ended.error).filter(|error| error.code() != Code::SignedOut);
            log(
                EventKind::SignedOut,
                &after.server,
                ended.error.message(),
                failure,
            );
        } else if after.signed_in && notices.is_empty() {
            steps.push((SignInMethod::Token, SignInStep::Started));
            steps.push((SignInMethod::Token, SignInStep::Finished));
            log(
                EventKind::TokenStored,
                &after.server,
                "a token was stored",
                None,
            );
            notices.push((NoticeKind::SignInFinished, None, None));
        }
    }
    if let Some(error) = after.last_failure.as_deref()
        && needs_token(error.code())
        && before.last_failure != after.last_failure
    {
        let message = format!("OAuth cannot start: {error}");
        log(
            EventKind::TokenFallback,
            &after.server,
            &message,
            Some(error),
        );
    }
    events.iter().try_for_each(|event| event.write(tx))?;
    if let Some(observer) = account.settings().observer.clone() {
        let observations = steps
            .into_iter()
            .map(|(method, step)| Observation::SignIn(method, step));
        tx.on_commit(move || observations.for_each(|observation| observer.observe(observation)));
    }
    // Only agents that were told of the need, or that began the sign-in, hear how it ended.
    for (kind, code, began_at) in notices {
        for user in tx
            .db
            .all::<ServerRow>(ServerRow::using(&account.key))
            .await?
        {
            let Ok(row) = user.row else { continue };
            let was_notified = row
                .notified
                .is_some_and(|notified| notified.epoch == before.epoch);
            if row.is_enabled() && (was_notified || Some(&user.key) == began_at.as_ref()) {
                NoticeEntry::write(tx, &user.key, kind, code)?;
            }
        }
    }
    Ok(())
}

fn method_of(sign_in: &SignIn) -> SignInMethod {
    match sign_in.client.origin {
        ClientOrigin::Registered => SignInMethod::RegisteredClient,
        ClientOrigin::MetadataDocument => SignInMethod::MetadataDocument,
        _ => SignInMethod::ConfiguredClient,
    }
}
