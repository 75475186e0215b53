//! A reference to an entry of the catalog, in place of a spec.

use serde::{Deserialize, Serialize};

use crate::{ServerSpec, Writes};

/// An entry of the catalog, in place of a spec. The server follows the entry when that changes. The
/// entry's tool policy holds, and can only be made stricter here.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = FromCatalog))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CatalogRef {
    /// The entry's id.
    pub catalog: String,
    /// More tools that are never offered or called.
    #[serde(default)]
    pub deny_tools: Vec<String>,
    /// More tools whose calls need a person's approval.
    #[serde(default)]
    pub ask_tools: Vec<String>,
    /// What happens to a tool that may write, if that is stricter than the entry says.
    #[serde(default)]
    pub writes: Writes,
    /// Only an admin may edit, disable or remove the server.
    #[serde(default)]
    pub managed: bool,
    /// Stored, but switched off.
    #[serde(default)]
    pub disabled: bool,
}

impl CatalogRef {
    /// The entry as it is.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            catalog: id.into(),
            ..Self::default()
        }
    }

    /// The server's spec, given the entry's.
    #[doc(hidden)]
    pub fn apply_to(&self, mut spec: ServerSpec) -> ServerSpec {
        spec.deny_tools.extend_from_slice(&self.deny_tools);
        spec.ask_tools.extend_from_slice(&self.ask_tools);
        spec.writes = spec.writes.max(self.writes);
        (spec.managed, spec.disabled) = (self.managed, self.disabled);
        spec.follows = Some(Box::new(self.clone()));
        spec
    }
}
