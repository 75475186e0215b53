use mcpkeep_store::{Expect, Store};
use sqlx::{Connection, Executor};

use crate::home::{Home, apply, eventually, key, put};

const SECRET: &[u8] = b"sealed bytes that must not linger";

async fn store_with_secret() -> (Home, impl Store) {
    let home = Home::new();
    let store = home.open().await;
    put(&store, "a", Some(SECRET)).await;
    assert!(home.holds(SECRET));
    (home, store)
}

#[tokio::test]
async fn a_deleted_or_erased_secret_is_gone_from_the_files_at_once() {
    let (home, store) = store_with_secret().await;
    apply(&store, |b| b.delete(key("a"), Expect::Any)).await;
    assert!(!home.holds(SECRET));

    put(&store, "a", Some(&SECRET.repeat(1000))).await;
    put(&store, "a", None).await;
    assert!(!home.holds(SECRET));
}

#[tokio::test]
async fn a_replaced_secret_goes_soon() {
    let (home, store) = store_with_secret().await;
    put(&store, "a", Some(b"next")).await;
    eventually("the old secret goes", async || !home.holds(SECRET)).await;
}

#[tokio::test]
async fn closing_erases_a_replaced_secret_while_another_keeps_the_store_open() {
    let (home, store) = store_with_secret().await;
    let _other = home.open().await;
    put(&store, "a", Some(b"next")).await;
    store.close().await;
    assert!(!home.holds(SECRET));
}

#[tokio::test]
async fn a_long_reader_delays_the_erasure_but_no_write() {
    let (home, store) = store_with_secret().await;
    let mut reader = home.connect().await;
    let mut snapshot = reader.begin().await.unwrap();
    snapshot.execute("SELECT * FROM records").await.unwrap();

    apply(&store, |b| b.delete(key("a"), Expect::Any)).await;
    put(&store, "b", None).await;
    assert!(home.holds(SECRET));
    snapshot.rollback().await.unwrap();
    eventually("the secret goes", async || !home.holds(SECRET)).await;
}

#[tokio::test]
async fn closing_the_last_user_leaves_one_file() {
    let (home, store) = store_with_secret().await;
    assert!(store.get(&key("a")).await.unwrap().is_some());
    store.close().await;
    assert_eq!(home.files().into_keys().collect::<Vec<_>>(), ["store.db"]);
}
