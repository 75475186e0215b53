//! Getting a prompt and reading a resource, for a program that is no MCP client.

use std::sync::Arc;

use mcpkeep_core::{Code, Error, Result};
use mcpkeep_wire::{Json, ListKind, Object, Step};
use serde::Serialize;

use super::{PROGRAM, Relay, result};
use crate::supervisor::{Entry, Supervisor, hints};

/// A prompt's MCP result, exactly as the server sent it.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct PromptResult(Json);

impl PromptResult {
    /// The whole result.
    pub fn json(&self) -> &Json {
        &self.0
    }

    /// Its messages, each with a `role` and a `content` block.
    pub fn messages(&self) -> Vec<Json> {
        elements(&self.0, "messages")
    }

    /// The text of its messages, a line apart.
    pub fn text(&self) -> String {
        let text = |it: &Json| Object::parse(it).ok()?.object("content")?.string("text");
        Vec::from_iter(self.messages().iter().filter_map(text)).join("\n")
    }
}

/// The MCP result of reading a resource, exactly as the server sent it.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct ResourceResult(Json);

impl ResourceResult {
    /// The whole result.
    pub fn json(&self) -> &Json {
        &self.0
    }

    /// Its parts, each with a `uri`, and a `text` or a Base64 `blob`.
    pub fn contents(&self) -> Vec<Json> {
        elements(&self.0, "contents")
    }

    /// Its text parts, a line apart.
    pub fn text(&self) -> String {
        let text = |part: &Json| Object::parse(part).ok()?.string("text");
        Vec::from_iter(self.contents().iter().filter_map(text)).join("\n")
    }
}

fn elements(result: &Json, member: &str) -> Vec<Json> {
    let result = Object::parse(result).unwrap_or_default();
    let list = result.get(member).and_then(Json::elements);
    list.into_iter().flatten().collect()
}

/// Gets the prompt that the server names `prompt`.
pub(crate) async fn get_prompt(
    server: Arc<Supervisor>,
    prompt: &str,
    arguments: Json,
) -> Result<PromptResult> {
    if !arguments.is_object() {
        let message = "a prompt's arguments must be a JSON object";
        return Err(Error::new(Code::InvalidArguments, message)
            .with_hint(r#"write them like {"name": "value"}"#));
    }
    let params = Object::new()
        .with("name", Json::of(prompt))
        .with("arguments", arguments);
    let otherwise = "list the server's prompts, and check the name and the arguments";
    let asking = ask(
        server,
        "prompts/get",
        params,
        (ListKind::Prompts, prompt),
        otherwise,
    );
    asking.await.map(PromptResult)
}

pub(crate) async fn read_resource(server: Arc<Supervisor>, uri: &str) -> Result<ResourceResult> {
    let params = Object::new().with("uri", Json::of(uri));
    let otherwise = "list the server's resources and templates, and check the URI";
    let asking = ask(
        server,
        "resources/read",
        params,
        (ListKind::Resources, uri),
        otherwise,
    );
    asking.await.map(ResourceResult)
}

/// The server decides what exists, since it need not list all that it has.
async fn ask(
    server: Arc<Supervisor>,
    method: &str,
    params: Object,
    (kind, name): (ListKind, &str),
    otherwise: &'static str,
) -> Result<Json> {
    let mut relay = Relay::new(server.clone(), method, params, &PROGRAM);
    let mut error = loop {
        match relay.next().await? {
            Step::Reply(Ok(result)) => return Ok(result),
            Step::Reply(Err(error)) => break result::refusal(&server.name, &error),
            _ => {}
        }
    };
    if error.hint().is_none() {
        let listing = server.listing();
        let known = listing.entries(kind).iter().map(Entry::original_name);
        let guess = hints::did_you_mean(name, known).filter(|_| listing.find(kind, name).is_none());
        error = error.with_hint(guess.unwrap_or(otherwise.into()));
    }
    Err(hints::for_server(error, &server.key))
}
