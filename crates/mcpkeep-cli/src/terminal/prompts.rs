//! Prompts and their messages, as a person reads them.

use mcpkeep::protocol::Object;
use mcpkeep::text::excerpt;
use mcpkeep::{Entry, Json, PromptResult};

use super::{bold, table, tool_result};

/// A line for each prompt. An optional argument is in brackets.
pub fn overview(prompts: &[Entry]) -> String {
    let row = |prompt: &Entry| {
        [
            prompt.server().to_string(),
            excerpt(prompt.original_name(), 200),
            excerpt(&arguments(prompt).join(" "), 200),
            excerpt(&prompt.description().unwrap_or_default(), 200),
        ]
    };
    let heads = ["SERVER", "PROMPT", "ARGUMENTS", "DESCRIPTION"];
    table(heads, prompts.iter().map(row))
}

fn arguments(prompt: &Entry) -> Vec<String> {
    let definition = Object::parse(prompt.original()).unwrap_or_default();
    let describe = |argument: Json| {
        let argument = Object::parse(&argument).ok()?;
        let name = argument.string("name")?;
        Some(match argument.get("required").map(Json::as_str) {
            Some("true") => name,
            _ => format!("[{name}]"),
        })
    };
    let listed = definition.get("arguments").and_then(Json::elements);
    listed.into_iter().flatten().filter_map(describe).collect()
}

/// Each message under its role. A lone message is only its text, so that it can be piped.
pub fn describe(result: &PromptResult) -> String {
    let messages = result.messages();
    let describe = |message: &Json| {
        let message = Object::parse(message).unwrap_or_default();
        let content = message.get("content").map(tool_result::block);
        let role = excerpt(&message.string("role").unwrap_or_default(), 20);
        match messages.len() {
            1 => content.unwrap_or_default(),
            _ => format!("{}\n{}", bold(role + ":"), content.unwrap_or_default()),
        }
    };
    Vec::from_iter(messages.iter().map(describe)).join("\n\n")
}
