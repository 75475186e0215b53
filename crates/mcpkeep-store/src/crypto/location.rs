//! Where one master key is kept: in a file, or in the keychain entry that a file names.
//!
//! Each key gets a keychain entry of its own, so in both cases replacing a key is one rename.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Random, Result, digest};
use secrecy::zeroize::Zeroizing;

use super::lock::KeyLock;
use super::{MasterKey, keychain};
use crate::private_files::{self, with_suffix};

const MAX_FILE_BYTES: usize = 4096;
/// Long enough for a person to unlock the keychain.
const ACCESS_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct KeyLocation {
    pub path: PathBuf,
    pub in_keychain: bool,
}

impl KeyLocation {
    pub(super) fn folder(&self) -> &Path {
        private_files::folder_of(&self.path)
    }

    /// Where a rekey keeps the new key until the store is committed to it.
    pub(super) fn staging(&self, store_id: &str) -> Self {
        let suffix = format!(".{}.new", &digest([store_id])[..12]);
        let path = with_suffix(&self.path, &suffix);
        Self { path, ..*self }
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.path.exists()
    }

    pub(super) async fn read(&self) -> Result<Option<MasterKey>> {
        self.run_blocking(None, |location| {
            let bytes = if location.in_keychain {
                let entry = location.entry()?;
                entry.map_or(Ok(None), |entry| keychain::get(&entry))?
            } else {
                location.hide_if_exposed();
                location.contents()?
            };
            let key = bytes.map(|bytes| MasterKey::from_file_bytes(&bytes));
            key.transpose().map_err(|error| error.context(location))
        })
        .await
    }

    /// Puts a new key here, durably.
    pub(super) async fn generate(&self, lock: &KeyLock, random: &dyn Random) -> Result<MasterKey> {
        let key = MasterKey::generate(random);
        let (text, entry) = (key.to_secret(), format!("master-key-{}", random.id()));
        self.run_blocking(Some(lock), move |location| {
            if !location.in_keychain {
                return location.write_line(text.expose());
            }
            // The file is written first, so that a crash leaves no orphaned keychain entry.
            location.write_line(&entry)?;
            keychain::set(&entry, &text)
                .inspect_err(|_| drop(private_files::remove_file(&location.path)))
        })
        .await?;
        Ok(key)
    }

    pub(super) async fn clear(&self, lock: &KeyLock) -> Result<()> {
        self.run_blocking(Some(lock), |location| {
            location.delete_entry()?;
            private_files::remove_file(&location.path).map_err(unwritable(&location.path))
        })
        .await
    }

    /// Replaces the key here with the one in `staging`.
    pub(super) async fn replace_with(&self, staging: &Self, lock: &KeyLock) -> Result<()> {
        let staging = staging.path.clone();
        self.run_blocking(Some(lock), move |location| {
            location.delete_entry()?;
            private_files::rename(&staging, &location.path).map_err(unwritable(&location.path))
        })
        .await
    }

    /// Runs a blocking step. The lock is held until the step ends, even if we stop waiting.
    async fn run_blocking<T: Send + 'static>(
        &self,
        lock: Option<&KeyLock>,
        step: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (location, lock) = (self.clone(), lock.cloned());
        let (sender, receiver) = mpsc::sync_channel(1);
        // The keychain may wait for a person. A runtime cannot shut down while a blocking task
        // runs, so the step gets a thread of its own.
        let thread = std::thread::Builder::new().spawn(move || {
            let outcome = step(&location);
            drop(lock);
            let _ = sender.send(outcome);
        });
        let wait = tokio::task::spawn_blocking(move || receiver.recv_timeout(ACCESS_TIMEOUT));
        match (thread, wait.await) {
            (Ok(_), Ok(Ok(outcome))) => outcome,
            _ => Err(
                Error::new(Code::StoreUnavailable, format!("{self} did not answer"))
                    .with_hint("unlock it if it is locked, then try again"),
            ),
        }
    }

    /// A copy or a restore often leaves a file readable by every account.
    fn hide_if_exposed(&self) {
        if !private_files::is_exposed(&self.path) {
            return;
        }
        let path = self.path.display();
        match private_files::hide(&self.path) {
            Ok(()) => tracing::warn!(
                "other accounts could read the master key {path} until now: \
                 run `mcpkeep rekey` if any of them may have"
            ),
            Err(_) => {
                tracing::warn!("other accounts can read the master key: run `chmod 600 {path}`")
            }
        }
    }

    fn contents(&self) -> Result<Option<Zeroizing<Vec<u8>>>> {
        let mut bytes = Zeroizing::new(Vec::with_capacity(2 * MAX_FILE_BYTES));
        let file = File::open(&self.path);
        match file.and_then(|file| file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes)) {
            Ok(_) => Ok(Some(bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => {
                let message = format!("cannot read {}: {error}", self.path.display());
                Err(Error::new(Code::MasterKeyMissing, message)
                    .with_hint("make it a file that you can read, or set MCPKEEP_MASTER_KEY")
                    .with_source(error))
            }
        }
    }

    fn entry(&self) -> Result<Option<String>> {
        let name = |bytes: Zeroizing<Vec<u8>>| String::from_utf8_lossy(&bytes).trim().to_owned();
        Ok(self.contents()?.map(name).filter(|name| !name.is_empty()))
    }

    fn delete_entry(&self) -> Result<()> {
        if !self.in_keychain {
            return Ok(());
        }
        self.entry()?.map_or(Ok(()), |name| keychain::delete(&name))
    }

    fn write_line(&self, line: &str) -> Result<()> {
        let line = Zeroizing::new([line, "\n"].concat());
        private_files::replace_file(&self.path, line.as_bytes()).map_err(unwritable(&self.path))
    }
}

pub(super) fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| {
        let code = match error.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                Code::StoreReadOnly
            }
            _ => Code::StoreUnavailable,
        };
        Error::new(code, format!("cannot write {}: {error}", path.display()))
            .with_hint("check that the folder is writable, and that its disk has room")
            .with_source(error)
    }
}

impl fmt::Display for KeyLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.in_keychain {
            write!(f, "the keychain entry named in {}", self.path.display())
        } else {
            write!(f, "the key file {}", self.path.display())
        }
    }
}
