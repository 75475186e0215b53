use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Code, OsRandom, Result, SystemClock, Timestamp};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Executor};
use tempfile::TempDir;

use super::database::{Database, LONG};
use super::link::{Link, Mode, TRIGGER};
use super::{create, creating, key};
use crate::{
    Batch, Changes, Cipher, Expect, KeySource, MasterKey, Record, Scan, SqliteStore, Store, Value,
};

/// A SQLite store that is still open, as in a process that was left running.
struct Old {
    store: SqliteStore,
    path: PathBuf,
    key: KeySource,
    _folder: TempDir,
}

impl Old {
    /// It takes several pages, and its last record is the one that a [`Link`] fails at.
    async fn new() -> Self {
        let _folder = TempDir::new().unwrap();
        let path = _folder.path().join("store.db");
        let store = SqliteStore::open(&path, Arc::new(SystemClock));
        let store = store.await.unwrap();
        let source = KeySource::Given(MasterKey::generate(&OsRandom));
        let cipher = Cipher::open(&store, &source, Arc::new(OsRandom)).await;
        let (cipher, mut batch) = (cipher.unwrap(), Batch::new());
        for n in 0..600 {
            let key = key(&format!("\0é{n}"));
            let value = Value {
                secret: Some(cipher.seal(&key, "{}", b"token")),
                tags: vec![format!("tag{}", n % 7); n % 3],
                due_at: (n % 2 == 0).then_some(Timestamp::constant(5, 7)),
                ..Value::new("{}")
            };
            batch.put(key, Expect::Absent, value);
        }
        let _ = store.commit(batch).await.unwrap();
        create(&store, TRIGGER).await;
        Self {
            store,
            path,
            key: source,
            _folder,
        }
    }

    async fn move_to(&self, url: &url::Url) -> Result<Option<u64>> {
        let (clock, random) = (Arc::new(SystemClock), Arc::new(OsRandom));
        let moved = crate::migrate(&self.path, &self.key, url.as_str(), clock, random);
        Ok(moved.await?.records)
    }

    /// Leaves things as if the move had been killed between its two commits.
    async fn forget_the_move(&self) {
        let options = SqliteConnectOptions::new().filename(&self.path);
        let mut connection = options.connect().await.unwrap();
        let forget = "UPDATE counters SET moved_to = NULL";
        connection.execute(forget).await.unwrap();
    }
}

async fn contents(store: &dyn Store) -> (Vec<Vec<Record>>, u64) {
    let all = || Scan::kind("server");
    let mut found = Vec::new();
    for scan in [
        all().written_after(0),
        all().tagged("tag3"),
        all().due_by(Timestamp::MAX),
    ] {
        found.push(store.scan(&scan).await.unwrap());
    }
    (found, store.head().await.unwrap())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_moved_store_has_the_same_records_versions_and_key_and_the_old_one_is_shut() {
    let (old, database) = (Old::new().await, Database::new().await);
    let lease = old.store.acquire("job", "me", Duration::ZERO).await;
    assert_eq!(old.move_to(&database.url).await.unwrap(), Some(602));

    let new = database.open().await;
    assert_eq!(contents(&new).await, contents(&old.store).await);
    let cipher = Cipher::open(&new, &old.key, Arc::new(OsRandom)).await;
    let Record { key, value, .. } = new.get(&key("\0é0")).await.unwrap().unwrap();
    let token = cipher.unwrap().unseal(&key, "{}", &value.secret.unwrap());
    assert_eq!(token.unwrap(), b"token");
    assert_eq!(create(&new, "next").await, 4);
    let changes = new.changes(3, Duration::ZERO).await.unwrap();
    assert!(matches!(changes, Changes::Since { cursor: 4, .. }));
    let next = new.acquire("job", "me", LONG).await.unwrap().unwrap();
    assert!(next.fence > lease.unwrap().unwrap().fence);

    for error in [
        old.store.commit(creating("late")).await.unwrap_err(),
        old.store.acquire("job", "me", LONG).await.unwrap_err(),
        (SqliteStore::open(&old.path, Arc::new(SystemClock)).await).unwrap_err(),
    ] {
        assert_eq!(error.code(), Code::StoreReadOnly);
        assert!(error.message().contains(new.place()), "{error}");
    }
    assert_eq!(old.move_to(&database.url).await.unwrap(), None);
    assert_eq!(new.head().await.unwrap(), 4);
    let elsewhere = old.move_to(&Database::new().await.url).await.unwrap_err();
    assert!(elsewhere.message().contains("already moved"), "{elsewhere}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_move_that_is_cut_off_changes_neither_store_and_can_be_repeated() {
    let (old, database) = (Old::new().await, Database::new().await);
    let link = Link::to(&database).await;
    link.set(Mode::LoseRequest);
    let error = old.move_to(&link.url).await.unwrap_err();
    assert_eq!(error.code(), Code::StoreUnavailable);
    assert_eq!(database.count("mcpkeep.records").await, 0);
    create(&old.store, "later").await;
    assert_eq!(old.move_to(&link.url).await.unwrap(), Some(603));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn after_a_move_that_died_at_its_end_the_store_that_was_written_wins_unless_both_were() {
    let (old, database) = (Old::new().await, Database::new().await);
    old.move_to(&database.url).await.unwrap();
    let new = database.open().await;

    old.forget_the_move().await;
    create(&old.store, "in the old").await;
    assert_eq!(old.move_to(&database.url).await.unwrap(), Some(603));
    assert_eq!(contents(&new).await, contents(&old.store).await);

    old.forget_the_move().await;
    create(&new, "in the new").await;
    assert_eq!(old.move_to(&database.url).await.unwrap(), None);
    assert!(old.store.commit(creating("late")).await.is_err());

    old.forget_the_move().await;
    create(&old.store, "in the old again").await;
    let before = contents(&new).await;
    let error = old.move_to(&database.url).await.unwrap_err();
    assert!(error.message().contains("this file lacks"), "{error}");
    assert_eq!(contents(&new).await, before);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_that_holds_another_store_is_refused() {
    let old = Old::new().await;
    let (own, copy) = (Database::new().await, Database::new().await);
    create(&own.open().await, "theirs").await;
    Old::new().await.move_to(&copy.url).await.unwrap();
    for (database, records) in [(own, 1), (copy, 602)] {
        let error = old.move_to(&database.url).await.unwrap_err();
        assert!(error.message().contains("another store"), "{error}");
        assert_eq!(database.count("mcpkeep.records").await, records);
    }
    create(&old.store, "still mine").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_move_waits_for_the_holder_of_a_lease() {
    let (old, database) = (Old::new().await, Database::new().await);
    let lease = old.store.acquire("refresh", "me", LONG).await.unwrap();
    let refreshing = async {
        database.until_connection("query = 'COMMIT'").await;
        create(&old.store, "the new token").await;
        old.store.release(&lease.unwrap()).await.unwrap();
    };
    let (moved, ()) = tokio::join!(old.move_to(&database.url), refreshing);
    assert_eq!(moved.unwrap(), Some(603));
}
