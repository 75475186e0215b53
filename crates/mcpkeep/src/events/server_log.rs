//! The latest lines that each server has logged, in whichever process.
//!
//! A server has one row of bounded size. Lines are written to it in the background, a batch each
//! second at most.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use mcpkeep_core::{Result, Timestamp, after, text};
use mcpkeep_store::Key;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::db::{Db, Row, ServerRow, Transaction};

const MAX_LINES: usize = 500;
const MAX_BYTES: usize = 64 << 10;
const MAX_LINE_CHARS: usize = 2000;
const MAX_QUEUED_SERVERS: usize = 512;
const MAX_QUEUED_OF_TENANT: usize = 256;
const WRITTEN_AT_ONCE: usize = 8;
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
/// Lines tend to come in bursts, which are written together.
const FIRST_WRITE_DELAY: Duration = Duration::from_millis(100);
const WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// Every client of a shared server gets each line, within this time of the others.
const SAME_LINE_WITHIN: Duration = Duration::from_secs(1);

/// One line that a server wrote to stderr, or sent as a log message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LogLine {
    /// Rises with each line of this server that is stored.
    pub id: u64,
    /// When it arrived.
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub at: Timestamp,
    /// `stderr`, `stdout` for output that is no MCP message, or the level of a log message.
    pub source: String,
    /// Cut short, and without colours, control characters or the secrets that we know.
    pub text: String,
}

impl LogLine {
    pub(crate) fn split(at: Timestamp, source: &str, lines: &str) -> Vec<Self> {
        let plain = anstream::adapter::strip_str(lines).to_string();
        let lines = plain.lines().filter(|line| !line.trim().is_empty());
        let line = |line: &str| {
            // Indentation is kept, since it is what makes a stack trace readable.
            let cut = line
                .char_indices()
                .nth(MAX_LINE_CHARS)
                .map_or(line, |(end, _)| &line[..end]);
            Self {
                id: 0,
                at,
                source: source.to_owned(),
                text: text::printable(cut),
            }
        };
        lines.map(line).collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ServerLogRow {
    /// With the process that each came through.
    lines: VecDeque<(String, LogLine)>,
}

impl ServerLogRow {
    pub fn key(server: &Key) -> Key {
        Key::new(Self::KIND, &server.tenant, &server.agent, &server.name)
    }

    fn trim(&mut self) {
        let mut bytes = 0;
        let fitting = self
            .lines
            .iter()
            .rev()
            .take(MAX_LINES)
            .take_while(|(_, line)| {
                bytes += line.text.len();
                bytes <= MAX_BYTES
            });
        self.lines.drain(..self.lines.len() - fitting.count());
    }

    fn has_from_another(&self, process: &str, new: &LogLine) -> bool {
        let is_close =
            |line: &LogLine| line.at.duration_since(new.at).unsigned_abs() < SAME_LINE_WITHIN;
        self.lines
            .iter()
            .any(|(other, line)| other != process && line.text == new.text && is_close(line))
    }
}

impl Row for ServerLogRow {
    const KIND: &'static str = "server-log";

    fn due_at(&self) -> Option<Timestamp> {
        Some(after(self.lines.back()?.1.at, KEPT_FOR))
    }
}

pub(crate) struct ServerLogs {
    db: Db,
    /// By the server's key and its row's id.
    queued: Mutex<BTreeMap<(Key, String), ServerLogRow>>,
    /// Held while writing, so that batches are stored in order.
    writing: tokio::sync::Mutex<()>,
}

impl ServerLogs {
    pub fn new(db: Db) -> Self {
        Self {
            db,
            queued: Mutex::default(),
            writing: tokio::sync::Mutex::default(),
        }
    }

    /// Writes lines in the background. While the store is down or far behind, they are lost.
    pub fn queue(self: &Arc<Self>, server: &Key, row: &ServerRow, lines: Vec<LogLine>) {
        let (mut queued, key) = (self.queued.lock(), (server.clone(), row.id.clone()));
        if queued.is_empty() {
            self.db.env.spawn(self.clone().write_soon());
        }
        let of_tenant = queued.keys().filter(|(it, _)| it.tenant == server.tenant);
        if queued.contains_key(&key)
            || queued.len() < MAX_QUEUED_SERVERS && of_tenant.count() < MAX_QUEUED_OF_TENANT
        {
            let waiting = queued.entry(key).or_default();
            waiting
                .lines
                .extend(lines.into_iter().map(|line| (String::new(), line)));
            waiting.trim();
        }
    }

    async fn write_soon(self: Arc<Self>) {
        let (_in_order, closing) = (self.writing.lock().await, &self.db.env.closing);
        closing.run_until_cancelled(sleep(FIRST_WRITE_DELAY)).await;
        let queued = std::mem::take(&mut *self.queued.lock());
        let write = |((server, id), new)| self.write(server, id, new);
        (stream::iter(queued).for_each_concurrent(WRITTEN_AT_ONCE, write)).await;
        closing.run_until_cancelled(sleep(WRITE_INTERVAL)).await;
    }

    async fn write(&self, server: Key, id: String, new: ServerLogRow) {
        let writing = self
            .db
            .transact(async |tx| append(tx, &server, &id, &new).await);
        if let Err(error) = writing.await {
            tracing::debug!(%error, "a server's log lines were not stored");
        }
    }

    /// The stored lines after the one with this id, oldest first.
    pub async fn read(&self, server: &Key, after: u64) -> Result<Vec<LogLine>> {
        let row = self
            .db
            .get_intact::<ServerLogRow>(&ServerLogRow::key(server))
            .await?;
        let lines = row
            .unwrap_or_default()
            .lines
            .into_iter()
            .map(|(_, line)| line);
        Ok(lines.filter(|line| line.id > after).collect())
    }
}

async fn append(tx: &mut Transaction, server: &Key, id: &str, new: &ServerLogRow) -> Result<()> {
    let Some(row) = tx
        .read_intact::<ServerRow>(server)
        .await?
        .filter(|row| row.id == id)
    else {
        return Ok(());
    };
    let (key, process) = (ServerLogRow::key(server), tx.db.env.process_id.clone());
    let mut log = tx
        .read_intact::<ServerLogRow>(&key)
        .await?
        .unwrap_or_default();
    for (_, line) in &new.lines {
        if !(row.spec.shared && log.has_from_another(&process, line)) {
            // From the clock, so that ids go on rising after the row has expired.
            let next = log.lines.back().map_or(0, |(_, last)| last.id + 1);
            let id = next.max(line.at.as_microsecond().unsigned_abs());
            log.lines
                .push_back((process.clone(), LogLine { id, ..line.clone() }));
        }
    }
    log.trim();
    tx.put(&key, &log)
}
