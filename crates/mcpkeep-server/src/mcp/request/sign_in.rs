//! Offering a sign-in link as URL elicitation, to a host that declares it.

use std::sync::Arc;

use mcpkeep::protocol::{Object, SignInPrompt};
use mcpkeep::{Code, ElicitationAnswer, Error};
use tokio::time::timeout;

use super::call::{Call, Outcome};
use super::suspended::Suspended;
use super::{Reply, rounds};
use crate::compat::{EditableResult, elicitation};
use crate::mcp::session::{Session, server_requests};

/// Offers the sign-in link of a call's `error`. Once the host has answered, the call is tried
/// again: it runs if the person has signed in by then, and otherwise fails at once with the link.
pub(super) async fn offer_sign_in(call: &Call<'_>, name: &str, error: Error) -> Outcome {
    let Some(url) = error.auth_url().filter(|_| call.can_elicit_url()) else {
        return Err(error);
    };
    let url_request = elicitation::url_params(url, &format!("Sign in to go on ({error})"));
    let Some(session) = &call.request.session else {
        return Ok(Ok(rounds::ask_to_sign_in(call, url_request)));
    };
    let answer = elicit(call, session, url_request).await;
    // A server that wants more scopes stays ready, so it would get the call and refuse it again.
    if error.code() == Code::InsufficientScope
        && !matches!(answer, Some(ElicitationAnswer::Accept(_)))
    {
        return Err(error);
    }
    call.send(name).await
}

/// Shows the sign-in link that one of mcpkeep's own tools has made.
pub(super) async fn show(call: &Call<'_>, prompt: SignInPrompt) -> Reply {
    let answer = match &call.request.session {
        _ if !call.can_elicit_url() => None,
        Some(session) => {
            let url_request = elicitation::url_params(prompt.url(), &prompt.message());
            elicit(call, session, url_request).await
        }
        None => match rounds::reserve_slot(call) {
            Some(slot) => return Ok(rounds::suspend(call, slot, Suspended::SignIn(prompt))),
            None => None,
        },
    };
    EditableResult::open(prompt.finish(answer).await.json().clone())
}

async fn elicit(
    call: &Call<'_>,
    session: &Arc<Session>,
    url_request: Object,
) -> Option<ElicitationAnswer> {
    let asking = async {
        let mut pending =
            server_requests::send(session, elicitation::ELICIT, url_request, &call.request.out)
                .await?;
        elicitation::answer_in(&pending.answer().await?.ok()?)
    };
    let wait = call.request.route.service.config.sign_in_wait;
    timeout(wait, asking).await.ok()?
}
