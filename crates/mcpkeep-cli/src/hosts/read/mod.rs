//! The servers of a file in any host's dialect, as our specs.

mod entry;
mod env_file;
mod fields;
mod mcp_remote;
mod oauth;
mod sections;
mod switches;
mod ties;
mod variables;

use mcpkeep::{Error, Result, ServerName, ServerSpec};
use mcpkeep_core::config::TextFile;
use serde_json::Value;

pub use self::entry::is_mcpkeep;
pub use self::fields::fold;
pub use self::sections::{is_entry, project_key};
pub use self::switches::Switches;
use self::ties::Ties;
use super::Host;
use super::document::{Document, Syntax};
use super::places::Place;
use crate::error::invalid;

/// One entry of a file.
pub struct Entry {
    /// Its name there.
    pub name: String,
    /// The keys that lead to it.
    pub path: Vec<String>,
    pub value: Value,
    pub server: Result<Server, Skip>,
}

pub struct Server {
    pub name: ServerName,
    pub spec: ServerSpec,
    /// What the user should know of how it was carried over.
    pub notes: Vec<String>,
    /// Keys that no host that we know has.
    pub unknown: Vec<String>,
    /// The seconds that its host gives a call, where the host enforces that itself.
    pub host_timeout: Option<f64>,
    /// Why the host must go on running it itself, though we have it too.
    pub host_keeps: Option<String>,
    /// Whether the entry has `allow_http`, true or false, which an import then leaves as it is.
    pub states_allow_http: bool,
}

/// Why an entry gives no server.
pub enum Skip {
    /// It is mcpkeep, or something that only its host can run.
    NotOurs(&'static str),
    Bad(String),
}

impl From<String> for Skip {
    fn from(why: String) -> Self {
        Self::Bad(why)
    }
}

impl From<Error> for Skip {
    fn from(error: Error) -> Self {
        Self::Bad(error.to_string())
    }
}

/// What a file holds.
pub struct Listing {
    pub host: Option<Host>,
    pub entries: Vec<Entry>,
    /// Whether it has a place for servers, even an empty one.
    pub has_section: bool,
    /// The projects that have servers of their own in it, which were left alone.
    pub other_projects: Vec<String>,
}

impl Listing {
    /// Reads one of a host's own files.
    pub fn read(place: &Place) -> Result<Self> {
        let file = TextFile::read(&place.path)?;
        Document::parse(file.text(), Syntax::of(place.host))
            .and_then(|document| Self::of_host(&document, place))
            .map_err(|error| error.context(place.path.display()))
    }

    /// Reads those of a host's files that can be read. One that holds several places is parsed once.
    pub fn read_all(places: impl Iterator<Item = Place>) -> impl Iterator<Item = Self> {
        let mut documents = std::collections::BTreeMap::new();
        places.filter_map(move |place| {
            let parse = || Document::read_if_there(&place.path, Syntax::of(place.host)).ok();
            let (_, document) = documents
                .entry(place.path.clone())
                .or_insert_with(parse)
                .as_ref()?;
            Self::of_host(document, &place).ok()
        })
    }

    /// Reads a file that the user named, or standard input for `-`. It may have any dialect, or no
    /// wrapper, but it must have a place for servers.
    pub async fn read_named(place: Place) -> Result<Self> {
        let path = &place.path;
        let (text, shown) = match path.as_os_str() == "-" {
            true => (
                crate::terminal::input::all(TextFile::MAX_BYTES).await?,
                "standard input".to_owned(),
            ),
            false => (
                TextFile::read(path)?.text().to_owned(),
                path.display().to_string(),
            ),
        };
        Self::of_any(&text, place).map_err(|error| error.context(shown))
    }

    fn of_any(text: &str, mut place: Place) -> Result<Self> {
        let first_line = text.lines().map(str::trim).find(|line| !line.is_empty());
        let first_line = first_line.unwrap_or_default();
        let is_toml = !first_line.starts_with(['{', '/', '"', '`'])
            && text.lines().any(|line| {
                let line = line.trim_start_matches([' ', '\t', '[']);
                line.starts_with("mcp_servers")
            });
        if is_toml {
            place.host = place.host.or(Some(Host::Codex));
        }
        let syntax = Syntax::of(place.host);
        // A piece that was copied out of a larger file has no braces around it.
        let document = Document::parse(text, syntax).or_else(|error| {
            let is_piece = syntax == Syntax::Json && first_line.starts_with('"');
            let whole = is_piece.then(|| Document::parse(&format!("{{{text}\n}}"), syntax).ok());
            whole.flatten().ok_or(error)
        })?;
        place.host = place.host.or_else(|| sections::guess_host(&document));
        let listing = Self::of(&document, &place, sections::of_any(&document, &place))?;
        if !listing.has_section {
            let why = match document.value {
                Value::Null => "it is empty",
                _ => "it has no servers, and no `mcpServers` or other place for them",
            };
            return Err(invalid(
                why,
                r#"write {"mcpServers": {"NAME": {"url": "…"}}}, or {"mcpServers": {}} for none"#,
            ));
        }
        Ok(listing)
    }

    /// The entries of one of a host's own files that is already parsed.
    pub fn of_host(document: &Document, place: &Place) -> Result<Self> {
        Self::of(document, place, sections::of_host(document, place))
    }

    fn of(document: &Document, place: &Place, sections: Vec<Vec<String>>) -> Result<Self> {
        let found = sections::entries(document, place, &sections)?;
        let (switches, ties) = match found.is_empty() {
            true => Default::default(),
            false => (
                Switches::read(document, place)?,
                Ties::read(document, place),
            ),
        };
        let translate = |name: &str, path: &[String], value| -> Result<Server, Skip> {
            document.check_within(path)?;
            let mut server = entry::translate(name, value, document, place)?;
            switches.apply(name, &mut server, place);
            server.host_keeps = server.host_keeps.or(ties.reason(name));
            server.spec.validate()?;
            Ok(server)
        };
        let entry = |(name, path, value): (String, Vec<String>, _)| Entry {
            server: translate(&name, &path, value),
            value: value.clone(),
            name,
            path,
        };
        Ok(Self {
            host: place.host,
            entries: found.into_iter().map(entry).collect(),
            has_section: !sections.is_empty(),
            other_projects: sections::other_projects(document, place),
        })
    }
}

impl Server {
    fn named(name: ServerName) -> Self {
        Self {
            name,
            spec: ServerSpec::default().trusted(),
            notes: Vec::new(),
            unknown: Vec::new(),
            host_timeout: None,
            host_keeps: None,
            states_allow_http: false,
        }
    }
}
