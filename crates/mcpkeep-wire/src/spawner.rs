//! Starting a local server, behind a trait so that a simulation can supply its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Debug;
use std::path::PathBuf;

use async_trait::async_trait;
use mcpkeep_core::{Result, Secret};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

/// What to start.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, derive_more::Debug)]
#[non_exhaustive]
// Arguments may hold keys, so they are left out.
#[debug("Launch {{ command: {command:?}, .. }}")]
pub struct Launch {
    /// A name to look up on the search path, or a path.
    pub command: String,
    /// Where the command was found when it was added, for hosts whose search path is shorter.
    pub found_at: Option<PathBuf>,
    /// The arguments, which no shell interprets.
    pub args: Vec<String>,
    /// The variables that it inherits. `None` stands for a small part of our environment.
    pub inherited: Option<BTreeMap<String, OsString>>,
    /// Added to those that it inherits.
    pub env: BTreeMap<String, Secret>,
    /// Secrets in its arguments, which are hidden if it prints them.
    pub secrets: Vec<Secret>,
    /// The working directory, if not ours.
    pub cwd: Option<PathBuf>,
}

impl Launch {
    /// Gives it our whole environment, less mcpkeep's own variables and those that `withhold`
    /// accepts. The small base environment is never withheld.
    pub fn inherit_all(&mut self, withhold: impl Fn(&str) -> bool) {
        self.inherited = Some(crate::child::inheritable(withhold));
    }
}

/// A started server.
#[non_exhaustive]
pub struct Child {
    /// Our messages go here. Dropping it is the first request to stop.
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    /// Its messages.
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    /// Its diagnostics. They must be drained, or it blocks.
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    /// Dropping this kills it and all that it started.
    pub process: Box<dyn Process>,
}

impl Child {
    /// A server with these three streams.
    pub fn new(
        stdin: impl AsyncWrite + Send + Unpin + 'static,
        stdout: impl AsyncRead + Send + Unpin + 'static,
        stderr: impl AsyncRead + Send + Unpin + 'static,
        process: impl Process,
    ) -> Self {
        Self {
            stdin: Box::new(stdin),
            stdout: Box::new(stdout),
            stderr: Box::new(stderr),
            process: Box::new(process),
        }
    }
}

/// Waits for and stops a started server.
#[async_trait]
pub trait Process: Send + Sync + 'static {
    /// Waits until it has ended, and says how, as in "exit status 1". Safe to cancel and repeat.
    async fn exited(&mut self) -> String;

    /// Once stdin is closed: gives it a moment, then ends it and all that it started. Bounded.
    async fn stop(&mut self);
}

/// Starts local servers.
#[async_trait]
pub trait Spawner: Debug + Send + Sync + 'static {
    /// Where the command is, or an error that names the directories searched.
    fn locate(&self, launch: &Launch) -> Result<PathBuf>;

    /// Starts it.
    async fn spawn(&self, launch: &Launch) -> Result<Child>;
}
