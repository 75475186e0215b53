//! Selecting records.

use mcpkeep_core::Timestamp;

use crate::{Key, Record, Version};

/// The records of one kind that meet every condition that is set, in the order of their keys.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scan {
    /// Only this kind.
    pub kind: String,
    /// Only this tenant's.
    pub tenant: Option<String>,
    /// Only this agent's.
    pub agent: Option<String>,
    /// Only names that begin with these exact characters.
    pub name_prefix: Option<String>,
    /// Only records that carry this tag.
    pub tagged: Option<String>,
    /// Only records that are due at or before this instant.
    pub due_by: Option<Timestamp>,
    /// Only keys greater than this one, for paging.
    pub after: Option<Key>,
    /// Only records from later commits. They come in the order of their commits, and then of their
    /// keys, which makes a log of records that are never rewritten.
    pub written_after: Option<Version>,
    /// At most this many.
    pub limit: Option<usize>,
}

impl Scan {
    /// Every record of a kind.
    pub fn kind(kind: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            ..Self::default()
        }
    }

    /// Narrows it to a tenant.
    #[must_use]
    pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
        self.tenant = Some(tenant.into());
        self
    }

    /// Narrows it to an agent.
    #[must_use]
    pub fn agent(mut self, agent: impl Into<String>) -> Self {
        self.agent = Some(agent.into());
        self
    }

    /// Narrows it to names with a prefix.
    #[must_use]
    pub fn name_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.name_prefix = Some(prefix.into());
        self
    }

    /// Narrows it to records with a tag.
    #[must_use]
    pub fn tagged(mut self, tag: impl Into<String>) -> Self {
        self.tagged = Some(tag.into());
        self
    }

    /// Narrows it to records that are due.
    #[must_use]
    pub fn due_by(mut self, instant: Timestamp) -> Self {
        self.due_by = Some(instant);
        self
    }

    /// Goes on from the last key of the previous page.
    #[must_use]
    pub fn after(mut self, key: Key) -> Self {
        self.after = Some(key);
        self
    }

    /// Goes on from a commit, in the order of commits.
    #[must_use]
    pub fn written_after(mut self, version: Version) -> Self {
        self.written_after = Some(version);
        self
    }

    /// Sets the size of a page.
    #[must_use]
    pub fn limit(mut self, records: usize) -> Self {
        self.limit = Some(records);
        self
    }

    /// Whether a record meets every condition. This is the definition that each store follows.
    pub fn matches(&self, record: &Record) -> bool {
        let Record {
            key,
            version,
            value,
        } = record;
        key.kind == self.kind
            && self.tenant.as_ref().is_none_or(|t| *t == key.tenant)
            && self.agent.as_ref().is_none_or(|a| *a == key.agent)
            && (self.name_prefix.as_ref()).is_none_or(|p| key.name.starts_with(p))
            && self.tagged.as_ref().is_none_or(|t| value.tags.contains(t))
            && (self.due_by).is_none_or(|by| value.due_at.is_some_and(|due| due <= by))
            && self.after.as_ref().is_none_or(|after| key > after)
            && self.written_after.is_none_or(|after| *version > after)
    }

    /// What the scan gives from all of a store's records, for a store that has them in memory.
    pub fn select<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> Vec<Record> {
        let mut found: Vec<_> = records
            .into_iter()
            .filter(|record| self.matches(record))
            .collect();
        found.sort_by_key(|record| (self.written_after.map(|_| record.version), &record.key));
        found
            .into_iter()
            .take(self.limit.unwrap_or(usize::MAX))
            .cloned()
            .collect()
    }
}
