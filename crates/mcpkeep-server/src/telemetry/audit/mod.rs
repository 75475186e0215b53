//! The audit log. A call puts its line in a bounded queue, and a thread writes them out.

mod line;
#[cfg(test)]
mod tests;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use mcpkeep::{Code, Error, Result};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio_util::sync::CancellationToken;

pub(super) use self::line::line_of;
use self::writer::{Command, Queue, Writer, open_file};

const MAX_WAITING: usize = 32_768;

pub(super) struct AuditLog {
    waiting: Arc<Mutex<Queue>>,
    commands: SyncSender<Command>,
    dropped: Counter,
    closed: CancellationToken,
}

impl AuditLog {
    pub fn open(path: PathBuf, dropped: Counter) -> Result<Self> {
        let cannot_open = |error| {
            let message = format!("cannot open the audit log {}: {error}", path.display());
            Error::new(Code::InvalidInput, message)
                .with_hint("name a file in a folder that exists, and that this user may write to")
        };
        let file = open_file(&path).map_err(cannot_open)?;
        let waiting = Arc::<Mutex<Queue>>::default();
        let (commands, received) = sync_channel(16);
        let closed = CancellationToken::new();
        let on_end = closed.clone().drop_guard();
        let mut writer = Writer::new(file, waiting.clone(), dropped.clone());
        let name = path.clone();
        std::thread::Builder::new()
            .name("audit-log".to_owned())
            .spawn(move || {
                writer.run(&name, &received);
                drop(on_end);
            })
            .map_err(cannot_open)?;
        Ok(Self {
            waiting,
            commands,
            dropped,
            closed,
        })
    }

    /// Never waits: a disk that stalls must not hold calls up.
    pub fn push(&self, line: &[u8]) {
        let mut waiting = self.waiting.lock();
        if waiting.lines < MAX_WAITING {
            waiting.lines += 1;
            waiting.text.extend_from_slice(line);
        } else {
            self.dropped.inc();
        }
    }

    pub fn reopen(&self) {
        let _ = self.commands.try_send(Command::Reopen);
    }

    /// Ends once all that was pushed is on the disk.
    pub async fn close(&self) {
        let _ = self.commands.try_send(Command::Close);
        self.closed.cancelled().await;
    }
}
