//! Handing a new data key to the processes that are running.
//!
//! The old keys may have leaked, so they cannot protect the new one. Instead each process makes an
//! X25519 key pair, keeps the private half in memory only, and registers the public half in a
//! record. A rekey encrypts the new data key to each public key.

use aws_lc_rs::agreement::{PrivateKey, UnparsedPublicKey, X25519, agree};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use mcpkeep_core::{Code, Error, Random, Result, Timestamp};
use secrecy::zeroize::Zeroizing;
use serde::Deserialize;
use serde_json::json;

use super::sealing::{AssociatedData, KeyBytes, key_from, random_key};
use crate::{Batch, Expect, Key, Record, Scan, Store, Value};

const KIND: &str = "process-key";
const PRUNED_AT_ONCE: usize = 200;

pub(super) struct ProcessKey {
    private: PrivateKey,
    /// In hexadecimal. It is the name of the process's record.
    public: String,
}

/// The body of a process's record after a rekey, in hexadecimal.
#[derive(Deserialize)]
struct Delivery {
    sender: String,
    data_key: String,
}

impl ProcessKey {
    pub(super) fn generate(random: &dyn Random) -> Result<Self> {
        let private = PrivateKey::from_private_key(&X25519, &*random_key(random)).ok();
        let pair = private.and_then(|private| {
            let public = hex::encode(private.compute_public_key().ok()?);
            Some(Self { private, public })
        });
        pair.ok_or_else(|| Error::new(Code::Internal, "cannot make an X25519 key"))
    }

    pub(super) fn record_key(&self) -> Key {
        Key::new(KIND, "", "", &self.public)
    }

    /// Writes this process's record, which may be pruned after `expires_at`.
    pub(super) fn registration(
        &self,
        data_key: &KeyBytes,
        expires_at: Timestamp,
        random: &dyn Random,
    ) -> Batch {
        let (key, mut value) = (self.record_key(), Value::new("{}"));
        value.due_at = Some(expires_at);
        sign(&key, &mut value, data_key, random);
        let mut batch = Batch::new();
        batch.put(key, Expect::Any, value);
        batch.put(marker(), Expect::Any, Value::new("{}"));
        batch
    }

    /// The data key that the latest rekey left for this process.
    pub(super) async fn receive(&self, store: &dyn Store) -> Result<Option<KeyBytes>> {
        let open = |record: Record| {
            let delivery: Delivery = serde_json::from_str(&record.value.body).ok()?;
            let shared = self.shared_key(&delivery.sender)?;
            let sealed = hex::decode(delivery.data_key).ok()?;
            let opened =
                AssociatedData::new(&record.key, &delivery.sender).unseal(&shared, &sealed)?;
            key_from(&Zeroizing::new(opened))
        };
        Ok(store.get(&self.record_key()).await?.and_then(open))
    }

    /// The key agreed with `peer` by X25519. `None` if `peer` is not a valid public key.
    fn shared_key(&self, peer: &str) -> Option<KeyBytes> {
        let peer = UnparsedPublicKey::new(&X25519, hex::decode(peer).ok()?);
        let derive = |secret: &[u8]| {
            let (mut key, extracted) = (
                KeyBytes::default(),
                Salt::new(HKDF_SHA256, &[]).extract(secret),
            );
            let expanded = extracted.expand(&[b"mcpkeep process key"], HKDF_SHA256);
            let filled = expanded.and_then(|expanded| expanded.fill(&mut *key));
            filled.map(|()| key).map_err(drop)
        };
        agree(&self.private, peer, (), derive).ok()
    }
}

/// The writes that give `new` to every process that registered under `old`. They conflict if
/// another process registers first, so none is left out.
pub(super) async fn deliver(
    store: &dyn Store,
    (old, new): (&KeyBytes, &KeyBytes),
    random: &dyn Random,
) -> Result<Batch> {
    let sender = ProcessKey::generate(random)?;
    let records = store.scan(&Scan::kind(KIND)).await?;
    let marked = records.iter().find(|record| record.key == marker());
    let mut batch = Batch::new();
    batch.check(marker(), marked.map(|record| record.version).into());
    for record in records.into_iter().filter(|record| is_signed(record, old)) {
        let Record { key, mut value, .. } = record;
        let Some(shared) = sender.shared_key(&key.name) else {
            continue;
        };
        let sealed = AssociatedData::new(&key, &sender.public).seal(&shared, random, &**new);
        value.body = json!({"sender": sender.public, "data_key": hex::encode(sealed)}).to_string();
        sign(&key, &mut value, new, random);
        batch.put(key, Expect::Version(record.version), value);
    }
    Ok(batch)
}

/// Deletes the records of processes that ended without deleting their own.
pub(super) async fn prune(store: &dyn Store, now: Timestamp) -> Result<()> {
    let expired = Scan::kind(KIND).due_by(now).limit(PRUNED_AT_ONCE);
    let mut batch = Batch::new();
    for record in store.scan(&expired).await? {
        batch.delete(record.key, Expect::Version(record.version));
    }
    if !batch.is_empty() {
        // A conflict means that another process is pruning them.
        let _ = store.commit(batch).await?;
    }
    Ok(())
}

/// A batch cannot depend on a scan. So every registration rewrites this record, and a rekey checks
/// its version to notice a new one.
fn marker() -> Key {
    Key::new(KIND, "", "", "")
}

/// Seals an empty secret, which proves that the writer has the data key. Otherwise anyone who can
/// write the store could register, and be given the next key.
fn sign(key: &Key, value: &mut Value, data_key: &KeyBytes, random: &dyn Random) {
    value.secret = Some(AssociatedData::new(key, &value.body).seal(data_key, random, &[]));
}

fn is_signed(Record { key, value, .. }: &Record, data_key: &KeyBytes) -> bool {
    let sealed = value.secret.as_deref().unwrap_or_default();
    (AssociatedData::new(key, &value.body).unseal(data_key, sealed)).is_some()
}
