//! Tools, as a person reads them: under the names that `call` takes.

use mcpkeep::Entry;
use mcpkeep::text::excerpt;

use super::{bold, table};
use crate::schema::InputSchema;

const MAX_ARGUMENTS: usize = 200;

/// A line for each tool.
pub fn overview(tools: &[Entry]) -> String {
    let row = |tool: &Entry| {
        [
            tool.server().to_string(),
            name(tool),
            description(tool, 200),
        ]
    };
    table(["SERVER", "TOOL", "DESCRIPTION"], tools.iter().map(row))
}

/// Each tool with its arguments and its description.
pub fn in_full(tools: &[Entry]) -> String {
    let describe = |tool: &Entry| {
        let schema = InputSchema::of(tool);
        let argument = |key: &str| {
            let pair = excerpt(&format!("{key}=<{}>", schema.accepts(key)), 100);
            if schema.requires(key) {
                format!(" {pair}")
            } else {
                format!(" [{pair}]")
            }
        };
        let mut keys: Vec<_> = schema.keys().take(MAX_ARGUMENTS).collect();
        keys.sort_by_cached_key(|key| !schema.requires(key));
        let arguments: String = keys.into_iter().map(argument).collect();
        let description = match description(tool, 1000) {
            text if text.is_empty() => text,
            text => format!("    {text}\n"),
        };
        format!("{}{arguments}\n{description}", bold(name(tool)))
    };
    tools.iter().map(describe).collect()
}

fn name(tool: &Entry) -> String {
    excerpt(tool.original_name(), 200)
}

fn description(tool: &Entry, max_chars: usize) -> String {
    excerpt(&tool.description().unwrap_or_default(), max_chars)
}
