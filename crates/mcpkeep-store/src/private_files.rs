//! Files and folders that only their owner can read.
//!
//! On Windows they inherit the access list of the folder above, which in a profile is the user's.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Makes the folder and its parents. One that exists may be shared, so it keeps its mode.
pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

/// Fails if the file exists.
pub(crate) fn create_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options.write(true).create_new(true).open(path)
}

/// Whether the modes of the file and of its folder let every account read it.
#[cfg(unix)]
pub(crate) fn is_exposed(path: &Path) -> bool {
    let has = |path, bit| fs::metadata(path).is_ok_and(|it| it.permissions().mode() & bit != 0);
    has(path, 0o004) && has(folder_of(path), 0o001)
}

#[cfg(not(unix))]
pub(crate) fn is_exposed(_: &Path) -> bool {
    false
}

/// Takes away what other accounts may do with the file. Its group may have been chosen, and stays.
pub(crate) fn hide(path: &Path) -> io::Result<()> {
    let permissions = fs::metadata(path)?.permissions();
    #[cfg(unix)]
    let permissions = fs::Permissions::from_mode(permissions.mode() & !0o007);
    fs::set_permissions(path, permissions)
}

/// Replaces the file in one durable step. Writers of one path must take turns.
pub(crate) fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let draft = with_suffix(path, ".tmp");
    remove_file(&draft)?;
    let mut file = create_file(&draft)?;
    file.write_all(contents)?;
    file.sync_all()?;
    drop(file);
    rename(&draft, path)
}

/// Renames within one folder, durably.
pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    if cfg!(unix) {
        File::open(folder_of(to))?.sync_all()?;
    }
    Ok(())
}

/// Succeeds if the file is already gone.
pub(crate) fn remove_file(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|p| !p.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}
