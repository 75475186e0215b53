//! Receiving a topic's messages. The store is read only when the notifier signals that there is one.

use std::collections::VecDeque;
use std::time::Duration;

use mcpkeep::Result;
use mcpkeep::records::kinds::MESSAGE;
use mcpkeep::store::{Scan, Version};
use mcpkeep_core::Backoff;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use super::notifier::Signal;
use super::{MessageRow, RETAINED, Topic};

/// Small, since a message may be large.
const PAGE_SIZE: usize = 8;
const STORE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

#[derive(Debug, PartialEq)]
pub(crate) enum Message {
    Published(String),
    /// The retained message has changed to this. Of several changes, only the last may arrive.
    Retained(String),
}

/// Receives each of a topic's messages once.
pub(crate) struct Subscriber {
    topic: Topic,
    signal: Signal,
    /// The value of `signal` at the last read.
    rewinds: u32,
    read_to: Version,
    is_behind: bool,
    unread: VecDeque<Message>,
}

impl Subscriber {
    pub(super) fn new(topic: Topic) -> Self {
        let (signal, read_to) = topic.bus.notifier.subscribe(&topic.prefix);
        let rewinds = *signal.borrow();
        Self {
            topic,
            signal,
            rewinds,
            read_to,
            is_behind: false,
            unread: VecDeque::new(),
        }
    }

    /// Waits for a message, also through an outage of the store. `None` once the manager has shut
    /// down. Cancel-safe.
    pub async fn next(&mut self) -> Option<Message> {
        let closing = self.topic.bus.manager.db().closing();
        closing.run_until_cancelled(self.wait()).await?
    }

    /// Like [`Subscriber::next`], but skips all except published messages of this type.
    pub async fn next_published<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            if let Message::Published(text) = self.next().await?
                && let Ok(message) = serde_json::from_str(&text)
            {
                return Some(message);
            }
        }
    }

    async fn wait(&mut self) -> Option<Message> {
        let mut failures = 0;
        while self.unread.is_empty() {
            if !self.is_behind {
                self.signal.changed().await.ok()?;
                self.is_behind = true;
            }
            // Boxed, since most subscribers only ever wait.
            if let Err(error) = Box::pin(self.read_page()).await {
                tracing::debug!(%error, "messages from other replicas are delayed");
                let id = self.topic.bus.manager.db().random_id();
                let jitter = u128::from_str_radix(&id, 16).unwrap_or_default() as u64;
                sleep(STORE_BACKOFF.wait(failures, jitter)).await;
                failures += 1;
            }
        }
        self.unread.pop_front()
    }

    /// Each message has its own commit, so a page can end after any of them.
    async fn read_page(&mut self) -> Result<()> {
        let rewinds = *self.signal.borrow_and_update();
        if std::mem::replace(&mut self.rewinds, rewinds) != rewinds {
            self.read_to = 0;
        }
        let Topic { bus, prefix } = &self.topic;
        let scan = Scan::kind(MESSAGE)
            .tenant(&prefix.tenant)
            .agent(&prefix.agent)
            .name_prefix(&prefix.name)
            .written_after(self.read_to)
            .limit(PAGE_SIZE);
        let page = bus.manager.db().page::<MessageRow>(&scan).await?;
        self.is_behind = page.len() == PAGE_SIZE;
        for stored in page {
            self.read_to = stored.version;
            match stored.row {
                Ok(row) if stored.key.name.ends_with(RETAINED) => {
                    self.unread.push_back(Message::Retained(row.text));
                }
                Ok(row) => self.unread.push_back(Message::Published(row.text)),
                Err(error) => tracing::warn!(%error, "a message from another replica is lost"),
            }
        }
        Ok(())
    }
}
