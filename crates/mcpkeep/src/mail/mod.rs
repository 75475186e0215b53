//! Mailboxes, through which the processes of a service reach each other without knowing who they are.

mod allowance;
mod inbox;

use std::time::Duration;

use mcpkeep_core::{Code, Error, Result, Timestamp, after, digest};
use mcpkeep_store::{Key, Scan};
use serde::{Deserialize, Serialize};

use self::allowance::{Allowance, LETTERS, NOTES};
use self::inbox::Bells;
pub use self::inbox::{Inbox, Mail};
use crate::Agent;
use crate::records::Row;
use crate::shared::Shared;

const LETTER_LIFE: Duration = Duration::from_secs(60);
const NOTE: &str = "note";
const PRUNED_AT_ONCE: usize = 100;

/// A letter or a note. Its name is its mailbox's, a slash, and one of its own.
#[derive(Serialize, Deserialize)]
pub(crate) struct MailRow {
    text: String,
    expires_at: Timestamp,
}

impl Row for MailRow {
    const KIND: &'static str = "mail";

    fn due_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

/// What one process keeps about all mailboxes.
pub(crate) struct PostOffice {
    pub bells: Bells,
    letters: Allowance,
    notes: Allowance,
}

impl Default for PostOffice {
    fn default() -> Self {
        Self {
            bells: Bells::default(),
            letters: Allowance::new(LETTERS),
            notes: Allowance::new(NOTES),
        }
    }
}

/// An address within one agent, which every process on the store can write to and listen at.
///
/// A letter reaches those who listen when it is posted. The note stays, for those who come later.
/// Both are encrypted, and limited in size and for each tenant.
#[derive(Debug, Clone)]
pub struct Mailbox {
    agent: Agent,
    /// What the keys of its rows begin with.
    address: Key,
}

impl Agent {
    /// The mailbox of this name, which may be any text. Another agent's is another mailbox.
    #[doc(hidden)]
    pub fn mailbox(&self, name: &str) -> Mailbox {
        let name = format!("{:.32}/", digest([name]));
        Mailbox {
            address: Key::new(MailRow::KIND, self.tenant_name(), self.name(), name),
            agent: self.clone(),
        }
    }
}

impl Mailbox {
    /// Listens from now on. The store is read only when there is mail.
    pub fn open(&self) -> Inbox {
        Inbox::open(self.agent.manager().shared().clone(), self.address.clone())
    }

    /// Sends a letter to every open [`Inbox`], this process's too. Nobody may be listening.
    pub async fn post(&self, letter: &str) -> Result<()> {
        let shared = self.shared();
        let allowance = &shared.mail.letters;
        allowance.spend(&self.address.tenant, None, letter.len())?;
        let row = MailRow {
            text: letter.to_owned(),
            expires_at: after(shared.now(), LETTER_LIFE),
        };
        let mut transaction = shared.records.transaction();
        loop {
            transaction.put(&self.key(&shared.wire.random.id()), &row)?;
            if transaction.commit().await? {
                return Ok(());
            }
        }
    }

    /// Reads the note, if there is one.
    pub async fn note(&self) -> Result<Option<String>> {
        let key = self.key(NOTE);
        let stored = self.shared().records.get::<MailRow>(&key).await?;
        Ok(stored.and_then(|stored| Some(stored.row.ok()?.text)))
    }

    /// Replaces the note by what `edit` makes of it, and returns that. `edit` runs again if another
    /// process came first. The note is deleted some time after `keep_until`.
    pub async fn edit_note(
        &self,
        keep_until: Timestamp,
        mut edit: impl FnMut(Option<&str>) -> Result<String>,
    ) -> Result<String> {
        let (shared, key) = (self.shared(), self.key(NOTE));
        let mut transaction = shared.records.transaction();
        loop {
            let before = transaction.read_whole::<MailRow>(&key).await?;
            let before = before.map(|row| row.text);
            let row = MailRow {
                text: edit(before.as_deref())?,
                expires_at: keep_until,
            };
            if before.as_ref() != Some(&row.text) {
                let replaced = before.as_ref().map(String::len);
                (shared.mail.notes).spend(&key.tenant, replaced, row.text.len())?;
                transaction.put(&key, &row)?;
            }
            if transaction.commit().await? {
                return Ok(row.text);
            }
        }
    }

    fn shared(&self) -> &Shared {
        self.agent.manager().shared()
    }

    fn key(&self, name: &str) -> Key {
        let mut key = self.address.clone();
        key.name.push_str(name);
        key
    }
}

fn too_large(limit: usize) -> Error {
    let message = format!("at most {limit} bytes of this can be passed between replicas");
    Error::new(Code::MessageTooLarge, message)
}

/// Deletes what has expired. A conflict means that another process is at it.
pub(crate) async fn prune(shared: &Shared) -> Result<()> {
    let expired = Scan::kind(MailRow::KIND).due_by(shared.now());
    let mut transaction = shared.records.transaction();
    while (transaction.delete_page(expired.clone(), PRUNED_AT_ONCE)).await?
        && transaction.commit().await?
    {}
    Ok(())
}
