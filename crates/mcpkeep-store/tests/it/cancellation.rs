use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use mcpkeep_core::Code;
use mcpkeep_store::{Batch, Expect, Scan, Store, Value};

use crate::home::{Home, key, put};

fn pair(round: u64) -> Batch {
    let mut batch = Batch::new();
    for name in ["a", "b"] {
        batch.put(key(name), Expect::Any, Value::new(round.to_string()));
    }
    batch
}

#[tokio::test]
async fn a_commit_that_is_dropped_at_any_point_is_whole_and_leaves_no_lock() {
    let home = Home::new();
    let (store, other) = (home.open().await, home.open().await);
    for round in 0..60 {
        let mut commit = store.commit(pair(round));
        for _ in 0..=round * round {
            if poll_fn(|cx| Poll::Ready(commit.as_mut().poll(cx).is_ready())).await {
                break;
            }
            tokio::task::yield_now().await;
        }
        drop(commit);
        let lease = other.acquire("job", "other", Duration::ZERO).await;
        assert!(lease.unwrap().is_some());
        let records = other.scan(&Scan::kind("server")).await.unwrap();
        let bodies: Vec<_> = records.iter().map(|record| &record.value.body).collect();
        assert!(bodies.is_empty() || bodies == [bodies[0]; 2], "{bodies:?}");
    }
    assert!(put(&store, "c", None).await > 1);
}

#[tokio::test]
async fn a_commit_that_is_no_longer_polled_holds_nobody_up() {
    let home = Home::new();
    let store = home.open().await;
    let mut stalled = store.commit(pair(0));
    assert!(poll_fn(|cx| Poll::Ready(stalled.as_mut().poll(cx).is_pending())).await);
    assert_eq!(put(&store, "c", None).await, 2);
}

#[tokio::test]
async fn closing_ends_waits_and_refuses_further_use() {
    let home = Home::new();
    let store = home.open().await;
    let (waited, ()) = tokio::join!(store.changes(0, Duration::MAX), store.close());
    assert_eq!(waited.unwrap_err().code(), Code::Closed);
    assert_eq!(
        store.commit(pair(0)).await.unwrap_err().code(),
        Code::Closed
    );
    store.close().await;
}
