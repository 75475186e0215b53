//! One server in the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use mcpkeep_core::{Secret, ServerName, ServerSpec, text};
use serde::Serialize;
use url::Url;
use wildmatch::WildMatch;

pub(super) const MAX_TITLE: usize = 100;
pub(super) const MAX_DESCRIPTION: usize = 500;

/// A remote server that can be enabled by its id. Its text is bounded and safe to print, but an
/// unvetted entry's is a stranger's.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct CatalogEntry {
    /// Also the server's name, once it is enabled.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub id: ServerName,
    /// Its name for people.
    pub title: String,
    /// What it is for.
    pub description: String,
    /// Where it is, with any secret hidden. The entry's spec has the whole URL.
    pub url: String,
    /// More words to find it by.
    pub tags: Vec<String>,
    /// True if it is built in or from the operator's file; false if it came from a registry.
    pub vetted: bool,
    /// The environment variable for its API key, if it takes one in place of a sign-in.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub api_key_variable: Option<String>,
    /// A synced entry's name in its registry, which says who published it.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub registry_name: Option<String>,
    #[serde(skip)]
    pub(super) is_builtin: bool,
    #[serde(skip)]
    spec: Arc<ServerSpec>,
    #[serde(skip)]
    pub(super) key_headers: BTreeMap<String, Secret>,
}

impl CatalogEntry {
    /// It is vetted if the spec is trusted.
    pub(super) fn new(id: ServerName, title: &str, description: &str, spec: ServerSpec) -> Self {
        let title = Some(title).filter(|title| !title.trim().is_empty());
        Self {
            title: text::excerpt(title.unwrap_or(id.as_str()), MAX_TITLE),
            description: text::excerpt(description, MAX_DESCRIPTION),
            url: spec.display_url().unwrap_or_default(),
            tags: Vec::new(),
            vetted: spec.trusted,
            api_key_variable: None,
            registry_name: None,
            is_builtin: false,
            spec: Arc::new(spec),
            key_headers: BTreeMap::new(),
            id,
        }
    }

    /// How to connect, without the API key. Only a vetted entry's spec is trusted.
    pub fn spec(&self) -> ServerSpec {
        ServerSpec::clone(&self.spec)
    }

    /// The spec with a header that refers to [`CatalogEntry::api_key_variable`], if there is one.
    /// Whoever gets this spec acts with the key in this process's environment.
    pub fn spec_with_key_variable(&self) -> ServerSpec {
        let mut spec = self.spec();
        spec.headers.extend(self.key_headers.clone());
        spec.token_headers
            .retain(|name, _| !self.key_headers.contains_key(name));
        spec
    }

    pub(super) fn matches_any(&self, patterns: &[WildMatch]) -> bool {
        let mut names = self
            .registry_name
            .as_deref()
            .into_iter()
            .chain([self.id.as_str()]);
        names.any(|name| patterns.iter().any(|pattern| pattern.matches(name)))
    }

    pub(super) fn host(&self) -> Option<String> {
        let url = Url::parse(&self.url).ok()?;
        Some(url.host_str()?.trim_end_matches('.').to_owned())
    }
}
