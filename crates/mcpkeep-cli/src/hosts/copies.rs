//! Personal copies of the entries in Claude Code's `.mcp.json`.
//!
//! A copy overrides its original, also after a pull, on another branch and in another worktree. So
//! it names the original that it was made from, and does not start in place of any other.

use mcpkeep::Result;
use mcpkeep::text::excerpt;
use sha2::{Digest, Sha256};

use super::Host;
use super::places::{Folders, Place};
use super::read::{Entry, Listing};
use crate::error::invalid;

/// The word of `mcpkeep stdio` that ties a copy to this entry.
pub fn option(original: &Entry) -> String {
    format!("--copy-of={}:{}", original.name, digest(original))
}

/// Fails unless the entry that Claude Code would run in the current folder is the `original`.
pub fn check(original: &str) -> Result<()> {
    let (name, expected) = original.rsplit_once(':').unwrap_or((original, ""));
    let (folders, folder) = (
        Folders::find()?,
        std::env::current_dir().unwrap_or_default(),
    );
    let places = (folder.ancestors())
        .flat_map(|project| folders.places(Host::ClaudeCode, Some(project)))
        .filter(|place| !place.under_projects)
        .filter(Place::exists);
    let mut entries = Listing::read_all(places).flat_map(|listing| listing.entries);
    let (what, next) = match entries.find(|entry| entry.name == name) {
        Some(entry) if digest(&entry) == expected => return Ok(()),
        Some(_) => ("has changed in", "import --project"),
        None => ("is no longer in", "uninstall claude-code --project"),
    };
    Err(invalid(
        format!("{} {what} this project's .mcp.json", excerpt(name, 60)),
        format!(
            "in the project, run `mcpkeep {next}`, then \
             `mcpkeep install claude-code --project --replace`"
        ),
    ))
}

fn digest(entry: &Entry) -> String {
    let mut value = entry.value.clone();
    value.sort_all_objects();
    hex::encode(&Sha256::digest(value.to_string())[..8])
}
