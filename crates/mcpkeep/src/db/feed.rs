//! How far this process has followed the store's change feed, and who else wants to hear of it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::Result;
use mcpkeep_store::{Changes, Store, Version};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);

/// Keeps something in memory up to date with the store.
#[async_trait]
pub trait Follower: Send + Sync {
    /// Takes one page of the change feed. After an error, it is given the same changes again.
    async fn follow(&self, page: &Changes) -> Result<()>;
}

pub(crate) struct Feed {
    /// The last commit whose changes are applied in this process.
    pub applied: watch::Sender<Version>,
    /// Has the feed read now, and not at its next poll.
    pub read_now: Notify,
    followers: Mutex<Vec<Weak<dyn Follower>>>,
}

impl Feed {
    pub fn starting_after(commit: Version) -> Self {
        Self {
            applied: watch::Sender::new(commit),
            read_now: Notify::new(),
            followers: Mutex::default(),
        }
    }

    pub fn add_follower(&self, follower: Weak<dyn Follower>) -> Version {
        let mut followers = self.followers.lock();
        followers.retain(|follower| follower.upgrade().is_some());
        followers.push(follower);
        *self.applied.borrow()
    }

    pub fn followers(&self) -> Vec<Arc<dyn Follower>> {
        let followers = self.followers.lock();
        followers.iter().filter_map(Weak::upgrade).collect()
    }

    /// Waits until all that any process has committed so far is applied here. If the store is slow
    /// or down, it gives up, and the caller goes on with what is in memory.
    pub async fn catch_up(&self, store: &dyn Store) {
        let catching_up = async {
            let Ok(head) = store.head().await else { return };
            if *self.applied.borrow() < head {
                self.read_now.notify_one();
                let mut applied = self.applied.subscribe();
                let _ = applied.wait_for(|applied| *applied >= head).await;
            }
        };
        let _ = tokio::time::timeout(CATCH_UP_TIMEOUT, catching_up).await;
    }
}
