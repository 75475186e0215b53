//! What an install did to one file, kept so that it can be undone.

use std::path::{Path, PathBuf};

use mcpkeep::Result;
use mcpkeep_core::config::TextFile;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::invalid;
use crate::hosts::edit::Snippet;
use crate::hosts::places::{Place, exists};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    /// The digest of the file as we left it.
    pub written: String,
    /// The digest of the backup. `None` if there was no file.
    pub backup: Option<String>,
    /// The keys of our entry, if this file got it.
    pub entry: Option<Vec<String>>,
    /// The outermost table that we made for it.
    pub made_section: Option<Vec<String>>,
    /// How many folders we made for the file.
    pub made_folders: usize,
    /// Entries as they were before we changed or removed them.
    pub taken: Vec<Snippet>,
    /// The keys of the entries that we made run through mcpkeep. One that is not in `taken` is new,
    /// and overrides an entry of a project's shared file.
    #[serde(default)]
    pub wrapped: Vec<Vec<String>>,
}

impl Record {
    /// The entries that version 0.1.0 removed from the file.
    pub fn removed(&self) -> impl Iterator<Item = &Snippet> {
        let is_kept = |path| self.wrapped.contains(path) || self.entry.as_ref() == Some(path);
        self.taken
            .iter()
            .filter(move |snippet| !is_kept(&snippet.path))
    }
}

/// Where a file's backup and record are kept.
pub struct UndoFiles {
    pub backup: PathBuf,
    pub record: PathBuf,
}

impl UndoFiles {
    /// Beside a user's file. In a project they could be committed with their secrets, so those go
    /// under `home`.
    pub fn of(place: &Place, home: &Path) -> Self {
        let mut stem = place.path.clone();
        if let Some(project) = &place.project {
            let both = format!("{}\0{}", project.display(), place.path.display());
            let name = place.path.file_name().unwrap_or_default().display();
            let name = format!("{}-{name}", &digest(both.as_bytes())[..16]);
            stem = home.join("backups").join(name);
        }
        Self {
            backup: stem.with_added_extension("mcpkeep-backup"),
            record: stem.with_added_extension("mcpkeep-undo"),
        }
    }

    pub fn read(&self) -> Result<Option<Record>> {
        if !exists(&self.record) {
            return Ok(None);
        }
        let record = serde_json::from_str(TextFile::read(&self.record)?.text());
        record.map(Some).map_err(|_| {
            invalid(
                format!("{} is damaged", self.record.display()),
                format!(
                    "delete it; the file from before the install is {}",
                    self.backup.display()
                ),
            )
        })
    }
}

pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
