//! What our tools say to a model. Text that a server may have written is shortened and quoted as a
//! JSON string, so that it cannot pass for an instruction of ours.

use mcpkeep_core::hint::Worded;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Class, Code, Error, Link, State, Status, exposed_prefix};
use mcpkeep_wire::{Json, Object};
use serde_json::{Value, json};

use crate::agents::model_text::{ModelReader, sign_in_link};
use crate::auth::needs_token;
use crate::call::ToolResult;

pub(super) const TRY_AGAIN: &str = "try again";
/// A server can list any number of malformed tools.
const MAX_WITHHELD_NAMED: usize = 10;
const MAX_UNSEARCHED_NAMED: usize = 20;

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

pub(super) fn quoted(text: &str) -> String {
    Value::from(excerpt(text, 2000)).to_string()
}

#[cfg(feature = "catalog")]
pub(super) fn plain(text: &str) -> ToolResult {
    ToolResult::new(json!({"content": [{"type": "text", "text": text}]}).into())
}

/// Data, both as it is and as text, for hosts that read only text.
pub(super) fn data(data: &Json) -> ToolResult {
    let content = json!([{"type": "text", "text": data.as_str()}]).into();
    ToolResult::new(
        Object::new()
            .with("content", content)
            .with("structuredContent", data.clone())
            .to_json(),
    )
}

/// A status as the model gets it.
pub(super) fn status(status: &Status) -> Value {
    let mut status = status.clone().worded(&ModelReader);
    status.withheld.truncate(MAX_WITHHELD_NAMED);
    json!(status)
}

/// A result with an `outcome` for programs, beside the text for the model and any other `data`.
pub(super) fn with_outcome(outcome: &str, text: &str, data: Option<Value>) -> ToolResult {
    let mut data = data.unwrap_or_default();
    (data["outcome"], data["message"]) = (outcome.into(), text.into());
    let is_error = matches!(outcome, "failed" | "variable_unset");
    ToolResult::new(json!({"content": [{"type": "text", "text": text}], "structuredContent": data, "isError": is_error}).into())
}

/// Where a server stands after an attempt. `again` says how the model repeats its request.
pub(super) fn outcome(status: &Status, again: &str) -> ToolResult {
    let name = &status.name;
    let (outcome, text) = match &status.state {
        State::Ready { .. } => {
            let (count, prefix) = (status.tool_count, exposed_prefix(name));
            let tools = match count {
                1 => "tool whose name starts",
                _ => "tools whose names start",
            };
            let text =
                format!("{name} is connected, with {count} {tools} with `{prefix}`. Carry on.");
            ("connected", text)
        }
        State::NeedsAuth {
            link: Some(link), ..
        } => {
            return sign_in_needed(status, link, again);
        }
        State::NeedsAuth { error, .. } if needs_token(error.code()) => {
            let facts = facts(error);
            let text = format!(
                "{name} needs a token or a client from the user, so there is no link. {facts} Tell them, \
                 and {again} afterwards."
            );
            ("sign_in_needed", text)
        }
        State::NeedsAuth { error, .. } => {
            let facts = facts(error);
            let text = format!(
                "{name} needs the user to sign in, and there is no live link. {facts} For a new one, \
                 {again} when they are ready."
            );
            ("sign_in_needed", text)
        }
        state => match state.error() {
            Some(error) => (
                "failed",
                format!("{name} is not connected ({state}). {}", explain(error)),
            ),
            None => (
                "pending",
                format!("{name} is {state}. Wait a moment, and {again}."),
            ),
        },
    };
    with_outcome(outcome, &text, Some(self::status(status)))
}

/// The link is given separately, since the status has none if the server lists its tools to anyone.
pub(super) fn sign_in_needed(status: &Status, link: &Link, again: &str) -> ToolResult {
    let lead = format!("{} needs the user to sign in.", status.name);
    with_link("sign_in_needed", &lead, status, link, again)
}

/// For a server that stays although the person declined.
pub(super) fn declined_for_now(status: &Status, link: &Link) -> ToolResult {
    let name = &status.name;
    let lead = format!(
        "The user declined to sign in to {name}. The rest applies only if they change their mind."
    );
    with_link("declined", &lead, status, link, TRY_AGAIN)
}

fn with_link(outcome: &str, lead: &str, status: &Status, link: &Link, again: &str) -> ToolResult {
    let mut data = self::status(status);
    data["auth_url"] = link.url().into();
    data["auth_url_expires_at"] = link.expires_at().map(|end| format!("{end:.0}")).into();
    with_outcome(
        outcome,
        &format!("{lead} {}", sign_in_link(link.url(), again)),
        Some(data),
    )
}

/// What a search cannot show: a server that has never connected has no tools to find.
pub(super) fn unsearched(statuses: &[Status]) -> Option<String> {
    let is_unlisted = |status: &&Status| {
        status.tool_count == 0 && !status.state.is_ready() && status.state != State::Disabled
    };
    let unlisted = statuses.iter().filter(is_unlisted);
    let named = unlisted.map(|status| format!("{} ({})", status.name, status.state));
    let named: Vec<_> = named.take(MAX_UNSEARCHED_NAMED).collect();
    (!named.is_empty()).then(|| {
        format!(
            "These servers are not connected, so their tools were not searched: {}. If you need one, \
             mcp_force_reconnect connects it or gives a sign-in link.",
            named.join(", ")
        )
    })
}

fn explain(error: &Error) -> String {
    let next = match (error.code(), error.class()) {
        (Code::OutcomeUnknown, _) if error.hint().is_some() => return facts(error),
        (Code::ApprovalNeeded, _) => "Only the user may decide this: tell them, and wait.",
        (Code::ApprovalDenied, _) => return facts(error),
        (Code::OutcomeUnknown, _) => "Find out whether it took effect before you call it again.",
        (Code::UnknownServer, _) => "mcp_list_servers shows the servers that there are.",
        (Code::ToolDenied, _) => "Only the user can allow it: tell them.",
        (Code::SignInUnsupported, _) => "Trying again will not help: tell the user.",
        (_, Class::Transient) => "This may pass: try again shortly.",
        (_, Class::Input) | (Code::Rpc, _) => "Correct the call.",
        _ => "Trying again will not help: tell the user.",
    };
    format!("{} {next}", facts(error))
}

/// An error's code, message and hint.
pub(super) fn facts(error: &Error) -> String {
    let error = error.clone().worded(&ModelReader);
    let hint = error.hint().map(|hint| format!(" Hint: {}.", quoted(hint)));
    format!(
        "Error {}: {}.{}",
        error.code(),
        quoted(error.message()),
        hint.unwrap_or_default()
    )
}

pub(super) fn failure(text: &str, error: &Error) -> ToolResult {
    let error = error.clone().worded(&ModelReader);
    // Not in `structuredContent`, which a host would check against the tool's output schema.
    let result = json!({"content": [{"type": "text", "text": text}], "isError": true, "_meta": {"mcpkeep/error": error}});
    ToolResult::new(result.into())
}

/// An error result that tells a model what happened and what to do, with any sign-in link.
pub fn error_result(error: &Error) -> ToolResult {
    let Some(url) = error.auth_url() else {
        return failure(&explain(error), error);
    };
    let (code, reason) = (error.code(), quoted(error.message()));
    let next = sign_in_link(url, "repeat the call");
    failure(
        &format!("The user needs to sign in ({code}: {reason}). {next}"),
        error,
    )
}
