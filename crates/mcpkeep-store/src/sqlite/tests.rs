//! What can be seen only from inside: query plans, settings and time-outs.

use mcpkeep_core::{Code, SystemClock, Timestamp};
use sqlx::{ConnectOptions, Connection, Executor, Row};
use tempfile::TempDir;

use super::*;
use crate::{Expect, Value};

async fn open(busy_timeout: Duration) -> (SqliteStore, TempDir) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("store.db");
    let store = SqliteStore::open_with(&path, Arc::new(SystemClock), busy_timeout);
    (store.await.unwrap(), folder)
}

async fn put(store: &SqliteStore) -> Result<Commit> {
    let mut batch = Batch::new();
    batch.put(Key::new("k", "", "", ""), Expect::Any, Value::new("1"));
    store.commit(batch).await
}

/// The plan does not depend on the number of rows, since the store keeps no statistics.
#[tokio::test]
async fn every_shape_of_scan_seeks_on_its_conditions() {
    let (store, _folder) = open(BUSY_TIMEOUT).await;
    let all = || Scan::kind("k");
    let agent = || all().tenant("t").agent("a");
    let last = || Key::new("k", "t", "a", "n");
    let (sorts, in_order) = (true, false);
    for (scan, seek, may_sort) in [
        (all(), "(kind=?)", in_order),
        (all().after(last()), "(tenant,agent,name)>(?,?,?)", in_order),
        (all().tenant("t"), "tenant=?", in_order),
        (
            all().tenant("t").after(last()),
            "tenant=? AND (agent,name)>(?,?)",
            in_order,
        ),
        (all().tenant("t").name_prefix("n"), "tenant=?", in_order),
        (all().agent("a"), "agent=?", in_order),
        (
            all().agent("a").after(last()),
            "agent=? AND tenant>?",
            in_order,
        ),
        (agent(), "tenant=? AND agent=?", in_order),
        (agent().after(last()), "agent=? AND name>?", in_order),
        (
            agent().name_prefix("n"),
            "agent=? AND name>? AND name<?",
            in_order,
        ),
        (
            all().name_prefix("n"),
            "kind=? AND name>? AND name<?",
            sorts,
        ),
        (all().tagged("x"), "tag=? AND kind=?", in_order),
        (
            all().tenant("t").tagged("x"),
            "tag=? AND kind=? AND tenant=?",
            in_order,
        ),
        (
            all().tagged("x").after(last()),
            "tag=? AND kind=? AND (tenant",
            in_order,
        ),
        (all().due_by(Timestamp::UNIX_EPOCH), "due_second", sorts),
        (all().written_after(1), "kind=? AND version>?", in_order),
        (agent().written_after(1), "agent=? AND version>?", in_order),
    ] {
        let mut sql = select::select(&scan, 10);
        sql.text.insert_str(0, "EXPLAIN QUERY PLAN ");
        let steps = select::query(sql).fetch_all(&store.readers).await.unwrap();
        let steps: Vec<String> = steps.iter().map(|step| step.get("detail")).collect();
        let plan = steps.join("\n");
        assert!(steps[0].contains(seek), "{scan:?}\n{plan}");
        assert!(!plan.contains("SCAN"), "{scan:?}\n{plan}");
        assert!(
            may_sort || !plan.contains("TEMP B-TREE"),
            "{scan:?}\n{plan}"
        );
    }
}

#[tokio::test]
async fn writes_are_durable_and_deletes_are_overwritten() {
    let (store, _folder) = open(BUSY_TIMEOUT).await;
    let settings = store.writer.transact(|connection| {
        Box::pin(async move {
            let sql = "SELECT * FROM pragma_journal_mode, pragma_synchronous, pragma_secure_delete";
            let row: (String, i64, i64) = sqlx::query_as(sql).fetch_one(connection).await?;
            Ok((row, writer::Ending::Rollback))
        })
    });
    assert_eq!(settings.await.unwrap(), ("wal".to_owned(), 2, 1));
}

/// Any connection may be the one that copies the log into the file.
#[tokio::test]
async fn every_connection_asks_macos_to_flush_the_drives_cache() {
    let (store, _folder) = open(BUSY_TIMEOUT).await;
    let setting = || sqlx::query_scalar::<_, bool>("PRAGMA fullfsync");
    let of_writer = store.writer.transact(move |connection| {
        Box::pin(async move {
            let is_on = setting().fetch_one(connection).await?;
            Ok((is_on, writer::Ending::Rollback))
        })
    });
    assert!(of_writer.await.unwrap());
    assert!(setting().fetch_one(&store.readers).await.unwrap());
}

#[tokio::test]
async fn a_conflict_undoes_only_its_own_batch_of_a_group() {
    let (store, _folder) = open(BUSY_TIMEOUT).await;
    let creating = |names: &[&str]| {
        let mut batch = Batch::new();
        for name in names {
            batch.put(
                Key::new("k", "", "", *name),
                Expect::Absent,
                Value::new("1"),
            );
        }
        store.commit(batch)
    };
    let commits =
        tokio::try_join!(biased; creating(&["a"]), creating(&["b", "a"]), creating(&["b"]));
    let wanted = (Commit::Applied(1), Commit::Conflict, Commit::Applied(2));
    assert_eq!(commits.unwrap(), wanted);
}

#[tokio::test]
async fn a_lock_that_is_never_given_up_is_a_passing_failure() {
    let (store, _folder) = open(Duration::from_millis(500)).await;
    let mut other = schema::options(&store.path, BUSY_TIMEOUT)
        .connect()
        .await
        .unwrap();
    let held = other.begin_with("BEGIN IMMEDIATE").await.unwrap();
    let error = put(&store).await.unwrap_err();
    assert_eq!(error.code(), Code::StoreUnavailable);
    assert!(error.message().contains("locked"), "{error}");
    held.rollback().await.unwrap();
    assert_eq!(put(&store).await.unwrap(), Commit::Applied(1));
}

#[tokio::test]
async fn a_full_disk_is_a_passing_failure_that_loses_nothing() {
    let (store, _folder) = open(BUSY_TIMEOUT).await;
    let cap = store.writer.transact(|connection| {
        Box::pin(async move {
            connection.execute("PRAGMA max_page_count = 40").await?;
            Ok(((), writer::Ending::Commit))
        })
    });
    cap.await.unwrap();
    let mut batch = Batch::new();
    let large = Value::new("1".repeat(1 << 20));
    batch.put(Key::new("k", "", "", "large"), Expect::Any, large);
    let error = store.commit(batch).await.unwrap_err();
    assert_eq!(error.code(), Code::StoreUnavailable);
    assert!(error.message().contains("full"), "{error}");
    assert_eq!(put(&store).await.unwrap(), Commit::Applied(1));
}
