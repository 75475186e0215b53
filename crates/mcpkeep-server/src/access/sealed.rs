//! Values that a client holds for us, such as session ids and cookies. They are encrypted, so any
//! replica can read one and no client can forge one.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcpkeep::Manager;

/// Encrypts `plain` into URL-safe text.
pub fn seal(manager: &Manager, purpose: &str, plain: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(manager.db().seal(purpose, plain))
}

/// What [`seal`] was given, or `None` if the text is forged or was sealed for another purpose.
pub fn unseal(manager: &Manager, purpose: &str, text: &str) -> Option<Vec<u8>> {
    let sealed = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
    manager.db().unseal(purpose, &sealed)
}

/// Like [`unseal`], but also for a value from before a rekey. Whoever has an old data key can forge
/// such a value, so it must grant nothing by itself.
pub(crate) fn unseal_with_any_key(manager: &Manager, purpose: &str, text: &str) -> Option<Vec<u8>> {
    let sealed = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
    manager.db().unseal_with_any_key(purpose, &sealed)
}
