//! Calling tools, and relaying any other request.

use std::sync::LazyLock;

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result, ServerName, parse_http_url, server_of_exposed};
use mcpkeep_wire::{Capabilities, Json, ListKind, Object, RpcError, Step};
use serde::Serialize;
use serde_json::Value;

use super::Agent;
use crate::advice::{self, advise};
use crate::offer::{Entry, Offer};
use crate::relay::{Caller, Relay, TOOLS_CALL};
use crate::search::is_typo;

/// The embedding program, whose questions all go to its one handler.
static PROGRAM: LazyLock<Caller> = LazyLock::new(|| Caller::new(Capabilities::none()));

const MAX_VISITS_SHOWN: usize = 5;
const MAX_VISIT_URL: usize = 4096;

/// A tool's MCP result, exactly as the server sent it.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct ToolResult {
    json: Json,
    #[serde(skip)]
    content: Option<Json>,
}

impl ToolResult {
    pub(crate) fn new(json: Json) -> Self {
        let content = member(&json, "content");
        Self { json, content }
    }

    /// The whole result.
    pub fn json(&self) -> &Json {
        &self.json
    }

    /// Whether the tool ran and reported a failure.
    pub fn is_error(&self) -> bool {
        member(&self.json, "isError").is_some_and(|flag| flag.as_str() == "true")
    }

    /// Its content blocks.
    pub fn content(&self) -> impl Iterator<Item = Json> + '_ {
        self.content.iter().filter_map(Json::elements).flatten()
    }

    /// Its text blocks, a line apart.
    pub fn text(&self) -> String {
        let text = |block: Json| Object::parse(&block).ok()?.string("text");
        let texts = self.content().filter_map(text);
        let joined = texts.reduce(|all, next| all + "\n" + &next);
        joined.unwrap_or_default()
    }
}

fn member(object: &Json, name: &str) -> Option<Json> {
    Object::parse(object).ok()?.remove(name)
}

impl Agent {
    /// Calls a tool by its exposed name, connecting its server first if need be.
    ///
    /// A call that may have reached the server is never sent again: that is
    /// [`Code::OutcomeUnknown`]. If a sign-in is needed, the error has a live link. Dropping the
    /// future cancels the call.
    pub async fn call(&self, tool: &str, arguments: impl Into<Json>) -> Result<ToolResult> {
        let arguments = arguments.into();
        let (server, tool) = self.resolve(ListKind::Tools, tool).await?;
        self.call_tool(&server, &tool, arguments).await
    }

    /// As [`Agent::call`], by the server's name and its own name for the tool.
    pub async fn call_tool(
        &self,
        server: &str,
        tool: &str,
        arguments: impl Into<Json>,
    ) -> Result<ToolResult> {
        self.call_tool_with_meta(server, tool, arguments, None)
            .await
    }

