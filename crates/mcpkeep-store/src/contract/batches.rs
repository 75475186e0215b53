//! Reading and writing records.

use mcpkeep_core::Timestamp;
use tokio::task::JoinSet;

use super::{Subject, key, number, tagged};
use crate::Expect::{Absent, Any, Version};
use crate::{Batch, Commit, Key, Record, Scan, Value};

pub async fn a_value_comes_back_exactly_as_it_was_put(it: &Subject) {
    let full = Value {
        body: " {\"z\": 123456789012345678901234567890, \"a\": \"é\\u0000😀\"}\n".to_owned(),
        secret: Some((0..=255).collect()),
        tags: ["b", "a", "b", "", "\"é"].map(String::from).into(),
        due_at: Some(Timestamp::constant(1_800_000_000, 123_456_789)),
    };
    let sparse = Value {
        secret: Some(Vec::new()),
        due_at: Some(Timestamp::MAX),
        ..Value::new("007")
    };
    let large = Value::new(format!("\"{}\"", "x".repeat(3 << 20)));
    for value in [full, sparse, large, number(1)] {
        let key = key("a");
        let version = it.put(&key, value.clone()).await;
        let found = it.store.get(&key).await.unwrap();
        assert!(
            found
                == Some(Record {
                    key,
                    version,
                    value
                }),
            "{found:?}"
        );
    }
}

pub async fn keys_that_differ_in_any_part_are_different_records(it: &Subject) {
    let keys = [
        ["", "", "", ""],
        ["a", "", "", ""],
        ["", "a", "", ""],
        ["", "", "a", ""],
        ["", "", "", "a"],
        ["", "", "", "A"],
        ["", "", "", "a "],
        ["", "", "", "1"],
        ["", "", "", "1.0"],
        ["a/b", "c", "'; --", "%"],
        ["a", "b/c", "'; --", "%"],
    ];
    let keys = keys.map(|[kind, tenant, agent, name]| Key::new(kind, tenant, agent, name));
    for (index, key) in keys.iter().enumerate() {
        it.apply(|b| b.put(key.clone(), Absent, number(index)))
            .await;
    }
    for (index, key) in keys.iter().enumerate() {
        let found = it.store.get(key).await.unwrap().unwrap();
        assert_eq!((&found.key, found.value.body), (key, index.to_string()));
    }
}

pub async fn a_version_is_never_used_again(it: &Subject) {
    assert_eq!(it.store.head().await.unwrap(), 0);
    let first = it.put(&key("a"), number(1)).await;
    let deleted = it.apply(|b| b.delete(key("a"), Version(first))).await;
    assert_eq!(it.body("a").await, None);
    let second = it.put(&key("a"), number(1)).await;
    assert!(0 < first && first < deleted && deleted < second);
    assert_eq!(it.store.head().await.unwrap(), second);
    let stale = it.commit(|b| b.check(key("a"), Version(first))).await;
    assert_eq!(stale, Commit::Conflict);
}

pub async fn every_expectation_is_checked_by_every_write(it: &Subject) {
    for (write, present) in (0..3).flat_map(|write| [(write, true), (write, false)]) {
        for case in 0..4 {
            let now = it.put(&key("a"), number(1)).await;
            if !present {
                it.apply(|b| b.delete(key("a"), Any)).await;
            }
            let (expect, holds) = [
                (Any, true),
                (Absent, !present),
                (Version(now), present),
                (Version(u64::MAX), false),
            ][case];
            let commit = it.commit(|b| match write {
                0 => b.put(key("a"), expect, number(2)),
                1 => b.delete(key("a"), expect),
                _ => b.check(key("a"), expect),
            });
            let applied = commit.await != Commit::Conflict;
            assert_eq!(applied, holds, "write {write}, {expect:?}, {present}");
        }
    }
}

pub async fn a_conflict_undoes_the_whole_batch(it: &Subject) {
    let head = it.put(&key("kept"), number(1)).await;
    let commit = it.commit(|b| {
        b.put(key("new"), Any, number(2))
            .delete(key("kept"), Any)
            .check(key("absent"), Version(head))
    });
    assert_eq!(commit.await, Commit::Conflict);
    assert_eq!(it.body("new").await, None);
    assert_eq!(it.body("kept").await.as_deref(), Some("1"));
    assert_eq!(it.store.head().await.unwrap(), head);
}

