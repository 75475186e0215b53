//! Concurrent batches, which must behave as if they ran one at a time.

use std::time::Duration;

use tokio::task::JoinSet;

use super::{Subject, key, number, tagged};
use crate::Expect::{Absent, Any};
use crate::{Changes, Commit, Scan};

const ROUNDS: usize = 20;

pub async fn one_of_two_batches_that_expect_each_other_absent_is_applied(it: &Subject) {
    for round in 0..ROUNDS {
        let claim = async |mine: &str, other: &str| {
            let [mine, other] = [mine, other].map(|name| key(&format!("{name}{round}")));
            let commit = it.commit(|b| b.check(other, Absent).put(mine, Absent, number(1)));
            commit.await != Commit::Conflict
        };
        let applied = tokio::join!(claim("a", "b"), claim("b", "a"), claim("a", "b"));
        let applied: [bool; 3] = applied.into();
        assert_eq!(applied.iter().filter(|applied| **applied).count(), 1);
    }
}

pub async fn a_shared_record_is_never_deleted_under_a_new_user(it: &Subject) {
    for _ in 0..ROUNDS {
        let list = it.apply(|b| b.delete(key("user"), Any).put(key("list"), Any, number(1)));
        let list = Some(list.await).into();
        let (joined, _) = tokio::join!(
            it.commit(|b| b
                .check(key("list"), list)
                .put(key("user"), Any, tagged("t"))),
            it.apply(|b| b.delete_if_untagged(key("list"), "t")),
        );
        assert_eq!(joined != Commit::Conflict, it.body("list").await.is_some());
    }
}

pub async fn readers_of_the_feed_and_a_log_skip_no_racing_commit(it: &Subject) {
    const WRITERS: usize = 6;
    let mut writers = JoinSet::new();
    for (writer, it) in vec![it.clone(); WRITERS].into_iter().enumerate() {
        writers.spawn(async move {
            let mut versions = Vec::new();
            for round in 0..ROUNDS {
                versions.push(it.put(&key(&format!("{writer}/{round}")), number(1)).await);
            }
            versions
        });
    }
    let (mut from_feed, mut from_log) = (Vec::new(), Vec::new());
    let mut written = Vec::new();
    loop {
        let is_last_look = writers.is_empty();
        let cursor = from_feed.last().copied().unwrap_or_default();
        match it.store.changes(cursor, Duration::from_millis(1)).await {
            Ok(Changes::Since { changes, .. }) => {
                from_feed.extend(changes.iter().map(|change| change.version));
            }
            other => panic!("{other:?}"),
        }
        let log = Scan::kind("kind").written_after(from_log.last().copied().unwrap_or_default());
        let records = it.store.scan(&log).await.unwrap();
        from_log.extend(records.iter().map(|record| record.version));
        if is_last_look {
            break;
        }
        written.extend(writers.try_join_next().into_iter().flat_map(Result::unwrap));
        tokio::task::yield_now().await;
    }
    written.sort_unstable();
    assert_eq!(written.len(), WRITERS * ROUNDS);
    assert_eq!(from_feed, written);
    assert_eq!(from_log, written);
}
