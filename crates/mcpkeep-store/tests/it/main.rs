//! The store and its keys, through the public API, on real files and in real processes.

#![allow(
    clippy::expect_used,
    clippy::unwrap_used,
    clippy::panic,
    reason = "fixtures fail like tests"
)]

mod cancellation;
mod damage;
mod erasure;
mod feed_and_leases;
mod home;
#[cfg(feature = "keychain")]
mod keychain;
mod master_key;
mod processes;
mod refusals;
mod rekey;
mod rotation;
mod sealing;

mod contract {
    use std::sync::Arc;

    use mcpkeep_core::Clock;
    use mcpkeep_store::SqliteStore;

    use crate::home::Home;

    async fn open(clock: Arc<dyn Clock>) -> (Arc<SqliteStore>, Home) {
        let home = Home::new();
        let store = SqliteStore::open(&home.database(), clock).await.unwrap();
        (Arc::new(store), home)
    }

    mcpkeep_store::contract_tests!(open);
}