pub async fn each_step_sees_the_steps_before_it(it: &Subject) {
    let first = it.put(&key("a"), number(1)).await;
    it.apply(|b| {
        b.delete(key("a"), Version(first))
            .put(key("a"), Absent, number(2))
    })
    .await;
    assert_eq!(it.body("a").await.as_deref(), Some("2"));
    let commit = it.commit(|b| b.put(key("b"), Absent, number(1)).check(key("b"), Absent));
    assert_eq!(commit.await, Commit::Conflict);
}

pub async fn a_batch_that_changes_nothing_uses_no_version(it: &Subject) {
    assert_eq!(it.apply(|b| b).await, 0);
    let head = it.put(&key("a"), number(1)).await;
    let idle = it.apply(|b| b.check(key("a"), Version(head)).delete(key("b"), Any));
    assert_eq!(idle.await, head);
    assert_eq!(it.store.head().await.unwrap(), head);
}

pub async fn a_shared_record_goes_with_its_last_user(it: &Subject) {
    let elsewhere = Key::new("another kind", "another tenant", "", "user");
    it.put(&key("list"), number(1)).await;
    it.put(&key("user"), tagged("hash")).await;
    it.put(&elsewhere, tagged("hash")).await;

    it.apply(|b| {
        b.delete(key("user"), Any)
            .delete_if_untagged(key("list"), "hash")
    })
    .await;
    assert!(it.body("list").await.is_some());
    it.apply(|b| {
        b.put(elsewhere, Any, tagged("hash2"))
            .delete_if_untagged(key("list"), "hash")
            .delete_if_untagged(key("never there"), "hash")
            .put(key("too late"), Any, tagged("hash"))
    })
    .await;
    assert_eq!(it.body("list").await, None);
}

pub async fn racing_writers_lose_no_update(it: &Subject) {
    let mut writers = JoinSet::new();
    for it in vec![it.clone(); 8] {
        writers.spawn(async move {
            let mut done = 0;
            while done < 5 {
                let read = it.store.get(&key("count")).await.unwrap();
                tokio::task::yield_now().await;
                let expect = read.as_ref().map(|record| record.version).into();
                let count = read.map_or(0, |record| record.value.body.parse().unwrap());
                let commit = it.commit(|b| b.put(key("count"), expect, number(count + 1)));
                done += usize::from(commit.await != Commit::Conflict);
            }
        });
    }
    writers.join_all().await;
    assert_eq!(it.body("count").await.as_deref(), Some("40"));
}

pub async fn an_unannounced_batch_is_checked_and_its_records_are_found_and_measured(it: &Subject) {
    let commit = async |build: &dyn Fn(&mut Batch) -> &mut Batch| {
        let mut batch = Batch::new();
        build(&mut batch);
        it.store.commit_unannounced(batch).await.unwrap() != Commit::Conflict
    };
    let entry = |bytes| Value {
        secret: Some(vec![7; bytes]),
        ..tagged("log")
    };
    let log = Scan::kind("kind").tagged("log");
    let owner = Version(it.put(&key("owner"), number(1)).await);
    for _ in 0..2 {
        let put = commit(&|b| {
            (b.check(key("owner"), owner)
                .put(key("b"), Any, entry(70_000)))
            .put(key("a"), Any, entry(3))
        })
        .await;
        assert!(put);
    }
    let stale = commit(&|b| {
        (b.put(key("c"), Any, entry(1)).delete(key("a"), Any)).check(key("owner"), Absent)
    })
    .await;
    assert!(!stale);
    let both = [(key("a"), 3), (key("b"), 70_000)];
    assert_eq!(it.store.scan_sizes(&log).await.unwrap(), both);

    let first = it.store.scan(&log).await.unwrap().remove(0);
    assert_eq!(first.value, entry(3));
    let read = Version(first.version);
    it.apply(|b| b.put(key("a"), read, entry(4))).await;
    assert!(commit(&|b| b.delete(key("b"), Any).delete(key("c"), Any)).await);
    it.put(&key("b"), number(1)).await;
    assert_eq!(it.store.scan_sizes(&log).await.unwrap(), [(key("a"), 4)]);
}
