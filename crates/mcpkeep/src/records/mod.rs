//! Typed rows on top of the store. Each is encrypted whole and bound to its key, so a secret in an
//! unexpected place (a query, an argument, a tool's description) is covered too.

mod account;
mod lists;
mod server;
mod transaction;

use std::sync::Arc;

use mcpkeep_core::{Clock, Code, Error, Random, Result, Timestamp};
use mcpkeep_store::{Cipher, Key, Record, Scan, Store, Value, Version};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::account::{
    AccountRow, CALLBACK_TAG, Cleanup, Doubt, Registration, SignIn, Stage, StepUp, state_tag,
};
pub(crate) use self::lists::{ListCache, ListRow, SharedList};
pub(crate) use self::server::{
    Approved, Challenged, GivenClient, Memory, ServerRow, Told, account_tag, accounts_in,
};
pub(crate) use self::transaction::Transaction;

/// The readable part of every row. A later layout gets a later number.
const BODY: &str = r#"{"format":1}"#;
const PAGE: usize = 500;

pub(crate) trait Row: Serialize + DeserializeOwned + Send {
    const KIND: &'static str;

    /// What it can be looked up by. Tags are not encrypted.
    fn tags(&self) -> Vec<String> {
        Vec::new()
    }

    /// When some process should attend to it.
    fn due_at(&self) -> Option<Timestamp> {
        None
    }
}

/// A row as it was read. A damaged one keeps its key and tags, so it can still be removed.
pub(crate) struct Stored<R> {
    pub key: Key,
    pub version: Version,
    pub tags: Vec<String>,
    pub row: Result<R>,
}

#[derive(Clone)]
pub(crate) struct Records {
    pub store: Arc<dyn Store>,
    pub cipher: Cipher,
    pub clock: Arc<dyn Clock>,
    pub random: Arc<dyn Random>,
}

impl Records {
    pub async fn get<R: Row>(&self, key: &Key) -> Result<Option<Stored<R>>> {
        Ok(self.store.get(key).await?.map(|record| self.decode(record)))
    }

    pub async fn page<R: Row>(&self, scan: &Scan) -> Result<Vec<Stored<R>>> {
        Ok(self
            .store
            .scan(scan)
            .await?
            .into_iter()
            .map(|record| self.decode(record))
            .collect())
    }

    /// Every match, read in pages.
    pub async fn all<R: Row>(&self, scan: Scan) -> Result<Vec<Stored<R>>> {
        let mut rows: Vec<Stored<R>> = Vec::new();
        let mut scan = scan.limit(PAGE);
        loop {
            let page = self.page(&scan).await?;
            let last = page
                .last()
                .filter(|_| page.len() == PAGE)
                .map(|record| record.key.clone());
            rows.extend(page);
            match last {
                Some(key) => scan = scan.after(key),
                None => return Ok(rows),
            }
        }
    }

    pub fn transaction(&self) -> Transaction<'_> {
        Transaction::new(self)
    }

    pub fn encode<R: Row>(&self, key: &Key, row: &R) -> Result<Value> {
        let plain = serde_json::to_vec(row).map_err(|why| {
            Error::new(Code::InvalidInput, format!("this cannot be stored: {why}"))
        })?;
        let mut value = Value::new(BODY);
        value.secret = Some(self.cipher.seal(key, BODY, &plain));
        value.tags = row.tags();
        value.due_at = row.due_at();
        Ok(value)
    }

    fn decode<R: Row>(&self, record: Record) -> Stored<R> {
        let Record {
            key,
            version,
            value,
            ..
        } = record;
        let plain = self.cipher.unseal(
            &key,
            &value.body,
            value.secret.as_deref().unwrap_or_default(),
        );
        // serde's own message could quote a secret.
        let row = match plain.map(|plain| serde_json::from_slice(&plain)) {
            Ok(Ok(row)) => Ok(row),
            Ok(Err(_)) => Err(unreadable(
                R::KIND,
                "is incomplete, or from a newer mcpkeep",
            )),
            Err(_) => Err(unreadable(R::KIND, "is damaged and cannot be decrypted")),
        };
        Stored {
            key,
            version,
            tags: value.tags,
            row,
        }
    }
}

pub(crate) fn unreadable(kind: &str, why: &str) -> Error {
    Error::new(
        Code::UnreadableRecord,
        format!("the stored {kind} record {why}"),
    )
}
