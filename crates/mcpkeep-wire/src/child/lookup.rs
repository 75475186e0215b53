//! Finding the program that a command names.

use std::env::{join_paths, split_paths};
use std::io;
use std::path::{Path, PathBuf, absolute};

use mcpkeep_core::hint::Part;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result, hint};

use super::environment::Environment;
use super::{cannot_start, shown};
use crate::Launch;

/// The search path of an app that macOS starts from the Dock, and so of whatever that app starts.
const DESKTOP_PATH: &str = "/usr/bin:/bin:/usr/sbin:/sbin";
/// Where Homebrew and most installers put programs there.
const PACKAGE_FOLDERS: &str = ":/opt/homebrew/bin:/usr/local/bin";

/// The program's absolute path. Links are not followed: shims and virtual environments act on the
/// name that they were started by.
///
/// The server's search path gains the program's folder, since `npx` needs the `node` beside it.
pub(super) fn locate(launch: &Launch, environment: &mut Environment) -> Result<PathBuf> {
    let is_bare = environment.path() == DESKTOP_PATH && !launch.env.contains_key("PATH");
    let found = search(launch, environment);
    if !is_bare {
        return found;
    }
    // Only now, so that the program that was found when the server was added still wins.
    let mut path = environment.path().to_owned();
    path.push(PACKAGE_FOLDERS);
    environment.set_path(path);
    found.or_else(|_| search(launch, environment))
}

fn search(launch: &Launch, environment: &mut Environment) -> Result<PathBuf> {
    let cwd = working_directory(launch)?;
    let mut folders: Vec<_> = split_paths(environment.path()).collect();
    let find = |name: &Path| {
        let mut names = spellings(name).into_iter();
        names.find_map(|name| which::which_in(name, Some(environment.path()), &cwd).ok())
    };

    let command = Path::new(&launch.command);
    let (program, place) = if let Some(program) = find(command) {
        if !command.is_absolute() {
            return Ok(program);
        }
        (program, folders.len())
    } else if let Some(program) = launch.found_at.as_deref().and_then(find) {
        // First, because the search path may have an older `node` and no `npx`.
        (program, 0)
    } else {
        return Err(not_found(launch, &folders, &cwd));
    };
    if let Some(folder) = program
        .parent()
        .filter(|f| !folders.iter().any(|known| known == f))
    {
        folders.insert(place, folder.to_owned());
        // An empty entry would stand for the working directory.
        folders.retain(|folder| !folder.as_os_str().is_empty());
        if let Ok(path) = join_paths(folders) {
            environment.set_path(path);
        }
    }
    Ok(program)
}

/// `which` takes the extensions of programs from `PATHEXT`, which many hosts do not pass on.
fn spellings(name: &Path) -> Vec<PathBuf> {
    let mut names = vec![name.to_owned()];
    if cfg!(windows) && std::env::var_os("PATHEXT").is_none() {
        names.extend(["com", "exe", "bat", "cmd"].map(|it| name.with_added_extension(it)));
    }
    names
}

fn working_directory(launch: &Launch) -> Result<PathBuf> {
    let Some(folder) = &launch.cwd else {
        // Ours may have been deleted, which need not stop a command on the search path.
        return Ok(std::env::current_dir().unwrap_or_default());
    };
    let checked = folder.metadata().and_then(|found| match found.is_dir() {
        true => absolute(folder),
        false => Err(io::ErrorKind::NotADirectory.into()),
    });
    checked.map_err(|error| {
        let message = format!(
            "cannot use the working directory {}: {error}",
            shown(folder)
        );
        let hint = hint![Part::for_operator("create it")].or(hint!["change ", Part::field("cwd")]);
        Error::new(Code::SpawnFailed, message)
            .with_hint(hint)
            .with_source(error)
    })
}

fn not_found(launch: &Launch, folders: &[PathBuf], cwd: &Path) -> Error {
    let command = launch.command.as_str();
    // What follows a space may be arguments, and arguments may be keys.
    let mut words = command.split_whitespace();
    let (first, has_spaces) = (words.next().unwrap_or_default(), words.next().is_some());
    let is_path = first.contains(std::path::is_separator);

    let mut candidates: Vec<_> = match is_path {
        true => vec![cwd.join(command)],
        false => folders.iter().map(|f| cwd.join(f).join(command)).collect(),
    };
    candidates.extend(launch.found_at.clone());
    if let Some(file) = candidates.iter().find(|file| file.is_file()) {
        return cannot_start(file, io::ErrorKind::PermissionDenied.into());
    }

    let name = excerpt(first, 300) + if has_spaces { " …" } else { "" };
    let mut message = format!("cannot find the command `{name}`");
    if !is_path {
        let searched: Vec<_> = folders.iter().map(|folder| shown(folder)).collect();
        match excerpt(&searched.join(", "), 2000) {
            list if list.is_empty() => message += ", since PATH is empty",
            list => message += &format!(" in {list}"),
        }
    } else if Path::new(command).is_relative() {
        message += &format!(" from {}", shown(cwd));
    }
    if let Some(former) = &launch.found_at {
        message += &format!("; it is no longer at {}", shown(former));
    }
    let hint = if has_spaces {
        hint![
            "the command has spaces in it; give only the program as the command, and the rest as \
             separate arguments"
        ]
    } else if command.starts_with('~') {
        hint!["only a shell expands `~`; write the whole path, or use ${HOME}"]
    } else {
        hint![Part::for_operator("install it")].or("give its full path")
    };
    Error::new(Code::CommandNotFound, message).with_hint(hint)
}
