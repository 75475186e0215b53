//! Hearing of other processes' commits at once. Waiters also poll, so nothing depends on it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use sqlx::Executor;
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::time::{sleep, timeout};

use super::fault::Outcome;
use super::pool::Pool;
use crate::sql::feed::Bell;

const CHANNEL: &str = "mcpkeep";
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// After this much silence, the connection has to show that it is alive.
const QUIET: Duration = Duration::from_secs(30);

pub(super) async fn keep_listening(pool: Arc<Pool>, bell: Bell) {
    loop {
        let Err(fault) = listen(&pool, &bell).await;
        tracing::debug!(?fault, "changes are found by polling for now");
        sleep(RECONNECT_PAUSE).await;
    }
}

async fn listen(pool: &Pool, bell: &Bell) -> Outcome<Infallible> {
    let source = PgPoolOptions::new()
        .max_connections(1)
        .connect_lazy_with(pool.options.clone());
    let subscribing = async {
        let mut listener = PgListener::connect_with(&source).await?;
        listener.listen(CHANNEL).await?;
        Ok(listener)
    };
    let mut listener = pool.in_time(subscribing).await?;
    loop {
        // Also after a new connection, for what was committed while there was none.
        bell.ring();
        match timeout(QUIET, listener.try_recv()).await {
            Ok(heard) => drop(heard?),
            Err(_) => {
                let probe = async { Ok(listener.execute("SELECT 1").await?) };
                pool.in_time(probe).await?;
            }
        }
    }
}
