//! Messages between replicas, which pass through the store.
//!
//! A [`ReplicaBus`] has [`Topic`]s, which any replica can publish to. A [`Subscriber`] receives a
//! topic's messages, and all subscribers see them in the same order. Messages are encrypted.

mod notifier;
mod quota;
pub(crate) mod service_url;
mod subscriber;
#[cfg(test)]
mod tests;
mod topic;

use std::sync::Arc;

use mcpkeep::records::Row;
use mcpkeep::records::kinds::MESSAGE;
use mcpkeep::store::Key;
use mcpkeep::{Agent, Manager, Timestamp};
use mcpkeep_core::digest;
use serde::{Deserialize, Serialize};

use self::notifier::Notifier;
use self::quota::Quota;
pub(crate) use self::subscriber::{Message, Subscriber};
pub(crate) use self::topic::Topic;

/// The name of a topic's retained message. Each other message has a random name.
const RETAINED: &str = "note";

/// A stored message. Its key's name is its topic's prefix, followed by its own name.
#[derive(Serialize, Deserialize)]
struct MessageRow {
    text: String,
    expires_at: Timestamp,
}

impl Row for MessageRow {
    const KIND: &'static str = MESSAGE;

    fn due_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

/// This replica's access to all topics.
pub(crate) struct ReplicaBus {
    manager: Manager,
    notifier: Arc<Notifier>,
    published: Quota,
    retained: Quota,
}

impl ReplicaBus {
    pub fn new(manager: &Manager) -> Arc<Self> {
        Arc::new(Self {
            manager: manager.clone(),
            notifier: Notifier::new(manager.db()),
            published: Quota::new(quota::PUBLISHED),
            retained: Quota::new(quota::RETAINED),
        })
    }

    /// The agent's topic of this name, which may be any text.
    pub fn topic(self: &Arc<Self>, agent: &Agent, name: &str) -> Topic {
        let prefix = format!("{:.32}/", digest([name]));
        Topic {
            bus: self.clone(),
            prefix: Key::new(MESSAGE, agent.tenant_name(), agent.name(), prefix),
        }
    }
}
