//! Checks on the file itself, before SQLite has a chance to change it.
//!
//! Closing any descriptor of a file drops all of this process's POSIX locks on it, SQLite's
//! included. So an existing store is never opened here, only asked about.

use std::fs;
use std::io;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::error::{DbError, DbResult};
use crate::private_files::{self, with_suffix};

pub(super) const PAGE_SIZE: u32 = 4096;

/// Keeps other threads from locking a new file before its first descriptor is closed.
static CREATING: Mutex<()> = Mutex::new(());

/// Whether merely opening and closing the file would make SQLite write to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Journal {
    Empty,
    Pending,
}

/// Creates the file if there is none, and refuses one that is plainly unusable.
pub(super) fn prepare(path: &Path) -> DbResult<Journal> {
    let _turn = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    let folder = private_files::folder_of(path);
    private_files::create_folder(folder)?;
    if !path.try_exists()? {
        require_writable(folder)?;
        match private_files::create_file(path) {
            Ok(_) => return Ok(Journal::Empty),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error.into()),
        }
    }
    // SQLite keeps its journals beside the file that a link points to.
    inspect(&fs::canonicalize(path)?)
}

/// Narrows the mode of an empty file that someone else made.
#[cfg_attr(not(unix), expect(unused, reason = "only Unix has modes"))]
pub(super) fn make_private(path: &Path) {
    #[cfg(unix)]
    if let Err(error) = fs::set_permissions(path, PermissionsExt::from_mode(0o600)) {
        tracing::warn!(%error, path = %path.display(), "cannot make the file private");
    }
}

fn inspect(path: &Path) -> DbResult<Journal> {
    let has_content = |suffix| fs::metadata(with_suffix(path, suffix)).is_ok_and(|m| m.len() > 0);
    // Another process may be creating the store. It writes the first page before the log, so the
    // log is looked at first.
    let has_log = has_content("-wal");
    let file = fs::metadata(path)?;
    if !file.is_file() {
        return Err(DbError::other("it is not a file"));
    }
    require_writable(path)?;
    require_writable(private_files::folder_of(path))?;

    // SQLite would take a stub for a new database, and pad a partial last page with zeros.
    let (size, page) = (file.len(), u64::from(PAGE_SIZE));
    if (has_log && size < page) || (!has_log && size % page != 0) {
        let detail = "it is cut short, or is not a store of ours";
        return Err(DbError::Damaged(detail.to_owned()));
    }
    // A store has a rollback journal only while its first page is written. SQLite must be allowed
    // to replay that one after a crash.
    if has_log || (size > page && has_content("-journal")) {
        return Ok(Journal::Pending);
    }
    Ok(Journal::Empty)
}

/// Root may write any file, but one with no write bit was protected on purpose, and is refused.
fn require_writable(path: &Path) -> DbResult<()> {
    let metadata = fs::metadata(path)?;
    // Windows gives the attribute another meaning on folders.
    if metadata.permissions().readonly() && (cfg!(unix) || metadata.is_file()) {
        return Err(DbError::ReadOnly);
    }
    #[cfg(unix)]
    {
        use rustix::fs::{Access, AtFlags, CWD, accessat};
        accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS).map_err(io::Error::from)?;
    }
    Ok(())
}
