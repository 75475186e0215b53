//! Turning an `input_required` result into server requests, and their answers into a retry.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Code, text};
use tokio::time::sleep;

use crate::session::{Inbox, await_answer};
use crate::{Failure, Json, Object, ServerRequest};

const MAX_ROUNDS: u32 = 32;
/// The wait before a retry that carries only state. It is multiplied by the round's number.
const IDLE_ROUND_PAUSE: Duration = Duration::from_millis(25);

/// The members of `result`, if it asks for input.
pub(super) fn recognise(result: &Json) -> Option<Object> {
    let members = Object::parse(result).ok()?;
    let asks = members.get("resultType")?.string()? == "input_required";
    asks.then_some(members)
}

/// Gets an answer to each request, and rewrites `params` for the retry.
pub(super) async fn collect(
    wanted: &Object,
    round: u32,
    inbox: &Arc<Inbox>,
    params: &mut Object,
) -> Result<(), Failure> {
    if round > MAX_ROUNDS {
        let message = format!("the server still wants input after {MAX_ROUNDS} rounds");
        return Err(Failure::new(Code::InputRequired, message));
    }
    let requests = wanted.object("inputRequests").unwrap_or_default();
    let state = wanted.get("requestState").filter(|state| !state.is_null());
    let mut responses = Object::new();
    for (key, request) in requests.iter() {
        responses.set(key, ask(request, inbox).await?);
    }
    params.remove("inputResponses");
    params.remove("requestState");
    match state {
        None if responses.is_empty() => return Err(malformed("names no input and no state")),
        None => {}
        Some(state) => params.set("requestState", state.clone()),
    }
    if responses.is_empty() {
        sleep(IDLE_ROUND_PAUSE * round).await;
    } else {
        params.set("inputResponses", responses.to_json());
    }
    Ok(())
}

pub(super) async fn ask(request: &Json, inbox: &Arc<Inbox>) -> Result<Json, Failure> {
    let request = Object::parse(request).unwrap_or_default();
    let method = request.string("method");
    let method = method.ok_or_else(|| malformed("has a request with no method"))?;
    let shown = text::excerpt(&method, 60);
    let (request, answered) =
        ServerRequest::new(method, request.object("params").unwrap_or_default());
    let _pause = inbox.ask(request);
    await_answer(answered).await.map_err(|error| {
        let message = format!("the server needs an answer to `{shown}`: {error}");
        Failure::new(Code::InputRequired, message)
    })
}

fn malformed(fault: &str) -> Failure {
    let message = format!("the server's `input_required` result {fault}");
    Failure::new(Code::Protocol, message)
}
