//! The folder through which one user's processes find each other: sockets, and lock files.
//!
//! It depends on no variable, since hosts pass on different ones, and its path is short enough for
//! a socket's address.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use interprocess::local_socket::{GenericFilePath, Name, ToFsName};

const NAME_CHARS: usize = 32;

/// Creates the folder if need be. Fails if anybody else could have made it, or can enter it.
#[cfg(unix)]
pub(super) fn path() -> io::Result<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    let user = rustix::process::geteuid().as_raw();
    let folder = PathBuf::from(format!("/tmp/mcpkeep-{user}"));
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)?;
    let found = fs::symlink_metadata(&folder)?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        let message = format!("{} is not a private folder of this user", folder.display());
        return Err(io::Error::other(message));
    }
    Ok(folder)
}

/// On Windows, each user has a temporary folder of their own. `TEMP` may be unset, or name a shared
/// one.
#[cfg(windows)]
pub(super) fn path() -> io::Result<PathBuf> {
    let profile = std::env::home_dir().ok_or(io::ErrorKind::NotFound)?;
    let folder = profile.join(r"AppData\Local\Temp\mcpkeep");
    fs::create_dir_all(&folder).map(|()| folder)
}

pub(super) fn name(digest: &str) -> String {
    digest
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(NAME_CHARS)
        .collect()
}

/// By default, only its creator and administrators may write to a named pipe.
pub(super) fn socket(name: &str) -> io::Result<Name<'static>> {
    let path = match cfg!(windows) {
        true => PathBuf::from(format!(r"\\.\pipe\mcpkeep-{name}")),
        false => path()?.join(name),
    };
    path.to_fs_name::<GenericFilePath>()
}

/// Tells clients that this user's broker has the socket of this name, while it is held.
pub(super) fn claim(name: &str) -> Option<RunMark> {
    cfg!(windows).then(|| RunMark::set(name))?
}

/// Any user of Windows can list the named pipes, and take a name once its broker has ended. A client
/// sends the server's secrets, so it first looks for the [`claim`] in our own folder.
pub(super) fn is_ours(name: &str) -> bool {
    !cfg!(windows) || RunMark::exists(name)
}

/// A lock that the system releases however its process ends.
#[derive(Debug)]
pub(super) struct LockFile {
    pub file: File,
    path: PathBuf,
}

impl LockFile {
    pub fn open(name: &str, extension: &str) -> io::Result<Self> {
        let path = path()?.join(name).with_extension(extension);
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)?;
        Ok(Self { file, path })
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        if self.file.unlock().is_ok() && self.file.try_lock().is_ok() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Tells this user's other processes that a local server is running and ready, while it is held.
#[derive(Debug)]
pub struct RunMark {
    _lock: LockFile,
}

impl RunMark {
    fn lock_file(id: &str) -> Option<LockFile> {
        LockFile::open(&name(&mcpkeep_core::digest([id])), "running").ok()
    }

    /// `None` if the mark cannot be made, which only costs others their knowledge of it.
    pub fn set(id: &str) -> Option<Self> {
        let lock = Self::lock_file(id)?;
        lock.file.try_lock_shared().ok()?;
        Some(Self { _lock: lock })
    }

    /// Whether any process holds this mark.
    pub fn exists(id: &str) -> bool {
        // A look holds the lock too, exclusively. Only marks also let a shared lock through.
        Self::lock_file(id).is_some_and(|lock| {
            lock.file.try_lock().is_err() && lock.file.try_lock_shared().is_ok()
        })
    }
}
