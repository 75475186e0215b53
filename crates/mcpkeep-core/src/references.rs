//! The `${…}` references in a trusted spec's texts. [`Variables`](crate::Variables) gives them values.

use std::collections::BTreeSet;

use crate::spec::invalid;
use crate::{Result, Secret, ServerSpec, command_line};

/// Stands for a `$` that begins no reference: it has no name, so its default is always taken.
const LITERAL_DOLLAR: &str = "${:-$}";
/// A search for a closing brace gives up here, so that a text of open braces is read in linear time.
const MAX_SOURCE_BYTES: usize = 4096;

/// A file or a command that gives a value, each time a server connects.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecretSource {
    /// `${file:PATH}`
    File(String),
    /// `${cmd:COMMAND}`
    Command(String),
}

pub(crate) enum Piece<'a> {
    Text(&'a str),
    /// A name, and its default.
    Variable(&'a str, Option<&'a str>),
    Source(SecretSource),
}

/// Text that only resembles a reference, such as a shell's `${1}` or `${x%y}`, is text.
pub(crate) fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some(at) = text.find("${") {
        let (before, rest) = text.split_at(at);
        let (piece, tail) = reference(rest).unwrap_or((Piece::Text("${"), &rest[2..]));
        pieces.extend([Piece::Text(before), piece]);
        text = tail;
    }
    pieces.push(Piece::Text(text));
    pieces
}

/// The reference that `text` begins with, and what follows it.
fn reference(text: &str) -> Option<(Piece<'_>, &str)> {
    if let Some(tail) = text.strip_prefix(LITERAL_DOLLAR) {
        return Some((Piece::Text("$"), tail));
    }
    let text = text.strip_prefix("${")?;
    source(text).or_else(|| variable(text))
}

fn variable(text: &str) -> Option<(Piece<'_>, &str)> {
    let (inner, tail) = text.split_once('}')?;
    let inner = inner
        .strip_prefix("env:")
        .filter(|rest| !rest.starts_with('-'))
        .unwrap_or(inner);
    let (name, default) = inner
        .split_once(":-")
        .map_or((inner, None), |(n, d)| (n, Some(d)));
    let well_formed = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    well_formed.then_some((Piece::Variable(name, default), tail))
}

/// A source ends at the brace that balances its own, so it may hold variables.
fn source(text: &str) -> Option<(Piece<'_>, &str)> {
    let (kind, text): (fn(String) -> SecretSource, _) = match text.strip_prefix("file:") {
        Some(rest) => (SecretSource::File, rest),
        None => (SecretSource::Command, text.strip_prefix("cmd:")?),
    };
    // A shell's `${file:-default}` and `${cmd:0:3}` are about its own variables.
    let first = text.trim_start().chars().next()?;
    if first.is_ascii_digit() || "-=+?".contains(first) {
        return None;
    }
    let mut depth = 1;
    let end = text.bytes().take(MAX_SOURCE_BYTES).position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })?;
    Some((
        Piece::Source(kind(text[..end].trim().to_owned())),
        &text[end + 1..],
    ))
}

/// The text with each reference replaced by its default, or by nothing.
pub(crate) fn literal_part(text: &str) -> String {
    let literals = pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Text(text) => Some(text),
        Piece::Variable(_, default) => default,
        Piece::Source(_) => None,
    });
    literals.collect()
}

/// Writes a text so that a spec passes it on as it is, whatever in it looks like a reference.
pub fn escape_references(text: &str) -> String {
    text.replace("${", &format!("{LITERAL_DOLLAR}{{"))
}

/// What a spec refers to.
#[derive(Debug, Default, PartialEq)]
pub struct References {
    /// The names of its variables.
    pub variables: BTreeSet<String>,
    /// Its files and commands.
    pub sources: BTreeSet<SecretSource>,
}

impl References {
    /// Those of a spec. One that is not trusted has none, since its texts are never expanded.
    pub fn of(spec: &ServerSpec) -> Self {
        let mut found = Self::default();
        if spec.trusted {
            let _ = map_texts(spec, |text| {
                found.add(text);
                Ok(String::new())
            });
        }
        found
    }

