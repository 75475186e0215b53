//! Driving a relayed call to its reply, and passing on the server's notifications and requests.

use mcpkeep::protocol::{Notification, Object, Relay, RpcError, Step, meta, tasks};
use mcpkeep::{Code, Error, Json};

use super::call::{Call, Outcome, Target};
use super::rounds;
use super::suspended::Suspended;
use super::tasks::{expose_created, is_created};
use super::{Reply, meets_log_level};
use crate::compat::{COMPLETE, EditableResult, TASKS_PREFIX, elicitation, errors, results};
use crate::mcp::session::{server_requests, task_ids};
use crate::mcp::{questions, resources};

pub(super) async fn follow(call: &Call<'_>, mut relay: Relay, target: Target) -> Outcome {
    let request = call.request;
    if let (Some(recorder), Some(tool)) = (&call.recorder, relay.target()) {
        recorder.set_target(tool.clone());
    }
    loop {
        match (relay.next().await?, &request.session) {
            (Step::Reply(Ok(result)), _) => return Ok(expose(call, result, &target).await),
            (Step::Reply(Err(error)), _) => {
                return Ok(Box::pin(translate_error(call, error, &target)).await);
            }
            (Step::Notification(notification), _) => {
                if let Some(notification) = adapt(call, &target.server, notification) {
                    request.out.send(notification).await;
                }
            }
            (Step::Request(server_request), Some(session)) => {
                Box::pin(server_requests::relay(
                    session,
                    &target.server,
                    server_request,
                    &request.out,
                ))
                .await;
            }
            // Dropping a server's request refuses it, and the call goes on.
            (Step::Request(_), None)
                if call.method == COMPLETE || call.method.starts_with(TASKS_PREFIX) => {}
            (Step::Request(mut server_request), None) => {
                let (method, params) = (&server_request.method, &mut server_request.params);
                questions::name_asker(&request.route, &target.server, method, params);
                tasks::relate(params, None);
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

/// A task that we run for the host is not the host's concern. A stateless host's resumed call still
/// has the progress token and log level of its first request, but the host expects those of its
/// latest.
fn adapt(call: &Call<'_>, server: &str, mut notification: Notification) -> Option<Notification> {
    let is_status = task_ids::is_status(&notification.method);
    if let Some(session) = &call.request.session {
        let is_own_task = session.task_ids.expose(server, &mut notification);
        return (is_own_task || !is_status).then_some(notification);
    }
    if tasks::related(&notification.params).is_some() {
        tasks::relate(&mut notification.params, None);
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
        _ => (!is_status).then_some(notification),
    }
}

async fn expose(call: &Call<'_>, result: Json, target: &Target) -> Reply {
    let mut result = EditableResult::open(result)?;
    if call.request.session.is_none() && results::asks_for_input(&result) {
        rounds::seal_relayed_state(call, &mut result, &target.server);
        questions::name_asker_in_result(&call.request.route, &target.server, &mut result);
    } else if is_created(call, &result) {
        return Box::pin(expose_created(call, target, result)).await;
    } else if let Some(resource) = &target.resource {
        resource.expose_contents(&mut result);
    } else {
        let route = &call.request.route;
        resources::expose_links(route, &target.server, &mut result).await;
    }
    Ok(result)
}

async fn translate_error(call: &Call<'_>, mut error: RpcError, target: &Target) -> Reply {
    let route = &call.request.route;
    questions::name_asker_in_error(route, &target.server, &mut error);
    let url_requests = elicitation::required_by(&error);
    match &call.request.session {
        Some(session) => url_requests
            .iter()
            .for_each(|url_request| session.remember_elicitation(url_request)),
        None if url_requests.is_empty() || call.method == COMPLETE => {}
        None => return require_urls(call, url_requests, error),
    }
    let is_stateless = route
        .is_stateless(&target.server, &call.request.caller.capabilities)
        .await;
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
