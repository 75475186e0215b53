//! Driving a relayed call to its reply, and passing on the server's notifications and requests.

use mcpkeep::protocol::{Notification, Object, Relay, Revision, RpcError, Step, meta};
use mcpkeep::{Code, Error, Json};

use super::call::{Call, Outcome, Target};
use super::rounds;
use super::suspended::Suspended;
use super::{Reply, meets_log_level};
use crate::compat::{COMPLETE, EditableResult, elicitation, errors, results};
use crate::mcp::resources;
use crate::mcp::session::server_requests;

pub(super) async fn follow(call: &Call<'_>, mut relay: Relay, target: Target) -> Outcome {
    let request = call.request;
    if let (Some(recorder), Some(tool)) = (&call.recorder, &target.name) {
        recorder.set_target(&target.server, &tool.string().unwrap_or_default());
    }
    loop {
        match (relay.next().await?, &request.session) {
            (Step::Reply(Ok(result)), _) => return Ok(expose(call, result, &target).await),
            (Step::Reply(Err(error)), _) => {
                return Ok(Box::pin(translate_error(call, error, &target)).await);
            }
            (Step::Notification(notification), _) => {
                if let Some(notification) = adapt(call, notification) {
                    request.out.send(notification).await;
                }
            }
            (Step::Request(server_request), Some(session)) => {
                Box::pin(server_requests::relay(
                    session,
                    server_request,
                    &request.out,
                ))
                .await;
            }
            // Dropping a server's request refuses it, and the call goes on.
            (Step::Request(_), None) if call.method == COMPLETE => {}
            (Step::Request(server_request), None) => {
                if let Some(slot) = rounds::reserve_slot(call) {
                    return Ok(Ok(rounds::suspend(
                        call,
                        slot,
                        Suspended::Call(relay, target, server_request),
                    )));
                }
            }
            _ => {}
        }
    }
}

/// Resumes a suspended call with its host's answer. Without an answer, the host is asked again.
pub(super) async fn resume(call: &Call<'_>, id: &str, answer: Option<Json>) -> Outcome {
    let Some((slot, suspended)) = call.request.route.service.suspended.take(id) else {
        return Err(outcome_unknown());
    };
    let Some(answer) = answer else {
        return Ok(Ok(rounds::suspend(call, slot, suspended)));
    };
    drop(slot);
    match suspended {
        Suspended::Call(relay, target, server_request) => {
            server_request.answer(Ok(answer));
            follow(call, relay, target).await
        }
        Suspended::SignIn(prompt) => {
            let result = prompt.finish(elicitation::answer_in(&answer)).await;
            Ok(EditableResult::open(result.json().clone()))
        }
    }
}

/// Adapts a notification for a stateless host. A resumed call still has the progress token and log
/// level of its first request, but the host expects those of its latest.
fn adapt(call: &Call<'_>, mut notification: Notification) -> Option<Notification> {
    if call.request.session.is_some() {
        return Some(notification);
    }
    match notification.method.as_str() {
        "notifications/progress" => {
            let token = call.params.object("_meta")?.remove(meta::PROGRESS_TOKEN)?;
            notification.params.set(meta::PROGRESS_TOKEN, token);
            Some(notification)
        }
        "notifications/message" => {
            let least = call.request.caller.log_level;
            meets_log_level(&notification.params, least).then_some(notification)
        }
        "notifications/elicitation/complete" => None,
        _ => Some(notification),
    }
}

async fn expose(call: &Call<'_>, result: Json, target: &Target) -> Reply {
    let mut result = EditableResult::open(result)?;
    if call.request.session.is_none() && results::asks_for_input(&result) {
        rounds::seal_relayed_state(call, &mut result, &target.server);
    } else if let Some(resource) = &target.resource {
        resource.expose_contents(&mut result);
    } else {
        let route = &call.request.route;
        resources::expose_links(route, &target.server, &mut result).await;
    }
    Ok(result)
}

async fn translate_error(call: &Call<'_>, error: RpcError, target: &Target) -> Reply {
    let url_requests = elicitation::required_by(&error);
    match &call.request.session {
        Some(session) => url_requests
            .iter()
            .for_each(|url_request| session.remember_elicitation(url_request)),
        None if url_requests.is_empty() || call.method == COMPLETE => {}
        None => return require_urls(call, url_requests, error),
    }
    let status = call.request.route.agent.status(&target.server).await.ok();
    let revision = status.and_then(|status| Revision::parse(status.protocol_version?));
    let is_stateless = revision.is_some_and(Revision::is_stateless);
    Err(errors::of_server(call.method, error, is_stateless))
}

/// Turns a server's error -32042 (URL elicitation required) into the stateless `input_required`.
fn require_urls(call: &Call<'_>, url_requests: Vec<Object>, error: RpcError) -> Reply {
    if !call.can_elicit_url() {
        let urls = url_requests
            .iter()
            .filter_map(|url_request| url_request.string("url"));
        let lines: Vec<_> = [error.message].into_iter().chain(urls).collect();
        let required = serde_json::json!({"requiredCapabilities": {"elicitation": {"url": {}}}});
        let error = RpcError::new(RpcError::MISSING_CAPABILITY, lines.join("\n"));
        return Err(error.with_data(required));
    }
    Ok(rounds::ask_to_open_urls(call, url_requests))
}

/// The error for a suspended call that can no longer be found.
pub(super) fn outcome_unknown() -> Error {
    let message = "the call that asked this question cannot be taken up again: \
                   it may or may not have run, and was not sent again";
    Error::new(Code::OutcomeUnknown, message).with_hint("check its effect before repeating it")
}
