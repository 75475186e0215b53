//! Tests on a real server. `scripts/test postgres` starts one, and names it in `MCPKEEP_TEST_POSTGRES`.
//! It names PgBouncer's program in `PGBOUNCER_BIN`.

mod certificates;
mod database;
mod feed;
mod groups;
mod link;
#[cfg(feature = "sqlite")]
mod moving;
mod opening;
mod outages;
mod pgbouncer;
mod plans;
mod pooled;
mod urls;

use crate::{Batch, Commit, Expect, Key, Store, Value, Version};

fn key(name: &str) -> Key {
    Key::new("server", "tenant", "agent", name)
}

fn creating(name: &str) -> Batch {
    let mut batch = Batch::new();
    batch.put(key(name), Expect::Absent, Value::new("{}"));
    batch
}

async fn create(store: &dyn Store, name: &str) -> Version {
    match store.commit(creating(name)).await.unwrap() {
        Commit::Applied(version) => version,
        Commit::Conflict => panic!("{name} exists"),
    }
}

mod contract {
    use std::sync::Arc;

    use mcpkeep_core::Clock;

    use super::database::Database;
    use crate::PostgresStore;

    async fn open(_: Arc<dyn Clock>) -> (Arc<PostgresStore>, Database) {
        let database = Database::new().await;
        (Arc::new(database.open().await), database)
    }

    crate::contract_tests!(
        #[ignore = "needs PostgreSQL"]
        open,
        Database::stop_clock_at
    );
}
