//! Sealing the secrets of one store.

use std::sync::{Arc, PoisonError, RwLock};

use mcpkeep_core::hint::Part;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Random, Result, Timestamp};
use tokio::sync::Mutex;

use super::data_keys::DataKeys;
use super::keyring::{self, Keyring};
use super::process_key::ProcessKey;
use super::sealing::AssociatedData;
use super::{KeySource, unlock};
use crate::{Batch, Expect, Key, Store, Version, Write};

/// Seals and unseals the secrets of one store. After a [`rekey`](super::rekey) it needs a
/// [`refresh`](Self::refresh), which a [`KeyCheckedStore`](super::KeyCheckedStore) gives it.
#[derive(Clone, derive_more::Debug)]
#[debug("Cipher {{ store_id: {:?}, .. }}", _0.store_id)]
pub struct Cipher(Arc<Unlocked>);

struct Unlocked {
    /// The data keys, and the version of the keyring that they came from.
    keys: RwLock<(Arc<DataKeys>, Version)>,
    /// Held during a refresh, so that a slow one cannot bring older keys back.
    refreshing: Mutex<()>,
    process_key: ProcessKey,
    source: KeySource,
    store_id: String,
    random: Arc<dyn Random>,
}

impl Cipher {
    /// Unlocks a store. Call it before writing any record.
    ///
    /// A store that has never been written takes the source's key, which is made if the source
    /// allows. For any other store, a missing or wrong key is an error and nothing is written.
    pub async fn open(
        store: &dyn Store,
        source: &KeySource,
        random: Arc<dyn Random>,
    ) -> Result<Self> {
        let (keyring, keys) = unlock::unlock(store, source, &*random).await?;
        Ok(Self(Arc::new(Unlocked {
            keys: RwLock::new((Arc::new(keys), keyring.version())),
            refreshing: Mutex::default(),
            process_key: ProcessKey::generate(&*random)?,
            source: source.clone(),
            store_id: keyring.store_id().to_owned(),
            random,
        })))
    }

    /// Encrypts a secret so that it opens only under this key, beside exactly this body. Someone
    /// who can write the store therefore cannot point a token at another URL.
    pub fn seal(&self, key: &Key, body: &str, plaintext: &[u8]) -> Vec<u8> {
        AssociatedData::new(key, body).seal(&self.keys().0.current, &*self.0.random, plaintext)
    }

    /// Decrypts a secret, or fails with [`Code::UnreadableRecord`].
    pub fn unseal(&self, key: &Key, body: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        self.unseal_as(Some(&key.kind), key, body, sealed)
    }

    /// As [`unseal`](Self::unseal), but also with the data keys that rekeys have retired. Whoever
    /// has one of those can forge such a value, so use this only for one that grants nothing.
    pub fn unseal_with_any_key(&self, key: &Key, body: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        self.unseal_as(None, key, body, sealed)
    }

    /// A random name that the store keeps for life. It is no secret.
    pub fn store_id(&self) -> &str {
        &self.0.store_id
    }

    /// The version of the keyring record that its keys are from.
    pub fn keyring_version(&self) -> Version {
        self.keys().1
    }

    /// Loads the store's current data keys, and returns the new [version](Self::keyring_version).
    ///
    /// It fails with [`Code::StoreUnavailable`] if a rekey left this process no way to get them.
    pub async fn refresh(&self, store: &dyn Store) -> Result<Version> {
        let version = Keyring::read(store).await?.version();
        if version == self.keyring_version() {
            return Ok(version);
        }
        let _turn = self.0.refreshing.lock().await;
        let mut keyring = Keyring::read(store).await?;
        while keyring.version() != self.keyring_version() {
            if let Some(found) = self.find_keys(store, &keyring).await? {
                let keys = self.0.keys.write();
                *keys.unwrap_or_else(PoisonError::into_inner) = (found.into(), keyring.version());
                break;
            }
            // Another rekey may have replaced what the first one left for us.
            let tried = std::mem::replace(&mut keyring, Keyring::read(store).await?);
            if tried.version() == keyring.version() {
                let message = "the store's master key was changed, and this process lacks it";
                return Err(Error::new(Code::StoreUnavailable, message).with_hint(
                    Part::for_operator("restart mcpkeep with the new master key"),
                ));
            }
        }
        Ok(keyring.version())
    }

    /// Reseals the batch's secrets with the current data key, and makes it conflict with any rekey.
    /// Also returns the keyring version that it expects.
    pub(super) fn check(&self, batch: &Batch) -> (Batch, Version) {
        let ((keys, version), mut checked) = (self.keys(), Batch::new());
        for mut write in batch.writes().iter().cloned() {
            if let Write::Put { key, value, .. } = &mut write {
                keys.reseal(None, (key, value), &*self.0.random);
            }
            checked.push(write);
        }
        checked.check(keyring::key(), Expect::Version(version));
        (checked, version)
    }

    pub(super) fn registration(&self, expires_at: Timestamp) -> Batch {
        (self.0.process_key).registration(&self.keys().0.current, expires_at, &*self.0.random)
    }

    pub(super) fn registration_key(&self) -> Key {
        self.0.process_key.record_key()
    }

    /// An attacker with an old key and write access could restore the old keyring, or deliver a key
    /// of their own. So new keys count only if they descend from the ones in memory.
    async fn find_keys(&self, store: &dyn Store, keyring: &Keyring) -> Result<Option<DataKeys>> {
        let (ours, _) = self.keys();
        let mut found = keyring.data_keys_after(&ours, ours.current.clone());
        if found.is_none() {
            let delivered = self.0.process_key.receive(store).await?;
            found = delivered.and_then(|current| keyring.data_keys_after(&ours, current));
        }
        if found.is_none() {
            found = match unlock::unlock(store, &self.0.source, &*self.0.random).await {
                Ok((unlocked, keys)) => (unlocked.version() == keyring.version()).then_some(keys),
                Err(error) if error.code() == Code::StoreUnavailable => return Err(error),
                Err(_) => None,
            };
        }
        Ok(found.filter(|keys| keys.descend_from(&ours)))
    }

    fn unseal_as(
        &self,
        kind: Option<&str>,
        key: &Key,
        body: &str,
        sealed: &[u8],
    ) -> Result<Vec<u8>> {
        let ((keys, _), aad) = (self.keys(), AssociatedData::new(key, body));
        let opened = (keys.keys_for(kind)).find_map(|data_key| aad.unseal(data_key, sealed));
        opened.ok_or_else(|| {
            let kind = excerpt(&key.kind, 40);
            let message = format!("a stored {kind} record is damaged or was altered");
            Error::new(Code::UnreadableRecord, message)
                .with_hint("remove the server and add it again, or restore a backup of the store")
        })
    }

    fn keys(&self) -> (Arc<DataKeys>, Version) {
        let keys = self.0.keys.read();
        keys.unwrap_or_else(PoisonError::into_inner).clone()
    }
}
