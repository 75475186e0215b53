//! Any file that can be read can be edited, and each edit can be undone.

use mcpkeep::{Code, Result};
use serde_json::{Value, json};

use crate::oracle::{Fields, Oracle};
use mcpkeep_cli::fuzzing::document::{Document, Syntax};
use mcpkeep_cli::fuzzing::edit::Editor;

const SECTION: &str = "s";

pub const JSON_EDITS: Oracle = Oracle {
    name: "json-edits",
    rules: |input| rules(input, Syntax::Json),
    samples: &[
        &[
            "a",
            "C:\\é \"x\"",
            "// top\r\n{\r\n  s: { // in\r\n    'a': {\"b\": [1,],}, /* c */ \"z\": 2\r\n  },\r\n}\r\n",
        ],
        &["new", "\n", r#"{"history": "\ud83d", "s": null}"#],
        &["a", "", "/* nothing */"],
    ],
};

pub const TOML_EDITS: Oracle = Oracle {
    name: "toml-edits",
    rules: |input| rules(input, Syntax::Toml),
    samples: &[
        &[
            "a",
            "C:\\é 'x'",
            "# top\r\nk = 1\r\n\r\n# a\r\n[s.a]\r\nb = [1]\r\n[t]\r\n[s.a.env]\r\nK = \"\"\"\r\nv\"\"\"\r\n[s.z]",
        ],
        &[
            "a",
            "\n",
            "s = { a = { b = 1.5 }, z.y = 2001-01-01 } # inline\n[[t]]\n",
        ],
        &["a", "", "k = 1\r\n[s.a]\r\nK = [\"\"\"x\ny\r\n\"\"\"]\r\n"],
        &["new", "", "s.a.b = true\n# last"],
        &["a", "x\ny\r\n\u{7f}", "k = 1\r\n"],
    ],
};

fn rules(mut input: Fields<'_>, syntax: Syntax) -> Option<()> {
    let (name, word, text) = (input.text()?, input.text()?, input.rest_as_text()?);
    // Unicode keeps this code point for a program's own use, and the editor uses it.
    if [name, word, text].concat().contains('\u{fdd0}') {
        return None;
    }
    let path = [SECTION.to_owned(), name.to_owned()];
    let before = Document::parse(text, syntax).ok()?;
    let value_of = |text: &str| Document::parse(text, syntax).unwrap().value;
    let entry = json!({"command": word, "args": [word], "on": true});

    let set = edit(text, syntax, |editor| editor.set(&path, &entry))?;
    let mut expected = before.value.clone();
    expected[SECTION][name] = entry;
    assert_eq!(value_of(&set), expected, "{set}");

    let removed = edit(&set, syntax, |editor| editor.remove(&path)).unwrap();
    expected[SECTION].as_object_mut().unwrap().remove(name);
    assert_eq!(with_section(value_of(&removed)), expected, "{removed}");

    if before.get(&path).is_some() {
        let clipping = Editor::new(text, &before, syntax).copy(&path).unwrap();
        let cut = edit(text, syntax, |editor| editor.remove(&path)).unwrap();
        let pasted = edit(&cut, syntax, |editor| editor.paste(&clipping)).unwrap();
        assert_eq!(value_of(&pasted), before.value, "{pasted}");
    }
    Some(())
}

/// `None` if the file is at fault, as when the section is not a table.
fn edit(
    text: &str,
    syntax: Syntax,
    change: impl FnOnce(&mut Editor<'_>) -> Result<()>,
) -> Option<String> {
    let document = Document::parse(text, syntax).unwrap();
    let mut editor = Editor::new(text, &document, syntax);
    let edited = change(&mut editor).and_then(|()| editor.finish());
    edited
        .inspect_err(|error| assert_ne!(error.code(), Code::Internal, "{text:?}"))
        .ok()
}

/// TOML does not write a table that only held others.
fn with_section(mut value: Value) -> Value {
    if value[SECTION].is_null() {
        value[SECTION] = json!({});
    }
    value
}
