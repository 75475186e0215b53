//! One file before and after, and making that change on disk.

use std::path::{Path, PathBuf};

use mcpkeep::Result;
use mcpkeep_core::config::TextFile;
use serde::Serialize;

use super::record::{Record, UndoFiles, digest};
use super::undo::{Undone, undo};
use super::{diff, disk};

use crate::error::invalid;
use crate::hosts::Host;
use crate::hosts::document::{Document, Syntax};
use crate::hosts::edit::Editor;
use crate::hosts::places::{Folders, Place, exists, project_folder};

/// A host's file as it is now.
pub struct Target {
    pub place: Place,
    pub existed: bool,
    pub file: TextFile,
    pub document: Document,
    pub undo_files: UndoFiles,
    pub record: Option<Record>,
    /// Whether teammates, who may not have mcpkeep, get this file too.
    pub is_shared: bool,
}

impl Target {
    /// Reads all of the host's files for the user, or for one project.
    pub fn all(host: Host, project: Option<&Path>, home: Option<&Path>) -> Result<Vec<Self>> {
        let folders = Folders::find()?;
        let home = home.unwrap_or(&folders.default_store);
        let project = project.map(project_folder).transpose()?;
        let mut places = folders.places(host, project.as_deref());
        // A file in another host's dialect is that host's to install in.
        places.retain(|place| place.host == Some(host));
        if places.is_empty() {
            return Err(host.has_no_project_file());
        }
        places
            .into_iter()
            .map(|place| Self::read(place, home))
            .collect()
    }

    fn read(place: Place, home: &Path) -> Result<Self> {
        let (existed, undo_files) = (place.exists(), UndoFiles::of(&place, home));
        let (file, document) = Document::read_if_there(&place.path, Syntax::of(place.host))?;
        Ok(Self {
            record: undo_files.read()?,
            is_shared: place.path.ends_with(".mcp.json"),
            place,
            existed,
            file,
            document,
            undo_files,
        })
    }

    pub fn syntax(&self) -> Syntax {
        Syntax::of(self.place.host)
    }

    pub fn editor(&self) -> Editor<'_> {
        Editor::new(self.file.text(), &self.document, self.syntax())
    }

    pub fn bytes(&self) -> Option<Vec<u8>> {
        self.existed.then(|| self.file.encode(self.file.text()))
    }
}

/// What happens to the backup and the undo record.
enum Keep {
    AsTheyAre,
    Write(Option<Vec<u8>>, Option<Record>),
    OnlyBackup,
    Nothing,
}

#[derive(Serialize)]
pub struct Change {
    pub file: PathBuf,
    pub changed: bool,
    /// A unified diff, with secrets hidden.
    pub diff: String,
    pub backup: Option<PathBuf>,
    /// The entries whose own command or URL is taken out, so that they run through mcpkeep.
    #[serde(rename = "removed")]
    pub wrapped: Vec<String>,
    /// The entries that are put back.
    pub restored: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub has_entry: bool,
    #[serde(skip)]
    target: Target,
    #[serde(skip)]
    after: Option<Vec<u8>>,
    #[serde(skip)]
    keep: Keep,
}

impl Change {
    pub(super) fn install(target: Target, text: String, mut record: Record) -> Result<Self> {
        if text == target.file.text() {
            return Self::new(target.bytes(), target, Keep::AsTheyAre);
        }
        let without_us = match &target.record {
            Some(earlier) => undo(&target, earlier)?.bytes,
            None => target.bytes(),
        };
        let after = target.file.encode(&text);
        (record.written, record.backup) = (digest(&after), without_us.as_deref().map(digest));
        let folders = target.place.path.ancestors().skip(1);
        let missing = folders.take_while(|folder| !exists(folder)).count();
        record.made_folders = record.made_folders.max(missing);
        Self::new(Some(after), target, Keep::Write(without_us, Some(record)))
    }

    pub(super) fn uninstall(target: Target, undone: Undone) -> Result<Self> {
        let keep = match &target.record {
            None if undone.bytes == target.bytes() => Keep::AsTheyAre,
            None => Keep::Write(target.bytes(), None),
            Some(_) if undone.displaced.is_empty() && !undone.lacks_comments => Keep::Nothing,
            Some(_) => Keep::OnlyBackup,
        };
        let mut change = Self::new(undone.bytes, target, keep)?;
        let warn = |name| {
            format!(
                "{name} is not put back, since the file has another now; the backup has the old one"
            )
        };
        change.warnings = undone.displaced.iter().map(warn).collect();
        change.restored = undone.restored;
        Ok(change)
    }

    fn new(after: Option<Vec<u8>>, target: Target, keep: Keep) -> Result<Self> {
        let changed = after != target.bytes();
        let has_backup = matches!(keep, Keep::Write(Some(_), _) | Keep::OnlyBackup);
        Ok(Self {
            file: target.place.path.clone(),
            changed,
            diff: match changed {
                true => diff::shown(&target, after.as_deref())?,
                false => String::new(),
            },
            backup: has_backup.then(|| target.undo_files.backup.clone()),
            wrapped: Vec::new(),
            restored: Vec::new(),
            warnings: Vec::new(),
            has_entry: false,
            target,
            after,
            keep,
        })
    }

    /// What an undo needs is written first and deleted last, so that a crash loses nothing.
    fn write(&self) -> Result<()> {
        let UndoFiles { backup, record } = &self.target.undo_files;
        if let Keep::Write(bytes, content) = &self.keep {
            if let Some(bytes) = bytes {
                disk::write_private(backup, bytes)?;
            }
            if let Some(content) = content {
                disk::write_private(record, &serde_json::to_vec(content).unwrap_or_default())?;
            }
        }
        if self.changed {
            let is_shared = self.target.place.project.is_some();
            let (before, after) = (self.target.bytes(), self.after.as_deref());
            disk::swap(&self.file, before.as_deref(), after, is_shared)?;
        }
        if matches!(self.keep, Keep::Nothing | Keep::OnlyBackup) {
            disk::remove(record)?;
        }
        if matches!(self.keep, Keep::Nothing) {
            disk::remove(backup)?;
            let made = self.target.record.as_ref().map_or(0, |r| r.made_folders);
            // This fails for a folder that has anything else in it, as it should.
            for folder in self.file.ancestors().skip(1).take(made) {
                let _ = std::fs::remove_dir(folder);
            }
        }
        Ok(())
    }
}

/// Writes all of the changes, unless one of the files is read-only.
pub fn write_all(changes: &mut [Change]) -> Result<()> {
    let is_read_only = |file: &Path| file.metadata().is_ok_and(|m| m.permissions().readonly());
    if let Some(change) = changes.iter().find(|c| c.changed && is_read_only(&c.file)) {
        let hint = "make it writable, or make by hand the edit that --dry-run shows";
        return Err(invalid(
            format!("{} is read-only", change.file.display()),
            hint,
        ));
    }
    // The file that gets our entry is written first, so that a crash leaves the host with servers.
    changes.sort_by_key(|change| !change.has_entry);
    changes.iter().try_for_each(Change::write)
}
