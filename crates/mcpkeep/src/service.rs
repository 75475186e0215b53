//! What a service in front of the manager keeps between requests, so that any replica can serve the
//! next one: sealed values, one-time tickets and a few settings.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcpkeep_core::{Result, Secret, Timestamp, after, digest};
use mcpkeep_store::Key;
use serde::{Deserialize, Serialize};

use crate::Manager;
use crate::records::Row;

#[derive(Serialize, Deserialize)]
pub(crate) struct TicketRow {
    payload: String,
    expires_at: Timestamp,
}

impl Row for TicketRow {
    const KIND: &'static str = "ticket";

    fn due_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

#[derive(Serialize, Deserialize)]
struct SettingRow(String);

impl Row for SettingRow {
    const KIND: &'static str = "setting";
}

fn ticket_key(purpose: &str, ticket: &str) -> Key {
    Key::new(TicketRow::KIND, "", "", digest([purpose, ticket]))
}

fn setting_key(name: &str) -> Key {
    Key::new(SettingRow::KIND, "", "", name)
}

/// No row has this key, so a sealed value can never pass for a stored one, or the reverse.
fn sealed_key() -> Key {
    Key::new("sealed", "", "", "")
}

/// For a service in front of the manager.
impl Manager {
    /// Encrypts a value that a client holds for us, such as a session id, into URL-safe text. Any
    /// process on this store can unseal it, for the same `purpose`.
    #[doc(hidden)]
    pub fn seal(&self, purpose: &str, plain: &[u8]) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.shared().records.cipher.seal(
            &sealed_key(),
            purpose,
            plain,
        ))
    }

    /// What [`Manager::seal`] was given, or `None` if the text is forged or for another purpose.
    #[doc(hidden)]
    pub fn unseal(&self, purpose: &str, sealed: &str) -> Option<Vec<u8>> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let (cipher, key) = (&self.shared().records.cipher, sealed_key());
        // A session id grants nothing without an API key, so it may outlive a rekey.
        match purpose.starts_with("mcp-session ") {
            true => cipher.unseal_with_any_key(&key, purpose, &sealed).ok(),
            false => cipher.unseal(&key, purpose, &sealed).ok(),
        }
    }

    /// Stores a value that the returned ticket gives back once, until `life` has passed.
    #[doc(hidden)]
    pub async fn issue_ticket(
        &self,
        purpose: &str,
        payload: &str,
        life: Duration,
    ) -> Result<Secret> {
        let row = TicketRow {
            payload: payload.to_owned(),
            expires_at: after(self.now(), life),
        };
        let mut transaction = self.shared().records.transaction();
        loop {
            let ticket = self.random_id() + &self.random_id();
            transaction.put(&ticket_key(purpose, &ticket), &row)?;
            if transaction.commit().await? {
                return Ok(ticket.into());
            }
        }
    }

    /// The ticket's value, for the first caller in any process, and in time.
    #[doc(hidden)]
    pub async fn redeem_ticket(&self, purpose: &str, ticket: &str) -> Result<Option<String>> {
        let (key, mut transaction) = (
            ticket_key(purpose, ticket),
            self.shared().records.transaction(),
        );
        loop {
            let row = transaction.read_whole::<TicketRow>(&key).await?;
            let Some(row) = row.filter(|row| self.now() < row.expires_at) else {
                return Ok(None);
            };
            transaction.delete(&key);
            if transaction.commit().await? {
                return Ok(Some(row.payload));
            }
        }
    }

    /// A value that the store's processes share, such as where the service listens.
    #[doc(hidden)]
    pub async fn setting(&self, name: &str) -> Result<Option<String>> {
        let stored = self
            .shared()
            .records
            .get::<SettingRow>(&setting_key(name))
            .await?;
        Ok(stored.and_then(|stored| stored.row.ok()).map(|row| row.0))
    }

    /// Replaces a [`Manager::setting`].
    #[doc(hidden)]
    pub async fn set_setting(&self, name: &str, value: &str) -> Result<()> {
        let (key, mut transaction) = (setting_key(name), self.shared().records.transaction());
        loop {
            if transaction
                .read_whole::<SettingRow>(&key)
                .await?
                .is_none_or(|row| row.0 != value)
            {
                transaction.put(&key, &SettingRow(value.to_owned()))?;
            }
            if transaction.commit().await? {
                return Ok(());
            }
        }
    }

    /// How long a person has to finish a sign-in at their provider.
    #[doc(hidden)]
    pub fn sign_in_ttl(&self) -> Duration {
        self.shared().settings.sign_in_ttl
    }

    /// The time on its [`Clock`](crate::Clock).
    pub fn now(&self) -> Timestamp {
        self.shared().now()
    }

    /// 128 bits from its [`Random`](crate::Random), in hexadecimal.
    #[doc(hidden)]
    pub fn random_id(&self) -> String {
        self.shared().wire.random.id()
    }
}
