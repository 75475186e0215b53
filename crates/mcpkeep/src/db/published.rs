//! The definition of a catalog entry that all processes use, whatever file each was started with.

use mcpkeep_core::{ServerSpec, Timestamp};
use mcpkeep_store::Key;
use serde::{Deserialize, Serialize};

use super::Row;

#[derive(Serialize, Deserialize)]
pub(crate) struct PublishedRow {
    spec: ServerSpec,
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

    pub fn new(spec: ServerSpec, changed_at: Option<Timestamp>) -> Self {
        Self { spec, changed_at }
    }

    /// Only vetted entries are published.
    pub fn spec(&self) -> ServerSpec {
        self.spec.clone().trusted()
    }
}
