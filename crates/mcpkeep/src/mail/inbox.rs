//! Listening at a mailbox. The change feed rings its bell, and only then is the store read.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Backoff, Result};
use mcpkeep_store::{Changes, Key, Scan, Version};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;

use super::{MailRow, NOTE};
use crate::records::Row;
use crate::shared::Shared;

/// Few, since a letter may be large.
const PAGE: usize = 8;
const AFTER_STORE_FAULT: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

/// What an [`Inbox`] receives.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mail {
    /// From [`Mailbox::post`](super::Mailbox::post).
    Letter(String),
    /// The note, which has changed. Of several changes, only the last may arrive.
    Note(String),
}

#[derive(Default)]
pub(crate) struct Bells(Mutex<Board>);

#[derive(Default)]
struct Board {
    /// How far the feed has been followed, which is where a new inbox begins.
    followed: Version,
    /// Each counts how often the store has gone back in time, as when a backup is restored.
    bells: HashMap<Key, watch::Sender<u32>>,
}

impl Bells {
    pub fn begin_at(&self, cursor: Version) {
        self.0.lock().followed = cursor;
    }

    pub fn follow(&self, page: &Changes) {
        let mut board = self.0.lock();
        match page {
            Changes::Since { changes, cursor } => {
                let addresses = changes.iter().filter_map(|change| address_of(&change.key));
                for bell in addresses.filter_map(|address| board.bells.get(&address)) {
                    bell.send_modify(|_| {});
                }
                board.followed = *cursor;
            }
            Changes::Missed { cursor } => {
                let went_back = u32::from(*cursor < board.followed);
                for bell in board.bells.values() {
                    bell.send_modify(|times| *times += went_back);
                }
                board.followed = *cursor;
            }
        }
    }
}

fn address_of(key: &Key) -> Option<Key> {
    let end = key.name.find('/').filter(|_| key.kind == MailRow::KIND)?;
    let mut address = key.clone();
    address.name.truncate(end + 1);
    Some(address)
}

/// A mailbox's mail, once each and in the order that every process sees.
pub struct Inbox {
    shared: Arc<Shared>,
    address: Key,
    bell: watch::Receiver<u32>,
    went_back: u32,
    read_to: Version,
    is_behind: bool,
    unread: VecDeque<Mail>,
}

impl Inbox {
    pub(super) fn open(shared: Arc<Shared>, address: Key) -> Self {
        let mut board = shared.mail.bells.0.lock();
        let bell = board.bells.entry(address.clone()).or_default().subscribe();
        let (read_to, went_back) = (board.followed, *bell.borrow());
        drop(board);
        Self {
            shared,
            address,
            bell,
            went_back,
            read_to,
            is_behind: false,
            unread: VecDeque::new(),
        }
    }

    /// Waits for mail, also through an outage of the store. `None` once the manager has shut down.
    /// Safe to cancel and call again.
    pub async fn next(&mut self) -> Option<Mail> {
        let closing = self.shared.closing.clone();
        closing.run_until_cancelled(self.wait()).await?
    }

    async fn wait(&mut self) -> Option<Mail> {
        let mut failures = 0;
        while self.unread.is_empty() {
            if !self.is_behind {
                self.bell.changed().await.ok()?;
                self.is_behind = true;
            }
            // Boxed, since most inboxes only ever wait.
            if let Err(error) = Box::pin(self.fetch()).await {
                tracing::debug!(%error, "mail from other processes is delayed");
                sleep(AFTER_STORE_FAULT.wait(failures, self.shared.jitter())).await;
                failures += 1;
            }
        }
        self.unread.pop_front()
    }

    /// Each row has a commit of its own, so a page may end at any.
    async fn fetch(&mut self) -> Result<()> {
        let went_back = *self.bell.borrow_and_update();
        if std::mem::replace(&mut self.went_back, went_back) != went_back {
            self.read_to = 0;
        }
        let scan = Scan::kind(MailRow::KIND)
            .tenant(&self.address.tenant)
            .agent(&self.address.agent)
            .name_prefix(&self.address.name)
            .written_after(self.read_to)
            .limit(PAGE);
        let page = self.shared.records.page::<MailRow>(&scan).await?;
        self.is_behind = page.len() == PAGE;
        for stored in page {
            self.read_to = stored.version;
            match stored.row {
                Ok(row) if stored.key.name.ends_with(NOTE) => {
                    self.unread.push_back(Mail::Note(row.text));
                }
                Ok(row) => self.unread.push_back(Mail::Letter(row.text)),
                Err(error) => tracing::warn!(%error, "mail from another process is lost"),
            }
        }
        Ok(())
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        let mut board = self.shared.mail.bells.0.lock();
        // Given up under the lock, or two that close together would each count the other.
        self.bell = watch::channel(0).1;
        if (board.bells.get(&self.address)).is_some_and(watch::Sender::is_closed) {
            board.bells.remove(&self.address);
        }
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inbox").field(&self.address).finish()
    }
}
