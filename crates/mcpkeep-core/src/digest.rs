//! Content hashes, for names and keys that are stored.

use sha2::{Digest, Sha256};

/// The SHA-256 of a sequence, in hexadecimal. Each part is prefixed with its length, so moving
/// bytes from one part to the next changes the result.
pub fn digest<Part: AsRef<[u8]>>(parts: impl IntoIterator<Item = Part>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        let part = part.as_ref();
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    // Every request's API key is hashed, and `hex::encode` is several times slower.
    let mut text = vec![0; 2 * Sha256::output_size()];
    let _ = hex::encode_to_slice(hasher.finalize(), &mut text);
    String::from_utf8(text).unwrap_or_default()
}
