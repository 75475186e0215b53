//! The record that holds the data keys.

use mcpkeep_core::{Code, Error, Random, Result};
use secrecy::zeroize::Zeroizing;
use serde::Deserialize;
use serde_json::json;

use super::MasterKey;
use super::data_keys::{DataKeys, WrappedKey};
use super::sealing::{AssociatedData, KeyBytes, key_from};
use crate::{Batch, Commit, Expect, Key, Record, Store, Value, Version};

/// Format 1 has one data key. Format 2, which the first rekey writes, also lists the earlier ones.
const FORMAT: u64 = 2;

pub(super) struct Keyring {
    record: Record,
    body: KeyringBody,
}

#[derive(Clone, Deserialize)]
struct KeyringBody {
    store_id: String,
    /// The master key's fingerprint, which tells a wrong key from a damaged record.
    key: String,
    /// The previous master key's fingerprint, which tells this store's old key from another
    /// store's.
    retired_key: Option<String>,
    #[serde(default)]
    earlier_keys: Vec<WrappedKey>,
}

impl Keyring {
    /// `None` only for a store that has never been written.
    pub(super) async fn load(store: &dyn Store) -> Result<Option<Self>> {
        // Another process may be creating the keyring, so the head is read before the record.
        if store.head().await? == 0 {
            return Ok(None);
        }
        Self::read(store).await.map(Some)
    }

    /// The keyring of a store that has been written.
    pub(super) async fn read(store: &dyn Store) -> Result<Self> {
        let record = store.get(&key()).await?;
        let record = record.ok_or_else(|| corrupt("is missing"))?;
        let body: serde_json::Value = serde_json::from_str(&record.value.body).unwrap_or_default();
        if body["format"].as_u64() > Some(FORMAT) {
            let message = "the store was encrypted by a newer mcpkeep";
            return Err(Error::new(Code::StoreTooNew, message).with_hint("upgrade mcpkeep"));
        }
        let body = KeyringBody::deserialize(body).map_err(|_| corrupt("is damaged"))?;
        Ok(Self { record, body })
    }

    /// Gives a new store its data key, unless another process has just done so.
    pub(super) async fn create(
        store: &dyn Store,
        master: &MasterKey,
        random: &dyn Random,
    ) -> Result<()> {
        let mut body = KeyringBody {
            store_id: random.id(),
            key: master.fingerprint(),
            retired_key: None,
            earlier_keys: Vec::new(),
        };
        let value = body.wrap(&DataKeys::generate(random), master, random);
        let mut batch = Batch::new();
        batch.put(key(), Expect::Absent, value);
        store.commit(batch).await.map(drop)
    }

    pub(super) fn version(&self) -> Version {
        self.record.version
    }

    pub(super) fn store_id(&self) -> &str {
        &self.body.store_id
    }

    pub(super) fn is_current(&self, master: &MasterKey) -> bool {
        self.body.key == master.fingerprint()
    }

    pub(super) fn is_retired(&self, master: &MasterKey) -> bool {
        self.body.retired_key == Some(master.fingerprint())
    }

    pub(super) fn data_keys(&self, master: &MasterKey) -> Result<DataKeys> {
        let Value { body, secret, .. } = &self.record.value;
        let sealed = secret.as_deref().unwrap_or_default();
        let opened = AssociatedData::new(&key(), body).unseal(&master.0, sealed);
        let current = opened.and_then(|bytes| key_from(&Zeroizing::new(bytes)));
        let keys = current.and_then(|key| DataKeys::unwrap_with(key, &self.body.earlier_keys));
        keys.ok_or_else(|| corrupt("is damaged"))
    }

    /// Unwraps the data keys without the master key, for a process that already has `known`. `None`
    /// unless `current` is this keyring's current data key.
    pub(super) fn data_keys_after(&self, known: &DataKeys, current: KeyBytes) -> Option<DataKeys> {
        // A keyring with no earlier keys cannot verify `current`. If we have seen a rekey, such a
        // keyring is an old one that was put back.
        let is_older = self.body.earlier_keys.is_empty() && known.were_rotated();
        DataKeys::unwrap_with(current, &self.body.earlier_keys).filter(|_| !is_older)
    }

    /// This keyring with other data keys, not yet saved.
    pub(super) fn with_keys(
        mut self,
        keys: &DataKeys,
        master: &MasterKey,
        random: &dyn Random,
    ) -> Self {
        self.record.value = self.body.wrap(keys, master, random);
        self
    }

    /// This keyring under another master key, not yet saved.
    pub(super) fn with_master(
        &self,
        keys: &DataKeys,
        master: &MasterKey,
        random: &dyn Random,
    ) -> Self {
        let body = KeyringBody {
            key: master.fingerprint(),
            retired_key: Some(self.body.key.clone()),
            ..self.body.clone()
        };
        let record = self.record.clone();
        Self { record, body }.with_keys(keys, master, random)
    }

    /// Writes the keyring under a new version, so that writes which expect the old one conflict.
    /// `None` if it changed meanwhile.
    pub(super) async fn save(self, store: &dyn Store) -> Result<Option<Self>> {
        self.save_with(store, Batch::new()).await
    }

    /// As [`save`](Self::save), in one commit with `batch`. `None` on any conflict.
    pub(super) async fn save_with(
        mut self,
        store: &dyn Store,
        mut batch: Batch,
    ) -> Result<Option<Self>> {
        batch.put(
            key(),
            Expect::Version(self.version()),
            self.record.value.clone(),
        );
        match store.commit(batch).await? {
            Commit::Applied(version) => self.record.version = version,
            Commit::Conflict => return Ok(None),
        }
        Ok(Some(self))
    }
}

impl KeyringBody {
    fn wrap(&mut self, keys: &DataKeys, master: &MasterKey, random: &dyn Random) -> Value {
        self.earlier_keys = keys.wrap_earlier(random);
        let mut body = json!({
            "format": 1,
            "store_id": self.store_id,
            "key": self.key,
            "retired_key": self.retired_key,
        });
        if keys.were_rotated() {
            body["format"] = FORMAT.into();
            body["earlier_keys"] = json!(self.earlier_keys);
        }
        let mut value = Value::new(body.to_string());
        let aad = AssociatedData::new(&key(), &value.body);
        value.secret = Some(aad.seal(&master.0, random, keys.current.as_slice()));
        value
    }
}

pub(super) fn key() -> Key {
    Key::new("keyring", "", "", "")
}

fn corrupt(problem: &str) -> Error {
    let message = format!("the store's keyring record {problem}, so its secrets cannot be read");
    Error::new(Code::StoreCorrupt, message)
        .with_hint("restore the store from a backup, or move it away to start with an empty one")
}
