//! Writes that happen together or not at all.

use crate::{Key, Value, Version};

/// What a write requires of the record that is there now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    /// Nothing.
    Any,
    /// That there is none.
    Absent,
    /// That it has this version.
    Version(Version),
}

impl Expect {
    /// Whether a record with this version, or the lack of one, is what was expected.
    pub fn accepts(self, found: Option<Version>) -> bool {
        self == Self::Any || self == Self::from(found)
    }
}

/// Expects the record to be still as it was read.
impl From<Option<Version>> for Expect {
    fn from(read: Option<Version>) -> Self {
        read.map_or(Self::Absent, Self::Version)
    }
}

/// One step of a [`Batch`], as a store sees it.
///
/// This enum is exhaustive on purpose: a store that skipped a step would break the batch.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(
    missing_docs,
    reason = "the fields are the arguments of `Batch`'s methods"
)]
pub enum Write {
    /// See [`Batch::put`].
    Put {
        key: Key,
        expect: Expect,
        value: Value,
    },
    /// See [`Batch::delete`].
    Delete { key: Key, expect: Expect },
    /// See [`Batch::check`].
    Check { key: Key, expect: Expect },
    /// See [`Batch::delete_if_untagged`].
    DeleteIfUntagged { key: Key, tag: String },
}

/// Steps that are applied in order, all or nothing. Each sees the effect of those before it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Batch {
    writes: Vec<Write>,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates or replaces a record.
    pub fn put(&mut self, key: Key, expect: Expect, value: Value) -> &mut Self {
        self.push(Write::Put { key, expect, value })
    }

    /// Deletes a record. Deleting one that is not there changes nothing.
    pub fn delete(&mut self, key: Key, expect: Expect) -> &mut Self {
        self.push(Write::Delete { key, expect })
    }

    /// Makes the batch depend on a record that it does not write.
    pub fn check(&mut self, key: Key, expect: Expect) -> &mut Self {
        self.push(Write::Check { key, expect })
    }

    /// Deletes a shared record if, at this point, no record of any kind carries `tag`. It never
    /// causes a conflict.
    pub fn delete_if_untagged(&mut self, key: Key, tag: impl Into<String>) -> &mut Self {
        let tag = tag.into();
        self.push(Write::DeleteIfUntagged { key, tag })
    }

    /// Adds the steps of another batch.
    pub fn append(&mut self, other: Self) -> &mut Self {
        self.writes.extend(other.writes);
        self
    }

    /// Whether it has no steps.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// The steps, in order.
    pub fn writes(&self) -> &[Write] {
        &self.writes
    }

    /// Takes the steps, in order.
    pub fn into_writes(self) -> Vec<Write> {
        self.writes
    }

    pub(crate) fn push(&mut self, write: Write) -> &mut Self {
        self.writes.push(write);
        self
    }
}

/// What became of a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use = "a conflict means that nothing was written"]
pub enum Commit {
    /// It is durable, and the records that it put have this version. A batch that changed nothing
    /// uses up no number, and gives the latest one.
    Applied(Version),
    /// An expectation failed, and nothing was written.
    Conflict,
}
