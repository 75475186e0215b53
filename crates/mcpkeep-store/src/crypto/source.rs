//! Where a master key comes from.

use std::path::{Path, PathBuf};

use super::MasterKey;
use super::location::KeyLocation;
use crate::private_files::folder_of;

const KEY_FILE: &str = "master.key";
const KEYCHAIN_MARKER: &str = "master.keychain";

/// Where a master key is kept.
///
/// A home folder's key file and keychain entry count as one source when a store is opened, so it
/// still opens while [`rekey`](super::rekey) moves the key from one to the other.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum KeySource {
    /// The key itself, as from `MCPKEEP_MASTER_KEY`.
    Given(MasterKey),
    /// A text file.
    File {
        /// Where it is.
        path: PathBuf,
        /// Whether to make it for a store that has never been written.
        create: bool,
    },
    /// The operating system's keychain, under the service `mcpkeep`. It needs the `keychain`
    /// feature. The entry is made for a store that has never been written.
    Keychain {
        /// The folder whose file `master.keychain` names the entry.
        home: PathBuf,
    },
}

impl KeySource {
    /// The keychain if this folder's key was put there, and otherwise its key file.
    pub fn for_home(home: &Path) -> Self {
        if home.join(KEYCHAIN_MARKER).exists() {
            Self::keychain_for_home(home)
        } else {
            Self::file_for_home(home)
        }
    }

    /// The file `master.key` in this folder, made for a new store.
    pub fn file_for_home(home: &Path) -> Self {
        let path = home.join(KEY_FILE);
        Self::File { path, create: true }
    }

    /// This folder's entry in the keychain.
    pub fn keychain_for_home(home: &Path) -> Self {
        let home = home.to_owned();
        Self::Keychain { home }
    }

    /// Where a new key goes.
    pub(super) fn location(&self) -> Option<KeyLocation> {
        let (path, in_keychain) = match self {
            Self::Given(_) => return None,
            Self::File { path, .. } => (path.clone(), false),
            Self::Keychain { home } => (home.join(KEYCHAIN_MARKER), true),
        };
        Some(KeyLocation { path, in_keychain })
    }

    /// Every location that may hold the key. Files come first, since the keychain may prompt.
    pub(super) fn locations(&self) -> Vec<KeyLocation> {
        let home = match self {
            Self::Keychain { home } => home,
            Self::File { path, .. } if path.ends_with(KEY_FILE) => folder_of(path),
            _ => return self.location().into_iter().collect(),
        };
        let sources = [Self::file_for_home(home), Self::keychain_for_home(home)];
        sources.iter().filter_map(Self::location).collect()
    }

    /// The key file's path, as messages name it.
    pub(super) fn key_file(&self) -> String {
        match self {
            Self::Given(_) => format!("{KEY_FILE} in the home folder"),
            Self::File { path, .. } => path.display().to_string(),
            Self::Keychain { home } => home.join(KEY_FILE).display().to_string(),
        }
    }
}
