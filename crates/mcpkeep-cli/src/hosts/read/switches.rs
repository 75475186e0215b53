//! Servers and tools that a host switches off outside their entries.

use std::path::Path;

use mcpkeep::Result;

use serde_json::Value;

use super::{Server, sections};
use crate::hosts::Host;
use crate::hosts::document::{Document, Syntax};
use crate::hosts::places::{Folders, Place};

/// A host's settings that switch servers or tools off. Servers' names are in lower case.
#[derive(Default)]
pub struct Switches {
    off: Vec<String>,
    /// If not empty, all others are off.
    only: Vec<String>,
    off_in_some_projects: Vec<String>,
    /// Patterns for `server_tool`, with whether they are on.
    tools: Vec<(String, bool)>,
}

impl Switches {
    pub fn read(document: &Document, place: &Place) -> Result<Self> {
        let (mut switches, top) = (Self::default(), &document.value);
        match (place.host, &place.project) {
            (Some(Host::Gemini), project) => {
                switches.off = names(&top["mcp"]["excluded"]);
                switches.only = names(&top["mcp"]["allowed"]);
                let folder = match project {
                    Some(_) => Folders::find()?.gemini_folder(),
                    None => place.path.with_file_name(""),
                };
                let states = read_if_there(&folder.join("mcp-server-enablement.json"))?;
                let states = states.value.as_object().into_iter().flatten();
                let off = states.filter(|(_, state)| state["enabled"] == false);
                switches
                    .off
                    .extend(off.map(|(name, _)| name.to_lowercase()));
            }
            (Some(Host::ClaudeCode), Some(project)) => {
                let own = read_if_there(&Folders::find()?.claude_file())?;
                let key = sections::project_key(&own, place).unwrap_or_default();
                let mut settings = vec![own.value["projects"][key].clone()];
                for file in [".claude/settings.json", ".claude/settings.local.json"] {
                    settings.push(read_if_there(&project.join(file))?.value);
                }
                for settings in &settings {
                    switches.off.extend(names(&settings["disabledMcpServers"]));
                    if !place.under_projects {
                        switches
                            .off
                            .extend(names(&settings["disabledMcpjsonServers"]));
                    }
                }
            }
            (Some(Host::ClaudeCode), None) => {
                let projects = top["projects"].as_object().into_iter().flatten();
                let lists = projects.map(|(_, project)| names(&project["disabledMcpServers"]));
                let lists: Vec<_> = lists.collect();
                let all = lists.iter().flatten().cloned();
                (switches.off, switches.off_in_some_projects) =
                    all.partition(|name| lists.iter().all(|list| list.contains(name)));
            }
            (Some(Host::Opencode), _) => {
                let tools = top["tools"].as_object().into_iter().flatten();
                switches.tools = tools.map(|(k, on)| (k.clone(), *on != false)).collect();
            }
            _ => {}
        }
        Ok(switches)
    }

    pub fn is_off(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.off.contains(&name) || !self.only.is_empty() && !self.only.contains(&name)
    }

    pub fn apply(&self, name: &str, server: &mut Server, place: &Place) {
        server.spec.disabled |= self.is_off(name);
        if place.is_in_use {
            return;
        }
        if self.off_in_some_projects.contains(&name.to_lowercase()) {
            let note = "it is switched off in some projects, and mcpkeep has it on in all";
            server.notes.push(note.to_owned());
        }
        let own_tools = |wanted: bool| -> Vec<String> {
            let patterns = self.tools.iter().filter(|(_, is_on)| *is_on == wanted);
            let own = patterns.filter_map(|(pattern, _)| match pattern.strip_prefix(name)? {
                "*" => Some("*"),
                rest => rest.strip_prefix('_'),
            });
            own.map(str::to_owned).collect()
        };
        let (on, mut off) = (own_tools(true), own_tools(false));
        if !on.is_empty() && off.iter().any(|pattern| pattern == "*") {
            off.retain(|pattern| pattern != "*");
            server.spec.allow_tools.extend(on);
        }
        server.spec.deny_tools.extend(off);
    }
}

fn names(list: &Value) -> Vec<String> {
    let names = list.as_array().into_iter().flatten();
    names
        .filter_map(Value::as_str)
        .map(str::to_lowercase)
        .collect()
}

fn read_if_there(path: &Path) -> Result<Document> {
    Ok(Document::read_if_there(path, Syntax::Json)?.1)
}
