//! What one item of a registry's list means for the catalog.

use mcpkeep_core::text;
use serde_json::Value;
use url::Url;

use super::entry::{MAX_DESCRIPTION, MAX_TITLE};
use super::remote::Remote;
use super::stored::EntryRow;

const OFFICIAL: &str = "io.modelcontextprotocol.registry/official";
const MAX_NAME: usize = 200;

#[derive(Debug, PartialEq, Eq)]
pub enum Listing {
    Usable(EntryRow),
    /// The server of this name was deleted, or has no URL that we can use.
    Unusable(String),
    /// Malformed, or an old version: it says nothing about any entry.
    Ignored,
}

impl Listing {
    pub fn read(item: &Value, registry: &Url) -> Self {
        let (server, facts) = (&item["server"], &item["_meta"][OFFICIAL]);
        let name = server["name"]
            .as_str()
            .filter(|name| is_registry_name(name));
        let Some(name) = name.filter(|_| facts["isLatest"] != false) else {
            return Self::Ignored;
        };
        let Some(remote) = best_remote(server, registry).filter(|_| facts["status"] != "deleted")
        else {
            return Self::Unusable(name.to_owned());
        };
        let words = |field: &str| {
            server[field]
                .as_str()
                .filter(|text| !text.trim().is_empty())
        };
        let warning = match facts["status"] == "deprecated" {
            true => "Deprecated. ",
            false => "",
        };
        let description = format!("{warning}{}", words("description").unwrap_or_default());
        Self::Usable(EntryRow {
            registry_name: name.to_owned(),
            title: text::excerpt(words("title").unwrap_or(name), MAX_TITLE),
            description: text::excerpt(&description, MAX_DESCRIPTION),
            url: remote.url.into(),
            headers: remote.headers,
            token_headers: remote.token_headers,
        })
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Usable(row) => Some(&row.registry_name),
            Self::Unusable(name) => Some(name),
            Self::Ignored => None,
        }
    }
}

/// `publisher/server`. The slash keeps it apart from every id.
fn is_registry_name(name: &str) -> bool {
    let is_part = |part: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        !part.is_empty() && part.chars().all(is_allowed)
    };
    let parts = name.split_once('/');
    name.len() <= MAX_NAME && parts.is_some_and(|(a, b)| is_part(a) && is_part(b))
}

fn best_remote(server: &Value, registry: &Url) -> Option<Remote> {
    let remotes = server["remotes"].as_array()?;
    ["streamable-http", "sse"]
        .into_iter()
        .find_map(|transport| {
            let mut remotes = remotes.iter().filter(|remote| remote["type"] == transport);
            remotes.find_map(|remote| Remote::read(remote, registry))
        })
}
