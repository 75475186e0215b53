//! Waking a topic's subscribers when the store's change feed shows a message for it.

use std::collections::HashMap;
use std::sync::Arc;

use mcpkeep::records::kinds::MESSAGE;
use mcpkeep::records::{Db, Follower};
use mcpkeep::store::{Changes, Key, Version};
use mcpkeep::{Result, async_trait};
use parking_lot::Mutex;
use tokio::sync::watch;

/// Changes with each message. Its value counts the times that the store's versions went back, as
/// they do when a backup is restored.
pub(super) type Signal = watch::Receiver<u32>;

#[derive(Default)]
pub(super) struct Notifier(Mutex<State>);

#[derive(Default)]
struct State {
    /// How far the change feed has been followed.
    cursor: Version,
    /// By the topic's prefix.
    topics: HashMap<Key, watch::Sender<u32>>,
}

impl Notifier {
    pub fn new(db: &Db) -> Arc<Self> {
        let notifier = Arc::<Self>::default();
        // Locked first, so that this cursor cannot overwrite that of a later page.
        let mut state = notifier.0.lock();
        state.cursor = db.add_follower(Arc::<Self>::downgrade(&notifier));
        drop(state);
        notifier
    }

    /// The topic's signal, and the version after which it signals.
    pub fn subscribe(&self, topic: &Key) -> (Signal, Version) {
        let mut state = self.0.lock();
        // Sweeping only when the map is about to grow keeps the cost of an insert constant.
        if state.topics.len() == state.topics.capacity() {
            state.topics.retain(|_, sender| !sender.is_closed());
        }
        let signal = state.topics.entry(topic.clone()).or_default().subscribe();
        (signal, state.cursor)
    }
}

#[async_trait]
impl Follower for Notifier {
    async fn follow(&self, page: &Changes) -> Result<()> {
        let mut state = self.0.lock();
        match page {
            Changes::Since { changes, cursor } => {
                let topics = changes.iter().filter_map(|change| topic_of(&change.key));
                for sender in topics.filter_map(|topic| state.topics.get(&topic)) {
                    sender.send_modify(|_| {});
                }
                state.cursor = *cursor;
            }
            Changes::Missed { cursor } => {
                let went_back = u32::from(*cursor < state.cursor);
                for sender in state.topics.values() {
                    sender.send_modify(|rewinds| *rewinds += went_back);
                }
                state.cursor = *cursor;
            }
        }
        Ok(())
    }
}

fn topic_of(key: &Key) -> Option<Key> {
    let end = key.name.find('/').filter(|_| key.kind == MESSAGE)?;
    let mut prefix = key.clone();
    prefix.name.truncate(end + 1);
    Some(prefix)
}
