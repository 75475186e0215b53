//! Typed, encrypted records on top of a [`Store`].
//!
//! [`Db`] reads a [`Row`] by key or by scan, and [`Db::transact`] changes rows atomically. Each row
//! is encrypted whole and bound to its key, because secrets also turn up in URLs, arguments and
//! tool descriptions.

mod agent;
pub(crate) mod cursor;
mod feed;
mod health;
pub mod kinds;
mod lease;
mod lists;
mod location;
pub(crate) mod log;
mod published;
mod server;
mod tenant;
pub(crate) mod tenant_settings;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Backoff, Code, Error, Result, Timestamp};
use mcpkeep_store::{Cipher, Key, Record, Scan, Store, Value, Version};
use mcpkeep_wire::{Charge, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::agent::{AgentRow, UsageRow};
pub(crate) use self::feed::Feed;
pub use self::feed::Follower;
pub use self::lease::LeaseGuard;
pub(crate) use self::lists::{ListCache, ListRow, SharedList, slot};
pub(crate) use self::location::Location;
pub use self::location::{KeyPlace, Migration};
pub(crate) use self::published::PublishedRow;
pub(crate) use self::server::{
    Approved, CachedListing, Challenged, GivenClient, Notified, ServerRow,
};
pub(crate) use self::tenant::TenantRow;
pub use self::tenant::{CallDetail, TenantInfo};
pub use self::transaction::{Transaction, Work};
use crate::env::Env;

/// The unencrypted part of every row. A later layout gets a later number.
const BODY: &str = r#"{"format":1}"#;
const ROWS_PER_PAGE: usize = 500;
const CONFLICT_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(4), Duration::from_millis(250));
const MAX_CONFLICTS: u32 = 60;

/// A type that is stored as one record.
pub trait Row: DeserializeOwned + Send + Sync {
    /// The kind in its records' keys.
    const KIND: &'static str;
    /// Whether it is compressed before it is encrypted. This never changes for a kind.
    const IS_COMPRESSED: bool = false;

    /// What a scan can find it by. Tags are not encrypted.
    fn tags(&self) -> Vec<String> {
        Vec::new()
    }

    /// When it expires, or otherwise needs background work.
    fn due_at(&self) -> Option<Timestamp> {
        None
    }
}

/// A row as it was read. A damaged one keeps its key and tags, so it can still be removed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stored<R> {
    /// Its key.
    pub key: Key,
    /// The commit that wrote it.
    pub version: Version,
    /// Its tags.
    pub tags: Vec<String>,
    /// The row, or why it cannot be read.
    pub row: Result<R>,
}

/// A manager's store, with its encryption. Clones are cheap.
#[derive(Clone, derive_more::Debug)]
#[debug("Db({store:?})")]
pub struct Db {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) cipher: Cipher,
    pub(crate) env: Arc<Env>,
    pub(crate) feed: Arc<Feed>,
    pub(crate) last_failure: Arc<health::LastFailure>,
    /// It is a SQLite file that this manager opened, so no other machine has it.
    pub(crate) is_local: bool,
}

impl Db {
    /// Reads one row.
    pub async fn get<R: Row>(&self, key: &Key) -> Result<Option<Stored<R>>> {
        Ok(self.read(|| self.store.get(key)).await?.pop())
    }

    /// Reads one row, and treats a damaged one as absent.
    pub async fn get_intact<R: Row>(&self, key: &Key) -> Result<Option<R>> {
        Ok(self.get(key).await?.and_then(|stored| stored.row.ok()))
    }

    /// Reads the matches of one scan, from one snapshot.
    pub async fn page<R: Row>(&self, scan: &Scan) -> Result<Vec<Stored<R>>> {
        self.read(|| self.store.scan(scan)).await
    }

    /// Counts a large read against its tenant, or fails if there is no room for it.
    pub(crate) fn charge_read(&self, tenant: Option<&str>, bytes: usize) -> Result<Charge> {
        let budget = self.env.wire.budget.for_tenant(tenant.unwrap_or_default());
        let charge = budget.try_charge(Resource::Replies, bytes);
        charge.map_err(|error| error.with_retry_after(Some(Duration::from_secs(1))))
    }

    /// A row that does not decrypt may have been written under a newer data key. It counts as damaged
    /// only if the data keys stayed the same while it was read.
    async fn read<R: Row, Found, F>(&self, fetch: impl Fn() -> F) -> Result<Vec<Stored<R>>>
    where
        Found: IntoIterator<Item = Record>,
        F: Future<Output = Result<Found>>,
    {
        loop {
            let keyring_version = self.cipher.keyring_version();
            let rows: Vec<Stored<R>> = fetch()
                .await?
                .into_iter()
                .map(|record| self.decode(record))
                .collect();
            if rows.iter().all(|stored| stored.row.is_ok())
                || self.cipher.refresh(&*self.store).await? == keyring_version
            {
                return Ok(rows);
            }
        }
    }