    fn add(&mut self, text: &str) {
        for piece in pieces(text) {
            match piece {
                Piece::Text(_) => {}
                Piece::Variable(name, _) => drop(self.variables.insert(name.to_owned())),
                Piece::Source(source) => {
                    let (SecretSource::File(inner) | SecretSource::Command(inner)) = &source;
                    let names = pieces(inner).into_iter().filter_map(|piece| match piece {
                        Piece::Variable(name, _) => Some(name.to_owned()),
                        _ => None,
                    });
                    self.variables.extend(names);
                    self.sources.insert(source);
                }
            }
        }
    }
}

impl SecretSource {
    /// A command's program and arguments, or a file's path. Errors quote none of them.
    pub fn words(&self) -> Result<Vec<String>> {
        match self {
            Self::Command(line) => command_line::split(line)
                .filter(|words| !words.is_empty())
                .ok_or_else(|| {
                    invalid(
                        "a `${cmd:…}` is empty, or has a quote that is not closed",
                        "write it like ${cmd:op read 'op://vault/item/field'}",
                    )
                }),
            Self::File(path) => {
                let path = match path
                    .strip_prefix('~')
                    .filter(|rest| rest.starts_with(['/', '\\']))
                {
                    Some(rest) => format!("${{userHome}}{rest}"),
                    None => path.clone(),
                };
                // Each host starts mcpkeep in a folder of its own choice.
                if !path.starts_with("${") && std::path::Path::new(&path).is_relative() {
                    let hint =
                        "write the whole path, or begin it with `~/` or `${workspaceFolder}/`";
                    return Err(invalid("a `${file:…}` has a relative path", hint));
                }
                Ok(vec![path])
            }
        }
    }
}

/// The spec with each text that may hold references changed.
pub(crate) fn map_texts(
    spec: &ServerSpec,
    mut change: impl FnMut(&str) -> Result<String>,
) -> Result<ServerSpec> {
    let mut spec = spec.clone();
    let oauth = &mut spec.oauth;
    let texts = [
        &mut spec.url,
        &mut spec.command,
        &mut spec.cwd,
        &mut oauth.client_id,
        &mut oauth.client_metadata_url,
        &mut oauth.redirect_uri,
        &mut oauth.metadata_url,
        &mut oauth.issuer,
        &mut oauth.resource,
    ];
    let texts = texts.into_iter().flatten().chain(&mut spec.args);
    for text in texts.chain(oauth.extra_params.values_mut()) {
        *text = change(text)?;
    }
    let client = [
        &mut oauth.client_secret,
        &mut oauth.private_key,
        &mut spec.client_cert,
        &mut spec.client_key,
    ];
    let secrets = client
        .into_iter()
        .flatten()
        .chain(spec.headers.values_mut());
    for secret in secrets.chain(spec.env.values_mut()) {
        *secret = Secret::from(change(secret.expose())?);
    }
    Ok(spec)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Variables;

    fn references(text: &str) -> References {
        References::of(&ServerSpec::local("run", [text]).trusted())
    }

    #[test]
    fn a_source_may_hold_variables_and_braces() {
        let found = references("a${file:${DIR}/key}b${cmd: jq -r '{a}.a' }");

        assert_eq!(Vec::from_iter(found.variables), ["DIR"]);
        let file = SecretSource::File("${DIR}/key".into());
        let command = SecretSource::Command("jq -r '{a}.a'".into());
        assert_eq!(command.words().unwrap(), ["jq", "-r", "{a}.a"]);
        assert_eq!(found.sources, [file, command].into());
    }

    #[test]
    fn a_shells_own_syntax_and_an_untrusted_spec_name_no_source() {
        assert!(
            references("${cmd:-x} ${file:0:3} ${cmd:+y} ${file: -1} ${cmd:open")
                .sources
                .is_empty()
        );
        let untrusted = ServerSpec::local("run", ["${cmd:id} ${A}"]);
        assert_eq!(References::of(&untrusted), References::default());
    }

    proptest! {
        #[test]
        fn an_escaped_text_expands_to_itself(text in r"(\$\{|\}|\$|\{|:-|A|cmd:|file:|env:|é){0,12}") {
            let escaped = escape_references(&text);

            prop_assert_eq!(Variables::new(|_| None).expand(&escaped), Ok(text));
        }
    }
}
