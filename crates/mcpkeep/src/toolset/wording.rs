//! What we say to a model. Whatever a server had a hand in is bounded and quoted as a JSON string,
//! so that it cannot pose as an instruction of ours.

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Class, Code, Error, State, Status, exposed_prefix, is_loopback};
use serde_json::{Value, json};
use url::Url;

use crate::ToolResult;

pub(super) const INSTRUCTIONS: &str = "These tools come from several MCP servers, and each is named \
    {server}_{tool}. If a result has a sign-in link, show the link to the user, and repeat the call once \
    they have signed in. mcp_list_servers says where each server stands.";

pub(crate) fn quoted(text: &str) -> String {
    Value::from(excerpt(text, 2000)).to_string()
}

/// Where a server stands after an attempt, and what to do next.
pub(super) fn outcome(status: &Status) -> ToolResult {
    let name = &status.name;
    let text = match (&status.state, status.state.error()) {
        (State::Ready { .. }, _) => {
            let (count, prefix) = (status.tool_count, exposed_prefix(name));
            format!(
                "{name} is connected, with {count} tools whose names start with `{prefix}`. Carry on."
            )
        }
        (
            State::NeedsAuth {
                link: Some(link), ..
            },
            _,
        ) => {
            format!(
                "{name} needs the user to sign in. {}",
                sign_in(link.url(), name.as_str(), "try again")
            )
        }
        (_, Some(error)) => format!(
            "{name} is not connected ({}). {}",
            status.state,
            explain(error)
        ),
        (state, None) => {
            format!("{name} is {state}. Call mcp_list_servers in a moment to see how that ends.")
        }
    };
    let mut result =
        json!({"content": [{"type": "text", "text": text}], "structuredContent": status});
    if matches!(
        status.state,
        State::Retrying { .. } | State::Failed { .. } | State::NeedsAuth { link: None, .. }
    ) {
        result["isError"] = true.into();
    }
    ToolResult::new(result.into())
}

pub(super) fn sign_in(url: &str, server: &str, afterwards: &str) -> String {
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
    let hint = error
        .hint()
        .map(|hint| format!(" Hint: {}.", quoted(hint)))
        .unwrap_or_default();
    format!(
        "Error {}: {}.{hint} {next}",
        error.code(),
        quoted(error.message())
    )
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
    pub(super) fn of_data(data: &Value) -> Self {
        Self::new(json!({"content": [{"type": "text", "text": data.to_string()}], "structuredContent": data}).into())
    }
}
