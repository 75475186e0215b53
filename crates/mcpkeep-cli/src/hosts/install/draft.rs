//! A host's file as an install starts from it.

use mcpkeep::Result;
use mcpkeep_core::config::TextFile;

use super::change::Target;
use super::record::Record;
use super::undo::undo;
use crate::hosts::document::Document;
use crate::hosts::edit::Editor;
use crate::hosts::read::{Entry, Listing, is_mcpkeep};

/// The file's text, with the entries that version 0.1.0 removed put back.
pub struct Draft {
    pub target: Target,
    pub text: String,
    pub document: Document,
    pub listing: Listing,
    pub record: Record,
    /// The keys of the entries that were put back. They are wrapped even without `--replace`.
    pub returned: Vec<Vec<String>>,
}

impl Draft {
    pub fn of(target: Target) -> Result<Self> {
        let path = target.place.path.clone();
        Self::read(target).map_err(|error| error.context(path.display()))
    }

    fn read(target: Target) -> Result<Self> {
        let mut record = target.record.clone().unwrap_or_default();
        let mut returned: Vec<_> = record.removed().cloned().collect();
        returned.retain(|snippet| target.document.get(&snippet.path).is_none());
        returned.sort_by_key(|snippet| snippet.index);
        let text = if target.is_shared && target.record.is_some() {
            let bytes = undo(&target, &record)?.bytes.unwrap_or_default();
            TextFile::decode(&bytes)?.text().to_owned()
        } else {
            let mut editor = target.editor();
            returned
                .iter()
                .try_for_each(|snippet| editor.paste(snippet))?;
            editor.finish()?
        };
        record.taken.retain(|snippet| !returned.contains(snippet));
        let document = Document::parse(&text, target.syntax())?;
        Ok(Self {
            listing: Listing::of_host(&document, &target.place)?,
            returned: returned.into_iter().map(|snippet| snippet.path).collect(),
            target,
            text,
            document,
            record,
        })
    }

    pub fn editor(&self) -> Editor<'_> {
        Editor::new(&self.text, &self.document, self.target.syntax())
    }

    /// Whether we added this entry, to override one in a shared file.
    pub fn is_copy(&self, entry: &Entry) -> bool {
        let Record { wrapped, taken, .. } = &self.record;
        is_mcpkeep(&entry.value)
            && wrapped.contains(&entry.path)
            && taken.iter().all(|snippet| snippet.path != entry.path)
    }

    /// The keys of the section that a new entry goes in.
    pub fn section(&self, usual: &[&str]) -> Vec<String> {
        let place = &self.target.place;
        let project = place.project.as_ref().filter(|_| place.under_projects);
        let project = project.map(|project| {
            let key = crate::hosts::read::project_key(&self.document, place);
            key.map_or_else(|| project.to_string_lossy().into_owned(), str::to_owned)
        });
        let above = project
            .into_iter()
            .flat_map(|key| ["projects".to_owned(), key]);
        above
            .chain(usual.iter().map(|key| (*key).to_owned()))
            .collect()
    }

    /// The outermost table that is missing on the way to a new entry.
    pub fn missing_section(&self, entry: &[String]) -> Option<Vec<String>> {
        let mut sections = (1..entry.len()).map(|depth| &entry[..depth]);
        sections
            .find(|keys| self.document.get(keys).is_none())
            .map(<[_]>::to_vec)
    }
}
