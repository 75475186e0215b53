//! Running local servers as child processes. [`SystemSpawner`] is the entry point.

mod environment;
mod lookup;
#[cfg(test)]
#[cfg(unix)]
mod tests;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod tree;
#[cfg(unix)]
mod watchdog;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::hint::Part;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result};
use parking_lot::Mutex;
use tokio::process::Command;

use self::environment::Environment;
pub(crate) use self::environment::inheritable;
use self::tree::Tree;
use crate::{Child, Launch, Spawner};

/// How long a server has to end by itself, and then again after it is asked to.
const GRACE: Duration = Duration::from_secs(2);

/// macOS makes a pipe and marks it close-on-exec in two steps; a spawn between them would leak it.
pub(crate) static SPAWNING: Mutex<()> = Mutex::new(());

/// Starts servers as processes of this machine.
///
/// A server gets a small part of our environment, and no terminal. It is ended together with all
/// that it starts, even if we are killed. On Unix that excludes a process that leaves the server's
/// process group, as a daemon does.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemSpawner;

#[async_trait]
impl Spawner for SystemSpawner {
    fn locate(&self, launch: &Launch) -> Result<PathBuf> {
        lookup::locate(launch, &mut Environment::new(std::env::vars_os(), launch)?)
    }

    async fn spawn(&self, launch: &Launch) -> Result<Child> {
        let mut environment = Environment::new(std::env::vars_os(), launch)?;
        let program = lookup::locate(launch, &mut environment)?;
        let mut command = Command::new(&program);
        command
            .args(&launch.args)
            .env_clear()
            .envs(environment.into_variables())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if let Some(folder) = &launch.cwd {
            command.current_dir(folder);
        }
        start(command).map_err(|error| cannot_start(&program, error))
    }
}

fn start(command: Command) -> io::Result<Child> {
    let mut tree = Tree::start(command)?;
    let root = tree.root();
    let pipes = (
        root.stdin().take(),
        root.stdout().take(),
        root.stderr().take(),
    );
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
        return Err(io::Error::other("it has no pipes"));
    };
    Ok(Child::new(stdin, stdout, stderr, tree))
}

fn cannot_start(program: &Path, error: io::Error) -> Error {
    use io::ErrorKind::*;
    let code = match error.kind() {
        WouldBlock | OutOfMemory => Code::Overloaded,
        #[cfg(unix)]
        _ if is_out_of_files(&error) => Code::Overloaded,
        ExecutableFileBusy => Code::NotReady,
        _ => Code::SpawnFailed,
    };
    let hint = match error.kind() {
        _ if code == Code::Overloaded => {
            "the machine is short of processes, memory or open files; close some programs"
        }
        ExecutableFileBusy => "wait until the file has been written",
        // The program itself was just found, so what is missing is its interpreter.
        NotFound => {
            "install the interpreter that its first line names, and give it Unix line endings"
        }
        PermissionDenied => {
            "check that you may run the file (`chmod +x`) and enter its working directory"
        }
        InvalidInput | ArgumentListTooLong => "check its arguments and environment",
        _ => "check that it runs in a terminal",
    };
    Error::new(code, format!("cannot start {}: {error}", shown(program)))
        .with_hint(Part::for_operator(hint))
        .with_source(error)
}

#[cfg(unix)]
fn is_out_of_files(error: &io::Error) -> bool {
    use rustix::io::Errno;
    Errno::from_io_error(error).is_some_and(|errno| [Errno::MFILE, Errno::NFILE].contains(&errno))
}

fn shown(path: &Path) -> String {
    excerpt(&path.to_string_lossy(), 300)
}
