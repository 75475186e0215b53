//! The path by which a host's entry starts mcpkeep.
//!
//! `npx` and `uvx` run us from a cache, and other installers use a new folder for each version. An
//! entry that named such a path would stop working, so it names a copy in our home folder instead.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::fs;
use std::path::{Path, PathBuf};

use mcpkeep::Result;
use semver::Version;

use super::disk;
use crate::args::Options;
use crate::error::invalid;
use crate::hosts::places::Folders;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub enum Program {
    /// A path that an upgrade keeps.
    Installed(PathBuf),
    Copied(ProgramCopy),
}

impl Program {
    /// A link on `PATH` is preferred, since it survives an upgrade.
    pub fn find(options: &Options) -> Result<Self> {
        let running = running()?;
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let real = running.canonicalize().ok();
        let links = std::env::split_paths(&search_path)
            .map(|folder| folder.join(file_name()))
            .filter(|path| {
                path.is_absolute() && real.is_some() && path.canonicalize().ok() == real
            });
        match links.chain([running]).find(|path| !is_temporary(path)) {
            Some(path) => Ok(Self::Installed(path)),
            None => ProgramCopy::of(options).map(Self::Copied),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Installed(path) => path,
            Self::Copied(copy) => &copy.program,
        }
    }

    /// Makes sure that the program is at [`Self::path`].
    pub fn provide(&self) -> Result<()> {
        match self {
            Self::Copied(copy) if !copy.program.is_file() || copy.version() <= our_version() => {
                copy.write()
            }
            _ => Ok(()),
        }
    }
}

/// Our copy of the program, and the file that says which version it is.
pub struct ProgramCopy {
    program: PathBuf,
    version_file: PathBuf,
}

impl ProgramCopy {
    /// Replaces a copy of an older version, which might be unable to open the store after us.
    pub fn upgrade(options: &Options) -> Result<()> {
        match Self::of(options) {
            Ok(copy) if copy.program.is_file() && copy.version() < our_version() => copy.write(),
            _ => Ok(()),
        }
    }

    fn of(options: &Options) -> Result<Self> {
        let home = match &options.home {
            Some(home) => home.clone(),
            None => Folders::find()?.default_store,
        };
        // A container may share the home folder with a machine of another kind.
        let folder = home.join("bin").join(format!("{OS}-{ARCH}"));
        Ok(Self {
            program: folder.join(file_name()),
            version_file: folder.join("version"),
        })
    }

    fn version(&self) -> Option<Version> {
        fs::read_to_string(&self.version_file).ok()?.parse().ok()
    }

    fn write(&self) -> Result<()> {
        let running = running()?;
        let bytes = fs::read(&running).map_err(|why| {
            let message = format!("cannot copy {}: {why}", running.display());
            invalid(message, "check that you may read it")
        })?;
        if !fs::read(&self.program).is_ok_and(|present| present == bytes) {
            disk::write_program(&self.program, &bytes)?;
        }
        disk::write_private(&self.version_file, VERSION.as_bytes())
    }
}

/// Whether an upgrade, or the cleaning of a cache, may remove the program at this path.
fn is_temporary(program: &Path) -> bool {
    // The caches of uv and pipx have this tag. So has a lasting environment that uv made, but in
    // the folder just above `bin`.
    let mut outer_folders = program.ancestors().skip(3);
    outer_folders.any(|folder| folder.join("CACHEDIR.TAG").exists())
        || program.iter().any(|part| part == "node_modules")
        || program.to_string_lossy().contains(VERSION)
}

fn running() -> Result<PathBuf> {
    std::env::current_exe().map_err(|why| {
        invalid(
            format!("cannot tell where mcpkeep is: {why}"),
            "add the entry by hand",
        )
    })
}

fn file_name() -> String {
    format!("mcpkeep{EXE_SUFFIX}")
}

fn our_version() -> Option<Version> {
    VERSION.parse().ok()
}

#[test]
fn a_path_in_a_cache_or_in_one_versions_folder_is_temporary() {
    let root = tempfile::tempdir().unwrap();
    for tagged in [".cache/uv", "uv/tools/mcpkeep"] {
        let folder = root.path().join(tagged);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("CACHEDIR.TAG"), "").unwrap();
    }
    for (prefix, expected) in [
        (".npm/_npx/0a1b/node_modules/@mcpkeep/linux-x64", true),
        (".cache/uv/archive-v0/0a1b", true),
        (&format!("Cellar/mcpkeep/{VERSION}"), true),
        (&format!("Downloads/mcpkeep-{VERSION}-linux"), true),
        ("uv/tools/mcpkeep", false),
        (".cargo", false),
    ] {
        let program = root.path().join(prefix).join("bin/mcpkeep");
        assert_eq!(is_temporary(&program), expected, "{prefix}");
    }
}
