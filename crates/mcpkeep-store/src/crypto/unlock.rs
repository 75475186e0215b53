//! Finding a store's master key, or giving a new store its first.

use mcpkeep_core::{Code, Error, Random, Result};

use super::data_keys::DataKeys;
use super::keyring::Keyring;
use super::location::{KeyLocation, unwritable};
use super::lock::KeyLock;
use super::{KeySource, MasterKey, promote};
use crate::{Store, private_files};

pub(super) async fn unlock(
    store: &dyn Store,
    source: &KeySource,
    random: &dyn Random,
) -> Result<(Keyring, DataKeys)> {
    let mut keyring = load_or_create(store, source, random).await?;
    let master = match find(source, &source.locations(), &keyring).await {
        Ok(master) => master,
        // A rekey may be under way, or may have been interrupted.
        Err(miss) => {
            let lock = match KeyLock::take(&[source]).await {
                Err(error) if error.code() == Code::StoreReadOnly => return Err(miss),
                lock => lock?,
            };
            keyring = Keyring::read(store).await?;
            let master = find_anywhere(source, &keyring).await?;
            if let Err(error) = promote::resume(store, source, &keyring, &lock).await {
                tracing::warn!(%error, "cannot finish an interrupted rekey");
            }
            master
        }
    };
    let keys = keyring.data_keys(&master)?;
    Ok((keyring, keys))
}

pub(super) async fn load_or_create(
    store: &dyn Store,
    source: &KeySource,
    random: &dyn Random,
) -> Result<Keyring> {
    if let Some(keyring) = Keyring::load(store).await? {
        return Ok(keyring);
    }
    let may_create = !matches!(source, KeySource::File { create: false, .. });
    if may_create {
        create_folder(source)?;
    }
    let lock = match may_create {
        true => Some(KeyLock::take(&[source]).await?),
        false => None,
    };
    if let Some(keyring) = Keyring::load(store).await? {
        return Ok(keyring);
    }
    let master = match (source, source.location()) {
        (KeySource::Given(master), _) => Some(master.clone()),
        (_, Some(location)) => match (location.read().await?, &lock) {
            (None, Some(lock)) => Some(location.generate(lock, random).await?),
            (found, _) => found,
        },
        (_, None) => None,
    };
    let master = master.ok_or_else(|| missing(source))?;
    Keyring::create(store, &master, random).await?;
    Keyring::read(store).await
}

pub(super) fn create_folder(source: &KeySource) -> Result<()> {
    source.location().map_or(Ok(()), |location| {
        private_files::create_folder(location.folder()).map_err(unwritable(location.folder()))
    })
}

/// Finds the current master key, even where an interrupted rekey left it staged.
pub(super) async fn find_anywhere(source: &KeySource, keyring: &Keyring) -> Result<MasterKey> {
    let mut locations = source.locations();
    let staging = source.locations().into_iter();
    locations.extend(staging.map(|location| location.staging(keyring.store_id())));
    find(source, &locations, keyring).await
}

async fn find(
    source: &KeySource,
    locations: &[KeyLocation],
    keyring: &Keyring,
) -> Result<MasterKey> {
    if let KeySource::Given(master) = source {
        if keyring.is_current(master) {
            return Ok(master.clone());
        }
        return Err(wrong(source, "the given master key", master, keyring));
    }
    let (mut unreadable, mut mismatch) = (None, None);
    for location in locations {
        match location.read().await {
            Ok(Some(master)) if keyring.is_current(&master) => return Ok(master),
            Ok(Some(master)) => {
                let holder = format!("the key in {location}");
                mismatch.get_or_insert(wrong(source, &holder, &master, keyring));
            }
            Ok(None) => {}
            Err(error) if error.code() == Code::MasterKeyWrong => {
                mismatch.get_or_insert(error.with_hint(where_keys_go(source)));
            }
            Err(error) => drop(unreadable.get_or_insert(error)),
        }
    }
    // An unreadable location may hold the right key, so its error comes before a mismatch.
    Err(unreadable.or(mismatch).unwrap_or_else(|| missing(source)))
}

fn missing(source: &KeySource) -> Error {
    let place = source.location().map(|location| format!(" in {location}"));
    let message = format!(
        "the store needs its master key, and there is none{}",
        place.unwrap_or_default()
    );
    Error::new(Code::MasterKeyMissing, message).with_hint(where_keys_go(source))
}

fn wrong(source: &KeySource, holder: &str, master: &MasterKey, keyring: &Keyring) -> Error {
    let problem = match keyring.is_retired(master) {
        true => "was replaced by `mcpkeep rekey`",
        false => "is not this store's",
    };
    Error::new(Code::MasterKeyWrong, format!("{holder} {problem}")).with_hint(where_keys_go(source))
}

fn where_keys_go(source: &KeySource) -> String {
    format!(
        "set MCPKEEP_MASTER_KEY to this store's key, or leave it unset and restore the key file \
         {} or the keychain entry; if the key is lost, move the store away and sign in again",
        source.key_file()
    )
}
