//! Having one replica deliver to all webhooks, and another take over when it stops.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::records::kinds::WEBHOOK;
use mcpkeep::records::{Follower, LeaseGuard};
use mcpkeep::store::Changes;
use mcpkeep::{Manager, Result, async_trait};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::Webhook;
use super::delivery::Delivery;

const LEASE_TTL: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// Notified when any process has written a webhook.
#[derive(Default)]
struct Written(Notify);

#[async_trait]
impl Follower for Written {
    async fn follow(&self, page: &Changes) -> Result<()> {
        match page {
            Changes::Since { changes, .. } if changes.iter().all(|it| it.key.kind != WEBHOOK) => {}
            _ => self.0.notify_one(),
        }
        Ok(())
    }
}

/// Runs until it is dropped. With no webhooks, it neither takes the lease nor polls.
pub(crate) async fn run(manager: Manager) {
    let written = Arc::<Written>::default();
    (manager.db()).add_follower(Arc::<Written>::downgrade(&written));
    loop {
        if let Err(error) = lead(&manager, &written).await {
            tracing::debug!(%error, "webhooks wait for the store");
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

/// Delivers for as long as this replica has the lease, and there are webhooks.
async fn lead(manager: &Manager, written: &Written) -> Result<()> {
    let db = manager.db();
    while Webhook::all(db).await?.is_empty() {
        written.0.notified().await;
    }
    let Some(lease) = LeaseGuard::try_acquire(db, "webhooks".into(), LEASE_TTL).await? else {
        return Ok(());
    };
    let mut running = HashMap::new();
    loop {
        let mut before = std::mem::take(&mut running);
        for webhook in Webhook::all(db).await? {
            let id = webhook.id.clone();
            let start = || {
                let delivery = Delivery::new(manager.clone(), webhook, lease.still_ours());
                AbortOnDropHandle::new(tokio::spawn(delivery.run()))
            };
            let task = before.remove(&id).unwrap_or_else(start);
            running.insert(id, task);
        }
        drop(before);
        if running.is_empty() {
            return Ok(());
        }
        tokio::select! {
            () = written.0.notified() => {}
            () = lease.lost() => return Ok(()),
        }
    }
}
