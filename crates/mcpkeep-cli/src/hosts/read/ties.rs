//! Settings outside an entry that depend on its command or URL, so that those cannot be replaced.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::hosts::Host;
use crate::hosts::document::{Document, Syntax};
use crate::hosts::places::{Folders, Place};

const CLAUDE_POLICY_FOLDERS: [&str; 3] = [
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
    r"C:\Program Files\ClaudeCode",
];

#[derive(Default)]
pub struct Ties {
    /// Whether the host allows or denies servers by their command or URL.
    has_launch_rules: bool,
    /// The entries of other files that the host merges with this file's, key by key.
    merged: Vec<String>,
}

impl Ties {
    pub fn read(document: &Document, place: &Place) -> Self {
        let mut ties = Self::default();
        let (Some(host), Ok(folders), true) = (place.host, Folders::find(), place.is_in_use) else {
            return ties;
        };
        let parsed = |path: &Path| {
            let read = Document::read_if_there(path, Syntax::of(Some(host)));
            read.map(|(_, document)| document.value).unwrap_or_default()
        };
        match host {
            Host::ClaudeCode => {
                let mut files = claude_settings(&folders, place).into_iter();
                ties.has_launch_rules = files.any(|file| has_launch_rules(&parsed(&file)));
            }
            Host::Codex | Host::Opencode => {
                // Codex's file lists the projects that it has been run in.
                let others = match &place.project {
                    Some(_) => folders.places(host, None),
                    None => keys(&document.value["projects"])
                        .flat_map(|project| folders.places(host, Some(project.as_ref())))
                        .collect(),
                };
                for other in others.iter().filter(|other| other.path != place.path) {
                    ties.merged
                        .extend(keys(&parsed(&other.path)[host.sections()[0][0]]).cloned());
                }
            }
            _ => {}
        }
        ties
    }

    /// Why the entry of this name has to keep its command or URL.
    pub fn reason(&self, name: &str) -> Option<String> {
        let is_merged = self.merged.iter().any(|other| other == name);
        let why = (self
            .has_launch_rules
            .then_some("its host has rules about servers' commands or URLs"))
        .or(is_merged.then_some("its host merges it with an entry of that name in another file"));
        why.map(str::to_owned)
    }
}

/// Claude Code's settings files. A later one overrides an earlier one.
pub fn claude_settings(folders: &Folders, place: &Place) -> Vec<PathBuf> {
    let policies =
        CLAUDE_POLICY_FOLDERS.map(|folder| Path::new(folder).join("managed-settings.json"));
    let names = [".claude/settings.json", ".claude/settings.local.json"];
    let projects = place
        .project
        .iter()
        .flat_map(|project| names.map(|name| project.join(name)));
    let users = std::iter::once(folders.claude_settings());
    users.chain(projects).chain(policies).collect()
}

fn has_launch_rules(settings: &Value) -> bool {
    let lists = ["allowedMcpServers", "deniedMcpServers"].map(|key| settings[key].as_array());
    let mut rules = lists.into_iter().flatten().flatten();
    rules.any(|rule| !rule["serverCommand"].is_null() || !rule["serverUrl"].is_null())
}

fn keys(value: &Value) -> impl Iterator<Item = &String> {
    value
        .as_object()
        .into_iter()
        .flat_map(|members| members.keys())
}
