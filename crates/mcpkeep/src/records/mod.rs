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

/// The kinds that a rekey rewrites, after which no earlier data key opens them. `usage` follows
/// `server`, since a server that was written later counts as use of its agent. `sealed` has no
/// rows: it is what clients hold for us, such as a page's login.
///
/// Events, notices and mail are left out, since their versions are their ids and their order. They
/// keep their data key until they expire.
pub(crate) const RESEALED_KINDS: &[&str] = &[
    "grant",
    "account",
    "api-key",
    "server",
    "agent",
    "usage",
    "tenant",
    "ticket",
    "log-mark",
    "setting",
    "callback-port",
    "list",
    "catalog_entry",
    "catalog_sync",
    "sealed",
];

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
        Ok(self.read(|| self.store.get(key)).await?.pop())
    }

    pub async fn page<R: Row>(&self, scan: &Scan) -> Result<Vec<Stored<R>>> {
        self.read(|| self.store.scan(scan)).await
    }

    /// A row that does not decrypt may be from the other side of a rekey. It counts as damaged only
    /// if the data keys stayed the same while it was read.
    async fn read<R: Row, Found: IntoIterator<Item = Record>, F: Future<Output = Result<Found>>>(
        &self,
        fetch: impl Fn() -> F,
    ) -> Result<Vec<Stored<R>>> {
        loop {
            let keyring_version = self.cipher.keyring_version();
            let rows: Vec<Stored<R>> = (fetch().await?.into_iter())
                .map(|record| self.decode(record))
                .collect();
            if rows.iter().all(|stored| stored.row.is_ok())
                || self.cipher.refresh(&*self.store).await? == keyring_version
            {
                return Ok(rows);
            }
        }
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;
    use std::path::Path;

    use super::RESEALED_KINDS;

    fn kinds_declared_in(path: &Path) -> BTreeSet<String> {
        if let Ok(entries) = fs::read_dir(path) {
            return (entries.flat_map(|entry| kinds_declared_in(&entry.unwrap().path()))).collect();
        }
        let source = fs::read_to_string(path).unwrap();
        let kind = |line: &str| {
            let rest = line.trim().strip_prefix("const KIND: &'static str = \"")?;
            Some(rest.strip_suffix("\";")?.to_owned())
        };
        source.lines().filter_map(kind).collect()
    }

    /// A store cannot list its kinds, and a rekey would leave a forgotten one under the old key.
    #[test]
    fn a_rekey_rewrites_every_kind_but_the_logs() {
        let mut left = kinds_declared_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
        left.retain(|kind| !RESEALED_KINDS.contains(&kind.as_str()));
        assert_eq!(Vec::from_iter(left), ["event", "mail", "notice"]);
    }
}
