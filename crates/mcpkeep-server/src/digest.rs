//! A hash, for keys of a fixed size.

use sha2::{Digest, Sha256};

/// The first 128 bits of the SHA-256 of the parts, each prefixed with its length.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> u128 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    let hash = hasher.finalize();
    let first = hash.iter().take(size_of::<u128>());
    first.fold(0, |number, &byte| number << 8 | u128::from(byte))
}
