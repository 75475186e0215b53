//! The steps of a rekey that come after the store has taken the new key.
//!
//! The new key leaves its staging slot last. While it is there, the work is known to be unfinished,
//! and whoever opens the store next takes it up.

use mcpkeep_core::Result;

use super::KeySource;
use super::keyring::Keyring;
use super::lock::KeyLock;
use super::slot::Slot;
use crate::Store;

/// Finishes a rekey into `source`, if one was interrupted.
pub(super) async fn resume(
    store: &dyn Store,
    source: &KeySource,
    keyring: &Keyring,
    lock: &KeyLock,
) -> Result<()> {
    let slots = source.slots();
    for slot in &slots {
        let staged = slot.staging(keyring.store_id()).read().await;
        if matches!(staged, Ok(Some(master)) if keyring.is_current(&master)) {
            return finish(store, &slots, Some(slot), keyring, lock).await;
        }
    }
    Ok(())
}

/// Erases the old key from the store's files and from `old_slots`, then moves the new one in.
pub(super) async fn finish(
    store: &dyn Store,
    old_slots: &[Slot],
    new_slot: Option<&Slot>,
    keyring: &Keyring,
    lock: &KeyLock,
) -> Result<()> {
    store.compact().await?;
    for slot in old_slots.iter().filter(|slot| Some(*slot) != new_slot) {
        let is_stale = match slot.read().await {
            Ok(Some(master)) => keyring.is_retired(&master),
            // A marker whose keychain entry is gone.
            Ok(None) => slot.is_in_use(),
            Err(error) => {
                tracing::warn!(%error, "cannot look for the old master key");
                false
            }
        };
        if is_stale {
            slot.clear(lock).await?;
        }
    }
    let Some(slot) = new_slot else { return Ok(()) };
    let staging = slot.staging(keyring.store_id());
    slot.take_over(&staging, lock).await
}
