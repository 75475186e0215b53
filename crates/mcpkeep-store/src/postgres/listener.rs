//! Hearing of other processes' commits at once. Waiters also poll, so nothing depends on it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::fault::Outcome;
use super::pool::Pool;
use crate::sql::feed::Bell;

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// After this much silence, the connection has to show that it is alive.
const QUIET: Duration = Duration::from_secs(30);

pub(super) async fn keep_listening(pool: Arc<Pool>, bell: Bell) {
    while let Err(fault) = listen(&pool, &bell).await {
        tracing::debug!(?fault, "changes are found by polling for now");
        sleep(RECONNECT_PAUSE).await;
    }
}

/// Returns `Ok` behind a pooler, where `LISTEN` would stay on a session that others get next.
async fn listen(pool: &Pool, bell: &Bell) -> Outcome<()> {
    let mut connection = pool.in_time(pool.connect()).await?;
    if !pool.in_time(connection.is_direct(&pool.config)).await? {
        let _ = timeout(pool.deadline, connection.close()).await;
        return Ok(());
    }
    pool.in_time(connection.execute("LISTEN mcpkeep")).await?;
    loop {
        // Also after a new connection, for what was committed while there was none.
        bell.ring();
        match timeout(QUIET, connection.next_message()).await {
            Ok(heard) => heard?,
            Err(_) => pool.in_time(connection.ping()).await?,
        }
    }
}
