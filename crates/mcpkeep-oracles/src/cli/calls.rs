//! A call's arguments reach the tool as they were typed, in the type that its schema asks for.

use futures_util::FutureExt;
use mcpkeep::Json;
use mcpkeep::protocol::Object;
use serde_json::json;

use crate::oracle::{Fields, Oracle, assert_showable, tree_of};
use mcpkeep_cli::fuzzing::Arguments;
use mcpkeep_cli::fuzzing::InputSchema;

pub const ARGUMENTS: Oracle = Oracle {
    name: "arguments",
    rules,
    samples: &[
        &[
            r#"{"properties":{"n":{"type":"integer"},"s":{"type":"string"},"l":{"type":"array"}}}"#,
            "n=123456789012345678901234567890",
            "s=1=é",
            "l=[1, 2]",
        ],
        &[
            r##"{"anyOf":[{"$ref":"#/$defs/a~1"}],"additionalProperties":false,"$defs":{"a/":
            {"properties":{"e":{"enum":["1",2],"nullable":true},"r":{"$ref":"#/$defs/a~1"}}}}}"##,
            "e=1",
            "r=true",
        ],
        &["{}", "\u{feff} {\"a\": [1.0, \"é\"],\n\"b\": null} "],
    ],
};

fn rules(mut input: Fields<'_>) -> Option<()> {
    let schema = input.text()?;
    // A lone dash would read our standard input.
    let words = input.rest_as_texts().filter(|words| words != &["-"])?;
    let typed: Vec<_> = words.iter().map(|word| (*word).to_owned()).collect();
    let known = InputSchema::new(Object::parse(&schema.parse().ok()?).ok()?);
    let arguments = Arguments::read(&typed).now_or_never().unwrap();
    let is_whole = matches!(arguments, Ok(Arguments::Whole(_)));
    let sent = arguments.and_then(|arguments| {
        (arguments.likely_typos(&known).iter()).for_each(|warning| assert_showable(warning));
        arguments.into_json(&known)
    });
    let sent = sent.inspect_err(|e| assert_showable(e.message())).ok()?;
    let members = Object::parse(&sent).unwrap();
    if is_whole {
        let bare = words[0].trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        assert_eq!(sent.as_str(), bare);
        return Some(());
    }

    let schema = tree_of(schema)?;
    let is_plain = schema.as_object()?.len() == 1;
    assert_eq!(members.len(), words.len());
    for ((key, value), word) in members.iter().zip(words) {
        let text = word.strip_prefix(key).unwrap().strip_prefix('=').unwrap();
        match value.string() {
            Some(string) => assert_eq!(string, text),
            None => assert_eq!(value.as_str(), text.trim()),
        }
        for (name, fits) in [
            ("string", Json::is_string as fn(&Json) -> bool),
            ("integer", Json::is_number),
            ("array", Json::is_array),
            ("object", Json::is_object),
        ] {
            assert!(fits(value) || !is_plain || schema["properties"][key] != json!({"type": name}));
        }
    }
    Some(())
}
