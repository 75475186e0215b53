//! Replacing a file in one step.

use std::fs::{self, DirBuilder, Metadata};
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use mcpkeep::{Error, Result};
use tempfile::NamedTempFile;

use crate::error::invalid;

const MAX_LINKS: usize = 40;

/// Turns `before` into `after`, where `None` is no file. A link stays a link, and the file keeps its
/// mode and owner. A new one is private unless it `is_shared`.
pub fn swap(
    path: &Path,
    before: Option<&[u8]>,
    after: Option<&[u8]>,
    is_shared: bool,
) -> Result<()> {
    let real = behind_links(path);
    let draft = after.map(|bytes| draft(&real, bytes, real.metadata().ok(), is_shared));
    let draft = draft.transpose().map_err(|why| cannot_write(path, &why))?;
    // The host may write its file at any time, so this check comes just before the rename.
    if fs::read(&real).ok().as_deref() != before {
        return Err(invalid(
            format!(
                "{} changed while it was being edited, and is left as it is",
                path.display()
            ),
            "run the command again",
        ));
    }
    match draft {
        Some(draft) => persist(draft, &real).map_err(|why| cannot_write(path, &why)),
        None => remove(&real),
    }
}

/// Writes a file that only its owner can read.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    draft(path, bytes, None, false)
        .and_then(|draft| persist(draft, path))
        .map_err(|why| cannot_write(path, &why))
}

/// Writes a program that only its owner can run. The one that it replaces may be running.
pub fn write_program(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let draft = draft(path, bytes, path.metadata().ok(), false)?;
        #[cfg(unix)]
        (draft.as_file()).set_permissions(fs::Permissions::from_mode(0o700))?;
        #[cfg(windows)]
        set_aside(path)?;
        persist(draft, path)
    };
    write().map_err(|why| cannot_write(path, &why))
}

/// Windows lets a running program be renamed, but not replaced or deleted. Those that have ended
/// are deleted here.
#[cfg(windows)]
fn set_aside(program: &Path) -> io::Result<()> {
    if program.exists() {
        let unique = format!("{}.old", std::process::id());
        fs::rename(program, program.with_extension(unique))?;
    }
    for entry in program.with_file_name("").read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "old") {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

/// Succeeds if the file is already gone.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(why) if why.kind() != io::ErrorKind::NotFound => Err(cannot_write(path, &why)),
        _ => Ok(()),
    }
}

/// Unlike `canonicalize`, this follows a link whose file does not exist yet.
fn behind_links(path: &Path) -> PathBuf {
    let next = |path: &PathBuf| Some(path.with_file_name("").join(path.read_link().ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), next);
    chain.take(MAX_LINKS).last().unwrap_or_default()
}

#[cfg_attr(not(unix), expect(unused, reason = "only Unix has modes"))]
fn draft(
    path: &Path,
    bytes: &[u8],
    like: Option<Metadata>,
    is_shared: bool,
) -> io::Result<NamedTempFile> {
    let folder = path.with_file_name("");
    let (mut folders, mut files) = (DirBuilder::new(), tempfile::Builder::new());
    #[cfg(unix)]
    if !is_shared {
        folders.mode(0o700);
    } else if like.is_none() {
        files.permissions(fs::Permissions::from_mode(0o666));
    }
    folders.recursive(true).create(&folder)?;
    let mut draft = files.prefix(".mcpkeep-").tempfile_in(folder)?;
    draft.write_all(bytes)?;
    if let Some(like) = like {
        // Under `sudo` the new file would belong to root. For other users this may fail harmlessly.
        #[cfg(unix)]
        let _ = fchown(draft.as_file(), Some(like.uid()), Some(like.gid()));
        draft.as_file().set_permissions(like.permissions())?;
    }
    draft.as_file().sync_all()?;
    Ok(draft)
}

fn persist(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.persist(path)?;
    // Not every system can sync a folder.
    let _ = fs::File::open(path.with_file_name("")).and_then(|folder| folder.sync_all());
    Ok(())
}

fn cannot_write(path: &Path, why: &io::Error) -> Error {
    invalid(
        format!("cannot write {}: {why}", path.display()),
        "check that its folder is writable, and that the disk has room",
    )
}

#[test]
fn a_file_that_its_host_wrote_in_the_meantime_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("settings.json");
    fs::write(&path, "the host's").unwrap();
    let error = swap(&path, Some(b"as read"), Some(b"ours"), false).unwrap_err();
    assert!(error.message().contains("changed while"), "{error}");
    assert_eq!(fs::read_to_string(&path).unwrap(), "the host's");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
