//! Changing the master key and the data key.

use std::sync::Arc;

use mcpkeep_core::{Code, Error, Random, Result};

use super::keyring::Keyring;
use super::location::KeyLocation;
use super::lock::KeyLock;
use super::{KeySource, MasterKey, process_key, promote, reseal, unlock};
use crate::Store;

/// A process that starts or stops makes the rekey's commit conflict. It is tried this often.
const MAX_ATTEMPTS: usize = 50;

/// Replaces the master key in `from` with the one given in `to`, or else with a new one that is
/// put in `to`. The two may be the same. The old key is then erased.
///
/// The data key is replaced in the same commit, and the records of `kinds` are then rewritten with
/// the new one, in that order. Records of other kinds keep their versions and their data key.
///
/// It may be interrupted at any point: the store opens with either `from` or `to`, and repeating
/// the call finishes the work. Processes that use a [`KeyCheckedStore`](super::KeyCheckedStore)
/// go on working. A key file that several stores share is replaced for them all, so don't share one.
pub async fn rekey(
    store: &dyn Store,
    from: &KeySource,
    to: &KeySource,
    kinds: &[&str],
    random: Arc<dyn Random>,
) -> Result<()> {
    let random = &*random;
    unlock::load_or_create(store, from, random).await?;
    unlock::create_folder(to)?;
    let lock = KeyLock::take(&[from, to]).await?;
    let keyring = Keyring::read(store).await?;
    for source in [from, to] {
        promote::resume(store, source, &keyring, &lock).await?;
    }
    let previous = [from.locations(), to.locations()].concat();

    let old = match unlock::find_anywhere(from, &keyring).await {
        Ok(old) => old,
        Err(_) if is_done(from, to, &keyring).await => {
            let new = unlock::find_anywhere(to, &keyring).await?;
            let keyring = reseal::reseal(store, (keyring, &new), kinds, random).await?;
            return promote::finish(store, &from.locations(), None, &keyring, &lock).await;
        }
        Err(error) => return Err(error),
    };
    let keyring = discard_staged(store, &previous, keyring, &lock).await?;
    let target = to.location();
    let staging = target.as_ref().map(|s| s.staging(keyring.store_id()));
    if let Some(location) = &target {
        require_ours(location, &keyring).await?;
    }
    store.exclude_first_version().await?;
    // The new key is durable before the store depends on it.
    let new = match (to, &staging) {
        (KeySource::Given(new), _) => new.clone(),
        (_, Some(staging)) => staging.generate(&lock, random).await?,
        (_, None) => return Err(Error::new(Code::Internal, "the new key has no place")),
    };
    // After an error the commit may still have been applied, so the staged key stays.
    let Some(keyring) = rotate(store, &keyring, (&old, &new), random).await? else {
        if let Some(staging) = staging {
            staging.clear(&lock).await?;
        }
        return Err(concurrent_rekey());
    };
    let finishing = async {
        let keyring = reseal::reseal(store, (keyring, &new), kinds, random).await?;
        promote::finish(store, &previous, target.as_ref(), &keyring, &lock).await
    };
    let unfinished = "the master key was changed, but the rekey has to be repeated to finish";
    finishing.await.map_err(|error| error.context(unfinished))
}

/// Changes both keys and delivers the new data key to running processes, in one commit. `None` on a
/// conflict.
async fn rotate(
    store: &dyn Store,
    keyring: &Keyring,
    (old, new): (&MasterKey, &MasterKey),
    random: &dyn Random,
) -> Result<Option<Keyring>> {
    let old_keys = keyring.data_keys(old)?;
    let new_keys = old_keys.rotated(random);
    for _ in 0..MAX_ATTEMPTS {
        let change = (&old_keys.current, &new_keys.current);
        let deliveries = process_key::deliver(store, change, random).await?;
        let next = keyring.with_master(&new_keys, new, random);
        let saved = next.save_with(store, deliveries).await?;
        if saved.is_some() || Keyring::read(store).await?.version() != keyring.version() {
            return Ok(saved);
        }
    }
    Ok(None)
}

/// Whether an earlier call with these arguments got as far as changing the key.
async fn is_done(from: &KeySource, to: &KeySource, keyring: &Keyring) -> bool {
    let mut keys = Vec::<MasterKey>::new();
    if let KeySource::Given(master) = from {
        keys.push(master.clone());
    }
    for location in from.locations() {
        keys.extend(location.read().await.ok().flatten());
    }
    keys.iter().any(|master| keyring.is_retired(master))
        && unlock::find_anywhere(to, keyring).await.is_ok()
}

/// Throws away keys that earlier attempts staged and the store never took.
async fn discard_staged(
    store: &dyn Store,
    locations: &[KeyLocation],
    mut keyring: Keyring,
    lock: &KeyLock,
) -> Result<Keyring> {
    for location in locations {
        let staging = location.staging(keyring.store_id());
        if !staging.is_in_use() {
            continue;
        }
        if matches!(staging.read().await?, Some(master) if keyring.is_current(&master)) {
            return Err(concurrent_rekey());
        }
        // That attempt's commit may still be in flight. A new keyring version makes it conflict, so
        // the store cannot come to depend on a key that is deleted.
        keyring = keyring.save(store).await?.ok_or_else(concurrent_rekey)?;
        staging.clear(lock).await?;
    }
    Ok(keyring)
}

/// Refuses to overwrite a key that was never this store's, since it may be another's only copy.
async fn require_ours(location: &KeyLocation, keyring: &Keyring) -> Result<()> {
    match location.read().await? {
        Some(master) if !keyring.is_current(&master) && !keyring.is_retired(&master) => {
            let message = format!("{location} holds a key that is not this store's");
            Err(Error::new(Code::InvalidInput, message)
                .with_hint("move that file away if nothing needs it, then try again"))
        }
        _ => Ok(()),
    }
}

pub(super) fn concurrent_rekey() -> Error {
    let message = "another process changed the master key at the same moment";
    Error::new(Code::StoreUnavailable, message).with_hint("try again, with the key that it set")
}
