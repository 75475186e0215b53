//! What we say to a model. Whatever a server had a hand in is bounded and quoted as a JSON string,
//! so that it cannot pose as an instruction of ours.

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Class, Code, Error, ServerName, State, Status, exposed_prefix, is_loopback};
use mcpkeep_wire::{Json, Object};
use serde_json::{Value, json};
use url::Url;

use crate::ToolResult;

pub(super) fn instructions(search_only: bool, has_catalog: bool) -> String {
    let always = "These tools come from several MCP servers, and each is named {server}_{tool}. If a result has a \
        sign-in link, show the link to the user, and repeat the call once they have signed in. mcp_list_servers \
        says where each server stands.";
    let search = " The servers' tools are not listed: find them with mcp_search_tools, and call them with mcp_call_tool.";
    let catalog = " If a request needs a service that you have no tools for, look for it with mcp_search_servers, \
        and connect it with mcp_enable_server.";
    [
        always,
        if search_only { search } else { "" },
        if has_catalog { catalog } else { "" },
    ]
    .concat()
}

fn quoted(text: &str) -> String {
    Value::from(excerpt(text, 2000)).to_string()
}

pub(super) fn plain(text: &str) -> ToolResult {
    ToolResult::new(json!({"content": [{"type": "text", "text": text}]}).into())
}

/// A result whose `outcome` a program can read, beside the text for the model.
fn with_outcome(outcome: &str, text: &str, status: Option<&Status>) -> ToolResult {
    let mut data = status.map_or_else(|| json!({}), |status| json!(status));
    (data["outcome"], data["message"]) = (outcome.into(), text.into());
    let is_error = outcome == "failed";
    ToolResult::new(json!({"content": [{"type": "text", "text": text}], "structuredContent": data, "isError": is_error}).into())
}

/// Where a server stands after an attempt, and what to do next.
pub(super) fn outcome(status: &Status) -> ToolResult {
    standing(status, "try again")
}

pub(super) fn enabling(status: &Status) -> ToolResult {
    standing(status, "call mcp_enable_server again")
}

fn standing(status: &Status, again: &str) -> ToolResult {
    let name = &status.name;
    let (outcome, text) = match (&status.state, status.state.error()) {
        (State::Ready { .. }, _) => {
            let (count, prefix) = (status.tool_count, exposed_prefix(name));
            let tools = if count == 1 {
                "tool whose name starts"
            } else {
                "tools whose names start"
            };
            (
                "connected",
                format!("{name} is connected, with {count} {tools} with `{prefix}`. Carry on."),
            )
        }
        (
            State::NeedsAuth {
                link: Some(link), ..
            },
            _,
        ) => (
            "sign_in_needed",
            format!(
                "{name} needs the user to sign in. {}",
                sign_in(link.url(), name.as_str(), again)
            ),
        ),
        (State::NeedsAuth { .. }, Some(error)) => (
            "sign_in_needed",
            format!(
                "{name} needs the user to act, and there is no link. {} Tell them, and {again} afterwards.",
                facts(error)
            ),
        ),
        (_, Some(error)) => (
            "failed",
            format!(
                "{name} is not connected ({}). {}",
                status.state,
                explain(error)
            ),
        ),
        (state, None) => (
            "pending",
            format!("{name} is {state}. Wait a moment, and {again}."),
        ),
    };
    with_outcome(outcome, &text, Some(status))
}

pub(super) fn not_enabled(name: &ServerName, cause: &Error) -> ToolResult {
    // The usual hint names commands for a server that no longer exists.
    let text = format!(
        "{name} could not be connected, and is not enabled. Error {}: {}.",
        cause.code(),
        quoted(cause.message())
    );
    with_outcome("failed", &text, None)
}

pub(super) fn declined(name: &ServerName) -> ToolResult {
    with_outcome(
        "declined",
        &format!(
            "The user declined to sign in to {name}. Nothing is connected. Ask them before you try again."
        ),
        None,
    )
}

pub(super) fn cancelled(name: &ServerName) -> ToolResult {
    let text = format!(
        "The user closed the sign-in to {name}, so it is not connected. Call mcp_enable_server again when they are ready."
    );
    with_outcome("cancelled", &text, None)
}

pub(crate) fn sign_in(url: &str, server: &str, afterwards: &str) -> String {
    let mut text =
        format!("Show them this link, and {afterwards} once they have signed in:\n\n{url}");
    let redirect = Url::parse(url).ok().and_then(|url| {
        let (_, redirect) = url.query_pairs().find(|(name, _)| name == "redirect_uri")?;
        Url::parse(&redirect).ok()
    });
    if redirect.is_some_and(|redirect| is_loopback(&redirect)) {
        text += &format!(
            "\n\nIf their browser is on another machine, its last page will not load. They then copy that \
             page's address, and run `mcpkeep login {server} --callback 'ADDRESS'` here."
        );
    }
    text
}

fn explain(error: &Error) -> String {
    let next = match (error.code(), error.class()) {
        (Code::OutcomeUnknown, _) => "Find out whether it took effect before you call it again.",
        (Code::UnknownServer, _) => "mcp_list_servers shows the servers that there are.",
        (_, Class::Passing) => "This may pass: try again shortly.",
        (_, Class::Input) | (Code::Rpc, _) => "Correct the call.",
        _ => "Trying again will not help: tell the user.",
    };
    format!("{} {next}", facts(error))
}

fn facts(error: &Error) -> String {
    let hint = error
        .hint()
        .map(|hint| format!(" Hint: {}.", quoted(hint)))
        .unwrap_or_default();
    format!("Error {}: {}.{hint}", error.code(), quoted(error.message()))
}

impl ToolResult {
    /// An error result that tells a model what happened and what to do, with any sign-in link.
    pub fn for_error(error: &Error) -> Self {
        let text = match error.auth_url() {
            Some(url) => {
                let (code, reason) = (error.code(), quoted(error.message()));
                // An error that carries a link begins with its server's name.
                let server = error
                    .message()
                    .split_once(':')
                    .map_or("NAME", |(server, _)| server);
                format!(
                    "The user needs to sign in ({code}: {reason}). {}",
                    sign_in(url, server, "repeat the call")
                )
            }
            None => explain(error),
        };
        // Not `structuredContent`, which a host would check against the tool's output schema.
        let result = json!({"content": [{"type": "text", "text": text}], "isError": true, "_meta": {"mcpkeep/error": error}});
        Self::new(result.into())
    }

    /// Data, both as it is and as text, for hosts that read only that.
    pub(super) fn of_data(data: &Json) -> Self {
        let mut result = Object::new();
        result.set(
            "content",
            json!([{"type": "text", "text": data.as_str()}]).into(),
        );
        result.set("structuredContent", data.clone());
        Self::new(result.to_json())
    }
}
