//! The master key, and the forms of text that it is read from.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use mcpkeep_core::{Code, Error, Random, Result, Secret, digest};
use secrecy::zeroize::Zeroizing;

use super::sealing::{KeyBytes, key_from, random_key};

/// The 32 bytes that open a store's secrets. `Debug` hides them, and they are wiped when dropped.
#[derive(Clone, derive_more::Debug)]
#[debug("MasterKey([redacted])")]
pub struct MasterKey(pub(super) KeyBytes);

impl MasterKey {
    /// Reads 64 hexadecimal digits, or base64 in either alphabet. White space and a byte order
    /// mark are ignored.
    pub fn parse(text: &str) -> Result<Self> {
        let mut text = Zeroizing::new(text.to_owned());
        text.retain(|c| !c.is_whitespace() && c != '\u{feff}');
        let unpadded = text.trim_end_matches('=');
        let decoded = [
            hex::decode(&*text).ok(),
            STANDARD_NO_PAD.decode(unpadded).ok(),
            URL_SAFE_NO_PAD.decode(unpadded).ok(),
        ];
        let decoded = decoded.map(|bytes| bytes.map(Zeroizing::new));
        let key = decoded.iter().flatten().find_map(|bytes| key_from(bytes));
        key.map(Self).ok_or_else(|| {
            let message = format!(
                "the master key must be 64 hexadecimal digits, or 32 bytes in base64, \
                 but is other text of {} characters",
                text.chars().count()
            );
            Error::new(Code::MasterKeyWrong, message).with_hint(
                "copy the whole key and nothing else; \
                 for a new store, make one with `openssl rand -hex 32`",
            )
        })
    }

    /// A new key.
    pub fn generate(random: &dyn Random) -> Self {
        Self(random_key(random))
    }

    /// The key as 64 hexadecimal digits.
    pub fn to_secret(&self) -> Secret {
        hex::encode(self.0.as_slice()).into()
    }

    /// Reads a key file. Windows PowerShell and Notepad may have saved it as UTF-16.
    pub(super) fn from_file_bytes(bytes: &[u8]) -> Result<Self> {
        let mut text = Zeroizing::new(encoding_rs::UTF_8.decode(bytes).0.into_owned());
        // Without a byte order mark, a key in UTF-16 reads as its characters with NULs between.
        text.retain(|c| c != '\0');
        Self::parse(&text)
    }

    /// A hash that identifies the key without revealing it.
    pub(super) fn fingerprint(&self) -> String {
        digest([b"mcpkeep master key", self.0.as_slice()])
    }
}
