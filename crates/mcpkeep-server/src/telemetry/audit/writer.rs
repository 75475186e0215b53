//! The thread that writes waiting lines to a file.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use mcpkeep::Clock;
use mcpkeep::system::SystemClock;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;

/// The writer polls its queue, since waking it would cost each tool call a system call.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Queue {
    pub text: Vec<u8>,
    pub lines: usize,
}

pub(super) enum Command {
    Reopen,
    Close,
}

pub(super) fn open_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path)
}

pub(super) struct Writer<W> {
    pub file: W,
    waiting: Arc<Mutex<Queue>>,
    dropped: Counter,
    /// How many dropped lines have been reported in the log itself.
    reported: u64,
    is_failing: bool,
    /// A write broke off in the middle of a line.
    is_torn: bool,
}

impl Writer<File> {
    pub fn run(&mut self, path: &Path, commands: &Receiver<Command>) {
        loop {
            let command = commands.recv_timeout(PAUSE);
            self.write_waiting();
            match command {
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Command::Reopen) => match open_file(path) {
                    Ok(file) => self.file = file,
                    Err(error) => {
                        tracing::error!(%error, "cannot reopen the audit log, so the old file stays in use");
                    }
                },
                Ok(Command::Close) | Err(RecvTimeoutError::Disconnected) => {
                    // A pipe cannot be synced, and need not be.
                    let _ = self.file.sync_data();
                    return;
                }
            }
        }
    }
}

impl<W: Write> Writer<W> {
    pub fn new(file: W, waiting: Arc<Mutex<Queue>>, dropped: Counter) -> Self {
        Self {
            file,
            waiting,
            dropped,
            reported: 0,
            is_failing: false,
            is_torn: false,
        }
    }

    pub fn write_waiting(&mut self) {
        let Queue { text, lines } = std::mem::take(&mut *self.waiting.lock());
        if lines > 0 {
            let lost = self.write_lines(&text);
            self.dropped.inc_by(lost as u64);
        }
        let dropped = self.dropped.get();
        if dropped > self.reported {
            let (now, more) = (SystemClock.now(), dropped - self.reported);
            let line = format!("{{\"time\":\"{now:.3}\",\"dropped\":{more}}}\n");
            if self.write_lines(line.as_bytes()) == 0 {
                tracing::warn!(calls = more, "the audit log lacks some calls");
                self.reported = dropped;
            }
        }
    }

    /// Returns how many of the lines were lost.
    fn write_lines(&mut self, mut text: &[u8]) -> usize {
        let ending = match self.is_torn {
            true => self.write(&mut &b"\n"[..]),
            false => Ok(()),
        };
        let outcome = ending.and_then(|()| self.write(&mut text));
        if let (Err(error), false) = (&outcome, self.is_failing) {
            tracing::error!(%error, "cannot write the audit log");
        }
        self.is_failing = outcome.is_err();
        text.iter().filter(|byte| **byte == b'\n').count()
    }

    /// Leaves in `text` what was not written.
    fn write(&mut self, text: &mut &[u8]) -> io::Result<()> {
        while !text.is_empty() {
            match self.file.write(text) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => {
                    let (written, rest) = text.split_at(count);
                    self.is_torn = !written.ends_with(b"\n");
                    *text = rest;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
