//! The record that holds the data key.

use mcpkeep_core::{Code, Error, Random, Result};
use secrecy::zeroize::Zeroizing;
use serde::Deserialize;
use serde_json::json;

use super::MasterKey;
use super::sealing::{Binding, KeyBytes, key_from, random_key};
use crate::{Batch, Commit, Expect, Key, Record, Store, Value};

const FORMAT: u64 = 1;

pub(super) struct Keyring {
    record: Record,
    facts: Facts,
}

#[derive(Deserialize)]
struct Facts {
    store_id: String,
    /// The master key's fingerprint, which tells a wrong key from a damaged record.
    key: String,
    /// That of the key before it, which tells a leftover of ours from another store's key.
    retired_key: Option<String>,
}

impl Keyring {
    /// `None` only for a store that has never been written.
    pub(super) async fn load(store: &dyn Store) -> Result<Option<Self>> {
        // In this order, since another process may be writing the keyring right now.
        if store.head().await? == 0 {
            return Ok(None);
        }
        let record = store.get(&key()).await?;
        let record = record.ok_or_else(|| corrupt("is missing"))?;
        let body: serde_json::Value = serde_json::from_str(&record.value.body).unwrap_or_default();
        if body["format"].as_u64() > Some(FORMAT) {
            let message = "the store was encrypted by a newer mcpkeep";
            return Err(Error::new(Code::StoreTooNew, message).with_hint("upgrade mcpkeep"));
        }
        let facts = Facts::deserialize(body).map_err(|_| corrupt("is damaged"))?;
        Ok(Some(Self { record, facts }))
    }

    /// Gives a new store its data key, unless another process has just done so.
    pub(super) async fn create(
        store: &dyn Store,
        master: &MasterKey,
        random: &dyn Random,
    ) -> Result<()> {
        let facts = Facts {
            store_id: random.id(),
            key: master.fingerprint(),
            retired_key: None,
        };
        let value = facts.wrap(&random_key(random), master, random);
        write(store, Expect::Absent, value).await.map(drop)
    }

    pub(super) fn store_id(&self) -> &str {
        &self.facts.store_id
    }

    pub(super) fn is_current(&self, master: &MasterKey) -> bool {
        self.facts.key == master.fingerprint()
    }

    pub(super) fn is_retired(&self, master: &MasterKey) -> bool {
        self.facts.retired_key == Some(master.fingerprint())
    }

    pub(super) fn data_key(&self, master: &MasterKey) -> Result<KeyBytes> {
        let Value { body, secret, .. } = &self.record.value;
        let sealed = secret.as_deref().unwrap_or_default();
        let opened = Binding::new(&key(), body).unseal(&master.0, sealed);
        let data_key = opened.and_then(|bytes| key_from(&Zeroizing::new(bytes)));
        data_key.ok_or_else(|| corrupt("is damaged"))
    }

    /// Moves the data key under another master key. `None` if the keyring changed meanwhile.
    pub(super) async fn rewrap(
        self,
        store: &dyn Store,
        (old, new): (&MasterKey, &MasterKey),
        random: &dyn Random,
    ) -> Result<Option<Self>> {
        let data_key = self.data_key(old)?;
        let facts = Facts {
            store_id: self.facts.store_id,
            key: new.fingerprint(),
            retired_key: Some(old.fingerprint()),
        };
        let value = facts.wrap(&data_key, new, random);
        let record = Record {
            value,
            ..self.record
        };
        Self { record, facts }.save(store).await
    }

    /// Writes it under a new version, so that no write based on the old one can land any more.
    /// `None` if the keyring changed meanwhile.
    pub(super) async fn save(mut self, store: &dyn Store) -> Result<Option<Self>> {
        let expect = Expect::Version(self.record.version);
        match write(store, expect, self.record.value.clone()).await? {
            Commit::Applied(version) => self.record.version = version,
            Commit::Conflict => return Ok(None),
        }
        Ok(Some(self))
    }
}

impl Facts {
    fn wrap(&self, data_key: &KeyBytes, master: &MasterKey, random: &dyn Random) -> Value {
        let body = json!({
            "format": FORMAT,
            "store_id": self.store_id,
            "key": self.key,
            "retired_key": self.retired_key,
        });
        let mut value = Value::new(body.to_string());
        let binding = Binding::new(&key(), &value.body);
        value.secret = Some(binding.seal(&master.0, random, data_key.as_slice()));
        value
    }
}

async fn write(store: &dyn Store, expect: Expect, value: Value) -> Result<Commit> {
    let mut batch = Batch::new();
    batch.put(key(), expect, value);
    store.commit(batch).await
}

fn key() -> Key {
    Key::new("keyring", "", "", "")
}

pub(super) fn corrupt(problem: &str) -> Error {
    let message = format!("the store's keyring record {problem}, so its secrets cannot be read");
    Error::new(Code::StoreCorrupt, message)
        .with_hint("restore the store from a backup, or move it away to start with an empty one")
}
