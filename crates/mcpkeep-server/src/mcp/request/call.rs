//! A request that is relayed: finding its server, and that server's own name for the tool, prompt
//! or resource.

use mcpkeep::protocol::{Dispatch, Ending, Object, Revision, RpcError};
use mcpkeep::{Code, Error, Json, ListKind, Result};

use super::rounds::{self, Round};
use super::{Reply, Request, forwarding, relay, required, sign_in, tasks};
use crate::compat::{
    COMPLETE, EditableResult, PROMPTS_GET, RESOURCES_READ, TOOLS_CALL, elicitation, errors,
};
use crate::mcp::resources::{self, Location};
use crate::telemetry::CallRecorder;

/// The outer error is mcpkeep's own. The inner one is a JSON-RPC error to pass on as it is.
pub(super) type Outcome = Result<Reply>;

pub(super) struct Call<'a> {
    pub request: &'a Request,
    pub method: &'a str,
    /// With the names that the host used.
    pub params: Object,
    /// The server that the `requestState` in `params` came from.
    pub continues_with: Option<String>,
    /// For a tool call.
    pub recorder: Option<CallRecorder<'a>>,
}

/// Where a call went.
pub(super) struct Target {
    pub server: String,
    /// The server's own name for the tool or prompt.
    pub name: Option<Json>,
    /// For a read.
    pub resource: Option<Location>,
}

impl<'a> Call<'a> {
    pub fn new(request: &'a Request, method: &'a str, mut params: Object) -> Self {
        // Only this revision asks for a task. In any other, the request runs as usual.
        if request.revision != Revision::V2025_11_25
            && matches!(method, TOOLS_CALL | PROMPTS_GET | RESOURCES_READ)
        {
            params.remove("task");
        }
        let Request { route, origin, .. } = request;
        let telemetry = &route.service.config.telemetry;
        let recorder = (method == TOOLS_CALL)
            .then(|| CallRecorder::start(telemetry, &route.agent, origin, &mut params));
        Self {
            request,
            method,
            params,
            continues_with: None,
            recorder,
        }
    }

    pub async fn run(&mut self) -> Reply {
        let outcome = self.run_round().await;
        if let Some(mut recorder) = self.recorder.take() {
            match &outcome {
                Ok(Ok(Ok(result))) => recorder.end(Ending::Result(result)),
                Ok(Ok(Err(error))) => recorder.end(Ending::RpcError(error)),
                Ok(Err(error)) => recorder.end(Ending::Error(error)),
                Err(malformed) => {
                    let error = Error::new(Code::InvalidInput, &malformed.message);
                    recorder.end(Ending::Error(&error));
                }
            }
        }
        let outcome = outcome?.map_err(|error| self.request.route.word_hint(error));
        outcome.unwrap_or_else(|error| match self.params.get("task") {
            // The host expects a task, and would reject a tool result unread.
            Some(task) if task.is_object() => Err(errors::ours(error)),
            _ => errors::of_call(self.method, error),
        })
    }

    /// Fails if the request is malformed.
    async fn run_round(&mut self) -> Result<Outcome, RpcError> {
        let name = self.name()?;
        Ok(match rounds::take_round(self)? {
            Round::First => match self.send(&name).await {
                Err(error) if error.auth_url().is_some() => {
                    Box::pin(sign_in::offer_sign_in(self, &name, error)).await
                }
                outcome => outcome,
            },
            Round::Later => Box::pin(self.send(&name)).await,
            Round::Suspended(id, answer) => Box::pin(relay::resume(self, &id, answer)).await,
            Round::SuspendedElsewhere(id, answer) => {
                Box::pin(forwarding::forward(self, &id, answer)).await
            }
            Round::Over(error) => Err(error),
        })
    }

    /// The tool, prompt or resource, as the host calls it. An extension's request has none.
    fn name(&self) -> Result<String, RpcError> {
        if !matches!(
            self.method,
            TOOLS_CALL | PROMPTS_GET | RESOURCES_READ | COMPLETE
        ) {
            return Ok(String::new());
        }
        let arguments = self.params.get("arguments");
        if arguments.is_some_and(|arguments| !arguments.is_object() && !arguments.is_null()) {
            return Err(errors::invalid_params("`arguments` must be an object"));
        }
        match self.method {
            COMPLETE => {
                let reference = self.params.object("ref").unwrap_or_default();
                let member = if self.is_about_prompt() {
                    "name"
                } else {
                    "uri"
                };
                required(&reference, member)
            }
            RESOURCES_READ => required(&self.params, "uri"),
            _ => required(&self.params, "name"),
        }
    }

    fn is_about_prompt(&self) -> bool {
        let kind = || self.params.object("ref")?.string("type");
        self.method == PROMPTS_GET
            || self.method == COMPLETE && kind().as_deref() == Some("ref/prompt")
    }

    pub async fn send(&self, name: &str) -> Outcome {
        let route = &self.request.route;
        let mut params = self.params.clone();
        let mut resource = None;
        let server = if let Some(only) = &route.only {
            only.to_string()
        } else if self.method == TOOLS_CALL {
            let arguments = params.get("arguments").filter(|given| !given.is_null());
            match route.toolset().dispatch(name, arguments).await? {
                Dispatch::Done(result) => return Ok(EditableResult::open(result.json().clone())),
                Dispatch::SignIn(prompt) => return Ok(Box::pin(sign_in::show(self, prompt)).await),
                Dispatch::Server {
                    server,
                    tool,
                    arguments,
                    ..
                } => {
                    params.set("name", Json::of(&tool));
                    match arguments {
                        Some(arguments) => params.set("arguments", arguments),
                        None => drop(params.remove("arguments")),
                    }
                    server
                }
                _ => return Ok(Err(errors::method_not_found(name))),
            }
        } else if self.is_about_prompt() {
            let (server, prompt) =
                Box::pin(route.agent.gateway().resolve(ListKind::Prompts, name)).await?;
            self.rename(&mut params, "name", &prompt);
            server
        } else {
            let location = match Box::pin(resources::locate(route, name)).await? {
                Ok(location) => resource.insert(location),
                Err(error) => return Ok(Err(error)),
            };
            self.rename(&mut params, "uri", &location.uri);
            location.server.to_string()
        };
        let name = params.get("name").cloned();
        if (self.continues_with.as_ref()).is_some_and(|before| *before != server) {
            let message = "this `requestState` came from a server that no longer has the request";
            return Ok(Err(errors::invalid_params(message)));
        }
        tasks::resolve_related(route, &server, &mut params);
        let relaying =
            route
                .agent
                .gateway()
                .relay(&server, self.method, params, &self.request.caller);
        let relay = relaying.await?;
        relay::follow(
            self,
            relay,
            Target {
                server,
                name,
                resource,
            },
        )
        .await
    }

    fn rename(&self, params: &mut Object, member: &str, own_name: &str) {
        match params.object("ref").filter(|_| self.method == COMPLETE) {
            Some(reference) => params.set("ref", reference.with(member, Json::of(own_name)).into()),
            None => params.set(member, Json::of(own_name)),
        }
    }

    /// Whether the host can be asked to open a URL. It is never asked while a person types.
    pub(super) fn can_elicit_url(&self) -> bool {
        let capabilities = &self.request.caller.capabilities;
        self.method != COMPLETE
            && capabilities.can_answer(elicitation::ELICIT, &elicitation::url_params("", ""))
    }
}
