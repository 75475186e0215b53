use std::time::Duration;

use mcpkeep_core::Timestamp;
use tokio::time::{sleep, timeout};

use super::database::{Database, LONG};
use super::{create, key};
use crate::{Change, Changes, PostgresStore, Store};

const LISTENING: &str = "query LIKE 'LISTEN%' AND state = 'idle'";

async fn assert_hears_of(store: &PostgresStore, name: &str, writing: impl Future<Output = u64>) {
    let waiting = store.changes(store.head().await.unwrap(), Duration::MAX);
    let (heard, version) = tokio::join!(timeout(LONG, waiting), writing);
    let (key, cursor) = (key(name), version);
    let changes = vec![Change { key, version }];
    assert_eq!(heard.unwrap().unwrap(), Changes::Since { changes, cursor });
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_waiter_that_never_polls_is_notified_also_after_its_listener_was_cut_off() {
    let database = Database::new().await;
    let store = PostgresStore::open_with(database.url.as_str(), LONG, Duration::MAX);
    let (store, other) = (store.await.unwrap(), database.open().await);
    for name in ["a", "b"] {
        let writing = async {
            database.until_connection(LISTENING).await;
            create(&other, name).await
        };
        assert_hears_of(&store, name, writing).await;
        let cut = format!(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
             WHERE datname = current_database() AND {LISTENING}"
        );
        database.sql(&cut).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_with_no_notification_is_found_by_polling() {
    let database = Database::new().await;
    let store = database.open().await;
    let writing = async {
        database.until_connection(LISTENING).await;
        let commit = "INSERT INTO changes VALUES (1, 'server', 'tenant', 'agent', 'a');
                      UPDATE counters SET head = 1";
        database.sql(commit).await;
        1
    };
    assert_hears_of(&store, "a", writing).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn old_changes_and_receipts_are_pruned_and_a_reader_left_behind_is_told() {
    let database = Database::new().await;
    let store = database.open().await;
    create(&store, "a").await;
    let age = "UPDATE counters SET head = 100099; UPDATE receipts SET made_at = 0";
    database.sql(age).await;
    let cursor = create(&store, "b").await;

    assert_eq!(database.count("mcpkeep.changes").await, 1);
    assert_eq!(database.count("mcpkeep.receipts").await, 1);
    let changes = store.changes(0, Duration::ZERO).await.unwrap();
    assert_eq!(changes, Changes::Missed { cursor });
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lease_ends_by_the_real_clock_and_leaves_no_row() {
    let database = Database::new().await;
    let store = database.open().await;
    let moment = Duration::from_millis(50);
    for name in ["abandoned", "job"] {
        assert!(store.acquire(name, "me", moment).await.unwrap().is_some());
    }
    let taking = async {
        while store.acquire("job", "you", LONG).await.unwrap().is_none() {
            sleep(moment).await;
        }
    };
    timeout(LONG, taking).await.unwrap();
    assert_eq!(database.count("mcpkeep.leases").await, 1);
    assert_eq!(store.acquire("job", "me", LONG).await.unwrap(), None);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn setting_the_clock_back_does_not_prolong_a_lease() {
    let database = Database::new().await;
    let store = database.open().await;
    let take = async |owner| store.acquire("job", owner, LONG).await.unwrap();
    assert!(take("crashed").await.is_some());
    database.stop_clock_at(Timestamp::UNIX_EPOCH).await;
    assert!(take("me").await.is_none());
    database.stop_clock_at(Timestamp::UNIX_EPOCH + LONG).await;
    assert!(take("me").await.is_some());
}
