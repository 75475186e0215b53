//! Ending a server's process group when mcpkeep itself dies, even by SIGKILL.
//!
//! A small shell waits on a pipe whose other end only we hold. The kernel closes that end when we
//! die. `PR_SET_PDEATHSIG` would not do: it is Linux's alone, and misses a launcher's children.

use std::io::{self, PipeWriter};
use std::process::Stdio;

use rustix::process::Pid;
use tokio::process::{Child, Command};

/// The server's stdin closes at the same moment, so it first gets time to end by itself.
const SCRIPT: &str = r#"trap '' HUP INT TERM
read -r _
for signal in TERM KILL; do
  kill -s 0 -- "-$1" || exit 0
  sleep 1
  kill -s "$signal" -- "-$1" || exit 0
done"#;

/// Dropping it ends the shell, which then signals nothing.
pub(super) struct Watchdog {
    // In this order, so that the shell is killed before its pipe closes.
    shell: Child,
    _pipe_end: PipeWriter,
}

impl Watchdog {
    pub(super) fn start(group: Pid) -> io::Result<Self> {
        // Both ends close on exec, so no server or other watchdog keeps this one waiting.
        let (waiting, _pipe_end) = io::pipe()?;
        let shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "mcpkeep-watchdog"])
            .arg(group.as_raw_nonzero().to_string())
            .env_clear()
            .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
            .current_dir("/")
            .stdin(waiting)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A signal to our process group must not kill the watchdog too.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { shell, _pipe_end })
    }

    pub(super) async fn dismiss(mut self) {
        let _ = self.shell.kill().await;
    }
}
