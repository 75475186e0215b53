//! Logging what a change of an account's row amounts to, in the transaction that makes it.

use mcpkeep_core::{Code, Result};
use mcpkeep_store::{Key, Scan};

use super::{EventKind, NoticeKind};
use crate::observe::{Observation, SignInMethod, SignInStep};
use crate::records::{AccountRow, Row, ServerRow, SignIn, Stage, Transaction, account_tag};
use crate::shared::Shared;

/// Whether this says that OAuth cannot start, so that asking again gives no link.
pub(crate) fn needs_token(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        ClientRequired | RegistrationRefused | OAuthUnavailable | UnsafeMetadata
    )
}

pub(crate) async fn account_changed(
    shared: &Shared,
    transaction: &mut Transaction<'_>,
    account: &Key,
    before: &AccountRow,
    after: &AccountRow,
) -> Result<()> {
    let whole_tenant = Key::new("", &account.tenant, "", &after.server);
    let began_at = |sign_in: &SignIn| {
        Key::new(
            ServerRow::KIND,
            &account.tenant,
            &sign_in.agent,
            &sign_in.server,
        )
    };
    let mut steps = Vec::new();
    // The sign-in, if any, by which the agents that wait for one are to be told something.
    let mut outcomes = Vec::new();
    for sign_in in &after.sign_ins {
        let about = Key {
            name: sign_in.server.clone(),
            ..whole_tenant.clone()
        };
        let method = SignInMethod::with_client(sign_in.client.origin);
        match (before.sign_in(&sign_in.id), &sign_in.stage) {
            (None, _) if sign_in.invitation.is_none() => {
                steps.push((method, SignInStep::Started));
                transaction.log(shared.event(
                    EventKind::SignInStarted,
                    &about,
                    "a sign-in link was made",
                ));
            }
            (Some(earlier), Stage::Done) if !earlier.is_over() && !earlier.is_invitation() => {
                steps.push((method, SignInStep::Finished));
                transaction.log(shared.event(EventKind::SignInFinished, &about, "signed in"));
                outcomes.push((NoticeKind::SignInFinished, None, Some(began_at(sign_in))));
            }
            (Some(earlier), Stage::Ended(error)) if !earlier.is_over() && !sign_in.superseded => {
                steps.push((method, SignInStep::Failed));
                transaction.log(
                    shared
                        .event(EventKind::SignInFailed, &about, error.message())
                        .with_error(Some(error)),
                );
                // While another link is live, the sign-in as a whole has not failed. An
                // invitation outlives a decline, but the model must still hear of that.
                let is_spent = |other: &SignIn| {
                    other.is_over() || other.superseded || sign_in.invitation.is_some()
                };
                if sign_in.is_set_back_by(error) && after.sign_ins.iter().all(is_spent) {
                    outcomes = vec![(
                        NoticeKind::SignInFailed,
                        Some(error.code()),
                        Some(began_at(sign_in)),
                    )];
                }
            }
            _ => {}
        }
    }
    if after.epoch != before.epoch {
        if let Some(ended) = &after.ended {
            let event = shared.event(EventKind::SignedOut, &whole_tenant, ended.error.message());
            transaction
                .log(event.with_error(
                    Some(&ended.error).filter(|error| error.code() != Code::SignedOut),
                ));
        } else if after.signed_in && outcomes.is_empty() {
            steps.push((SignInMethod::Token, SignInStep::Started));
            steps.push((SignInMethod::Token, SignInStep::Finished));
            transaction.log(shared.event(
                EventKind::TokenStored,
                &whole_tenant,
                "a token was stored",
            ));
            outcomes.push((NoticeKind::SignInFinished, None, None));
        }
    }
    if let Some(error) = after
        .setback
        .as_ref()
        .filter(|error| needs_token(error.code()) && before.setback != after.setback)
    {
        let message = format!("OAuth cannot start: {error}");
        transaction.log(
            shared
                .event(EventKind::TokenFallback, &whole_tenant, message)
                .with_error(Some(error)),
        );
    }
    for (method, step) in steps {
        let observer = shared.settings.observer.as_ref();
        transaction.observe(observer, Observation::SignIn(method, step));
    }
    for (kind, code, began_at) in outcomes {
        let users = Scan::kind(ServerRow::KIND)
            .tenant(&account.tenant)
            .tagged(account_tag(&account.name));
        for user in shared.records.all::<ServerRow>(users).await? {
            let Ok(row) = user.row else { continue };
            let was_told = row.told.is_some_and(|told| told.epoch == before.epoch);
            if row.is_enabled() && (was_told || Some(&user.key) == began_at.as_ref()) {
                transaction.notify(&user.key, kind, code);
            }
        }
    }
    Ok(())
}
