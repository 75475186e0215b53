use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::Clock;
use mcpkeep_store::contract::ManualClock;
use mcpkeep_store::{Change, Changes, SqliteStore, Store};

use crate::home::{Home, key, put};

const TTL: Duration = Duration::from_secs(30);

async fn on_manual_clock() -> (Home, SqliteStore, Arc<ManualClock>) {
    let (home, clock) = (Home::new(), Arc::new(ManualClock::default()));
    let store = SqliteStore::open(&home.database(), clock.clone()).await;
    (home, store.unwrap(), clock)
}

#[tokio::test]
async fn a_waiter_hears_of_a_commit_made_through_another_handle() {
    let home = Home::new();
    let (store, other) = (home.open().await, home.open().await);
    let writer = async {
        other.changes(0, Duration::from_millis(150)).await.unwrap();
        put(&other, "a", None).await
    };
    let (heard, cursor) = tokio::join!(store.changes(0, Duration::from_secs(120)), writer);
    let changes = vec![Change {
        key: key("a"),
        version: cursor,
    }];
    assert_eq!(heard.unwrap(), Changes::Since { changes, cursor });
}

#[tokio::test]
async fn the_feed_is_pruned_and_a_reader_left_behind_is_told() {
    let home = Home::new();
    let store = home.open().await;
    for name in ["a", "b"] {
        put(&store, name, None).await;
    }
    home.sql("UPDATE counters SET head = 10000").await;
    let cursor = put(&store, "c", None).await;

    assert_eq!(home.count("SELECT min(version) FROM changes").await, 2);
    let since = async |after| store.changes(after, Duration::ZERO).await.unwrap();
    assert_eq!(since(0).await, Changes::Missed { cursor });
    assert!(matches!(since(1).await, Changes::Since { .. }));
}

#[tokio::test]
async fn ended_leases_leave_no_rows_and_fences_rise_across_restarts() {
    let (home, store, clock) = on_manual_clock().await;
    let take = async |name| store.acquire(name, "me", TTL).await.unwrap().unwrap();
    take("abandoned").await;
    clock.advance(TTL);
    let last = take("job").await;
    store.release(&last).await.unwrap();
    store.close().await;
    assert_eq!(home.count("SELECT count(*) FROM leases").await, 0);

    let next = home.open().await.acquire("job", "me", TTL).await.unwrap();
    assert!(next.unwrap().fence > last.fence);
}

#[tokio::test]
async fn setting_the_clock_back_does_not_prolong_a_lease() {
    let (_home, store, clock) = on_manual_clock().await;
    let take = async |owner| store.acquire("job", owner, TTL).await.unwrap();
    assert!(take("crashed").await.is_some());
    clock.set(clock.now() - TTL * 1000);
    assert!(take("me").await.is_none());
    clock.advance(TTL);
    assert!(take("me").await.is_some());
}
