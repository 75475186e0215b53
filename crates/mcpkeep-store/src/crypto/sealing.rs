//! XChaCha20-Poly1305, bound to a record. Sealed bytes are a format byte, a nonce, the cipher text.

use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use mcpkeep_core::{Random, digest};
use secrecy::zeroize::Zeroizing;

use crate::Key;

const FORMAT: u8 = 1;
const NONCE_BYTES: usize = 24;

/// Wiped when dropped.
pub(super) type KeyBytes = Zeroizing<[u8; 32]>;

pub(super) fn random_key(random: &dyn Random) -> KeyBytes {
    let mut bytes = KeyBytes::default();
    random.fill(&mut *bytes);
    bytes
}

pub(super) fn key_from(bytes: &[u8]) -> Option<KeyBytes> {
    bytes.try_into().ok().map(Zeroizing::new)
}

/// A hash of a record's key and body. A secret that is sealed with it opens in no other record.
pub(super) struct AssociatedData(String);

impl AssociatedData {
    pub(super) fn new(key: &Key, body: &str) -> Self {
        Self(digest([
            &*key.kind,
            &key.tenant,
            &key.agent,
            &key.name,
            body,
        ]))
    }

    #[expect(clippy::expect_used, reason = "it fails only beyond 256 GiB")]
    pub(super) fn seal(&self, key: &KeyBytes, random: &dyn Random, plaintext: &[u8]) -> Vec<u8> {
        let mut nonce = [0; NONCE_BYTES];
        random.fill(&mut nonce);
        let sealed = aead(key).encrypt(&XNonce::from(nonce), self.payload(plaintext));
        [
            &[FORMAT],
            &nonce[..],
            &sealed.expect("a secret is too long"),
        ]
        .concat()
    }

    pub(super) fn unseal(&self, key: &KeyBytes, sealed: &[u8]) -> Option<Vec<u8>> {
        let sealed = sealed.strip_prefix(&[FORMAT])?;
        let (nonce, sealed) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        let opened = aead(key).decrypt(&XNonce::from(*nonce), self.payload(sealed));
        opened.ok()
    }

    fn payload<'a>(&'a self, msg: &'a [u8]) -> Payload<'a, 'a> {
        let aad = self.0.as_bytes();
        Payload { msg, aad }
    }
}

fn aead(key: &KeyBytes) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new((&**key).into())
}
