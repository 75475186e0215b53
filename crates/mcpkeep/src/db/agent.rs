//! The two rows that an agent can have beside its servers.

use std::time::Duration;

use mcpkeep_core::{Timestamp, after};
use mcpkeep_store::Key;
use serde::{Deserialize, Serialize};

use super::Row;

/// Written by every reconcile that changes anything, so that two at once conflict. Otherwise two
/// that add different names would touch no row in common, and leave a mixture of their sets.
#[derive(Serialize, Deserialize)]
pub(crate) struct AgentRow {}

impl AgentRow {
    pub fn key(tenant: &str, agent: &str) -> Key {
        Key::new(Self::KIND, tenant, agent, "")
    }
}

impl Row for AgentRow {
    const KIND: &'static str = "agent";
}

/// When an agent was last used, roughly. It exists only where unused agents are deleted.
#[derive(Serialize, Deserialize)]
pub(crate) struct UsageRow {
    /// Use up to this time needs no write.
    pub covers_until: Timestamp,
    /// How far ahead a write sets that time.
    pub precision: Duration,
}

impl UsageRow {
    pub fn key(tenant: &str, agent: &str) -> Key {
        Key::new(Self::KIND, tenant, agent, "")
    }

    pub fn used_at(now: Timestamp, precision: Duration) -> Self {
        Self {
            covers_until: after(now, precision),
            precision,
        }
    }
}

impl Row for UsageRow {
    const KIND: &'static str = "usage";

    fn due_at(&self) -> Option<Timestamp> {
        Some(self.covers_until)
    }
}
