//! The operating system's keychain. Every call blocks.

pub(super) use backend::{delete, get, set};
use mcpkeep_core::{Code, Error};

fn unusable(why: &str, hint: &str) -> Error {
    let message = format!("the keychain cannot be used: {why}");
    Error::new(Code::MasterKeyMissing, message)
        .with_hint(format!("{hint}, or give the key in MCPKEEP_MASTER_KEY"))
}

#[cfg(feature = "keychain")]
mod backend {
    use keyring_core::Entry;
    use mcpkeep_core::text::excerpt;
    use mcpkeep_core::{Error, Result, Secret};
    use secrecy::zeroize::Zeroizing;

    const SERVICE: &str = "mcpkeep";

    pub fn get(name: &str) -> Result<Option<Zeroizing<Vec<u8>>>> {
        match entry(name)?.get_password() {
            Ok(text) => Ok(Some(Zeroizing::new(text.into_bytes()))),
            Err(keyring::Error::NoEntry) => Ok(None),
            Err(error) => Err(failed(&error)),
        }
    }

    /// Reads the key back, since the store is lost if the keychain did not keep it.
    pub fn set(name: &str, key: &Secret) -> Result<()> {
        let stored = entry(name)?.set_password(key.expose());
        stored.map_err(|error| failed(&error))?;
        match get(name)? {
            Some(kept) if *kept == key.expose().as_bytes() => Ok(()),
            _ => Err(failed(&keyring::Error::NoEntry)),
        }
    }

    pub fn delete(name: &str) -> Result<()> {
        match entry(name)?.delete_credential() {
            Ok(()) | Err(keyring::Error::NoEntry) => Ok(()),
            Err(error) => Err(failed(&error)),
        }
    }

    /// The platform's keychain, unless the embedding program has chosen one of its own.
    fn entry(name: &str) -> Result<Entry> {
        if keyring_core::get_default_store().is_none() {
            keyring::Entry::store_status().as_ref().map_err(failed)?;
        }
        Entry::new(SERVICE, name).map_err(|error| failed(&error))
    }

    fn failed(error: &keyring::Error) -> Error {
        let why = match error {
            // Its text would list the entries.
            keyring::Error::Ambiguous(_) => "it has several entries of that name".to_owned(),
            _ => excerpt(&error.to_string(), 300),
        };
        super::unusable(&why, "unlock the keychain in a desktop session")
    }
}

#[cfg(not(feature = "keychain"))]
mod backend {
    use mcpkeep_core::{Result, Secret};
    use secrecy::zeroize::Zeroizing;

    pub fn get(_name: &str) -> Result<Option<Zeroizing<Vec<u8>>>> {
        left_out()
    }

    pub fn set(_name: &str, _key: &Secret) -> Result<()> {
        left_out()
    }

    pub fn delete(_name: &str) -> Result<()> {
        left_out()
    }

    fn left_out<T>() -> Result<T> {
        Err(super::unusable(
            "this build has no support for it",
            "build with the `keychain` feature",
        ))
    }
}
