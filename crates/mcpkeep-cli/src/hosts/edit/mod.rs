//! Changing single keys of a file, and nothing else in it.

mod json;
mod toml;

use std::collections::BTreeSet;
use std::time::Duration;

use mcpkeep::{Code, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::{Algorithm, DiffOp, TextDiff};

use super::document::{Document, Syntax};
use crate::error::invalid;

/// After this a diff gets coarser, and stays correct.
pub const DIFF_TIMEOUT: Duration = Duration::from_secs(5);

/// An entry as it was written, so that it can be put back.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Snippet {
    pub path: Vec<String>,
    /// Its position among the entries of its section.
    pub index: usize,
    pub text: String,
}

/// A file's syntax tree. `None` means that something on the way to a key is not a table.
trait Tree {
    fn set(&mut self, path: &[String], value: &Value) -> Option<()>;
    fn copy(&self, path: &[String]) -> Option<Snippet>;
    fn paste(&mut self, snippet: &Snippet) -> Option<()>;
    fn remove(&mut self, path: &[String]) -> Option<()>;
    fn text(&self) -> String;
}

pub struct Editor<'a> {
    before: &'a str,
    document: &'a Document,
    syntax: Syntax,
    /// Built on first use, since that is slow for a large file.
    tree: Option<Box<dyn Tree>>,
    touched: BTreeSet<Vec<String>>,
}

impl<'a> Editor<'a> {
    /// `document` is what `text` parses to.
    pub fn new(text: &'a str, document: &'a Document, syntax: Syntax) -> Self {
        Self {
            before: text,
            document,
            syntax,
            tree: None,
            touched: BTreeSet::new(),
        }
    }

    /// Makes the tables on the way that are missing.
    pub fn set(&mut self, path: &[String], value: &Value) -> Result<()> {
        self.touched.insert(path.to_vec());
        self.with_tree(path, |tree| tree.set(path, value))
    }

    pub fn copy(&mut self, path: &[String]) -> Result<Snippet> {
        self.with_tree(path, |tree| tree.copy(path))
    }

    pub fn paste(&mut self, snippet: &Snippet) -> Result<()> {
        self.touched.insert(snippet.path.clone());
        self.with_tree(&snippet.path, |tree| tree.paste(snippet))
    }

    pub fn remove(&mut self, path: &[String]) -> Result<()> {
        self.touched.insert(path.to_vec());
        self.with_tree(path, |tree| tree.remove(path))
    }

    /// The new text, which is read back to prove that no other setting has changed.
    pub fn finish(self) -> Result<String> {
        let Some(tree) = self.tree.as_ref().filter(|_| !self.touched.is_empty()) else {
            return Ok(self.before.to_owned());
        };
        let after = with_line_ends_of(self.before, &tree.text());
        drop(self.tree);
        let the_rest = |mut value: Value| {
            self.touched.iter().for_each(|path| prune(&mut value, path));
            Some(value).filter(|value| !is_blank(value))
        };
        let rest = Document::parse(&after, self.syntax).map(|read| the_rest(read.value));
        match rest == Ok(the_rest(self.document.value.clone())) {
            true => Ok(after),
            false => Err(Error::new(
                Code::Internal,
                "the edit would have changed other settings, so it was not made",
            )
            .with_hint("edit the file by hand, and report this")),
        }
    }

    fn with_tree<T>(
        &mut self,
        path: &[String],
        act: impl FnOnce(&mut dyn Tree) -> Option<T>,
    ) -> Result<T> {
        self.document.check_way_to(path)?;
        let tree = match (self.tree.take(), self.syntax) {
            (Some(tree), _) => tree,
            (None, Syntax::Json) => Box::new(json::JsonTree::parse(self.before)?),
            (None, Syntax::Toml) => Box::new(toml::TomlTree::parse(self.before)?),
        };
        act(self.tree.insert(tree).as_mut()).ok_or_else(|| {
            let message = format!(
                "something on the way to `{}` is not an object",
                path.join(".")
            );
            invalid(message, "correct the file there")
        })
    }
}

pub fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(|members| members.is_empty())
}

/// Takes out what is at `path`, and the tables that this leaves empty.
fn prune(value: &mut Value, path: &[String]) {
    if let (Some(members), [key, rest @ ..]) = (value.as_object_mut(), path)
        && let Some(member) = members.get_mut(key)
    {
        prune(member, rest);
        if rest.is_empty() || is_blank(member) {
            members.remove(key);
        }
    }
}

/// Restores line endings. An unchanged line keeps its own, and a new one gets the first line's.
fn with_line_ends_of(before: &str, after: &str) -> String {
    if !before.contains('\r') {
        return after.to_owned();
    }
    let crlf = before
        .split_inclusive('\n')
        .next()
        .is_some_and(|line| line.ends_with("\r\n"));
    let originals: Vec<_> = before.split_inclusive('\n').collect();
    let (old, new): (Vec<_>, Vec<_>) = (before.lines().collect(), after.lines().collect());
    let mut ends = vec![if crlf { "\r\n" } else { "\n" }; new.len()];
    let mut differ = TextDiff::configure();
    differ.algorithm(Algorithm::Myers).timeout(DIFF_TIMEOUT);
    for step in differ.diff_slices(&old, &new).ops() {
        if matches!(step, DiffOp::Equal { .. }) {
            for (from, to) in step.old_range().zip(step.new_range()) {
                let end = &originals[from][old[from].len()..];
                if !end.is_empty() {
                    ends[to] = end;
                }
            }
        }
    }
    if let Some(last) = ends.last_mut().filter(|_| !after.ends_with('\n')) {
        *last = "";
    }
    new.into_iter().zip(ends).flat_map(<[_; 2]>::from).collect()
}
