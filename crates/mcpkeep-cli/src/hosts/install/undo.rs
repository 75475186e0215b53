//! Working out what a file would be without our edits.

use std::collections::BTreeSet;

use mcpkeep::Result;
use mcpkeep::text::excerpt;
use mcpkeep_core::config::TextFile;

use super::NAME;
use super::change::{Change, Target};
use super::record::{Record, digest};
use super::wrap::is_launch_key;
use crate::hosts::document::{Document, Syntax};
use crate::hosts::edit::Editor;
use crate::hosts::read::{Listing, is_mcpkeep};

/// A file without our edits.
pub struct Undone {
    /// `None` if there would be no file.
    pub bytes: Option<Vec<u8>>,
    pub restored: Vec<String>,
    /// Entries that are not put back, since another has the name now.
    pub displaced: Vec<String>,
    /// Whether a comment may have gone with an entry, and not come back with it.
    pub lacks_comments: bool,
}

/// Plans taking our entry out of a host's files, and putting back what it replaced.
pub fn uninstall(targets: Vec<Target>) -> Result<Vec<Change>> {
    let plan = |target: Target| {
        // An entry that was written by hand has no record.
        let by_hand = Record {
            entry: general_entry(&target),
            ..Record::default()
        };
        let record = target.record.as_ref().unwrap_or(&by_hand);
        let undone = undo(&target, record).map_err(|e| e.context(target.place.path.display()))?;
        Change::uninstall(target, undone)
    };
    targets.into_iter().map(plan).collect()
}

fn general_entry(target: &Target) -> Option<Vec<String>> {
    let listing = Listing::of_host(&target.document, &target.place).ok()?;
    let entry = listing
        .entries
        .into_iter()
        .find(|entry| entry.name == NAME)?;
    (target.place.takes_entry || target.is_shared).then_some(entry.path)
}

pub fn undo(target: &Target, record: &Record) -> Result<Undone> {
    let name = |path: &[String]| path.last().map_or_else(String::new, |key| excerpt(key, 60));
    let (mut restored, mut displaced) = (Vec::new(), Vec::new());
    let mut lacks_comments = false;
    let bytes = match exact(target, record) {
        Some(bytes) => {
            restored.extend(record.taken.iter().map(|snippet| name(&snippet.path)));
            bytes
        }
        None if !target.existed && record.taken.is_empty() => None,
        None => {
            let (document, mut editor) = (&target.document, target.editor());
            let is_ours = |path: &&Vec<String>| document.get(path).is_some_and(is_mcpkeep);
            let ours = record.entry.as_ref().filter(is_ours);
            if let Some(path) = ours {
                editor.remove(path)?;
            }
            let is_taken =
                |path: &Vec<String>| record.taken.iter().any(|snippet| snippet.path == *path);
            let wrapped: Vec<_> = record.wrapped.iter().filter(is_ours).collect();
            for path in wrapped.iter().filter(|path| !is_taken(path)) {
                editor.remove(path)?;
            }
            let mut taken: Vec<_> = record.taken.iter().collect();
            taken.sort_by_key(|snippet| snippet.index);
            for snippet in taken {
                let path = &snippet.path;
                let is_absent = document.get(path).is_none();
                if is_absent && record.wrapped.contains(path) {
                    // The user has deleted it since.
                } else if is_absent || ours == Some(path) || wrapped.contains(&path) {
                    editor.paste(snippet)?;
                    restored.push(name(path));
                } else if editor.copy(path)?.text != snippet.text {
                    displaced.push(name(path));
                }
            }
            let text = with_later_settings(editor.finish()?, target, &wrapped)?;
            let text = without_empty_section(text, target.syntax(), record)?;
            lacks_comments = !record.taken.is_empty()
                && TextFile::read(&target.undo_files.backup)
                    .is_ok_and(|backup| comment_marks(backup.text()) > comment_marks(&text));
            Some(target.file.encode(&text))
        }
    };
    restored.retain(|name| name != NAME);
    Ok(Undone {
        bytes,
        restored,
        displaced,
        lacks_comments,
    })
}

/// The user may have changed an entry's filters or approvals since the install. Those changes stay.
fn with_later_settings(text: String, target: &Target, entries: &[&Vec<String>]) -> Result<String> {
    let document = Document::parse(&text, target.syntax())?;
    let (mut editor, mut later) = (
        Editor::new(&text, &document, target.syntax()),
        target.editor(),
    );
    for entry in entries.iter().filter(|entry| document.get(entry).is_some()) {
        let versions = [&document, &target.document].map(|version| version.get(entry)?.as_object());
        let keys = versions
            .into_iter()
            .flatten()
            .flat_map(|members| members.keys());
        for key in BTreeSet::from_iter(keys.filter(|key| !is_launch_key(key))) {
            let path = [entry, std::slice::from_ref(key)].concat();
            match target.document.get(&path) {
                now if now == document.get(&path) => {}
                Some(_) => editor.paste(&later.copy(&path)?)?,
                None => editor.remove(&path)?,
            }
        }
    }
    editor.finish()
}

fn comment_marks(text: &str) -> usize {
    let words = text.split_whitespace();
    let is_mark = |word: &&str| ["#", "//", "/*"].iter().any(|mark| word.starts_with(mark));
    words.filter(is_mark).count()
}

/// The backup, if it is intact and the file has not changed since the install. `Some(None)` means
/// that there was no file.
fn exact(target: &Target, record: &Record) -> Option<Option<Vec<u8>>> {
    if target.bytes().map(|bytes| digest(&bytes)).as_ref() != Some(&record.written) {
        return None;
    }
    let Some(expected) = &record.backup else {
        return Some(None);
    };
    let backup = TextFile::read(&target.undo_files.backup).ok()?;
    let bytes = backup.encode(backup.text());
    (digest(&bytes) == *expected).then_some(Some(bytes))
}

fn holds_nothing(value: &serde_json::Value) -> bool {
    value.is_null()
        || value
            .as_object()
            .is_some_and(|members| members.values().all(holds_nothing))
}

fn without_empty_section(text: String, syntax: Syntax, record: &Record) -> Result<String> {
    let Some(section) = &record.made_section else {
        return Ok(text);
    };
    let document = Document::parse(&text, syntax)?;
    let mut editor = Editor::new(&text, &document, syntax);
    if document.get(section).is_some_and(holds_nothing) {
        editor.remove(section)?;
    }
    editor.finish()
}
