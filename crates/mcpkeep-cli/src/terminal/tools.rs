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
    let mut text = String::new();
    for tool in tools {
        let schema = InputSchema::of(tool);
        let mut keys: Vec<_> = schema.keys().take(MAX_ARGUMENTS).collect();
        keys.sort_by_cached_key(|key| !schema.requires(key));
        text += &bold(name(tool));
        for key in keys {
            let pair = excerpt(&format!("{key}=<{}>", schema.accepts(key)), 100);
            text += &match schema.requires(key) {
                true => format!(" {pair}"),
                false => format!(" [{pair}]"),
            };
        }
        text += &match description(tool, 1000).as_str() {
            "" => "\n".to_owned(),
            description => format!("\n    {description}\n"),
        };
    }
    text
}

fn name(tool: &Entry) -> String {
    excerpt(tool.original_name(), 200)
}

fn description(tool: &Entry, max_chars: usize) -> String {
    excerpt(&tool.description().unwrap_or_default(), max_chars)
}
