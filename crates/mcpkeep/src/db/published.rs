//! The definition of a catalog entry that all processes use, whatever file each was started with.

use mcpkeep_core::{ServerSpec, Timestamp};
use mcpkeep_store::Key;
use serde::{Deserialize, Serialize};

use super::Row;

#[derive(Serialize, Deserialize)]
pub(crate) struct PublishedRow {
    spec: ServerSpec,
    is_builtin: bool,
    /// When it changed, until every server that follows it has been updated.
    pub changed_at: Option<Timestamp>,
}

impl Row for PublishedRow {
    const KIND: &'static str = "published-entry";

    fn due_at(&self) -> Option<Timestamp> {
        self.changed_at
    }
}

impl PublishedRow {
    pub fn key(id: &str) -> Key {
        Key::new(Self::KIND, "", "", id)
    }

    pub fn new(spec: ServerSpec, is_builtin: bool) -> Self {
        Self {
            spec,
            is_builtin,
            changed_at: None,
        }
    }

    /// A built-in entry never replaces the operator's, which may lead through a proxy or restrict
    /// tools. One process that lacked the operator's file would undo that for every tenant.
    pub fn replaces(&self, old: &Self) -> bool {
        let differs = self.is_builtin != old.is_builtin || self.spec() != old.spec();
        differs && (old.is_builtin || !self.is_builtin)
    }

    /// Only vetted entries are published.
    pub fn spec(&self) -> ServerSpec {
        self.spec.clone().trusted()
    }
}
