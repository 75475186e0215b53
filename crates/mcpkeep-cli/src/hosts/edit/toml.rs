//! Editing TOML.

use mcpkeep::Result;
use serde_json::Value;
use toml_edit::visit_mut::{VisitMut, visit_table_mut, visit_value_mut};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{Snippet, Tree};
use crate::hosts::document::parse_toml;

pub struct TomlTree {
    document: DocumentMut,
    /// Whether the file has any. `toml_edit` drops them when it writes.
    has_carriage_returns: bool,
}

impl TomlTree {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self {
            document: parse_toml(text)?,
            has_carriage_returns: text.contains('\r'),
        })
    }

    /// `toml_edit` removes a header's comments with its table, but they may be about the rest of
    /// the file. So they move to the next table.
    fn keep_comments_of(&mut self, removed: &mut Item) {
        let first = first_header(removed);
        let Some((position, comments)) = first.filter(|(_, text)| text.contains('#')) else {
            return;
        };
        let mut later = Vec::new();
        each_table(self.document.as_item_mut(), |table| {
            later.extend(table.position().filter(|at| *at > position));
        });
        let Some(next) = later.into_iter().min() else {
            let trailing = self.document.trailing().as_str().unwrap_or_default();
            let trailing = format!("{comments}{trailing}");
            return self.document.set_trailing(trailing);
        };
        each_table(self.document.as_item_mut(), |table| {
            if table.position() == Some(next) {
                let joined = format!("{comments}{}", prefix(table));
                table.decor_mut().set_prefix(joined);
            }
        });
    }

    /// Removes the comments that `keep_comments_of` left behind, since their table is coming back.
    fn take_comments(&mut self, comments: &str) {
        let mut is_found = false;
        let mut without = |text: &str| {
            let rest =
                (!is_found && text.contains(comments)).then(|| text.replacen(comments, "", 1));
            is_found |= rest.is_some();
            rest
        };
        each_table(self.document.as_item_mut(), |table| {
            if let Some(rest) = without(prefix(table)) {
                table.decor_mut().set_prefix(rest);
            }
        });
        if let Some(rest) = without(self.document.trailing().as_str().unwrap_or_default()) {
            self.document.set_trailing(rest);
        }
    }
}

impl Tree for TomlTree {
    fn set(&mut self, path: &[String], value: &Value) -> Option<()> {
        put(&mut self.document, path, Item::Value(input(value)?))
    }

    fn copy(&self, path: &[String]) -> Option<Snippet> {
        let mut item = path
            .iter()
            .try_fold(self.document.as_item(), Item::get)?
            .clone();
        let position = first_header(&mut item).map_or(0, |(position, _)| position);
        if self.has_carriage_returns {
            StringsOnOneLine.visit_item_mut(&mut item);
        }
        let mut alone = DocumentMut::new();
        put(&mut alone, path, item)?;
        Some(Snippet {
            path: path.to_vec(),
            index: position.try_into().ok()?,
            text: alone.to_string(),
        })
    }

    fn paste(&mut self, snippet: &Snippet) -> Option<()> {
        let (alone, path) = (parse_toml(&snippet.text).ok()?, &snippet.path);
        let mut item = path.iter().try_fold(alone.as_item(), Item::get)?.clone();
        if let Some((_, comments)) = first_header(&mut item).filter(|(_, c)| c.contains('#')) {
            self.take_comments(&comments);
        }
        let present = path.iter().try_fold(self.document.as_item(), Item::get);
        let here = present.and_then(|item| first_header(&mut item.clone()));
        let start = here.map_or(isize::try_from(snippet.index).ok(), |(at, _)| Some(at))?;
        let mut count = 0;
        each_table(&mut item, |table| {
            table.set_position(table.position().map(|_| start + count));
            count += isize::from(table.position().is_some());
        });
        each_table(self.document.as_item_mut(), |table| {
            if let Some(later) = table.position().filter(|at| *at >= start) {
                table.set_position(Some(later.saturating_add(count)));
            }
        });
        put(&mut self.document, path, item)
    }

    fn remove(&mut self, path: &[String]) -> Option<()> {
        let (key, parents) = path.split_last()?;
        let mut removed = table_at(&mut self.document, parents)?.remove(key)?;
        self.keep_comments_of(&mut removed);
        Some(())
    }

    fn text(&self) -> String {
        self.document.to_string()
    }
}

fn put(document: &mut DocumentMut, path: &[String], item: Item) -> Option<()> {
    let (key, parents) = path.split_last()?;
    let table = table_at(document, parents)?;
    match (table.get_mut(key), item) {
        (Some(Item::Value(old)), Item::Value(mut new)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (_, item) => drop(table.insert(key, item)),
    }
    Some(())
}

fn table_at<'a>(document: &'a mut DocumentMut, path: &[String]) -> Option<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in path {
        if !table.contains_key(key) {
            let mut made = Table::new();
            made.set_implicit(true);
            made.set_position(Some(isize::MAX));
            table.insert(key, Item::Table(made));
        }
        table = table.get_mut(key)?.as_table_like_mut()?;
    }
    Some(table)
}

fn input(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64()?.into(),
        Value::String(text) if text.contains('\n') => on_one_line(text)?,
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(input).collect::<Option<_>>()?,
        Value::Object(members) => {
            let members = members.iter().map(|(k, v)| Some((k.as_str(), input(v)?)));
            members.collect::<Option<_>>()?
        }
    })
}

/// A string with its line breaks escaped, so that they do not become the file's line endings. TOML
/// has JSON's escapes.
fn on_one_line(text: &str) -> Option<toml_edit::Value> {
    let quoted = Value::from(text).to_string();
    quoted.replace('\x7f', "\\u007f").parse().ok()
}

struct StringsOnOneLine;

impl VisitMut for StringsOnOneLine {
    fn visit_value_mut(&mut self, value: &mut toml_edit::Value) {
        let broken = value.as_str().filter(|text| text.contains('\n'));
        if let Some(mut escaped) = broken.and_then(on_one_line) {
            *escaped.decor_mut() = value.decor().clone();
            *value = escaped;
        }
        visit_value_mut(self, value);
    }
}

/// The position of an item's first `[header]`, and the comments and blank lines above it.
fn first_header(item: &mut Item) -> Option<(isize, String)> {
    let mut headers = Vec::new();
    each_table(item, |table| {
        headers.extend(table.position().map(|at| (at, prefix(table).to_owned())));
    });
    headers.into_iter().min()
}

fn prefix(table: &Table) -> &str {
    let prefix = table.decor().prefix().and_then(|prefix| prefix.as_str());
    prefix.unwrap_or("\n")
}

fn each_table(item: &mut Item, visit: impl FnMut(&mut Table)) {
    struct Visitor<F>(F);
    impl<F: FnMut(&mut Table)> VisitMut for Visitor<F> {
        fn visit_table_mut(&mut self, table: &mut Table) {
            self.0(table);
            visit_table_mut(self, table);
        }
    }
    Visitor(visit).visit_item_mut(item);
}
