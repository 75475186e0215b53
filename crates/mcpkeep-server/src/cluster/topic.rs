//! Publishing to a topic, and its retained message.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep::store::Key;
use mcpkeep::{Json, Result, Timestamp};
use mcpkeep_core::after;
use serde::Serialize;

use super::{MessageRow, RETAINED, ReplicaBus, Subscriber};

const MESSAGE_TTL: Duration = Duration::from_secs(60);

/// A published message reaches those who are subscribed at that time. A topic also has one
/// retained message, which stays for those who come later.
#[derive(Clone)]
pub(crate) struct Topic {
    pub(super) bus: Arc<ReplicaBus>,
    /// What the keys of its rows begin with.
    pub(super) prefix: Key,
}

impl Topic {
    /// Receives what is published from now on.
    pub fn subscribe(&self) -> Subscriber {
        Subscriber::new(self.clone())
    }

    /// Sends a message as JSON to every subscriber, on this replica too. There may be none.
    pub async fn publish(&self, message: &impl Serialize) -> Result<()> {
        let (manager, text) = (&self.bus.manager, Json::of(message).to_string());
        (self.bus.published).charge(&self.prefix.tenant, None, text.len())?;
        let (db, expires_at) = (manager.db(), after(manager.now(), MESSAGE_TTL));
        let row = MessageRow { text, expires_at };
        let storing = db.transact(async |tx| tx.put(&self.key(&db.random_id()), &row));
        storing.await
    }

    pub async fn retained(&self) -> Result<Option<String>> {
        let (db, key) = (self.bus.manager.db(), self.key(RETAINED));
        Ok(db.get_intact::<MessageRow>(&key).await?.map(|row| row.text))
    }

    /// Replaces the retained message with what `edit` makes of it, and returns that. `edit` runs
    /// again if another replica came first. The message is deleted some time after `expires_at`.
    pub async fn edit_retained(
        &self,
        expires_at: Timestamp,
        edit: impl Fn(Option<&str>) -> String + Sync,
    ) -> Result<String> {
        let key = self.key(RETAINED);
        let editing = self.bus.manager.db().transact(async |tx| {
            let before = tx.read_intact::<MessageRow>(&key).await?;
            let before = before.map(|row| row.text);
            let text = edit(before.as_deref());
            let row = MessageRow { text, expires_at };
            if before.as_ref() != Some(&row.text) {
                let replaced = before.as_ref().map(String::len);
                (self.bus.retained).charge(&key.tenant, replaced, row.text.len())?;
                tx.put(&key, &row)?;
            }
            Ok(row.text)
        });
        editing.await
    }

    fn key(&self, name: &str) -> Key {
        let mut key = self.prefix.clone();
        key.name.push_str(name);
        key
    }
}
