//! A subject's process, and what Linux says that it has used.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::client::Client;

/// The unit of `/proc/PID/stat`, which is the same on every Linux.
const TICK: Duration = Duration::from_millis(10);
const TIMEOUT: Duration = Duration::from_secs(300);

/// Killed when it is dropped.
pub struct Process {
    child: Child,
    folder: PathBuf,
    pub started: Instant,
}

/// The program that `scripts/bench` names in this variable.
pub fn program(variable: &str) -> Result<Command> {
    let path = std::env::var_os(variable)
        .with_context(|| format!("{variable} is not set: run scripts/bench"))?;
    let mut command = Command::new(path);
    // A variable of the person's own could lead to their store, or through a proxy.
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    Ok(command)
}

pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

/// Looks again and again, as nearly without a pause as the other process can bear.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds().await? {
        ensure!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
        std::thread::sleep((began.elapsed() / 100).max(Duration::from_micros(200)));
    }
    Ok(())
}

/// As [`until`], but this thread's other tasks go on meanwhile.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds().await? {
        ensure!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(())
}

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let started = Instant::now();
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        let child =
            child.with_context(|| format!("cannot start {:?}", command.as_std().get_program()))?;
        let folder = format!("/proc/{}", child.id().context("it has ended")?).into();
        Ok(Self {
            child,
            folder,
            started,
        })
    }

    pub async fn listening_on(mut self, address: SocketAddr) -> Result<Self> {
        let is_listening = async || {
            ensure!(
                self.child.try_wait()?.is_none(),
                "it ended before it listened"
            );
            Ok(TcpStream::connect(address).await.is_ok())
        };
        until("a listener", is_listening).await?;
        Ok(self)
    }

    pub async fn client(&mut self) -> Result<Client> {
        let pipes = self.child.stdin.take().zip(self.child.stdout.take());
        let (input, output) = pipes.context("its pipes are taken")?;
        Client::over_pipes(input, output).await
    }

    pub async fn stop(mut self) -> Result<()> {
        Ok(self.child.kill().await?)
    }

    /// Asks it to exit, so that its exit handlers run.
    pub async fn terminate(self) -> Result<()> {
        let id = self.child.id().context("it has ended")?.to_string();
        let kill = ["-c", r#"kill "$0""#, &id];
        let status = Command::new("sh").args(kill).status().await?;
        ensure!(status.success(), "`kill` failed");
        self.ended().await
    }

    /// Waits until it ends by itself, as it does once its input is closed.
    pub async fn ended(mut self) -> Result<()> {
        Ok(tokio::time::timeout(TIMEOUT, self.child.wait())
            .await?
            .map(drop)?)
    }

    /// User and system time, of all its threads.
    pub fn cpu(&self) -> Result<Duration> {
        let stat = fs::read_to_string(self.folder.join("stat"))?;
        let after_name = stat.rsplit_once(')').context("no name in stat")?.1;
        let times = after_name
            .split_whitespace()
            .skip(11)
            .take(2)
            .map(str::parse::<u32>);
        Ok(TICK * times.sum::<Result<u32, _>>()?)
    }

    /// All of it, the program's own code included.
    pub fn resident_kib(&self) -> Result<f64> {
        kib(&self.folder.join("smaps_rollup"), "Rss:")
    }

    /// Its share of memory and that of its descendants, with each page divided among its users.
    pub fn proportional_mib(&self) -> Result<f64> {
        Ok(tree_kib(&self.folder)? / 1024.0)
    }

    pub fn resident_mib(&self) -> Result<f64> {
        Ok(self.resident_kib()? / 1024.0)
    }

    /// The most that has been resident at one time.
    pub fn peak_mib(&self) -> Result<f64> {
        Ok(kib(&self.folder.join("status"), "VmHWM:")? / 1024.0)
    }

    pub fn age_ms(&self) -> f64 {
        self.started.elapsed().as_secs_f64() * 1e3
    }
}

fn kib(file: &Path, field: &str) -> Result<f64> {
    let text = fs::read_to_string(file)?;
    let line = text.lines().find_map(|line| line.strip_prefix(field));
    Ok(line
        .context("no such field")?
        .trim_end_matches("kB")
        .trim()
        .parse()?)
}

fn tree_kib(folder: &Path) -> Result<f64> {
    let (own_id, mut total) = (
        folder.file_name().and_then(|id| id.to_str()),
        kib(&folder.join("smaps_rollup"), "Pss:")?,
    );
    for other in fs::read_dir("/proc")? {
        let other = other?.path();
        let status = fs::read_to_string(other.join("status")).unwrap_or_default();
        if status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:"))
            .map(str::trim)
            == own_id
        {
            total += tree_kib(&other)?;
        }
    }
    Ok(total)
}
