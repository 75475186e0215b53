use std::time::Duration;

use mcpkeep_core::Code;
use sqlx::Executor;

use super::database::{Database, LONG};
use super::link::{Link, Mode, TRIGGER};
use super::{create, creating, key};
use crate::{Commit, PostgresStore, Store};

const SHORT: Duration = Duration::from_secs(3);

async fn behind_a_link(deadline: Duration) -> (Database, Link, PostgresStore) {
    let database = Database::new().await;
    database.open().await;
    let link = Link::to(&database).await;
    let store = PostgresStore::open_with(link.url.as_str(), deadline, LONG).await;
    (database, link, store.unwrap())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_whose_request_or_reply_is_lost_is_applied_once_and_says_so() {
    for fault in [Mode::LoseReply { recover: true }, Mode::LoseRequest] {
        let (_database, link, store) = behind_a_link(LONG).await;
        link.set(fault);
        assert_eq!(create(&store, TRIGGER).await, 1);
        assert_eq!(link.mode(), Mode::Working, "the fault did not happen");
        assert_eq!(store.head().await.unwrap(), 1);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_conflict_whose_reply_is_lost_is_still_a_conflict() {
    let (_database, link, store) = behind_a_link(LONG).await;
    create(&store, TRIGGER).await;
    link.set(Mode::LoseReply { recover: true });
    let commit = store.commit(creating(TRIGGER)).await.unwrap();
    assert_eq!((commit, link.mode()), (Commit::Conflict, Mode::Working));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_whose_outcome_cannot_be_learnt_says_so() {
    let (database, link, store) = behind_a_link(SHORT).await;
    link.set(Mode::LoseReply { recover: false });
    let error = store.commit(creating(TRIGGER)).await.unwrap_err();
    assert_eq!(error.code(), Code::StoreUnavailable);
    assert!(error.message().contains("may or may not"), "{error}");
    assert_eq!(database.count("mcpkeep.records").await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_operation_fails_in_an_outage_and_works_after_it() {
    let (_database, link, store) = behind_a_link(SHORT).await;
    for (outage, words) in [(Mode::Down, "cannot be reached"), (Mode::Silent, "in time")] {
        let lease = store.acquire(words, "me", LONG).await.unwrap().unwrap();
        let (record, scan) = (key(words), crate::Scan::kind("server"));
        link.set(outage);
        let errors: [_; 8] = tokio::join!(
            async { store.get(&record).await.unwrap_err() },
            async { store.scan(&scan).await.unwrap_err() },
            async { store.commit(creating(words)).await.unwrap_err() },
            async { store.acquire("job", "me", LONG).await.unwrap_err() },
            async { store.renew(&lease, LONG).await.unwrap_err() },
            async { store.release(&lease).await.unwrap_err() },
            async { store.head().await.unwrap_err() },
            async { store.changes(0, LONG).await.unwrap_err() },
        )
        .into();
        for error in errors {
            assert_eq!(error.code(), Code::StoreUnavailable);
            assert!(error.message().contains(words), "{error}");
            assert!(!error.message().contains(store.place()), "{error}");
        }
        link.set(Mode::Working);
        create(&store, words).await;
        assert!(store.renew(&lease, LONG).await.unwrap());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn connections_that_the_server_ended_cost_no_error() {
    let database = Database::new().await;
    let store = database.open().await;
    let end_all = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
                   WHERE datname = current_database() AND application_name = 'mcpkeep'";
    database.sql(end_all).await;
    assert_eq!(create(&store, "a").await, 1);
    database.sql(end_all).await;
    assert_eq!(store.head().await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_read_only_database_refuses_writes_plainly_until_it_is_writable_again() {
    let database = Database::new().await;
    database.open().await;
    let alter = format!("ALTER DATABASE {}", &database.url.path()[1..]);
    let setting = "default_transaction_read_only";
    let mut operator = database.connect().await;
    database.sql(&format!("{alter} SET {setting} = on")).await;
    let store = database.open().await;
    let error = store.commit(creating("a")).await.unwrap_err();
    assert_eq!(error.code(), Code::StoreUnavailable);
    assert!(error.message().ends_with("is read-only"), "{error}");

    let undo = sqlx::AssertSqlSafe(format!("{alter} RESET {setting}"));
    operator.execute(undo).await.unwrap();
    assert_eq!(create(&store, "a").await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn writers_that_wait_for_the_lock_hold_up_no_read_and_no_lease() {
    let database = Database::new().await;
    let store = database.open().await;
    let mut other = database.connect().await;
    let lock = "BEGIN; SELECT FROM mcpkeep.counters FOR UPDATE";
    other.execute(lock).await.unwrap();
    let store = std::sync::Arc::new(store);
    let writers = (0..20).map(|name| {
        let store = store.clone();
        async move { create(&*store, &name.to_string()).await }
    });
    let writers: tokio::task::JoinSet<_> = writers.collect();
    database.until_connection("wait_event_type = 'Lock'").await;

    assert_eq!(store.head().await.unwrap(), 0);
    assert!(store.acquire("job", "me", LONG).await.unwrap().is_some());
    other.execute("ROLLBACK").await.unwrap();
    assert_eq!(writers.join_all().await.into_iter().max(), Some(20));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn closing_ends_waits_and_refuses_further_use() {
    let store = Database::new().await.open().await;
    let (waited, ()) = tokio::join!(store.changes(0, Duration::MAX), store.close());
    assert_eq!(waited.unwrap_err().code(), Code::Closed);
    let error = store.commit(creating("a")).await.unwrap_err();
    assert_eq!(error.code(), Code::Closed);
    store.close().await;
}
