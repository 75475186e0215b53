//! A server and all that it starts, as a process group in a session of its own.
//!
//! The group's id is the server's process id, which the system may reuse once the server has been
//! reaped and the group is empty. So the server is reaped only while it is being stopped, and no
//! signal is sent after the group has been seen empty.

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process_group, test_kill_process_group, waitid,
};
use tokio::process::Command;
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{sleep, timeout};

use super::watchdog::Watchdog;
use super::{GRACE, SPAWNING};
use crate::Process;

const POLL: Duration = Duration::from_millis(10);
const UNKNOWN_ENDING: &str = "an unknown status";

pub(super) struct Tree {
    root: Box<dyn ChildWrapper>,
    pid: Pid,
    child_events: unix::Signal,
    ending: Option<String>,
    /// The group is empty or has been killed.
    finished: bool,
    watchdog: Option<Watchdog>,
}

impl Tree {
    pub(super) fn start(mut command: Command) -> io::Result<Self> {
        let child_events = unix::signal(SignalKind::child())?;
        let _turn = SPAWNING.lock();
        command.kill_on_drop(true);
        let root = CommandWrap::from(command).wrap(ProcessSession).spawn()?;
        let pid = root.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let pid = pid.ok_or_else(|| io::Error::other("it has no process id"))?;
        // A minimal container has no shell, and ends all its processes together anyway.
        let watchdog = Watchdog::start(pid)
            .inspect_err(|error| tracing::warn!(%error, "a server may outlive a crash of ours"));
        Ok(Self {
            // The wrapper's own way of waiting would reap too early.
            root: root.into_inner(),
            pid,
            child_events,
            ending: None,
            finished: false,
            watchdog: watchdog.ok(),
        })
    }

    pub(super) fn root(&mut self) -> &mut dyn ChildWrapper {
        &mut *self.root
    }

    /// How the server ended, if it has, without reaping it.
    fn peek(&self) -> Option<String> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let Ok(status) = waitid(WaitId::Pid(self.pid), options) else {
            return Some(UNKNOWN_ENDING.to_owned());
        };
        let status = status?;
        let exit = status
            .exit_status()
            .map(|code| format!("exit status {code}"));
        exit.or_else(|| Some(format!("signal {}", status.terminating_signal()?)))
    }

    fn signal(&self, signal: Signal) {
        if !self.finished {
            // It fails only if nothing is left that we may signal, which on macOS excludes zombies.
            let _ = kill_process_group(self.pid, signal);
        }
    }

    async fn emptied(&mut self) {
        self.exited().await;
        let _ = self.root.try_wait();
        while test_kill_process_group(self.pid).is_ok() {
            sleep(POLL).await;
        }
        self.finished = true;
    }
}

#[async_trait]
impl Process for Tree {
    async fn exited(&mut self) -> String {
        loop {
            self.ending = self.ending.take().or_else(|| self.peek());
            if let Some(ending) = &self.ending {
                return ending.clone();
            }
            if self.child_events.recv().await.is_none() {
                sleep(POLL).await;
            }
        }
    }

    async fn stop(&mut self) {
        let _ = timeout(GRACE, self.exited()).await;
        for signal in [Signal::TERM, Signal::KILL] {
            if !self.finished {
                self.signal(signal);
                let _ = timeout(GRACE, self.emptied()).await;
            }
        }
        self.finished = true;
        if let Some(watchdog) = self.watchdog.take() {
            let _ = timeout(GRACE, watchdog.dismiss()).await;
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
