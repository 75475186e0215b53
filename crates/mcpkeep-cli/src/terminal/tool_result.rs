//! A tool's result, as a person reads it.

use mcpkeep::protocol::Object;
use mcpkeep::text::{excerpt, printable};
use mcpkeep::{Json, ToolResult};

use super::counted;

const MAX_BLOCKS: usize = 100_000;

/// Its text as it is, and a line about each block that is not text.
pub fn describe(result: &ToolResult) -> String {
    let mut content = result.content();
    let shown = content.by_ref().take(MAX_BLOCKS);
    let mut blocks: Vec<_> = shown.map(|it| block(&it)).collect();
    if content.next().is_some() {
        blocks.push(format!(
            "[over {MAX_BLOCKS} blocks: --json prints them all]"
        ));
    }
    if blocks.is_empty() {
        let structured = Object::parse(result.json())
            .ok()
            .and_then(|mut all| all.remove("structuredContent"));
        blocks.extend(structured.map(|value| printable(value.as_str())));
    }
    let lines = blocks
        .iter()
        .map(|text| text.strip_suffix('\n').unwrap_or(text));
    lines.map(|text| format!("{text}\n")).collect()
}

/// A content block's text, or a line about it.
pub fn block(block: &Json) -> String {
    let block = Object::parse(block).unwrap_or_default();
    let kind = block.string("type").unwrap_or_else(|| "unknown".to_owned());
    let body = block.object("resource").unwrap_or(block);
    let text = body.get("text").and_then(Json::lossy_string);
    if let ("text", Some(text)) = (kind.as_str(), &text) {
        return printable(text);
    }
    let encoded = body.string("data").or_else(|| body.string("blob"));
    let size = encoded.map(|base64| base64.trim_end_matches('=').len() * 3 / 4);
    let size = size.or(text.map(|text| text.len()));
    let mut facts = vec![kind];
    facts.extend(
        ["uri", "mimeType"]
            .iter()
            .filter_map(|key| body.string(key)),
    );
    facts.extend(size.map(|bytes| counted(bytes, "byte")));
    format!("[{}]", excerpt(&facts.join(", "), 500))
}
