//! `${NAME}`, against its grammar, and against the search for a spec's references.

use std::collections::BTreeSet;

use mcpkeep_core::{References, ServerSpec, Variables, escape_references};

use crate::oracle::{Fields, Oracle};

pub const VARIABLES: Oracle = Oracle {
    name: "variables",
    rules,
    samples: &[
        &["x${A}é${env:B_2}${unset:-d}${EMPTY:-e}${EMPTY}"],
        &["$A ${1} ${x%y} ${env:-z} ${${A}} ${A"],
        &["${A:-${B}}"],
        &["${Mcpkeep_master_key:-x}"],
    ],
};

/// Each value looks like a reference, and must stay as it is.
fn value_of(name: &str) -> Option<String> {
    match name {
        "EMPTY" => Some(String::new()),
        _ => (name.starts_with(char::is_uppercase)).then(|| format!("${{{name}_}}")),
    }
}

fn rules(input: Fields<'_>) -> Option<()> {
    let text = input.rest_as_text()?;
    let escaped = escape_references(text);
    assert_eq!(
        Variables::new(value_of).expand(&escaped).as_deref(),
        Ok(text)
    );
    // The grammar below is that of variables alone.
    if ["${cmd:", "${file:", "${:-$}"]
        .iter()
        .any(|start| text.contains(start))
    {
        return None;
    }
    let mut names = BTreeSet::new();
    let expanded = Variables::new(value_of).expand(text).ok();
    assert_eq!(expanded, expand(text, &mut names));

    expanded?;
    let spec = ServerSpec::local("run", [text]).trusted();
    assert_eq!(References::of(&spec).variables, names);
    Some(())
}

fn expand(mut text: &str, names: &mut BTreeSet<String>) -> Option<String> {
    let mut expanded = String::new();
    while let Some(next) = text.chars().next() {
        let after = |opening| reference(text.strip_prefix(opening)?);
        let Some((name, default, rest)) = after("${env:").or_else(|| after("${")) else {
            expanded.push(next);
            text = &text[next.len_utf8()..];
            continue;
        };
        if name.to_uppercase().starts_with("MCPKEEP_") {
            return None;
        }
        names.insert(name.to_owned());
        expanded += match (value_of(name).as_deref(), default) {
            (None | Some(""), Some(default)) => default,
            (value, _) => value?,
        };
        text = rest;
    }
    Some(expanded)
}

/// `[A-Za-z_][A-Za-z0-9_]*(:-[^}]*)?}`, and what follows it.
fn reference(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    name.chars()
        .next()
        .filter(|first| !first.is_ascii_digit())?;
    match rest.strip_prefix(":-") {
        Some(rest) => (rest.split_once('}')).map(|(default, rest)| (name, Some(default), rest)),
        None => Some((name, None, rest.strip_prefix('}')?)),
    }
}
