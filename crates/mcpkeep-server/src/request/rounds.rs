//! The `requestState` that ties a stateless host's retry to the round before it.
//!
//! It is sealed, and opens only for the same tenant, agent, route, method, name and arguments.

use mcpkeep::internal::mirror;
use mcpkeep::protocol::{Object, RpcError};
use mcpkeep::{Code, ElicitationAnswer, Error, Json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::Call;
use super::following::outcome_unknown;
use super::holding::Holding;
use super::parked::{Parked, Place};
use crate::bridge::{Draft, errors, questions, results};
use crate::digest::digest;

/// Our key in `inputRequests`.
pub(super) const QUESTION_KEY: &str = "mcpkeep-question";
const STATE: &str = "requestState";
const RESPONSES: &str = "inputResponses";

pub(super) enum Round {
    First,
    /// The request is to be sent, and the host has been asked enough about signing in.
    Later,
    Parked {
        id: String,
        answer: Option<Json>,
    },
    ParkedElsewhere {
        id: String,
        answer: Option<Json>,
    },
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
    Relayed {
        server: String,
        state: Json,
    },
    Parked {
        holder: String,
        id: String,
    },
    /// The call did not run, and the host was shown a sign-in link.
    SignIn,
    /// The call did not run, and the host was shown the URLs that the server demands a visit to.
    Visits,
}

impl Call<'_> {
    /// Says what the request continues, and leaves in its parameters only what a server should see.
    pub(super) fn take_round(&mut self) -> Result<Round, RpcError> {
        if self.request.session.is_some() {
            return Ok(Round::First);
        }
        let mut responses = self.params.object(RESPONSES).unwrap_or_default();
        let Some(sealed) = self.params.remove(STATE).filter(|state| !state.is_null()) else {
            if responses.get(QUESTION_KEY).is_some() {
                // Taken for a first request, it would run a parked call a second time.
                let message = "this answer needs the `requestState` that came with its question";
                return Err(errors::invalid_params(message));
            }
            return Ok(if responses.is_empty() {
                Round::First
            } else {
                Round::Later
            });
        };
        let Sealed { expires_at, state } = self.unseal(&sealed).ok_or_else(|| {
            errors::invalid_params("this `requestState` was not issued for this request")
        })?;
        if self.request.route.manager().now().as_millisecond() >= expires_at {
            return match state {
                State::Parked { .. } => Ok(Round::Over(outcome_unknown())),
                _ => Err(errors::invalid_params("this `requestState` has expired")),
            };
        }
        if !matches!(state, State::Relayed { .. }) {
            self.params.remove(RESPONSES);
        }
        Ok(match state {
            State::Relayed { server, state } => {
                self.params.set(STATE, state);
                self.continues_with = Some(server);
                Round::Later
            }
            State::Parked { holder, id } => {
                let answer = responses.remove(QUESTION_KEY).filter(Json::is_object);
                match holder == self.request.route.service.parked.holder {
                    true => Round::Parked { id, answer },
                    false => Round::ParkedElsewhere { id, answer },
                }
            }
            State::Visits if responses.iter().any(|(_, answer)| is_refusal(answer)) => {
                let message = "the server needs a page to be visited first, and the user declined";
                Round::Over(Error::new(Code::InputRequired, message))
            }
            State::SignIn | State::Visits => Round::Later,
        })
    }

    pub(super) fn seal_servers_state(&self, result: &mut Draft, server: &str) {
        if let Some(state) = result.get(STATE).filter(|state| !state.is_null()).cloned() {
            let server = server.to_owned();
            result.set(STATE, self.seal(State::Relayed { server, state }));
        }
    }

    pub(super) fn reserve_parking(&self) -> Option<Place> {
        let route = &self.request.route;
        let place = route.service.parked.reserve(route.agent.tenant_name());
        place.filter(|_| !route.service.closing.is_cancelled())
    }

    pub(super) fn park(&self, place: Place, parked: Parked) -> Draft {
        let route = &self.request.route;
        let id = route.manager().random_id();
        let requests = Object::new().with(QUESTION_KEY, parked.input_request());
        let holding = Holding {
            route: route.clone(),
            id: id.clone(),
            method: self.method.to_owned(),
            params: self.params.clone(),
            tool: parked.tool(),
        };
        let calls = &route.service.parked;
        calls.put(id.clone(), place, parked, holding.wait());
        let holder = calls.holder.clone();
        results::input_required(requests, self.seal(State::Parked { holder, id }))
    }

    pub(super) fn ask_to_sign_in(&self, visit: Object) -> Draft {
        let request = questions::input_request(questions::ELICIT, visit);
        let requests = Object::new().with(QUESTION_KEY, request);
        results::input_required(requests, self.seal(State::SignIn))
    }

    pub(super) fn ask_for_visits(&self, requests: Object) -> Draft {
        results::input_required(requests, self.seal(State::Visits))
    }

    fn seal(&self, state: State) -> Json {
        let endpoint = &self.request.route.service.endpoint;
        let life = i64::try_from(endpoint.input_wait.as_millis()).unwrap_or(i64::MAX);
        let expires_at = endpoint.manager.now().as_millisecond().saturating_add(life);
        let plain = Json::of(&Sealed { expires_at, state }).into_bytes();
        Json::of(&endpoint.manager.seal(&self.purpose(), &plain))
    }

    fn unseal(&self, sealed: &Json) -> Option<Sealed> {
        let manager = self.request.route.manager();
        serde_json::from_slice(&manager.unseal(&self.purpose(), &sealed.string()?)?).ok()
    }

    fn purpose(&self) -> String {
        let name = mirror::name_field(self.method).and_then(|field| self.params.string(field));
        let arguments = canonical(self.params.get("arguments"));
        let request = [self.method, name.as_deref().unwrap_or_default(), &arguments];
        let binding = digest(self.request.route.names().into_iter().chain(request));
        format!("request-state {binding:032x}")
    }
}

fn is_refusal(answer: &Json) -> bool {
    !matches!(
        questions::answer_to_visit(answer),
        Some(ElicitationAnswer::Accept(_))
    )
}

/// A host may write the same arguments in another order when it retries.
fn canonical(arguments: Option<&Json>) -> String {
    /// A tree can take thirty times the memory of its text.
    const MAX_REORDERED: usize = 1 << 20;
    let Some(arguments) = arguments.filter(|arguments| !arguments.is_null()) else {
        return Json::EMPTY_OBJECT.to_string();
    };
    if arguments.as_str().len() > MAX_REORDERED {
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
