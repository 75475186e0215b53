//! Finding the entries in a file.

use std::path::Path;

use mcpkeep::Result;
use serde_json::Value;

use super::fields::fold;
use crate::error::invalid;
use crate::hosts::Host;
use crate::hosts::document::Document;
use crate::hosts::places::Place;

type Keys = Vec<String>;

const TARGETS: [&str; 4] = ["url", "serverurl", "httpurl", "command"];

/// Whether this says how to reach one server, and so is not a map of servers.
pub fn is_entry(value: &Value) -> bool {
    let mut fields = value.as_object().into_iter().flatten();
    fields.any(|(key, target)| {
        TARGETS.contains(&fold(key).as_str())
            && (target.is_string() || target.is_array() || target["path"].is_string())
            || key == "transport" && target["type"].is_string() && is_entry(target)
    })
}

/// The keys of each section of servers that the file has, among those that its host uses.
pub fn of_host(document: &Document, place: &Place) -> Vec<Keys> {
    let mut sections: Vec<Keys> = match place.host {
        _ if place.under_projects => {
            let key = project_key(document, place);
            let keys = key.map(|key| ["projects", key, "mcpServers"].map(String::from).into());
            keys.into_iter().collect()
        }
        Some(host) => keys_of(host).collect(),
        None => Vec::new(),
    };
    sections.retain(|keys| has_section(document, keys));
    // A plugin's file has no wrapper.
    if sections.is_empty() && place.path.ends_with(".mcp.json") && is_bare_map(&document.value) {
        sections.push(Vec::new());
    }
    sections
}

/// As [`of_host`], for the sections of every host. A file with none may itself be the section.
pub fn of_any(document: &Document, place: &Place) -> Vec<Keys> {
    let mut sections = of_host(document, place);
    for keys in Host::all().iter().copied().flat_map(keys_of) {
        let is_settings = keys == ["mcp"] && !is_opencode(&document.value);
        if !sections.contains(&keys) && !is_settings && has_section(document, &keys) {
            sections.push(keys);
        }
    }
    if sections.is_empty() && (is_entry(&document.value) || is_bare_map(&document.value)) {
        sections.push(Vec::new());
    }
    sections
}

/// Whose dialect a file is in, where its shape shows that.
pub fn guess_host(document: &Document) -> Option<Host> {
    let top = &document.value;
    let candidates = || members(&top["mcpServers"]).chain(members(top)).chain([top]);
    let entries = || candidates().filter(|value| is_entry(value));
    let any_has = |keys: &[&str]| entries().any(|e| keys.iter().any(|key| e.get(key).is_some()));
    let has_type = |kind: &str| entries().any(|entry| entry["type"] == kind);
    let has_lists = top["mcp"]["excluded"].is_array() || top["mcp"]["allowed"].is_array();
    if top["context_servers"].is_object() {
        Some(Host::Zed)
    } else if is_opencode(top) || has_type("local") || has_type("remote") {
        Some(Host::Opencode)
    } else if has_lists || any_has(&["httpUrl", "includeTools", "excludeTools", "trust"]) {
        Some(Host::Gemini)
    } else if any_has(&["transportType", "autoApprove"]) || has_type("streamableHttp") {
        Some(Host::Cline)
    } else if top["projects"].is_object() {
        Some(Host::ClaudeCode)
    } else {
        None
    }
}

/// Each entry's name, keys and value.
pub fn entries<'a>(
    document: &'a Document,
    place: &Place,
    sections: &[Keys],
) -> Result<Vec<(String, Keys, &'a Value)>> {
    if !matches!(document.value, Value::Object(_) | Value::Null) {
        return Err(not_a_map("the file"));
    }
    let mut entries = Vec::new();
    for keys in sections {
        document.check_way_to(keys)?;
        let section = document.get(keys).unwrap_or(&Value::Null);
        if keys.is_empty() && is_entry(section) {
            let stem = place.path.file_stem().map(|stem| stem.to_string_lossy());
            let name = section["name"].as_str().or(stem.as_deref());
            entries.push((name.unwrap_or_default().to_owned(), Vec::new(), section));
            continue;
        }
        let section = section.as_object();
        for (name, value) in section.ok_or_else(|| not_a_map(&format!("`{}`", keys.join("."))))? {
            let path = [keys, std::slice::from_ref(name)].concat();
            let is_setting = keys == &["mcp"] && name == "timeout" && !is_entry(value);
            let is_remark = name.starts_with(['$', '_', '/', '#']) && !value.is_object();
            if !sections.contains(&path) && !is_setting && !is_remark {
                entries.push((name.clone(), path, value));
            }
        }
    }
    Ok(entries)
}

/// The projects that have servers in Claude Code's own file, if it is not read for one of them.
pub fn other_projects(document: &Document, place: &Place) -> Vec<String> {
    let projects = document.value["projects"].as_object().into_iter().flatten();
    projects
        .filter(|(_, project)| !place.under_projects && members(&project["mcpServers"]).count() > 0)
        .map(|(path, _)| path.clone())
        .collect()
}

/// How Claude Code's own file spells the place's project.
pub fn project_key<'a>(document: &'a Document, place: &Place) -> Option<&'a str> {
    let (project, projects) = (place.project.as_ref()?, &document.value["projects"]);
    let keys = || projects.as_object().into_iter().flat_map(|all| all.keys());
    let through_link = |key: &&String| Path::new(key).canonicalize().is_ok_and(|p| p == *project);
    let key = keys().find(|key| Path::new(key) == project);
    key.or_else(|| keys().find(through_link))
        .map(String::as_str)
}

fn keys_of(host: Host) -> impl Iterator<Item = Keys> {
    let sections = host.sections().iter();
    sections.map(|keys| keys.iter().map(|key| (*key).to_owned()).collect())
}

/// A server may itself be named `servers`.
fn has_section(document: &Document, keys: &[String]) -> bool {
    let is_a_server = |value| keys.last().is_some_and(|key| key == "servers") && is_entry(value);
    let section = document.get(keys);
    section.is_some_and(|value| !value.is_null() && !is_a_server(value))
}

fn is_bare_map(value: &Value) -> bool {
    members(value).any(is_entry)
}

fn is_opencode(top: &Value) -> bool {
    let mut entries = members(&top["mcp"]).chain(members(&top["mcp"]["servers"]));
    entries.any(|entry| entry["type"] == "local" || entry["type"] == "remote")
        || is_bare_map(&top["mcp"])
}

fn members(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_object().into_iter().flat_map(|map| map.values())
}

fn not_a_map(what: &str) -> mcpkeep::Error {
    invalid(
        format!("{what} is not an object of servers by name"),
        r#"write it like {"mcpServers": {"NAME": {"url": "…"}}}, or [mcp_servers.NAME] in TOML"#,
    )
}
