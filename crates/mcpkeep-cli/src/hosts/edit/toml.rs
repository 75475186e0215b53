//! Editing TOML.

use mcpkeep::Result;
use serde_json::Value;
use toml_edit::visit_mut::{VisitMut, visit_table_mut};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{Clipping, Tree};
use crate::hosts::document::parse_toml;

pub struct TomlTree(DocumentMut);

impl TomlTree {
    pub fn parse(text: &str) -> Result<Self> {
        parse_toml(text).map(Self)
    }

    /// A header's comments belong to its table, but may well be about the file or the tables below.
    fn keep_comments_of(&mut self, removed: &mut Item) {
        let mut headers = Vec::new();
        each_table(removed, |table| {
            headers.extend(table.position().map(|at| (at, prefix(table).to_owned())));
        });
        let first = headers.into_iter().min();
        let Some((position, comments)) = first.filter(|(_, text)| text.contains('#')) else {
            return;
        };
        let mut later = Vec::new();
        each_table(self.0.as_item_mut(), |table| {
            later.extend(table.position().filter(|at| *at > position));
        });
        let Some(next) = later.into_iter().min() else {
            let trailing = self.0.trailing().as_str().unwrap_or_default();
            let trailing = format!("{comments}{trailing}");
            return self.0.set_trailing(trailing);
        };
        each_table(self.0.as_item_mut(), |table| {
            if table.position() == Some(next) {
                let joined = format!("{comments}{}", prefix(table));
                table.decor_mut().set_prefix(joined);
            }
        });
    }
}

impl Tree for TomlTree {
    fn set(&mut self, path: &[String], value: &Value) -> Option<()> {
        put(&mut self.0, path, Item::Value(input(value)?))
    }

    fn copy(&self, path: &[String]) -> Option<Clipping> {
        let item = path.iter().try_fold(self.0.as_item(), Item::get)?;
        let mut item = item.clone();
        // Those comments stay in the file.
        if let Some(table) = item.as_table_mut() {
            table.decor_mut().set_prefix("\n");
        }
        let mut alone = DocumentMut::new();
        put(&mut alone, path, item)?;
        Some(Clipping {
            path: path.to_vec(),
            index: 0,
            text: alone.to_string(),
        })
    }

    fn paste(&mut self, clipping: &Clipping) -> Option<()> {
        let alone = parse_toml(&clipping.text).ok()?;
        let mut item = clipping
            .path
            .iter()
            .try_fold(alone.as_item(), Item::get)?
            .clone();
        each_table(&mut item, |table| table.set_position(None));
        put(&mut self.0, &clipping.path, item)
    }

    fn remove(&mut self, path: &[String]) -> Option<()> {
        let (key, parents) = path.split_last()?;
        let mut removed = table_at(&mut self.0, parents)?.remove(key)?;
        self.keep_comments_of(&mut removed);
        Some(())
    }

    fn text(&self) -> String {
        self.0.to_string()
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
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(input).collect::<Option<_>>()?,
        Value::Object(members) => {
            let members = members.iter().map(|(k, v)| Some((k.as_str(), input(v)?)));
            members.collect::<Option<_>>()?
        }
    })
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
