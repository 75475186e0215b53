//! What we say to a model. Whatever a server had a hand in is bounded and quoted as a JSON string,
//! so that it cannot pose as an instruction of ours.

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{
    Class, Code, Error, Link, ServerName, State, Status, exposed_prefix, is_loopback,
};
use mcpkeep_wire::{Json, Object};
use serde_json::{Value, json};
use url::Url;

use crate::log::needs_token;
use crate::{Agent, ToolResult, advice};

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

fn quoted(text: &str) -> String {
    Value::from(excerpt(text, 2000)).to_string()
}

pub(super) fn plain(text: &str) -> ToolResult {
    ToolResult::new(json!({"content": [{"type": "text", "text": text}]}).into())
}

/// A status as the model gets it.
pub(super) fn bounded(mut status: Status) -> Status {
    status.withheld.truncate(MAX_WITHHELD_NAMED);
    status
}

/// A result whose `outcome` a program can read, beside the text for the model.
fn with_outcome(outcome: &str, text: &str, status: Option<&Status>) -> ToolResult {
    let data = status.map_or_else(|| json!({}), |status| json!(bounded(status.clone())));
    with_data(outcome, text, data)
}

fn with_data(outcome: &str, text: &str, mut data: Value) -> ToolResult {
    (data["outcome"], data["message"]) = (outcome.into(), text.into());
    let is_error = matches!(outcome, "failed" | "variable_unset");
    ToolResult::new(json!({"content": [{"type": "text", "text": text}], "structuredContent": data, "isError": is_error}).into())
}

/// Where a server stands after an attempt, and what to do next.
pub(super) fn outcome(agent: &Agent, status: &Status) -> ToolResult {
    standing(agent, status, "try again")
}

pub(super) fn enabling(agent: &Agent, status: &Status) -> ToolResult {
    standing(agent, status, "call mcp_enable_server again")
}

fn standing(agent: &Agent, status: &Status, again: &str) -> ToolResult {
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
            return sign_in_needed(agent, status, link, again);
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
    with_outcome(outcome, &text, Some(status))
}

/// The link is given apart from the status, which has none if the server lists its tools to anyone.
pub(super) fn sign_in_needed(
    agent: &Agent,
    status: &Status,
    link: &Link,
    again: &str,
) -> ToolResult {
    let text = format!("{} needs the user to sign in.", status.name);
    with_link("sign_in_needed", &text, agent, status, link, again)
}

/// For a server that stays, whatever the person said.
pub(super) fn declined_for_now(agent: &Agent, status: &Status, link: &Link) -> ToolResult {
    let text = format!(
        "The user declined to sign in to {}. The rest applies only if they change their mind.",
        status.name
    );
    with_link("declined", &text, agent, status, link, "try again")
}

fn with_link(
    outcome: &str,
    lead: &str,
    agent: &Agent,
    status: &Status,
    link: &Link,
    again: &str,
) -> ToolResult {
    let login = advice::command("login", &agent.roster().key(&status.name));
    let text = format!("{lead} {}", sign_in(link.url(), &login, again));
    let mut data = json!(bounded(status.clone()));
    data["auth_url"] = link.url().into();
    data["auth_url_expires_at"] = link.expires_at().map(|end| format!("{end:.0}")).into();
    with_data(outcome, &text, data)
}

pub(super) fn variable_unset(name: &ServerName, cause: &Error) -> ToolResult {
    let text = format!(
        "{name} is not enabled, because {cause}. Ask the user to set it where mcpkeep runs, and to \
         start that again."
    );
    with_outcome("variable_unset", &text, None)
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

pub(super) fn not_in_catalog(error: &Error) -> ToolResult {
    let text = format!("{} mcp_search_servers gives the ids.", facts(error));
    failure(&text, error)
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

/// `login` is the command that reaches this server.
pub(crate) fn sign_in(url: &str, login: &str, afterwards: &str) -> String {
    let mut text =
        format!("Show them this link, and {afterwards} once they have signed in:\n\n{url}");
    let redirect = Url::parse(url).ok().and_then(|url| {
        let (_, redirect) = url.query_pairs().find(|(name, _)| name == "redirect_uri")?;
        Url::parse(&redirect).ok()
    });
    if redirect.is_some_and(|redirect| is_loopback(&redirect)) {
        text += &format!(
            "\n\nIf their browser is on another machine, its last page will not load. They then copy that \
             page's address, and run `{login} --callback 'ADDRESS'` here."
        );
    }
    text
}

fn explain(error: &Error) -> String {
    let next = match (error.code(), error.class()) {
        (Code::OutcomeUnknown, _) if error.hint().is_some() => return facts(error),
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

fn facts(error: &Error) -> String {
    let hint = error
        .hint()
        .map(|hint| format!(" Hint: {}.", quoted(hint)))
        .unwrap_or_default();
    format!("Error {}: {}.{hint}", error.code(), quoted(error.message()))
}

/// The command in our own advice, which knows the tenant and agent. The message would not do: a
/// server has a hand in it.
fn login_command(error: &Error) -> &str {
    let advised = error
        .hint()
        .and_then(|hint| hint.strip_prefix("run `")?.strip_suffix('`'));
    advised
        .filter(|command| command.starts_with("mcpkeep login "))
        .unwrap_or("mcpkeep login NAME")
}

fn failure(text: &str, error: &Error) -> ToolResult {
    // Not `structuredContent`, which a host would check against the tool's output schema.
    let result = json!({"content": [{"type": "text", "text": text}], "isError": true, "_meta": {"mcpkeep/error": error}});
    ToolResult::new(result.into())
}

impl ToolResult {
    /// An error result that tells a model what happened and what to do, with any sign-in link.
    pub fn for_error(error: &Error) -> Self {
        let text = match error.auth_url() {
            Some(url) => {
                let (code, reason) = (error.code(), quoted(error.message()));
                format!(
                    "The user needs to sign in ({code}: {reason}). {}",
                    sign_in(url, login_command(error), "repeat the call")
                )
            }
            None => explain(error),
        };
        failure(&text, error)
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
