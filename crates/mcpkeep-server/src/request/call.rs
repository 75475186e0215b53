//! A request that one server answers: finding that server, and its own name for what is asked.

use mcpkeep::protocol::{Dispatch, Object, RpcError};
use mcpkeep::{Json, ListKind, Result};

use super::rounds::Round;
use super::{Reply, Request, required};
use crate::bridge::{COMPLETE, Draft, PROMPTS_GET, RESOURCES_READ, TOOLS_CALL, errors};
use crate::resources::Location;
use crate::telemetry::{CallWatch, Ending};

/// The outer error is ours, and the inner one is the server's or the host's.
pub(super) type Outcome = Result<Reply>;

pub(super) struct Call<'a> {
    pub request: &'a Request,
    pub method: &'a str,
    /// Under the host's names.
    pub params: Object,
    /// The server that the `requestState` in `params` came from.
    pub continues_with: Option<String>,
    /// For a tool call.
    pub watch: Option<CallWatch<'a>>,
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
        // We do not offer tasks, so the protocol has us run the request as usual.
        params.remove("task");
        let Request { route, origin, .. } = request;
        let telemetry = &route.service.endpoint.telemetry;
        let watch =
            (method == TOOLS_CALL).then(|| telemetry.watch(&route.agent, origin, &mut params));
        Self {
            request,
            method,
            params,
            continues_with: None,
            watch,
        }
    }

    pub async fn run(mut self) -> Reply {
        let outcome = self.run_round().await;
        if let Some(watch) = self.watch.take() {
            watch.end(match &outcome {
                Ok(Ok(Ok(result))) => Ending::of_result(result),
                Ok(Ok(Err(error))) => Ending::of_rpc_error(error),
                Ok(Err(error)) => Ending::of_error(error),
                Err(_) => Ending::invalid(),
            });
        }
        outcome?.unwrap_or_else(|error| errors::of_call(self.method, error))
    }

    /// Fails if the request is malformed.
    async fn run_round(&mut self) -> Result<Outcome, RpcError> {
        let name = self.name()?;
        Ok(match self.take_round()? {
            Round::First => match self.send(&name).await {
                Err(error) if error.auth_url().is_some() => {
                    Box::pin(self.offer_sign_in(&name, error)).await
                }
                outcome => outcome,
            },
            Round::Later => Box::pin(self.send(&name)).await,
            Round::Parked { id, answer } => Box::pin(self.resume(&id, answer)).await,
            Round::ParkedElsewhere { id, answer } => Box::pin(self.forward(&id, answer)).await,
            Round::Over(error) => Err(error),
        })
    }

    /// The tool, prompt or resource, as the host calls it.
    fn name(&self) -> Result<String, RpcError> {
        let arguments = self.params.get("arguments");
        if arguments.is_some_and(|arguments| !arguments.is_object() && !arguments.is_null()) {
            return Err(errors::invalid_params("`arguments` must be an object"));
        }
        match self.method {
            COMPLETE => {
                let reference = self.params.object("ref").unwrap_or_default();
                required(
                    &reference,
                    if self.is_about_prompt() {
                        "name"
                    } else {
                        "uri"
                    },
                )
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
                Dispatch::Done(result) => return Ok(Draft::open(result.json().clone())),
                Dispatch::SignIn(prompt) => return Ok(Box::pin(self.show(prompt)).await),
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
            let (server, prompt) = Box::pin(route.agent.resolve(ListKind::Prompts, name)).await?;
            self.rename(&mut params, "name", &prompt);
            server
        } else {
            let location = match Box::pin(route.locate(name)).await? {
                Ok(location) => resource.insert(location),
                Err(error) => return Ok(Err(error)),
            };
            self.rename(&mut params, "uri", &location.uri);
            location.server.to_string()
        };
        let name = params.get("name").cloned();
        self.relay(
            Target {
                server,
                name,
                resource,
            },
            params,
        )
        .await
    }

    fn rename(&self, params: &mut Object, member: &str, own_name: &str) {
        match params.object("ref").filter(|_| self.method == COMPLETE) {
            Some(reference) => params.set("ref", reference.with(member, Json::of(own_name)).into()),
            None => params.set(member, Json::of(own_name)),
        }
    }

    async fn relay(&self, target: Target, params: Object) -> Outcome {
        if self
            .continues_with
            .as_ref()
            .is_some_and(|server| *server != target.server)
        {
            let message = "this `requestState` came from a server that no longer has the request";
            return Ok(Err(errors::invalid_params(message)));
        }
        let Request { route, caller, .. } = self.request;
        let relay = route
            .agent
            .relay(&target.server, self.method, params, caller);
        self.follow(relay.await?, target).await
    }
}