    /// Reads every match, a page at a time.
    pub async fn all<R: Row>(&self, scan: Scan) -> Result<Vec<Stored<R>>> {
        let mut rows: Vec<Stored<R>> = Vec::new();
        let mut scan = scan.limit(ROWS_PER_PAGE);
        loop {
            let page = self.page(&scan).await?;
            let is_full = page.len() == ROWS_PER_PAGE;
            rows.extend(page);
            match rows.last().filter(|_| is_full) {
                Some(last) => scan = scan.after(last.key.clone()),
                None => return Ok(rows),
            }
        }
    }

    /// Runs `work` and commits what it wrote, provided that nothing it read has changed. On a
    /// conflict, `work` runs again from the start. If it fails, nothing is written.
    pub fn transact<T: Send>(
        &self,
        work: impl AsyncFn(&mut Transaction) -> Result<T> + for<'a> Work<'a, T>,
    ) -> impl Future<Output = Result<T>> + Send {
        Box::pin(async move {
            for conflicts in 0..=MAX_CONFLICTS {
                let mut transaction = Transaction::new(self);
                let outcome = work(&mut transaction).await?;
                if transaction.commit().await? {
                    return Ok(outcome);
                }
                let wait = CONFLICT_BACKOFF.wait(conflicts, self.env.random_number());
                tokio::time::sleep(wait).await;
            }
            let message = "other processes keep changing the same record";
            Err(Error::new(Code::StoreUnavailable, message).with_hint("try again"))
        })
    }

    /// Encrypts a value that a client holds for us, such as a session id. Any process on this store
    /// can unseal it, for the same `purpose`.
    pub fn seal(&self, purpose: &str, plain: &[u8]) -> Vec<u8> {
        self.cipher.seal(&sealed_value_key(), purpose, plain)
    }

    /// What [`Db::seal`] was given, or `None` if the bytes are forged, for another purpose, or from
    /// before a rekey.
    pub fn unseal(&self, purpose: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        self.cipher
            .unseal(&sealed_value_key(), purpose, sealed)
            .ok()
    }

    /// As [`Db::unseal`], also for a value from before a rekey. Whoever has an old data key can forge
    /// one, so it must grant nothing by itself.
    pub fn unseal_with_any_key(&self, purpose: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        self.cipher
            .unseal_with_any_key(&sealed_value_key(), purpose, sealed)
            .ok()
    }

    /// 128 bits from the manager's [`Random`](mcpkeep_core::Random), in hexadecimal.
    pub fn random_id(&self) -> String {
        self.env.random_id()
    }

    /// Cancelled when the manager shuts down.
    pub fn closing(&self) -> tokio_util::sync::CancellationToken {
        self.env.closing.child_token()
    }

    /// Tells `follower` of each commit after the returned one, for as long as it lives.
    pub fn add_follower(&self, follower: std::sync::Weak<dyn Follower>) -> Version {
        self.feed.add_follower(follower)
    }

    pub(crate) fn encode<R: Row + Serialize>(&self, key: &Key, row: &R) -> Result<Value> {
        let text = serde_json::to_vec(row).map_err(unstorable)?;
        Ok(self.encode_text(key, &text, R::IS_COMPRESSED))
    }

    /// As [`Db::encode`], for a row that is JSON already.
    pub(crate) fn encode_text(&self, key: &Key, text: &[u8], is_compressed: bool) -> Value {
        let compressed = is_compressed.then(|| lz4_flex::block::compress_prepend_size(text));
        let mut value = Value::new(BODY);
        value.secret = Some((self.cipher).seal(key, BODY, compressed.as_deref().unwrap_or(text)));
        value
    }

    fn decode<R: Row>(&self, record: Record) -> Stored<R> {
        let sealed = record.value.secret.as_deref().unwrap_or_default();
        let plain = self.cipher.unseal(&record.key, &record.value.body, sealed);
        let plain = plain.map(|plain| match R::IS_COMPRESSED {
            true => lz4_flex::block::decompress_size_prepended(&plain).unwrap_or_default(),
            false => plain,
        });
        // serde's own message could quote a secret.
        let row = match plain.map(|plain| serde_json::from_slice(&plain)) {
            Ok(Ok(row)) => Ok(row),
            Ok(Err(_)) => Err("is incomplete, or from a newer mcpkeep"),
            Err(_) => Err("is damaged and cannot be decrypted"),
        };
        Stored {
            key: record.key,
            version: record.version,
            tags: record.value.tags,
            row: row.map_err(|why| unreadable(R::KIND, why)),
        }
    }
}

impl AsRef<Self> for Db {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// No row has this key, so a sealed value can never pass for a stored one, or the reverse.
fn sealed_value_key() -> Key {
    Key::new("sealed", "", "", "")
}

fn unstorable(why: serde_json::Error) -> Error {
    Error::new(Code::InvalidInput, format!("this cannot be stored: {why}"))
}

pub(crate) fn unreadable(kind: &str, why: &str) -> Error {
    let message = format!("the stored {kind} record {why}");
    Error::new(Code::UnreadableRecord, message)
}
