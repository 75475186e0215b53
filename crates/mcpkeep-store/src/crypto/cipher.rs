//! Sealing the secrets of one store.

use std::fmt;
use std::sync::Arc;

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Random, Result};

use super::sealing::{Binding, KeyBytes};
use super::{KeySource, unlock};
use crate::{Key, Store};

/// Seals and unseals the secrets of one store. It stays valid when the master key is changed.
#[derive(Clone)]
pub struct Cipher(Arc<Unlocked>);

struct Unlocked {
    data_key: KeyBytes,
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
        let (keyring, data_key) = unlock::unlock(store, source, &*random).await?;
        Ok(Self(Arc::new(Unlocked {
            data_key,
            store_id: keyring.store_id().to_owned(),
            random,
        })))
    }

    /// Encrypts a secret so that it opens only under this key, beside exactly this body. Someone
    /// who can write the store therefore cannot point a token at another URL.
    pub fn seal(&self, key: &Key, body: &str, plaintext: &[u8]) -> Vec<u8> {
        Binding::new(key, body).seal(&self.0.data_key, &*self.0.random, plaintext)
    }

    /// Decrypts a secret, or fails with [`Code::UnreadableRecord`].
    pub fn unseal(&self, key: &Key, body: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let opened = Binding::new(key, body).unseal(&self.0.data_key, sealed);
        opened.ok_or_else(|| {
            let kind = excerpt(&key.kind, 40);
            let message = format!("a stored {kind} record is damaged or was altered");
            Error::new(Code::UnreadableRecord, message)
                .with_hint("remove the server and add it again, or restore a backup of the store")
        })
    }

    /// A random name that the store keeps for life. It is no secret.
    pub fn store_id(&self) -> &str {
        &self.0.store_id
    }
}

impl fmt::Debug for Cipher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cipher")
            .field("store_id", &self.0.store_id)
            .finish_non_exhaustive()
    }
}
