//! Resources and their contents, as a person reads them.

use mcpkeep::protocol::Object;
use mcpkeep::text::excerpt;
use mcpkeep::{Entry, Json, ResourceResult};

use super::{table, tool_result};

/// A line for each resource or template.
pub fn overview<'a>(entries: impl Iterator<Item = &'a Entry>) -> String {
    let row = |entry: &Entry| {
        let name = || Object::parse(entry.original()).ok()?.string("name");
        [
            entry.server().to_string(),
            excerpt(entry.name(), 500),
            excerpt(&entry.description().or_else(name).unwrap_or_default(), 200),
        ]
    };
    table(["SERVER", "URI", "DESCRIPTION"], entries.map(row))
}

/// Its text as it is, and a line about each binary part.
pub fn describe(result: &ResourceResult) -> String {
    let describe = |part: &Json| {
        let part = Object::parse(part).unwrap_or_default();
        let kind = part.get("text").map_or("binary", |_| "text");
        tool_result::block(&part.with("type", Json::of(kind)).into())
    };
    Vec::from_iter(result.contents().iter().map(describe)).join("\n")
}
