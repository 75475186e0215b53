//! A desired set of servers, from code or from an `mcpServers` document.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{CatalogRef, Code, Error, Result, ServerSpec};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;

/// The names under which hosts keep their servers.
const SECTIONS: [&str; 2] = ["mcpServers", "servers"];

/// Servers by name, for [`Agent::reconcile`](crate::Agent::reconcile). Arrays, vectors and maps of
/// names and specs convert into one.
#[derive(Debug, Clone, Default)]
pub struct ServerSet {
    pub(crate) entries: Vec<(String, ServerSpec)>,
    /// Entries of the form `{"catalog": id}`, until [`ServerSet::resolve`] makes specs of them.
    pub(crate) references: Vec<(String, CatalogRef)>,
    /// Entries that could not be read, kept so that one error can name them with the other bad ones.
    pub(crate) unreadable: Vec<(String, String)>,
}

impl ServerSet {
    /// The empty set, which detaches everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads `{"mcpServers": {name: spec}}` or `{"servers": {name: spec}}`. A document with neither
    /// is an error, never an empty set.
    pub fn from_json(text: &str) -> Result<Self> {
        let refuse = |why: String| {
            Error::new(Code::InvalidInput, format!("{why}, so nothing was changed"))
                .with_hint(r#"write {"mcpServers": {"NAME": {"url": "…"}}}; {"mcpServers": {}} detaches everything"#)
        };
        let document: Members<Box<serde_json::value::RawValue>> = serde_json::from_str(text)
            .map_err(|why| {
                refuse(format!(
                    "the set is not a JSON object (line {}, column {})",
                    why.line(),
                    why.column()
                ))
            })?;
        let mut sections = document
            .0
            .iter()
            .filter(|(name, _)| SECTIONS.contains(&name.as_str()));
        let (name, section) = match (sections.next(), sections.next()) {
            (Some(section), None) => section,
            (None, _) => {
                return Err(refuse(
                    "the set has no `mcpServers` or `servers`".to_owned(),
                ));
            }
            _ => {
                return Err(refuse(
                    "the set has more than one `mcpServers` or `servers`".to_owned(),
                ));
            }
        };
        let members: Members<Value> = serde_json::from_str(section.get())
            .map_err(|_| refuse(format!("`{name}` is not an object of servers by name")))?;
        let mut set = Self::new();
        for (name, entry) in members.0 {
            let read = match entry.get("catalog") {
                Some(_) => read_reference(&entry).map(|it| set.references.push((name.clone(), it))),
                None => read_spec(&entry).map(|spec| set.entries.push((name.clone(), spec))),
            };
            set.unreadable.extend(read.err().map(|why| (name, why)));
        }
        Ok(set)
    }

    /// As [`ServerSet::from_json`], from a file, which may have comments and trailing commas.
    pub fn from_file(path: &Path) -> Result<Self> {
        Self::from_json(&mcpkeep_core::config::read_json_file(path)?)
            .map_err(|error| error.context(path.display()))
    }

    /// Reads one entry by itself. Unlike serde's, the error quotes no value, which may be a secret.
    pub fn spec_from_json(text: &str) -> Result<ServerSpec> {
        let entry = serde_json::from_str(text).map_err(|why| {
            format!(
                "it is not JSON (line {}, column {})",
                why.line(),
                why.column()
            )
        });
        entry.and_then(|entry| read_spec(&entry)).map_err(|why| {
            Error::new(
                Code::InvalidSpec,
                format!("the spec is not valid: {}", excerpt(&why, 400)),
            )
            .with_hint(r#"write it like {"url": "https://mcp.example.com/mcp"}"#)
        })
    }

    /// Gives each entry of the form `{"catalog": id}` its spec, as [`Catalog::spec`] does. One that
    /// the catalog lacks makes a reconcile fail, which names it among the other bad entries.
    ///
    /// [`Catalog::spec`]: crate::catalog::Catalog::spec
    #[cfg(feature = "catalog")]
    pub async fn resolve(
        mut self,
        catalog: &crate::catalog::Catalog,
        manager: &impl AsRef<crate::db::Db>,
    ) -> Result<Self> {
        for (name, reference) in std::mem::take(&mut self.references) {
            match catalog.spec(manager, &reference).await {
                Ok(spec) => self.entries.push((name, spec)),
                Err(error) if error.code() == Code::UnknownServer => {
                    let hint = error.hint().unwrap_or_default();
                    self.unreadable.push((name, format!("{error} ({hint})")));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(self)
    }

    /// Adds an entry that the caller could not read. A reconcile then changes nothing, and names it
    /// among the other bad entries.
    #[must_use]
    #[doc(hidden)]
    pub fn with_unreadable(mut self, name: impl Into<String>, why: impl Into<String>) -> Self {
        self.unreadable.push((name.into(), why.into()));
        self
    }

    /// Vouches for the author of every spec, as [`ServerSpec::trusted`] does.
    #[must_use]
    pub fn trusted(mut self) -> Self {
        self.entries
            .iter_mut()
            .for_each(|(_, spec)| spec.trusted = true);
        self
    }
}

fn read_reference(entry: &Value) -> Result<CatalogRef, String> {
    CatalogRef::deserialize(entry).map_err(|_| {
        "`catalog` should be an id, and beside it only `deny_tools`, `ask_tools`, `writes`, \
         `managed` and `disabled` may stand, as in a spec"
            .to_owned()
    })
}

/// Says which field is wrong, without serde's habit of quoting the value, which may be a secret.
fn read_spec(entry: &Value) -> Result<ServerSpec, String> {
    let Some(fields) = entry.as_object() else {
        return Err("it is not an object".to_owned());
    };
    ServerSpec::deserialize(entry).map_err(|_| {
        let fault = |(name, value): (&String, &Value)| {
            let why = ServerSpec::deserialize(serde_json::json!({name: value}))
                .err()?
                .to_string();
            Some(match why.split_once(", expected ") {
                Some((what, _)) if what.starts_with("unknown field") => what.to_owned(),
                Some((_, "f64")) => format!("`{name}` should be a number of seconds"),
                Some((_, "a string"))
                    if value.is_object() && why.contains("invalid type: null") =>
                {
                    format!("each value in `{name}` should be a string")
                }
                _ => format!(
                    "`{name}` should be {}",
                    why.rsplit(", expected ").next().unwrap_or_default()
                ),
            })
        };
        let faults: Vec<String> = fields.iter().filter_map(fault).collect();
        if faults.is_empty() {
            "it has both `type` and `transport`".to_owned()
        } else {
            faults.join("; ")
        }
    })
}

/// An object's members with any duplicates, which a map would hide.
struct Members<T>(Vec<(String, T)>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Members<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Members<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

impl<Name: Into<String>> FromIterator<(Name, ServerSpec)> for ServerSet {
    fn from_iter<I: IntoIterator<Item = (Name, ServerSpec)>>(entries: I) -> Self {
        Self {
            entries: entries
                .into_iter()
                .map(|(name, spec)| (name.into(), spec))
                .collect(),
            ..Self::default()
        }
    }
}

impl<Name: Into<String>, const N: usize> From<[(Name, ServerSpec); N]> for ServerSet {
    fn from(entries: [(Name, ServerSpec); N]) -> Self {
        Self::from_iter(entries)
    }
}

impl<Name: Into<String>> From<Vec<(Name, ServerSpec)>> for ServerSet {
    fn from(entries: Vec<(Name, ServerSpec)>) -> Self {
        Self::from_iter(entries)
    }
}

impl<Name: Into<String>> From<BTreeMap<Name, ServerSpec>> for ServerSet {
    fn from(entries: BTreeMap<Name, ServerSpec>) -> Self {
        Self::from_iter(entries)
    }
}

impl<Name: Into<String>> From<HashMap<Name, ServerSpec>> for ServerSet {
    fn from(entries: HashMap<Name, ServerSpec>) -> Self {
        Self::from_iter(entries)
    }
}
