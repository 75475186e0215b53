//! A session's GET stream. A message must go out on one stream only, so a new one ends the one
//! before it, on whichever replica that is. Its caller may be long gone.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep::protocol::Notifications;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Session;
use super::sharing::News;
use crate::outbox::Outbox;

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(10);
const SUBSCRIBE_AGAIN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct LatestStream {
    number: u64,
    /// Its own announcement has come back, so any that follows is of a later stream.
    is_announced: bool,
    replaced: CancellationToken,
}

impl Session {
    /// Takes the place of any other stream at once. The future feeds this one until it is over.
    pub fn stream(
        self: Arc<Self>,
        heard: Notifications,
        out: Outbox,
    ) -> impl Future<Output = ()> + use<> {
        let (number, replaced) = {
            let mut latest = self.stream.lock();
            std::mem::take(&mut latest.replaced).cancel();
            latest.number += 1;
            latest.is_announced = false;
            (latest.number, latest.replaced.clone())
        };
        async move {
            let announcing = async {
                if let Err(error) = self.tell_replicas(News::StreamOpened(number)).await {
                    tracing::debug!(%error, "an older stream on another replica stays open");
                }
                std::future::pending::<Infallible>().await
            };
            tokio::select! {
                () = self.feed(heard, &out) => {}
                () = replaced.cancelled() => {}
                _ = announcing => {}
                _ = self.keep_subscribed() => {}
            }
        }
    }

    pub(super) fn on_stream_opened(&self, holder: &str, number: u64) {
        let mut latest = self.stream.lock();
        if holder == self.name {
            latest.is_announced |= number == latest.number;
        } else if latest.is_announced {
            latest.replaced.cancel();
        }
    }

    /// Updates come on this replica's own connections, whichever replica the host asked for them.
    async fn keep_subscribed(&self) -> Infallible {
        let mut settings = self.settings.subscribe();
        loop {
            let mut missing = settings.borrow_and_update().subscriptions.clone();
            missing.retain(|uri| !self.subscriptions.has(uri));
            let each = missing.iter().map(|uri| async move {
                let adding = self.subscriptions.add(&self.route, uri);
                let _ = timeout(SUBSCRIBE_TIMEOUT, adding).await;
                self.keep_if_wanted(uri);
            });
            join_all(each).await;
            if missing.is_empty() {
                let _ = settings.changed().await;
            } else {
                let _ = timeout(SUBSCRIBE_AGAIN, settings.changed()).await;
            }
        }
    }
}
