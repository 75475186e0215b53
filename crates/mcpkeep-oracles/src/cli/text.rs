//! Encodings and JSON with comments: round trips, and agreement with `serde_json`.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::oracle::{Fields, Oracle, assert_showable, tree_of};
use mcpkeep_cli::fuzzing::document::{Document, Syntax};
use mcpkeep_core::config::{LooseJson, TextFile, plain_json};

pub const ENCODINGS: Oracle = Oracle {
    name: "encodings",
    rules: encodings,
    samples: &[&["\u{feff}{\"a\": \"é😀\"}\r\n"], &["{\0}\0"], &["\0{\0}"]],
};

pub const LOOSE_JSON: Oracle = Oracle {
    name: "loose-json",
    rules: loose_json,
    samples: &[
        &["// mine\r\n{z: 'a//b\\'', /* c */ \"a\": [123456789012345678901234567890, null,],}"],
        &[r#"{"a": {"b": [true, -0.5E+3, "\ud83d\ude00\\u\/\b"]}, "é": {}}"#],
        &[r#"{"a": 1, "\u0061": 2, "half": "\ud83d"}"#],
    ],
};

fn encodings(input: Fields<'_>) -> Option<()> {
    let bytes = input.rest();
    let file = TextFile::decode(bytes).ok()?;
    assert_eq!(file.encode(file.text()), bytes);

    let text = format!("{{ {}", file.text());
    let marked = format!("\u{feff}{text}");
    let wide = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    let (little, big) = (wide(u16::to_le_bytes), wide(u16::to_be_bytes));
    for bytes in [
        text.clone().into_bytes(),
        marked.clone().into_bytes(),
        little,
        big,
    ] {
        assert_eq!(TextFile::decode(&bytes).unwrap().text(), text);
    }
    Some(())
}

fn loose_json(input: Fields<'_>) -> Option<()> {
    let text = input.rest_as_text()?.trim_start_matches('\u{feff}');
    let (plain, loose) = (plain_json(text), LooseJson::parse(text));
    let is_strict = |text: &str| serde_json::from_str::<IgnoredAny>(text).is_ok();
    // Whatever a host may have written can be read, within the limits on nesting and repeats.
    if is_strict(text) && text.matches(['[', '{', ':']).count() < 100 {
        Document::parse(text, Syntax::Json).map(drop).unwrap();
    }
    let loose = loose.inspect_err(|e| assert_showable(e.message())).ok()?;
    assert_eq!(
        plain.is_ok(),
        loose.value.is_some() && loose.repeats.is_empty()
    );
    if let Some(tree) = tree_of(text) {
        assert!(is_alike(loose.value.as_ref().unwrap(), &tree));
    }

    let plain = plain.ok()?;
    assert!(is_strict(&plain), "{plain}");
    assert_eq!(plain_json(&plain).as_ref(), Ok(&plain));
    assert!(is_alike(&loose.value?, &tree_of(&plain)?));
    Some(())
}

/// A loose document has its numbers as strings.
fn is_alike(loose: &Value, strict: &Value) -> bool {
    match (loose, strict) {
        (Value::String(digits), Value::Number(_)) => tree_of(digits).as_ref() == Some(strict),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_alike(a, b))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            let is_matched =
                |(name, a): (&String, _)| theirs.get(name).is_some_and(|b| is_alike(a, b));
            ours.len() == theirs.len() && ours.iter().all(is_matched)
        }
        _ => loose == strict,
    }
}
