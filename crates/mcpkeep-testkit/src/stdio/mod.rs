//! The server as a real child process, with nothing to build beforehand.

mod child;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use child::stdio_main;

/// The variable that carries a [`StdioServer`] to [`stdio_main`].
#[doc(hidden)]
pub const SCRIPT_VARIABLE: &str = "TESTKIT_STDIO_SCRIPT";

/// Declares the entry through which [`StdioServer::command`] runs this test binary as a server.
/// Use it once in a test binary.
#[macro_export]
macro_rules! stdio_entry {
    () => {
        #[test]
        #[ignore = "not a test: other tests run it as their child process"]
        fn mcpkeep_testkit_stdio_entry() {
            if ::std::env::var_os($crate::SCRIPT_VARIABLE).is_some() {
                $crate::stdio_main();
            }
        }
    };
}

/// How to start a [`StdioServer`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StdioCommand {
    /// An absolute path.
    pub program: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// What to add to its environment.
    pub env: BTreeMap<String, String>,
}

impl StdioCommand {
    /// As an entry of `mcpServers`.
    pub fn spec(&self) -> Value {
        json!({"command": self.program, "args": self.args, "env": self.env})
    }
}

/// The script of an MCP server on stdio.
///
/// By default it speaks 2025-11-25, and has [`Tool::builtins`](crate::Tool::builtins) and these:
///
/// | Tool | Answers |
/// |---|---|
/// | `env` | its whole environment, as a JSON object in text |
/// | `cwd` | its working directory |
/// | `pid` | its process id |
/// | `exit` | never: it exits with status 3 |
/// | `add_tool {name}` | `added`, having announced a new tool |
/// | `open_gate` | `open` |
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct StdioServer {
    revision: Option<String>,
    tools: Option<Vec<String>>,
    ignores_discover: bool,
    exits_on_discover: bool,
    stdout_text: Option<String>,
    stderr_bytes: usize,
    waits_for: Option<PathBuf>,
    crash: Option<String>,
    pid_file: Option<PathBuf>,
    starts_file: Option<PathBuf>,
    requests_file: Option<PathBuf>,
    grandchild_pid_file: Option<PathBuf>,
    stubborn: bool,
    /// Set for the grandchild, which serves nothing.
    idle: bool,
}

impl StdioServer {
    /// The default script.
    pub fn new() -> Self {
        Self::default()
    }

    /// As [`ServerBuilder::revision`](crate::ServerBuilder::revision).
    pub fn revision(mut self, revision: &str) -> Self {
        self.revision = Some(revision.to_owned());
        self
    }

    /// Speaks 2026-07-28 alone.
    pub fn stateless(self) -> Self {
        self.revision(crate::STATELESS)
    }

    /// Has only these tools. One that is not ready-made answers with its name.
    pub fn tools(mut self, names: &[&str]) -> Self {
        self.tools = Some(names.iter().map(|&name| name.to_owned()).collect());
        self
    }

    /// Never answers `server/discover`.
    pub fn ignores_discover(mut self) -> Self {
        self.ignores_discover = true;
        self
    }

    /// Exits with status 1 on `server/discover`.
    pub fn exits_on_discover(mut self) -> Self {
        self.exits_on_discover = true;
        self
    }

    /// Prints this line on stdout at the start, and again on every message that it reads.
    pub fn prints(mut self, text: &str) -> Self {
        self.stdout_text = Some(text.to_owned());
        self
    }

    /// Writes this much to stderr before it serves, ending with the line `end of flood`.
    pub fn floods_stderr(mut self, bytes: usize) -> Self {
        self.stderr_bytes = bytes;
        self
    }

    /// Says `starting up` on stderr, and reads nothing until this file exists.
    pub fn waits_for(mut self, file: impl AsRef<Path>) -> Self {
        self.waits_for = Some(file.as_ref().into());
        self
    }

    /// Writes this line to stderr and exits with status 1, where it would begin to serve.
    pub fn crashes(mut self, stderr: &str) -> Self {
        self.crash = Some(stderr.to_owned());
        self
    }

    /// Writes its process id to this file, which appears whole; see [`read_pid`].
    pub fn pid_file(mut self, file: impl AsRef<Path>) -> Self {
        self.pid_file = Some(file.as_ref().into());
        self
    }

    /// Adds a line with its process id to this file on each start; see [`read_lines`].
    pub fn starts_file(mut self, file: impl AsRef<Path>) -> Self {
        self.starts_file = Some(file.as_ref().into());
        self
    }

    /// Adds each line that it reads to this file, before acting on it; see [`read_lines`].
    pub fn requests_file(mut self, file: impl AsRef<Path>) -> Self {
        self.requests_file = Some(file.as_ref().into());
        self
    }

    /// Starts a [`stubborn`](Self::stubborn) process that shares its pipes and writes its own id
    /// to this file, and serves only once that is there.
    pub fn stubborn_grandchild(mut self, pid_file: impl AsRef<Path>) -> Self {
        self.grandchild_pid_file = Some(pid_file.as_ref().into());
        self
    }

    /// Ignores SIGTERM and the end of its input. It gives up after ten minutes, so that a failed
    /// test leaves nothing behind for good.
    pub fn stubborn(mut self) -> Self {
        self.stubborn = true;
        self
    }

    /// Runs the current test binary, which must contain [`stdio_entry!`](crate::stdio_entry).
    ///
    /// The test harness first prints an empty line and `running 1 test` on stdout. A client must
    /// skip such text anyway; for one that does not, use [`command_for`](Self::command_for).
    pub fn command(&self) -> StdioCommand {
        let args = [
            "mcpkeep_testkit_stdio_entry",
            "--ignored",
            "--nocapture",
            "--quiet",
        ];
        StdioCommand {
            args: args.map(str::to_owned).into(),
            ..self.command_for(std::env::current_exe().expect("the test binary's path"))
        }
    }

    /// Runs a program whose `main` calls [`stdio_main`].
    pub fn command_for(&self, program: impl AsRef<Path>) -> StdioCommand {
        StdioCommand {
            program: program.as_ref().display().to_string(),
            args: Vec::new(),
            env: [(SCRIPT_VARIABLE.to_owned(), self.encode())].into(),
        }
    }

    fn encode(&self) -> String {
        // Written as an escape, so that nothing in the script is taken for a `${VAR}` reference.
        json!(self).to_string().replace('$', r"\u0024")
    }
}

/// Waits for a file that holds a process id, and gives the id.
pub async fn read_pid(file: impl AsRef<Path>) -> u32 {
    let file = file.as_ref();
    crate::eventually(&format!("a process id in {}", file.display()), || async {
        read_lines(file).first()?.parse().ok()
    })
    .await
}

/// The lines of a file; none if it does not exist.
pub fn read_lines(file: impl AsRef<Path>) -> Vec<String> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

/// Whether a process exists and is not a zombie. Asks `/proc`, or else `ps`.
#[cfg(unix)]
pub fn is_running(pid: u32) -> bool {
    let state = if cfg!(target_os = "linux") {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        stat.rsplit(')').next().unwrap_or_default().to_owned()
    } else {
        let mut ps = std::process::Command::new("ps");
        let output = ps.args(["-o", "stat=", "-p", &pid.to_string()]).output();
        String::from_utf8_lossy(&output.expect("ps to run").stdout).into_owned()
    };
    (state.trim().chars().next()).is_some_and(|state| !matches!(state, 'Z' | 'X'))
}
