//! The change feed.

use std::time::Duration;

use super::{Subject, key, number};
use crate::Expect::{Absent, Any};
use crate::{Changes, Commit, Version};

async fn page(it: &Subject, after: Version, wait: Duration) -> (Vec<(Version, String)>, Version) {
    match it.store.changes(after, wait).await.unwrap() {
        Changes::Since { changes, cursor } => {
            assert!(changes.is_sorted_by_key(|change| change.version));
            let mut seen: Vec<_> = changes
                .into_iter()
                .map(|c| (c.version, c.key.name))
                .collect();
            seen.sort();
            (seen, cursor)
        }
        missed => panic!("{missed:?}"),
    }
}

pub async fn the_feed_has_every_put_and_delete_and_nothing_else(it: &Subject) {
    let put = it.apply(|b| {
        b.put(key("a"), Any, number(1))
            .put(key("a"), Any, number(2))
            .put(key("b"), Any, number(1))
    });
    let put = put.await;
    let refused = it.commit(|b| b.put(key("c"), Any, number(1)).check(key("a"), Absent));
    assert_eq!(refused.await, Commit::Conflict);
    let deleted = it.apply(|b| {
        b.delete(key("a"), Any)
            .delete(key("never there"), Any)
            .delete_if_untagged(key("b"), "unused")
            .check(key("c"), Absent)
    });
    let deleted = deleted.await;
    let ttl = Duration::from_secs(1);
    let lease = it.store.acquire("job", "me", ttl).await.unwrap().unwrap();
    assert!(it.store.renew(&lease, ttl).await.unwrap());
    it.store.release(&lease).await.unwrap();

    let all = [(put, "a"), (put, "b"), (deleted, "a"), (deleted, "b")];
    let all = all.map(|(version, name)| (version, name.to_owned()));
    assert_eq!(page(it, 0, Duration::ZERO).await, (all.to_vec(), deleted));
    assert_eq!(
        page(it, put, Duration::MAX).await,
        (all[2..].to_vec(), deleted)
    );
    let moment = Duration::from_millis(20);
    assert_eq!(page(it, deleted, moment).await, (Vec::new(), deleted));
}

pub async fn a_waiter_hears_of_a_commit(it: &Subject) {
    let writer = async {
        // An idle round trip lets the waiter find the feed empty first.
        page(it, 0, Duration::from_millis(20)).await;
        it.put(&key("a"), number(1)).await
    };
    let (heard, version) = tokio::join!(page(it, 0, Duration::from_secs(600)), writer);
    assert_eq!(heard, (vec![(version, "a".to_owned())], version));
}

pub async fn pages_are_bounded_and_hold_whole_commits(it: &Subject) {
    const COMMITS: usize = 5;
    const EACH: usize = 701;
    for _ in 0..COMMITS {
        it.apply(|b| (0..EACH).fold(b, |b, n| b.put(key(&n.to_string()), Any, number(n))))
            .await;
    }
    let (mut cursor, mut seen) = (0, 0);
    while seen < COMMITS * EACH {
        let (changes, next) = page(it, cursor, Duration::ZERO).await;
        assert!((EACH..COMMITS * EACH).contains(&changes.len()));
        assert_eq!(changes.len() % EACH, 0);
        (cursor, seen) = (next, seen + changes.len());
    }
    assert_eq!(
        (cursor, seen),
        (it.store.head().await.unwrap(), COMMITS * EACH)
    );
}

pub async fn a_cursor_from_the_future_is_told_to_start_again(it: &Subject) {
    let cursor = it.put(&key("a"), number(1)).await;
    for future in [cursor + 1, u64::MAX] {
        let changes = it.store.changes(future, Duration::ZERO).await.unwrap();
        assert_eq!(changes, Changes::Missed { cursor });
    }
}
