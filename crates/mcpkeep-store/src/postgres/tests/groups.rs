//! Operations that arrive together, and so share a statement.

use futures_util::future::join_all;
use mcpkeep_core::{Code, OsRandom, Random};

use super::database::{Database, LONG};
use super::link::{Link, Mode, TRIGGER};
use super::{create, creating, key};
use crate::{Batch, Commit, PostgresStore, Store};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn batches_that_arrive_together_share_a_transaction_and_keep_their_own_outcomes() {
    let database = Database::new().await;
    let store = database.open().await;
    let batches = [creating("a"), creating("a"), Batch::new(), creating("b")];
    let commits = join_all(batches.map(|batch| store.commit(batch))).await;

    let [first, second] = [1, 2].map(|version| Ok(Commit::Applied(version)));
    assert_eq!(
        commits,
        [first.clone(), Ok(Commit::Conflict), first, second]
    );
    // Subtransactions have ids of their own, so the starting time tells transactions apart.
    let stamp = "ALTER TABLE changes ADD began timestamptz DEFAULT transaction_timestamp();
                 DELETE FROM changes";
    database.sql(stamp).await;
    join_all(["c", "d", "e"].map(|name| create(&store, name))).await;
    let transactions = "(SELECT DISTINCT began FROM mcpkeep.changes) t";
    assert_eq!(database.count(transactions).await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_record_that_is_too_large_fails_only_its_own_batch() {
    let store = Database::new().await.open().await;
    let long_name: String = (0..1000).map(|_| OsRandom.id()).collect();
    let commits = join_all(["a", &long_name, "b"].map(|name| store.commit(creating(name)))).await;

    let commits = commits.into_iter().map(|it| it.map_err(|it| it.code()));
    let [first, second] = [1, 2].map(|version| Ok(Commit::Applied(version)));
    assert_eq!(
        Vec::from_iter(commits),
        [first, Err(Code::InvalidInput), second]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_batch_of_a_group_whose_reply_is_lost_is_applied_once() {
    let database = Database::new().await;
    let link = Link::to(&database).await;
    let store = PostgresStore::open_with(link.url.as_str(), LONG, LONG).await;
    let store = store.unwrap();
    link.set(Mode::LoseReply { recover: true });

    let versions = join_all(["a", TRIGGER, "b"].map(|name| create(&store, name))).await;

    assert_eq!((versions, link.mode()), (vec![1, 2, 3], Mode::Working));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn reads_and_leases_of_a_group_each_get_their_own_answer() {
    let store = Database::new().await.open().await;
    create(&store, "a").await;
    create(&store, "b").await;
    let keys = ["b", "none", "a", "b"].map(key);
    let found = join_all(keys.iter().map(|key| store.get(key))).await;
    let versions = found.into_iter().map(|it| Some(it.unwrap()?.version));
    assert_eq!(Vec::from_iter(versions), [Some(2), None, Some(1), Some(2)]);

    let kept = store.acquire("kept", "me", LONG).await.unwrap().unwrap();
    let given_up = store.acquire("other", "me", LONG).await.unwrap().unwrap();
    let (once, twice, refused, (), taken) = tokio::try_join!(
        store.renew(&kept, LONG),
        store.renew(&kept, LONG),
        store.acquire("kept", "you", LONG),
        store.release(&given_up),
        store.acquire("other", "you", LONG),
    )
    .unwrap();
    assert_eq!((once, twice, refused), (true, true, None));
    assert!(taken.unwrap().fence > given_up.fence);
}
