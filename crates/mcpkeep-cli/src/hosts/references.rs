//! Finding `${NAME}` references in a host's texts.

use serde_json::Value;

use crate::args::values::is_name;

/// What is between the braces of each `${…}`. As when it is expanded, a default ends at the first
/// closing brace, and holds no reference.
pub fn inside(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive('}').filter_map(|piece| {
        let mut inner = piece.strip_suffix('}')?.split_once("${")?.1;
        while let Some((before, after)) = inner.split_once("${")
            && parse(before).is_none_or(|(_, default)| default.is_none())
        {
            inner = after;
        }
        Some(inner)
    })
}

/// The variable that `${inner}` refers to, and its default.
pub fn parse(inner: &str) -> Option<(&str, Option<&str>)> {
    let (name, default) = match inner.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (inner, None),
    };
    let name = name.strip_prefix("env:").unwrap_or(name);
    is_name(name).then_some((name, default))
}

/// A variable's name made of any words: `api-key` gives `API_KEY`.
pub fn name_from(words: &str) -> String {
    let words = words.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let name = words.join("_").to_ascii_uppercase();
    match is_name(&name) && !name.starts_with("MCPKEEP") {
        true => name,
        false => format!("MCP_{name}"),
    }
}

pub fn each_text(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        Value::Object(members) => members.values_mut().for_each(|m| each_text(m, visit)),
        _ => {}
    }
}
