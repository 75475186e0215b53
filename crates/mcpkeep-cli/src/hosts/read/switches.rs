//! Servers and tools that a host switches off outside their entries.

use std::path::Path;

use mcpkeep::Result;

use serde_json::Value;

use super::{Server, sections, ties};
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
    /// Where a server needs the user's approval, those that have it, in their own case.
    approved: Option<Vec<Value>>,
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
                let folders = Folders::find()?;
                let own = read_if_there(&folders.claude_file())?;
                let key = sections::project_key(&own, place).unwrap_or_default();
                let personal = &own.value["projects"][key];
                let is_trusted = personal["hasTrustDialogAccepted"] == true;
                let mut settings = vec![(personal.clone(), true)];
                for file in ties::claude_settings(&folders, place) {
                    // A project that the user has not trusted cannot approve its own servers.
                    let may_approve = is_trusted || !file.starts_with(project.join(".claude"));
                    settings.push((read_if_there(&file)?.value, may_approve));
                }
                let (mut approved, mut approves_all) = (Vec::new(), false);
                for (settings, may_approve) in &settings {
                    if let Some(all) = settings["enableAllProjectMcpServers"].as_bool() {
                        approves_all = all && (*may_approve || approves_all);
                    }
                    let listed = settings["enabledMcpjsonServers"].as_array();
                    approved.extend(
                        listed
                            .filter(|_| *may_approve)
                            .into_iter()
                            .flatten()
                            .cloned(),
                    );
                    switches.off.extend(names(&settings["disabledMcpServers"]));
                    if !place.under_projects {
                        switches
                            .off
                            .extend(names(&settings["disabledMcpjsonServers"]));
                    }
                }
                switches.approved = (!place.under_projects && !approves_all).then_some(approved);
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
            if self
                .approved
                .as_ref()
                .is_some_and(|all| !all.contains(&name.into()))
            {
                let why = "you have not approved it there, and a personal copy needs no approval";
                server.host_keeps = Some(why.to_owned());
            }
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
