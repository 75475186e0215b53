//! A file lock on the folder that holds a master key.
//!
//! A lease would expire while its process is paused, and that process could then wake and overwrite
//! the only copy of a newer key. The operating system's lock does not expire.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result};
use tokio::time::{sleep, timeout};

use super::KeySource;
use super::location::unwritable;

const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(10);

/// Held until the last clone is dropped.
#[derive(Clone)]
pub(super) struct KeyLock {
    _held: Arc<Vec<File>>,
}

impl KeyLock {
    /// Locks the sources' folders, in a fixed order. A folder that does not exist has no keys.
    pub(super) async fn take(sources: &[&KeySource]) -> Result<Self> {
        let locations = sources.iter().filter_map(|source| source.location());
        let folders = locations.filter_map(|location| location.folder().canonicalize().ok());
        let mut held = Vec::new();
        for folder in folders.collect::<BTreeSet<_>>() {
            held.push(timeout(LOCK_TIMEOUT, lock(&folder)).await.map_err(|_| {
                let message = format!("another process is using the key in {}", folder.display());
                Error::new(Code::StoreUnavailable, message)
                    .with_hint("let the rekey finish, or end it, then try again")
            })??);
        }
        let _held = Arc::new(held);
        Ok(Self { _held })
    }
}

async fn lock(folder: &Path) -> Result<File> {
    if let Ok(locked) = wait_for(File::open(folder)).await {
        return Ok(locked);
    }
    // Windows and some network file systems cannot lock a folder.
    let path = folder.join("master.lock");
    let file = OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .open(&path);
    wait_for(file).await.map_err(unwritable(&path))
}

async fn wait_for(file: std::io::Result<File>) -> std::io::Result<File> {
    let file = file?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => sleep(PAUSE).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
