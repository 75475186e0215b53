//! The resources that callers follow, which outlast any one connection.

use std::sync::Arc;

use mcpkeep_core::{Class, Result};
use mcpkeep_wire::RpcError;

use super::live::CHORE_BACKOFF;
use super::{Live, Supervisor};

/// Counts as one follower of a resource until it is dropped.
pub(crate) struct Follower {
    pub supervisor: Arc<Supervisor>,
    pub uri: String,
}

impl Supervisor {
    /// The inner error is the server's own refusal.
    pub async fn subscribe(self: &Arc<Self>, uri: &str) -> Result<Result<Follower, RpcError>> {
        let live = self.live().await?;
        // Counted before it is sent, so that a connection made meanwhile restores it.
        *self
            .inner
            .lock()
            .subscriptions
            .entry(uri.to_owned())
            .or_default() += 1;
        let follower = Follower {
            supervisor: self.clone(),
            uri: uri.to_owned(),
        };
        let live = self.live_now().unwrap_or(live);
        let _in_order = self.subscribing.lock().await;
        let accepted = live
            .connection
            .subscribe(uri)
            .await
            .map_err(|failure| failure.error)?;
        Ok(accepted.map(|()| follower))
    }

    pub(super) async fn restore_subscriptions(&self, live: &Live) {
        let mut missing: Vec<String> = self.inner.lock().subscriptions.keys().cloned().collect();
        let mut failures = 0;
        while let Some(uri) = missing.pop() {
            let in_order = self.subscribing.lock().await;
            let failed = self.is_followed(&uri)
                && Box::pin(live.connection.subscribe(&uri))
                    .await
                    .is_err_and(|failure| failure.error.class() == Class::Transient);
            drop(in_order);
            if failed {
                missing.insert(0, uri);
                tokio::time::sleep(CHORE_BACKOFF.wait(failures, self.shared().jitter())).await;
                failures += 1;
            }
        }
    }

    fn is_followed(&self, uri: &str) -> bool {
        self.inner.lock().subscriptions.contains_key(uri)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let (supervisor, uri) = (self.supervisor.clone(), std::mem::take(&mut self.uri));
        let mut inner = self.supervisor.inner.lock();
        let Some(followers) = inner.subscriptions.get_mut(&uri) else {
            return;
        };
        *followers -= 1;
        if *followers > 0 {
            return;
        }
        inner.subscriptions.remove(&uri);
        drop(inner);
        self.supervisor.shared().in_background(async move {
            let _in_order = supervisor.subscribing.lock().await;
            if let Some(live) = supervisor
                .live_now()
                .filter(|_| !supervisor.is_followed(&uri))
            {
                live.connection.unsubscribe(&uri).await;
            }
        });
    }
}
