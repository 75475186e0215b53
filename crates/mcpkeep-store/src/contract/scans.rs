//! Selecting records.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpkeep_core::{Timestamp, digest};

use super::{Subject, key, number, tagged};
use crate::{Expect, Key, Record, Scan, Value};

const NOON: Timestamp = Timestamp::constant(1_800_000_000, 500);

pub async fn every_shape_of_scan_agrees_with_the_definition(it: &Subject) {
    let records = varied_records();
    let version = it
        .apply(|batch| {
            let put = |b, (key, value): (&Key, &Value)| {
                crate::Batch::put(b, key.clone(), Expect::Absent, value.clone())
            };
            records.iter().rev().fold(batch, put)
        })
        .await;

    let records: Vec<_> = records
        .into_iter()
        .map(|(key, value)| Record {
            key,
            version,
            value,
        })
        .collect();
    let mut found_some = 0;
    let scans = varied_scans();
    for scan in &scans {
        let found = it.store.scan(scan).await.unwrap();
        assert_eq!(found, scan.select(&records), "{scan:?}");
        found_some += usize::from(!found.is_empty());
    }
    assert!(found_some > scans.len() / 4);
}

pub async fn any_character_is_kept_and_sorts_by_its_bytes(it: &Subject) {
    // It does not compress, so it takes its full room in an index.
    let long: String = (0..6).map(|n| digest([n.to_string().as_str()])).collect();
    let mut texts = [
        "", "\0", "a", "a\0", "a\0b", "a b", "ab", "B", "\\x", "\u{ffff}", "😀", &long,
    ];
    texts.sort_unstable();
    let mut records = Vec::new();
    for text in texts {
        let key = Key::new("kind", text, text, text);
        let value = Value {
            body: text.to_owned(),
            ..tagged(text)
        };
        let version = it.put(&key, value.clone()).await;
        records.push(Record {
            key,
            version,
            value,
        });
        let lease = it.store.acquire(text, text, Duration::from_secs(1)).await;
        assert!(lease.unwrap().is_some(), "{text:?}");
    }
    for (text, record) in texts.into_iter().zip(&records) {
        let all = || Scan::kind("kind");
        for scan in [
            all().tenant(text),
            all().name_prefix(text),
            all().tagged(text),
            all().after(record.key.clone()),
        ] {
            let found = it.store.scan(&scan).await.unwrap();
            assert_eq!(found, scan.select(&records), "{scan:?}");
            let count = it.store.count_records(&scan).await.unwrap();
            assert_eq!(count, found.len(), "{scan:?}");
            let first = it.store.count_records(&scan.limit(1)).await.unwrap();
            assert_eq!(first, count.min(1));
        }
    }
}

pub async fn a_log_is_read_in_the_order_of_its_commits(it: &Subject) {
    let first = it.put(&key("z"), number(1)).await;
    it.put(&key("y"), number(2)).await;
    it.put(&Key::new("kind", "another", "agent", "x"), number(3))
        .await;
    it.put(&key("w"), number(4)).await;
    let names = async |scan: Scan| {
        let found = it.store.scan(&scan).await.unwrap();
        found
            .into_iter()
            .map(|record| record.key.name)
            .collect::<String>()
    };
    let log = Scan::kind("kind");
    assert_eq!(names(log.clone().written_after(0).limit(3)).await, "zyx");
    assert_eq!(names(log.clone().written_after(u64::MAX)).await, "");
    assert_eq!(
        names(log.clone().tenant("tenant").written_after(0)).await,
        "zyw"
    );
    assert_eq!(
        names(log.tenant("tenant").agent("agent").written_after(first)).await,
        "yw"
    );
}

pub async fn a_scan_forgets_what_a_record_used_to_be(it: &Subject) {
    let counts = async || {
        let mut counts = Vec::new();
        for scan in [
            Scan::kind("kind").tagged("t"),
            Scan::kind("kind").due_by(NOON),
        ] {
            counts.push(it.store.scan(&scan).await.unwrap().len());
        }
        counts
    };
    let due_at = Some(NOON);
    for name in ["a", "b"] {
        it.put(
            &key(name),
            Value {
                due_at,
                ..tagged("t")
            },
        )
        .await;
    }
    assert_eq!(counts().await, [2, 2]);
    it.put(&key("a"), number(1)).await;
    assert_eq!(counts().await, [1, 1]);
    it.apply(|b| b.delete(key("b"), Expect::Any)).await;
    it.put(&key("b"), number(1)).await;
    assert_eq!(counts().await, [0, 0]);
}

fn varied_records() -> BTreeMap<Key, Value> {
    let tags: [&[&str]; 4] = [&[], &["x"], &["y", "x", "x"], &["xy"]];
    let late = Timestamp::constant(1_800_000_000, 501);
    let due = [
        None,
        Some(NOON),
        Some(late),
        Some(Timestamp::MIN),
        Some(NOON),
    ];
    let mut records = BTreeMap::new();
    for kind in ["j", "k", "l"] {
        for (tenant, agent) in ["", "t", "u"]
            .iter()
            .flat_map(|t| ["", "a", "b"].map(|a| (*t, a)))
        {
            for name in ["", "N", "n", "n%", "n_1", "né", "n\u{10ffff}z", "o", "Z"] {
                let index = records.len();
                let value = Value {
                    tags: tags[index % 4]
                        .iter()
                        .map(|tag| (*tag).to_owned())
                        .collect(),
                    due_at: due[index % 5],
                    ..number(index)
                };
                records.insert(Key::new(kind, tenant, agent, name), value);
            }
        }
    }
    records
}

/// Every combination of at most one choice from each row.
fn varied_scans() -> Vec<Scan> {
    type Choice = fn(Scan) -> Scan;
    let choices: [&[Choice]; 7] = [
        &[|s| s.tenant("t"), |s| s.tenant("")],
        &[|s| s.agent("a")],
        &[
            |s| s.name_prefix("n"),
            |s| s.name_prefix("n_"),
            |s| s.name_prefix(""),
        ],
        &[|s| s.tagged("x")],
        &[|s| s.due_by(NOON)],
        &[
            |s| s.after(Key::new("k", "t", "a", "n%")),
            |s| s.after(Key::new("k", "t", "", "zz")),
            |s| s.after(Key::new("k", "s", "b", "n")),
            |s| s.after(Key::new("j", "u", "b", "o")),
            |s| s.after(Key::new("l", "", "", "")),
        ],
        &[|s| s.limit(2)],
    ];
    let mut scans = vec![Scan::kind("k")];
    for row in choices {
        let narrow = |scan: &Scan| {
            row.iter()
                .map(|choice| choice(scan.clone()))
                .collect::<Vec<_>>()
        };
        let narrowed: Vec<_> = scans.iter().flat_map(narrow).collect();
        scans.extend(narrowed);
    }
    scans.extend([Scan::kind("k").limit(0), Scan::kind("none")]);
    scans
}