    /// As [`Agent::call_tool`], with members for the request's `_meta`, such as a `traceparent`.
    pub async fn call_tool_with_meta(
        &self,
        server: &str,
        tool: &str,
        arguments: impl Into<Json>,
        meta: Option<Object>,
    ) -> Result<ToolResult> {
        let arguments = arguments.into();
        if Object::parse(&arguments).is_err() {
            return Err(Error::new(
                Code::InvalidArguments,
                "a tool's arguments must be a JSON object",
            )
            .with_hint(r#"write them like {"name": "value"}"#));
        }
        let mut params = Object::new();
        params.set("name", Value::from(tool).into());
        params.set("arguments", arguments);
        if let Some(meta) = meta {
            params.set("_meta", meta.into());
        }
        let supervisor = self.roster.get(server).await?;
        let mut relay = Relay::new(supervisor.clone(), TOOLS_CALL, params, &PROGRAM);
        loop {
            let Step::Reply(reply) = relay.next().await? else {
                continue;
            };
            return reply
                .map(ToolResult::new)
                .map_err(|error| advise(refusal(&supervisor.name, &error), &supervisor.key));
        }
    }

    /// Sends any MCP request to a server, under the server's own names. Tool policy applies.
    pub async fn relay(
        &self,
        server: &str,
        method: &str,
        params: Object,
        caller: &Caller,
    ) -> Result<Relay> {
        Ok(Relay::new(
            self.roster.get(server).await?,
            method,
            params,
            caller,
        ))
    }

    /// The server that an exposed tool or prompt belongs to, and that server's own name for it.
    ///
    /// A name that is not remembered connects the server. If that fails, its reason is the error.
    pub async fn resolve(&self, kind: ListKind, exposed: &str) -> Result<(String, String)> {
        let supervisor = match self
            .roster
            .get(server_of_exposed(exposed).unwrap_or_default())
            .await
        {
            Err(error) if matches!(error.code(), Code::UnknownServer | Code::InvalidName) => {
                return Err(Box::pin(self.unknown_exposed(kind, exposed)).await);
            }
            found => found?,
        };
        let find = |offer: &Offer| {
            offer
                .find_exposed(kind, exposed)
                .map(|entry| entry.original_name().to_owned())
        };
        let mut name = find(&supervisor.offer());
        if name.is_none() {
            // A denied tool is in no offer, and the relay is where it is refused.
            let plain = exposed
                .split_once('_')
                .map(|(_, name)| name)
                .unwrap_or_default();
            if kind == ListKind::Tools && supervisor.is_denied(plain) {
                return Ok((supervisor.name.to_string(), plain.to_owned()));
            }
            let was_connected = supervisor.live_now().is_some();
            let live = supervisor.live().await?;
            if was_connected {
                supervisor.relist_for_call(&live, kind).await?;
            }
            name = find(&supervisor.offer());
        }
        match name {
            Some(name) => Ok((supervisor.name.to_string(), name)),
            None => Err(Box::pin(self.unknown_exposed(kind, exposed)).await),
        }
    }

    pub(crate) async fn unknown_exposed(&self, kind: ListKind, exposed: &str) -> Error {
        let offers = self.offers().await.unwrap_or_default();
        let typed = server_of_exposed(exposed).map(str::to_lowercase);
        let is_attached = |offer: &Offer| typed.as_deref() == Some(offer.server().as_str());
        let names_a_server = offers.iter().any(|offer| is_attached(offer));
        // A model follows a suggestion, so one from another server would send a call that was meant
        // for a detached server there.
        let may_be_meant = |offer: &Offer, entry: &Entry| match &typed {
            Some(_) if names_a_server => is_attached(offer),
            Some(typed) => {
                is_typo(offer.server().as_str(), typed) || entry.original_name() == exposed
            }
            None => true,
        };
        let known = offers.iter().flat_map(|offer| {
            let entries = offer.entries(kind).iter();
            entries.filter(move |entry| entry.item().is_for_model && may_be_meant(offer, entry))
        });
        let otherwise = match names_a_server {
            true => "list them again: they may have changed",
            false => "no server with that prefix is attached now: list them again",
        };
        let message = if kind == ListKind::Tools {
            "there is no tool named"
        } else {
            "there is no prompt named"
        };
        advice::unknown(
            Code::UnknownTool,
            message,
            exposed,
            known.map(Entry::name),
            otherwise.to_owned(),
        )
    }
}

/// A server's JSON-RPC error, with any page that it wants a person to open first.
fn refusal(server: &ServerName, error: &RpcError) -> Error {
    let words = excerpt(&error.message, 2000);
    let visits = required_visits(error);
    if !visits.is_empty() {
        let message = format!(
            "{server} wants a page opened first: {words}\n{}",
            visits.join("\n")
        );
        return Error::new(Code::InputRequired, message)
            .with_hint("open it if you trust the address, and then repeat the call");
    }
    let message = format!("{server} answered with error {}: {words}", error.code);
    let refusal = Error::new(Code::Rpc, message);
    match error.code {
        RpcError::MISSING_CAPABILITY => {
            refusal.with_hint("this tool asks questions: call it from a host that can answer them")
        }
        _ => refusal,
    }
}

/// The web addresses in error -32042, each after what it is for.
fn required_visits(error: &RpcError) -> Vec<String> {
    let data = error.data.as_ref();
    let data = data.filter(|_| error.code == RpcError::URL_ELICITATION_REQUIRED);
    let data = data
        .and_then(|data| Object::parse(data).ok())
        .unwrap_or_default();
    let describe = |visit: Json| {
        let visit = Object::parse(&visit).ok()?;
        let url = parse_http_url(&visit.string("url")?).ok()?;
        let purpose = excerpt(&visit.string("message").unwrap_or_default(), 300);
        (url.as_str().len() <= MAX_VISIT_URL)
            .then(|| format!("{purpose} {url}").trim_start().to_owned())
    };
    let visits = data.get("elicitations").and_then(Json::elements);
    let visits = visits.into_iter().flatten().filter_map(describe);
    visits.take(MAX_VISITS_SHOWN).collect()
}
