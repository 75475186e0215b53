//! One child for all of a user's processes.
//!
//! The first process that needs a shared server starts a *broker*: a detached process that owns the
//! child, and serves it on a local socket that only this user can reach. It ends soon after its last
//! client. [`Sharing`] is a client's side, and [`serve`] is the broker's.
//!
//! The broker sends one byte when it accepts a client. The client sends a `Hello` line, and then
//! both speak handshake-era MCP, whatever the child speaks.

mod broker;
mod children;
mod client;
mod folder;

use std::ffi::OsString;
use std::io;
use std::path::absolute;
use std::process::Stdio;
use std::time::Duration;

use interprocess::local_socket::tokio::Stream;
use interprocess::local_socket::tokio::prelude::*;
use mcpkeep_core::hint::Part;
use mcpkeep_core::{Code, Error, Result, digest, hint};
use process_wrap::tokio::CommandWrap;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

pub use self::broker::serve;
pub use self::folder::RunMark;
use crate::session::Context;
use crate::{ByteStream, Json, Launch};

/// The method of the broker's notifications about its child.
pub(crate) const REPORT: &str = "mcpkeep/report";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const CONNECT_INTERVAL: Duration = Duration::from_millis(10);
/// A broker that meets one that is just ending gives up, so another is started after this long.
const START_INTERVAL: Duration = Duration::from_secs(1);
/// These describe one client's terminal, shell or host session. A shared child belongs to none.
const SESSION_VARIABLES: &str = "TERM SHLVL PWD OLDPWD _ WINDOWID TERM_SESSION_ID ITERM_SESSION_ID \
    TMUX_PANE KITTY_WINDOW_ID WEZTERM_PANE WT_SESSION GNOME_TERMINAL_SCREEN GPG_TTY SSH_TTY \
    CLAUDE_CODE_SESSION_ID CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS CLAUDE_CODE_CHILD_NOTES_DIR \
    CLAUDE_CODE_MESSAGING_SOCKET CLAUDE_CODE_MESSAGING_TOKEN";
/// These say who the user is, who is the same for all clients. Hosts pass on different ones.
const USER_VARIABLES: [&str; 4] = ["USER", "USERNAME", "LOGNAME", "SHELL"];

/// How to reach a shared server.
#[derive(Clone)]
pub struct Sharing {
    /// The program that runs [`serve`], and its arguments. The broker's name is added to them.
    pub broker_command: Vec<OsString>,
    /// Identifies the server. Other users must not be able to guess it.
    pub server_id: String,
    /// Clients share a child only if they would start it in the same way.
    pub launch: Launch,
    /// Changes whenever the child must be replaced.
    pub generation: String,
    /// Orders the generations.
    pub as_of: u64,
}

#[derive(Serialize, Deserialize)]
struct Hello {
    launch: Launch,
    generation: String,
    as_of: u64,
    client_name: String,
    startup_deadline: Duration,
    max_message_bytes: usize,
}

impl Hello {
    /// Whether both clients would start the same child.
    fn is_like(&self, other: &Self) -> bool {
        let essence = |hello: &Self| {
            let mut launch = hello.launch.clone();
            let inherited = launch.inherited.get_or_insert_default();
            inherited.retain(|name, _| !USER_VARIABLES.contains(&name.as_str()));
            launch
        };
        self.generation == other.generation
            && (self.launch == other.launch || essence(self) == essence(other))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    Stderr(String),
    Stdout(String),
    /// The child has ended, or could not be started.
    Failed(Error),
    /// No child could be started for the request with this id.
    NotSent(Json, Error),
    /// The request with this id has no reply.
    RequestFailed(Json, Error),
}

impl Sharing {
    pub(crate) async fn connect(&self, context: &Context) -> Result<Box<dyn ByteStream>> {
        let connecting = timeout(CONNECT_TIMEOUT, self.try_connect(context)).await;
        connecting
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .map_err(|error| {
                let hint = hint!["correct that"].or(hint!["switch off ", Part::field("shared")]);
                Error::new(
                    Code::Unreachable,
                    format!("cannot share the server: {error}"),
                )
                .with_hint(hint)
                .with_source(error)
            })
    }

    async fn try_connect(&self, context: &Context) -> io::Result<Box<dyn ByteStream>> {
        let mut hello = serde_json::to_vec(&self.hello(context)?)?;
        hello.push(b'\n');
        let name = folder::name(&digest([env!("CARGO_PKG_VERSION"), &self.server_id]));
        let (socket, mut next_start) = (folder::socket(&name)?, Instant::now());
        loop {
            if let Ok(mut stream) = Stream::connect(socket.borrow()).await
                && stream.read_u8().await.is_ok()
                && folder::is_ours(&name)
            {
                stream.write_all(&hello).await?;
                return Ok(Box::new(stream));
            }
            if Instant::now() >= next_start {
                self.start_broker(context, &name).await?;
                next_start = Instant::now() + START_INTERVAL;
            }
            sleep(CONNECT_INTERVAL).await;
        }
    }

    /// The launch with all that it would take from this process filled in.
    fn hello(&self, context: &Context) -> io::Result<Hello> {
        let mut launch = self.launch.clone();
        let inherited = launch
            .inherited
            .get_or_insert_with(|| crate::child::inheritable(|_| true));
        inherited.retain(|name, _| SESSION_VARIABLES.split(' ').all(|known| known != name));
        launch.cwd = Some(absolute(launch.cwd.unwrap_or_else(|| ".".into()))?);
        Ok(Hello {
            launch,
            generation: self.generation.clone(),
            as_of: self.as_of,
            client_name: context.wire.client_name.to_string(),
            startup_deadline: context.startup_deadline,
            max_message_bytes: context.wire.max_message_bytes,
        })
    }

    async fn start_broker(&self, context: &Context, name: &str) -> io::Result<()> {
        let (program, args) = self
            .broker_command
            .split_first()
            .ok_or(io::ErrorKind::InvalidInput)?;
        let wanted = Launch {
            command: program.to_string_lossy().into(),
            ..Launch::default()
        };
        let program = context
            .wire
            .spawner
            .locate(&wanted)
            .map_err(io::Error::other)?;
        let mut command = detached(program.into());
        command
            .command_mut()
            .args(args)
            .arg(name)
            .env_clear()
            .envs(crate::child::inheritable(|_| true))
            .current_dir(folder::path()?)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let _turn = crate::child::SPAWNING.lock();
        command.spawn().map(drop)
    }
}

/// The shell exits at once, so a host that kills all its descendants does not find the broker.
#[cfg(unix)]
fn detached(program: OsString) -> CommandWrap {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#""$0" "$@" &"#]).arg(program);
    let mut command = CommandWrap::from(shell);
    command.wrap(process_wrap::tokio::ProcessSession);
    command
}

#[cfg(windows)]
fn detached(program: OsString) -> CommandWrap {
    const DETACHED_PROCESS: u32 = 0x8;
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    let mut command = Command::new(program);
    command.creation_flags(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP);
    command.into()
}
