//! What a store holds.

use std::fmt;

use mcpkeep_core::Timestamp;

/// The number of the commit that wrote a record. It is store-wide, rises, and is never reused, so
/// a record that is deleted and made again has a new one. The first commit is 1.
pub type Version = u64;

/// The address of a record. Any part may be empty. Keys sort part by part, by their bytes.
///
/// A store has to take any characters, and 2000 bytes for a key and one of its tags together.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// What sort of record it is, such as `server`.
    pub kind: String,
    /// Whose it is.
    pub tenant: String,
    /// Which of the tenant's agents it belongs to.
    pub agent: String,
    /// Its name there.
    pub name: String,
}

impl Key {
    /// A key from its parts.
    pub fn new(
        kind: impl Into<String>,
        tenant: impl Into<String>,
        agent: impl Into<String>,
        name: impl Into<String>,
    ) -> Self {
        Self {
            kind: kind.into(),
            tenant: tenant.into(),
            agent: agent.into(),
            name: name.into(),
        }
    }

    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn parts(&self) -> [&str; 4] {
        [&self.kind, &self.tenant, &self.agent, &self.name]
    }
}

/// The contents of a record.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Value {
    /// JSON text, which the store keeps byte for byte and never looks into.
    pub body: String,
    /// Bytes that are already encrypted.
    pub secret: Option<Vec<u8>>,
    /// Labels to find the record by. They come back as they were given.
    pub tags: Vec<String>,
    /// When the record next needs attention. The store only indexes it.
    pub due_at: Option<Timestamp>,
}

impl Value {
    /// A value with only a body.
    pub fn new(body: impl Into<String>) -> Self {
        Self {
            body: body.into(),
            ..Self::default()
        }
    }
}

/// A body may be large or private, so only sizes are shown.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Value")
            .field("body_bytes", &self.body.len())
            .field("secret_bytes", &self.secret.as_ref().map(Vec::len))
            .field("tags", &self.tags)
            .field("due_at", &self.due_at)
            .finish()
    }
}

/// A value as it was read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// Where it is.
    pub key: Key,
    /// The commit that last wrote it.
    pub version: Version,
    /// What it holds.
    pub value: Value,
}
