//! The end of a rekey: erasing the old master key, and moving the staged new one into its place.
//!
//! The staged key moves last. If it is still there, the rekey was interrupted, and the next process
//! to open the store finishes it.

use mcpkeep_core::Result;

use super::KeySource;
use super::keyring::Keyring;
use super::location::KeyLocation;
use super::lock::KeyLock;
use crate::Store;

/// Finishes a rekey into `source`, if one was interrupted.
pub(super) async fn resume(
    store: &dyn Store,
    source: &KeySource,
    keyring: &Keyring,
    lock: &KeyLock,
) -> Result<()> {
    let locations = source.locations();
    for location in &locations {
        let staged = location.staging(keyring.store_id()).read().await;
        if matches!(staged, Ok(Some(master)) if keyring.is_current(&master)) {
            return finish(store, &locations, Some(location), keyring, lock).await;
        }
    }
    Ok(())
}

/// Erases the old key from the store's files and from `previous`, then moves the new one in.
pub(super) async fn finish(
    store: &dyn Store,
    previous: &[KeyLocation],
    target: Option<&KeyLocation>,
    keyring: &Keyring,
    lock: &KeyLock,
) -> Result<()> {
    store.compact().await?;
    for location in previous.iter().filter(|location| Some(*location) != target) {
        let is_stale = match location.read().await {
            Ok(Some(master)) => keyring.is_retired(&master),
            // The file names a keychain entry that no longer exists.
            Ok(None) => location.is_in_use(),
            Err(error) => {
                tracing::warn!(%error, "cannot look for the old master key");
                false
            }
        };
        if is_stale {
            location.clear(lock).await?;
        }
    }
    let Some(location) = target else {
        return Ok(());
    };
    let staging = location.staging(keyring.store_id());
    location.replace_with(&staging, lock).await
}
