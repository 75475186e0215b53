//! Making sure that what a person reads is what the tool gets.

use mcpkeep_core::text::visible;
use mcpkeep_wire::{Json, Object};

/// Deeper levels are indented no further, which bounds how much longer the text gets.
const MAX_INDENT: usize = 8;

/// The same value with each member once. Servers differ in which of two they take.
pub(super) fn without_repeated_members(value: &Json) -> Json {
    if let Some(elements) = value.elements() {
        return Json::array(elements.map(|element| without_repeated_members(&element)));
    }
    let Ok(object) = Object::parse(value) else {
        return value.clone();
    };
    object.map_values(without_repeated_members).to_json()
}

/// Indented, with sorted members and one spelling for each string. So two calls have the same text
/// exactly when they have the same arguments.
pub(super) fn text(arguments: &Json) -> String {
    let mut text = String::new();
    write(arguments, 0, &mut text);
    text
}

fn write(value: &Json, depth: usize, text: &mut String) {
    if let Some(elements) = value.elements() {
        write_all(['[', ']'], elements.map(|it| (None, it)), depth, text);
    } else if let Ok(object) = Object::parse(value) {
        let mut members = Vec::from_iter(object.iter().map(|(name, it)| (Some(name), it.clone())));
        members.sort_by_key(|(name, _)| *name);
        write_all(['{', '}'], members, depth, text);
    } else {
        let respelt = value.string().map(|string| Json::of(&string));
        *text += &visible(respelt.as_ref().unwrap_or(value).as_str());
    }
}

fn write_all<'a>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = (Option<&'a str>, Json)>,
    depth: usize,
    text: &mut String,
) {
    let new_line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(MAX_INDENT)));
    text.push(open);
    let start = text.len();
    for (name, value) in items {
        *text += if text.len() > start { "," } else { "" };
        *text += &new_line(depth + 1);
        if let Some(name) = name {
            *text += &(visible(Json::of(name).as_str()) + ": ");
        }
        write(&value, depth + 1, text);
    }
    if text.len() > start {
        *text += &new_line(depth);
    }
    text.push(close);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_of(json: &str) -> String {
        text(&json.parse().unwrap())
    }

    #[test]
    fn order_spacing_and_escapes_make_no_difference() {
        let expected = "{\n  \"a\": [\n    \"é\",\n    {}\n  ],\n  \"b\": []\n}";
        assert_eq!(text_of(r#"{"b":[],"a":["\u00e9",{}]}"#), expected);
        assert_eq!(text_of(r#"{ "\u0061": ["é", { }], "b": [ ] }"#), expected);
    }

    #[test]
    fn whatever_a_tool_could_tell_apart_is_shown_apart() {
        let texts = [
            r#"{"id":100000000000000000001}"#,
            r#"{"id":100000000000000000002}"#,
            r#"{"id":"a"}"#,
            r#"{"id":"a\u200b"}"#,
            r#"{"id":"a\\u{200b}"}"#,
            r#"{"id\u200b":"a"}"#,
            r#"{"id":"\ud800"}"#,
            r#"{"id":"\ud801"}"#,
        ]
        .map(text_of);
        assert!(texts.iter().all(|text| text.is_ascii()));
        let distinct = std::collections::BTreeSet::from_iter(&texts);
        assert_eq!(distinct.len(), texts.len());
    }

    #[test]
    fn a_repeated_member_is_sent_as_it_is_shown() {
        let given = r#"{"z":[{"path":"/","path":"/tmp"}],"n":1.50}"#.parse().unwrap();
        let sent = without_repeated_members(&given);
        assert_eq!(sent.as_str(), r#"{"z":[{"path":"/tmp"}],"n":1.50}"#);
        assert_eq!(text(&given), text(&sent));
    }
}
