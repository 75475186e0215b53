//! A home folder of a test's own, and the binary run in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use mcpkeep_testkit::{StdioServer, TestIssuer, TestServer, approve};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(120);

/// Keeps a transcript of what is run, in which lines of stderr begin with `!`.
pub struct Home {
    scratch: TempDir,
    /// The whole environment of later processes.
    pub env: BTreeMap<&'static str, String>,
    /// Shell commands that cap what later processes may use.
    pub ulimits: Option<&'static str>,
    transcript: Mutex<String>,
}

impl Home {
    pub fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let inside = |name| scratch.path().join(name).display().to_string();
        let inherited =
            ["PATH", "SystemRoot"].map(|name| (name, std::env::var(name).unwrap_or_default()));
        let own = [
            ("MCPKEEP_HOME", inside("home")),
            ("HOME", inside("user")),
            ("BROWSER", inside("browser")),
            // Logs then have a form by which transcripts can leave them out.
            ("MCPKEEP_LOG", "warn".to_owned()),
        ];
        Self {
            env: inherited.into_iter().chain(own).collect(),
            scratch,
            ulimits: None,
            transcript: Mutex::default(),
        }
    }

    /// A home with a server `box` that needs a sign-in.
    pub async fn with_protected_server() -> (Self, TestServer) {
        let issuer = TestIssuer::builder().start().await;
        let server = TestServer::builder().protected_by(&issuer).start().await;
        (Self::with(&server).await, server)
    }

    /// A home with this server, as `box`.
    pub async fn with(server: &TestServer) -> Self {
        let home = Self::new();
        home.json(format!("add box {}", server.url())).await;
        home
    }

    /// Stores a server as a caller of the API would, where commands and loopback are allowed.
    pub async fn add_untrusted(&self, name: &str, spec: mcpkeep::ServerSpec) {
        let manager = mcpkeep::Manager::builder()
            .home(self.path("home"))
            .master_key(mcpkeep::KeyPlace::File)
            .allow_commands(true)
            .allow_private("127.0.0.0/8".parse().unwrap())
            .build()
            .await
            .unwrap();
        let agent = manager.tenant("default").unwrap().agent("default").unwrap();
        agent.add(name, spec).await.unwrap();
        manager.shutdown().await;
    }

    /// A path in the folder that the binary runs in.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// The same with links resolved, as hosts write a project's path.
    pub fn real_path(&self, name: &str) -> String {
        let path = self.path(name).canonicalize().unwrap();
        path.display().to_string()
    }

    /// `line` is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let program = env!("CARGO_BIN_EXE_mcpkeep");
        let mut command = Command::new(self.ulimits.map_or(program, |_| "sh"));
        if let Some(ulimits) = self.ulimits {
            command.args(["-c", &format!(r#"{ulimits} && exec "$0" "$@""#), program]);
        }
        command.args(shlex::split(line).expect("balanced quotes"));
        self.set_up(command)
    }

    fn set_up(&self, mut command: Command) -> Command {
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(self.scratch.path())
            .kill_on_drop(true);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn start(&self, line: impl AsRef<str>) -> Running {
        Running::new(self.command(line.as_ref()))
    }

    pub async fn run(&self, line: impl AsRef<str>) -> Finished {
        self.pipe(b"", line).await
    }

    pub async fn pipe(&self, input: &[u8], line: impl AsRef<str>) -> Finished {
        let mut running = self.start(&line);
        // A command that refuses its arguments has no reason to read.
        let _ = running.child.stdin.take().unwrap().write_all(input).await;
        let finished = running.finish().await;
        self.record(line.as_ref(), &finished);
        finished
    }

    /// Runs at a terminal, where a person types `answer`. Both streams arrive as stdout.
    #[cfg(target_os = "linux")]
    pub async fn at_terminal(&self, answer: &str, line: &str) -> Finished {
        let program = shlex::try_quote(env!("CARGO_BIN_EXE_mcpkeep")).unwrap();
        let mut script = Command::new("script");
        script.args(["--quiet", "--return", "--command"]);
        script.args([&format!("{program} {line}"), "/dev/null"]);
        let mut running = Running::new(self.set_up(script));
        // It stays open, since its end would be typed too.
        let mut keyboard = running.child.stdin.take().unwrap();
        // Typed before the question, this must count for nothing.
        let _ = keyboard.write_all(b"y\n").await;
        let (screen, mut shown) = (running.child.stdout.as_mut().unwrap(), Vec::new());
        while !shown.ends_with(b"[y/N]")
            && let Ok(byte) = timeout(TIMEOUT, screen.read_u8()).await.unwrap()
        {
            shown.push(byte);
        }
        let _ = keyboard.write_all(format!("{answer}\n").as_bytes()).await;
        let mut finished = running.finish().await;
        (finished.stdout).insert_str(0, &String::from_utf8(shown).unwrap());
        finished
    }

    /// What a command that must succeed prints under `--json`. It stays out of the transcript.
    pub async fn json(&self, line: impl AsRef<str>) -> Value {
        self.start(format!("--json {}", line.as_ref()))
            .finish()
            .await
            .exits(0)
            .json()
    }

    /// The link that `box` is waiting on.
    pub async fn link(&self) -> String {
        let status = self.json("status box --no-connect").await;
        status["auth_url"]
            .as_str()
            .unwrap_or_else(|| panic!("no link in {status}"))
            .to_owned()
    }

    pub async fn sign_in(&self) {
        let redirect = approve(&self.link().await).await;
        self.json(format!("login box --callback '{redirect}'"))
            .await;
    }

    /// The bytes of the files that hold the store and its key.
    pub fn stored(&self) -> BTreeMap<&'static str, Vec<u8>> {
        let read = |name| Some((name, std::fs::read(self.path("home").join(name)).ok()?));
        let files = ["mcpkeep.db", "mcpkeep.db-wal", "master.key"]
            .into_iter()
            .filter_map(read);
        files.filter(|(_, bytes)| !bytes.is_empty()).collect()
    }

    pub fn record(&self, line: &str, finished: &Finished) {
        let stderr: String = finished
            .stderr
            .lines()
            .map(|line| format!("{}\n", format!("! {line}").trim_end()))
            .collect();
        let code = finished
            .code
            .map_or("by a signal".to_owned(), |code| code.to_string());
        *self.transcript.lock().unwrap() += &format!(
            "$ mcpkeep {line}\n{}{stderr}[exit {code}]\n\n",
            finished.stdout
        );
    }

    /// Compares the transcript with `snapshots/{name}.snap`.
    pub fn assert_transcript(&self, name: &str) {
        let mut transcript = self.transcript.lock().unwrap().clone();
        let scratch = self.scratch.path();
        for (path, shown) in [
            (scratch.canonicalize().unwrap(), "[SCRATCH]"),
            (scratch.to_owned(), "[SCRATCH]"),
            (std::env::current_exe().unwrap(), "[SERVER]"),
        ] {
            transcript = transcript.replace(&path.display().to_string(), shown);
        }
        let filters = vec![
            // What is logged depends on timing.
            (r"(?m)^! \S+Z +WARN .*\n", ""),
            (r#"http://[^\s"]+/authorize\?[^\s"]+"#, "[LINK]"),
            (r"/oauth/callback\?[^\s']+", "/oauth/callback?[QUERY]"),
            (r"127\.0\.0\.1:\d+", "127.0.0.1:[PORT]"),
            (r"\d{4}-\d\d-\d\dT[\d:]+Z", "[TIME]"),
            (r"in \d+ minutes", "in [N] minutes"),
            (r" \(os error \d+\)", ""),
        ];
        insta::with_settings!({ filters => filters, omit_expression => true, prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!(name, transcript);
        });
    }
}

/// The words of `add` that follow a local server's name.
pub fn local(server: &StdioServer) -> String {
    let command = server.command();
    let env = command
        .env
        .iter()
        .map(|(name, value)| format!("--env={name}={value}"));
    let words: Vec<_> = env
        .chain(["--".to_owned(), command.program])
        .chain(command.args)
        .collect();
    shlex::try_join(words.iter().map(String::as_str)).unwrap()
}

pub struct Running {
    child: Child,
    stderr: BufReader<ChildStderr>,
    said: String,
}

impl Running {
    pub fn new(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        Self {
            child,
            stderr,
            said: String::new(),
        }
    }

    /// The next line of stderr that begins with `start`, once it is trimmed.
    pub async fn says(&mut self, start: &str) -> String {
        loop {
            let mut line = String::new();
            let read = timeout(TIMEOUT, self.stderr.read_line(&mut line)).await;
            assert!(
                matches!(read, Ok(Ok(1..))),
                "never said `{start}`:\n{}",
                self.said
            );
            self.said += &line;
            if line.trim().starts_with(start) {
                return line.trim().to_owned();
            }
        }
    }

    pub async fn link(&mut self) -> String {
        self.says("http://").await
    }

    /// The next line of stdout. It reads no further, so that the rest is there for `finish`.
    pub async fn prints(&mut self) -> String {
        let (stdout, mut line) = (self.child.stdout.as_mut().unwrap(), Vec::new());
        while line.last() != Some(&b'\n') {
            line.push(timeout(TIMEOUT, stdout.read_u8()).await.unwrap().unwrap());
        }
        String::from_utf8(line).unwrap()
    }

    /// Writes one line to stdin.
    pub async fn send(&mut self, message: Value) {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    pub fn close_stdout(&mut self) {
        self.child.stdout = None;
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        let id = self
            .child
            .id()
            .and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?));
        rustix::process::kill_process(id.unwrap(), signal).unwrap();
    }

    pub async fn finish(mut self) -> Finished {
        let both = async {
            tokio::join!(
                self.child.wait_with_output(),
                self.stderr.read_to_string(&mut self.said)
            )
        };
        let Ok((output, _)) = timeout(TIMEOUT, both).await else {
            panic!("it never ended:\n{}", self.said)
        };
        let output = output.unwrap();
        assert!(!self.said.contains("panicked"), "{}", self.said);
        Finished {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: self.said,
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    /// Stdout, which must be exactly one document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    pub fn shows(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}
