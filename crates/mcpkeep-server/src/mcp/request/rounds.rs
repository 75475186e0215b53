//! The `requestState` that ties a stateless host's retry to the round before it.
//!
//! It is encrypted, and valid only for the same tenant, agent, route, method, name and arguments.

use mcpkeep::protocol::{Object, RpcError};
use mcpkeep::{Code, ElicitationAnswer, Error, Json};
use mcpkeep_wire::mirror;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::Call;
use super::owner::CallOwner;
use super::relay::outcome_unknown;
use super::suspended::{Slot, Suspended};
use crate::access::sealed;
use crate::compat::{EditableResult, elicitation, errors, results};
use crate::digest::digest;

/// Our key in `inputRequests`.
const INPUT_KEY: &str = "mcpkeep-question";
const STATE: &str = "requestState";
const RESPONSES: &str = "inputResponses";

pub(super) enum Round {
    First,
    /// A retry that is to be sent to the server. The host is not asked to sign in again.
    Later,
    /// It resumes the suspended call with this id, with any answer of the host.
    Suspended(String, Option<Json>),
    /// The same, for a call on another replica.
    SuspendedElsewhere(String, Option<Json>),
    /// The request must not be sent.
    Over(Error),
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    expires_at: i64,
    state: State,
}

#[derive(Serialize, Deserialize)]
enum State {
    /// A stateless server's own state.
    Relayed { server: String, state: Json },
    #[serde(rename = "Parked")]
    Suspended {
        #[serde(rename = "holder")]
        owner: String,
        id: String,
    },
    /// The call did not run, and the host was shown a sign-in link.
    SignIn,
    /// The call did not run, and the host was shown the URLs that the server requires.
    #[serde(rename = "Visits")]
    UrlElicitations,
}

/// Says what the request continues, and leaves in its parameters only what a server should see.
pub(super) fn take_round(call: &mut Call<'_>) -> Result<Round, RpcError> {
    if call.request.session.is_some() {
        return Ok(Round::First);
    }
    let mut responses = call.params.object(RESPONSES).unwrap_or_default();
    let Some(sealed) = call.params.remove(STATE).filter(|state| !state.is_null()) else {
        if responses.get(INPUT_KEY).is_some() {
            // If this were treated as a first request, a suspended call would run a second time.
            let message = "this answer needs the `requestState` that came with its question";
            return Err(errors::invalid_params(message));
        }
        return Ok(if responses.is_empty() {
            Round::First
        } else {
            Round::Later
        });
    };
    let Sealed { expires_at, state } = unseal(call, &sealed).ok_or_else(|| {
        errors::invalid_params("this `requestState` was not issued for this request")
    })?;
    if call.request.route.manager().now().as_millisecond() >= expires_at {
        return match state {
            State::Suspended { .. } => Ok(Round::Over(outcome_unknown())),
            _ => Err(errors::invalid_params("this `requestState` has expired")),
        };
    }
    if !matches!(state, State::Relayed { .. }) {
        call.params.remove(RESPONSES);
    }
    Ok(match state {
        State::Relayed { server, state } => {
            call.params.set(STATE, state);
            call.continues_with = Some(server);
            Round::Later
        }
        State::Suspended { owner, id } => {
            let answer = responses.remove(INPUT_KEY).filter(Json::is_object);
            match owner == call.request.route.service.suspended.owner {
                true => Round::Suspended(id, answer),
                false => Round::SuspendedElsewhere(id, answer),
            }
        }
        State::UrlElicitations if responses.iter().any(|(_, answer)| is_refusal(answer)) => {
            let message = "the server needs a page to be visited first, and the user declined";
            Round::Over(Error::new(Code::InputRequired, message))
        }
        State::SignIn | State::UrlElicitations => Round::Later,
    })
}

pub(super) fn seal_relayed_state(call: &Call<'_>, result: &mut EditableResult, server: &str) {
    if let Some(state) = result.get(STATE).filter(|state| !state.is_null()).cloned() {
        let server = server.to_owned();
        result.set(STATE, seal(call, State::Relayed { server, state }));
    }
}

pub(super) fn reserve_slot(call: &Call<'_>) -> Option<Slot> {
    let route = &call.request.route;
    let slot = route.service.suspended.reserve(route.agent.tenant_name());
    slot.filter(|_| !route.service.closing.is_cancelled())
}

pub(super) fn suspend(call: &Call<'_>, slot: Slot, suspended: Suspended) -> EditableResult {
    let route = &call.request.route;
    let id = route.manager().db().random_id();
    let requests = Object::new().with(INPUT_KEY, suspended.input_request());
    let owner_task = CallOwner {
        route: route.clone(),
        id: id.clone(),
        method: call.method.to_owned(),
        params: call.params.clone(),
        tool: suspended.tool(),
    };
    let calls = &route.service.suspended;
    calls.put(id.clone(), slot, suspended, owner_task.wait());
    let owner = calls.owner.clone();
    results::input_required(requests, seal(call, State::Suspended { owner, id }))
}

pub(super) fn ask_to_sign_in(call: &Call<'_>, url_request: Object) -> EditableResult {
    let request = elicitation::input_request(elicitation::ELICIT, url_request);
    let requests = Object::new().with(INPUT_KEY, request);
    results::input_required(requests, seal(call, State::SignIn))
}

pub(super) fn ask_to_open_urls(call: &Call<'_>, elicitations: Vec<Object>) -> EditableResult {
    let mut requests = Object::new();
    for (number, params) in elicitations.into_iter().enumerate() {
        let request = elicitation::input_request(elicitation::ELICIT, params);
        requests.set(&format!("{INPUT_KEY}-{number}"), request);
    }
    results::input_required(requests, seal(call, State::UrlElicitations))
}

fn seal(call: &Call<'_>, state: State) -> Json {
    let config = &call.request.route.service.config;
    let life = i64::try_from(config.input_wait.as_millis()).unwrap_or(i64::MAX);
    let expires_at = config.manager.now().as_millisecond().saturating_add(life);
    let plain = Json::of(&Sealed { expires_at, state }).into_bytes();
    Json::of(&sealed::seal(&config.manager, &purpose(call), &plain))
}

fn unseal(call: &Call<'_>, sealed: &Json) -> Option<Sealed> {
    let manager = call.request.route.manager();
    serde_json::from_slice(&sealed::unseal(manager, &purpose(call), &sealed.string()?)?).ok()
}

fn purpose(call: &Call<'_>) -> String {
    let name = mirror::name_field(call.method).and_then(|field| call.params.string(field));
    let arguments = canonical(call.params.get("arguments"));
    let request = [call.method, name.as_deref().unwrap_or_default(), &arguments];
    let binding = digest(call.request.route.names().into_iter().chain(request));
    format!("request-state {binding:032x}")
}

fn is_refusal(answer: &Json) -> bool {
    !matches!(
        elicitation::answer_in(answer),
        Some(ElicitationAnswer::Accept(_))
    )
}

/// The arguments with sorted keys, since a host may write them in another order when it retries.
fn canonical(arguments: Option<&Json>) -> String {
    /// Parsed JSON can take thirty times the memory of its text.
    const MAX_SORTED_BYTES: usize = 1 << 20;
    let Some(arguments) = arguments.filter(|arguments| !arguments.is_null()) else {
        return Json::EMPTY_OBJECT.to_string();
    };
    if arguments.as_str().len() > MAX_SORTED_BYTES {
        return arguments.to_string();
    }
    match arguments.decode::<Value>() {
        Ok(mut value) => {
            value.sort_all_objects();
            value.to_string()
        }
        Err(_) => arguments.to_string(),
    }
}
