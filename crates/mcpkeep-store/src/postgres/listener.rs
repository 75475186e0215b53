//! Listening for other processes' commits. Waiters also poll, so this only lowers the delay.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::error::DbResult;
use super::pool::Pool;
use crate::sql::feed::Notifier;

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// After this much silence, the connection is pinged.
const PING_INTERVAL: Duration = Duration::from_secs(30);

pub(super) async fn keep_listening(pool: Arc<Pool>, notifier: Notifier) {
    while let Err(error) = listen(&pool, &notifier).await {
        tracing::debug!(?error, "changes are found by polling for now");
        sleep(RECONNECT_PAUSE).await;
    }
}

/// Behind a pooler, `LISTEN` would stay on a session that other clients get, so this returns `Ok`.
async fn listen(pool: &Pool, notifier: &Notifier) -> DbResult<()> {
    let mut connection = pool.timed(pool.connect()).await?;
    if !pool.timed(connection.is_direct(&pool.config)).await? {
        let _ = timeout(pool.deadline, connection.close()).await;
        return Ok(());
    }
    pool.timed(connection.execute("LISTEN mcpkeep")).await?;
    loop {
        // This also runs on connecting, since commits may have been missed while disconnected.
        notifier.notify();
        match timeout(PING_INTERVAL, connection.next_message()).await {
            Ok(heard) => heard?,
            Err(_) => pool.timed(connection.ping()).await?,
        }
    }
}
