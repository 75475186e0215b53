//! Local servers with no processes.

use std::collections::HashMap;
use std::fmt;
use std::io::Cursor;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::{Code, Error, Result};
use mcpkeep_wire::{Child, Launch, Process, Spawner};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::TestServer;

const PIPE_BYTES: usize = 64 * 1024;
const GRACE: Duration = Duration::from_secs(1);

/// Runs commands as byte streams to [`TestServer`]s. Clones are handles to the same spawner.
///
/// A child exits when its stream ends, so the server's `drop_streams` is a crash, and while the
/// server is stopped every start crashes at once.
#[derive(Clone, Default)]
pub struct MemorySpawner(Arc<Mutex<Machine>>);

#[derive(Default)]
struct Machine {
    programs: HashMap<String, Program>,
    /// Each start, with a token that fires when that child has ended.
    started: Vec<(Launch, CancellationToken)>,
}

#[derive(Clone)]
struct Program {
    server: Option<TestServer>,
    stderr: String,
}

impl fmt::Debug for MemorySpawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemorySpawner").finish_non_exhaustive()
    }
}

impl MemorySpawner {
    /// A spawner that knows no command, ready to be injected.
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// Makes `command` start a stream to `server`.
    pub fn install(&self, command: &str, server: &TestServer) {
        self.put(command, Some(server.clone()), "");
    }

    /// Makes `command` write `stderr` and exit with status 1.
    pub fn install_crashing(&self, command: &str, stderr: &str) {
        self.put(command, None, stderr);
    }

    fn put(&self, command: &str, server: Option<TestServer>, stderr: &str) {
        let stderr = stderr.to_owned();
        let mut machine = self.0.lock();
        (machine.programs).insert(command.to_owned(), Program { server, stderr });
    }

    /// Makes `command` unknown. Its running children go on.
    pub fn uninstall(&self, command: &str) {
        self.0.lock().programs.remove(command);
    }

    /// Every start, oldest first.
    pub fn launches(&self) -> Vec<Launch> {
        let machine = self.0.lock();
        let launches = machine.started.iter().map(|(launch, _)| launch.clone());
        launches.collect()
    }

    /// How many children have not ended.
    pub fn running(&self) -> usize {
        let machine = self.0.lock();
        let children = machine.started.iter();
        children.filter(|(_, ended)| !ended.is_cancelled()).count()
    }

    fn program(&self, launch: &Launch) -> Result<Program> {
        let program = self.0.lock().programs.get(&launch.command).cloned();
        program.ok_or_else(|| {
            let message = format!("the command `{}` was not found", launch.command);
            Error::new(Code::CommandNotFound, message)
        })
    }
}

#[async_trait]
impl Spawner for MemorySpawner {
    fn locate(&self, launch: &Launch) -> Result<PathBuf> {
        self.program(launch).map(|_| launch.command.clone().into())
    }

    async fn spawn(&self, launch: &Launch) -> Result<Child> {
        let Program { server, stderr } = self.program(launch)?;
        let ended = CancellationToken::new();
        self.0.lock().started.push((launch.clone(), ended.clone()));
        let (stdin, its_input) = tokio::io::duplex(PIPE_BYTES);
        let (its_output, stdout) = tokio::io::duplex(PIPE_BYTES);
        let exit = ended.clone().drop_guard();
        tokio::spawn(ended.clone().run_until_cancelled_owned(async move {
            let _exit = exit;
            match server {
                Some(server) => server.serve_stream(its_input, its_output).await,
                None => drop((its_input, its_output)),
            }
        }));
        let process = MemoryProcess { ended };
        Ok(Child::new(stdin, stdout, Cursor::new(stderr), process))
    }
}

struct MemoryProcess {
    ended: CancellationToken,
}

#[async_trait]
impl Process for MemoryProcess {
    async fn exited(&mut self) -> String {
        self.ended.cancelled().await;
        "exit status 1".to_owned()
    }

    async fn stop(&mut self) {
        let _ = tokio::time::timeout(GRACE, self.ended.cancelled()).await;
        self.ended.cancel();
    }
}

impl Drop for MemoryProcess {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}
