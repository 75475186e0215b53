//! A session's GET stream. Each message must go out on only one stream, and an old stream's caller
//! may be gone unnoticed. So a new stream ends the previous one, on whichever replica that is.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Session;
use super::replication::SessionEvent;
use crate::mcp::feed::Notifications;
use crate::mcp::outbox::Outbox;

const SUBSCRIBE_RETRY_DELAY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct LatestStream {
    number: u64,
    /// This stream's own `StreamOpened` has come back, so any later one is from a newer stream.
    is_announced: bool,
    replaced: CancellationToken,
}

/// Replaces any other stream at once. The future sends notifications until this one ends.
pub fn open(
    session: Arc<Session>,
    incoming: Notifications,
    out: Outbox,
) -> impl Future<Output = ()> + use<> {
    let (number, replaced) = {
        let mut latest = session.stream.lock();
        std::mem::take(&mut latest.replaced).cancel();
        latest.number += 1;
        latest.is_announced = false;
        (latest.number, latest.replaced.clone())
    };
    let user = session.users.token();
    async move {
        let _user = user;
        let announcing = async {
            if let Err(error) = session.broadcast(SessionEvent::StreamOpened(number)).await {
                tracing::debug!(%error, "an older stream on another replica stays open");
            }
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            () = session.feed(incoming, &out) => {}
            () = replaced.cancelled() => {}
            _ = announcing => {}
            _ = keep_subscribed(&session) => {}
        }
    }
}

pub(super) fn on_opened(session: &Session, replica: &str, number: u64) {
    let mut latest = session.stream.lock();
    if replica == session.name {
        latest.is_announced |= number == latest.number;
    } else if latest.is_announced {
        latest.replaced.cancel();
    }
}

/// Subscribes here to all that the host subscribed to on any replica, since updates arrive only on
/// this replica's own connections.
async fn keep_subscribed(session: &Session) -> Infallible {
    let mut settings = session.settings.subscribe();
    loop {
        let mut missing = Vec::from_iter(settings.borrow_and_update().subscriptions.clone());
        missing.retain(|uri| !session.subscriptions.has(uri));
        for uri in session
            .subscriptions
            .add_all(&session.route, &missing)
            .await
        {
            session.keep_if_wanted(uri);
        }
        if missing.is_empty() {
            let _ = settings.changed().await;
        } else {
            let _ = timeout(SUBSCRIBE_RETRY_DELAY, settings.changed()).await;
        }
    }
}
