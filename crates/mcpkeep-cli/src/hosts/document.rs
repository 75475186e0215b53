//! A host's file as one tree of values, whether it is JSON or TOML.

use std::borrow::Cow;
use std::path::Path;

use mcpkeep::Result;
use mcpkeep_core::config::{LooseJson, Repeat, TextFile, error_at};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item};

use super::Host;
use super::places::exists;

/// Replaces the `\u` of a lone surrogate, which the parser refuses. U+FDD0 is a noncharacter.
pub const MASKED_ESCAPE: &str = "\u{fdd0}u";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Toml,
}

impl Syntax {
    pub fn of(host: Option<Host>) -> Self {
        match host {
            Some(Host::Codex) => Self::Toml,
            _ => Self::Json,
        }
    }
}

pub struct Document {
    /// Numbers are strings here, with their digits as written. It is null if the file is blank.
    pub value: Value,
    pub repeats: Vec<Repeat>,
}

impl Document {
    pub fn parse(text: &str, syntax: Syntax) -> Result<Self> {
        let (value, repeats) = match syntax {
            Syntax::Toml => (from_toml(parse_toml(text)?.as_item()), Vec::new()),
            Syntax::Json => {
                let json = LooseJson::parse(&mask_lone_surrogates(text))?;
                (json.value.unwrap_or_default(), json.repeats)
            }
        };
        Ok(Self { value, repeats })
    }

    /// The file at `path` and its contents. A missing file counts as an empty one.
    pub fn read_if_there(path: &Path, syntax: Syntax) -> Result<(TextFile, Self)> {
        let file = exists(path).then(|| TextFile::read(path)).transpose()?;
        let file = file.unwrap_or_default();
        let document = Self::parse(file.text(), syntax);
        Ok((file, document.map_err(|e| e.context(path.display()))?))
    }

    pub fn get(&self, path: &[impl AsRef<str>]) -> Option<&Value> {
        path.iter()
            .try_fold(&self.value, |value, key| value.get(key.as_ref()))
    }

    /// Fails if a key on the way to `path` appears twice, so that it is unclear which is meant.
    pub fn check_way_to(&self, path: &[String]) -> Result<()> {
        let repeat = self.repeats.iter().find(|r| path.starts_with(&r.path));
        repeat.map_or(Ok(()), |repeat| Err(repeat.error.clone()))
    }

    /// Fails if a key appears twice at or below `path`.
    pub fn check_within(&self, path: &[String]) -> Result<()> {
        let repeat = self.repeats.iter().find(|r| r.path.starts_with(path));
        repeat.map_or(Ok(()), |repeat| Err(repeat.error.clone()))
    }
}

pub fn parse_toml(text: &str) -> Result<DocumentMut> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        let at = error.span().map_or(0, |span| span.start);
        let line = text.get(..at).and_then(|before| before.rsplit('\n').next());
        let why = match line.is_some_and(|line| line.starts_with("```")) {
            true => "a Markdown code fence was pasted in",
            false => error.message(),
        };
        error_at(text, at, &mcpkeep::text::excerpt(why, 200)).with_hint("correct the TOML there")
    })
}

fn from_toml(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        let members = table.iter().map(|(k, v)| (k.to_owned(), from_toml(v)));
        return members.collect::<Map<_, _>>().into();
    }
    match item {
        Item::ArrayOfTables(tables) => {
            let items = tables.iter().cloned().map(Item::Table);
            items.map(|item| from_toml(&item)).collect()
        }
        Item::Value(toml_edit::Value::Array(values)) => {
            let items = values.iter().cloned().map(Item::Value);
            items.map(|item| from_toml(&item)).collect()
        }
        Item::Value(toml_edit::Value::String(text)) => text.value().as_str().into(),
        Item::Value(toml_edit::Value::Boolean(flag)) => (*flag.value()).into(),
        Item::Value(toml_edit::Value::Integer(number)) => number.value().to_string().into(),
        Item::Value(other) => other.clone().decorated("", "").to_string().into(),
        _ => Value::Null,
    }
}

/// JavaScript writes `\ud83d` for an emoji that it has cut in half, as in Claude Code's history.
pub fn mask_lone_surrogates(text: &str) -> Cow<'_, str> {
    let unit_at = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let (mut masked, mut copied, mut next) = (String::new(), 0, 0);
    for (at, _) in text.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + 2;
        match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => next = at + 12,
            (Some(0xd800..=0xdfff), _) => {
                masked.extend([&text[copied..at], MASKED_ESCAPE]);
                copied = next;
            }
            _ => {}
        }
    }
    match copied {
        0 => Cow::Borrowed(text),
        _ => Cow::Owned(masked + &text[copied..]),
    }
}
