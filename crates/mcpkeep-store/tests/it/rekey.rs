use std::fs;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::{Code, Error, Result};
use mcpkeep_store::{
    Batch, Changes, Commit, Expect, Key, KeySource, Lease, Record, Scan, Store, Version,
};

use crate::home::{
    Home, apply, assert_token_opens, given, keep_token, key, put, refusal, rekey, unlock,
};

/// Where a rekey is cut off. It cleans nothing up after a store error, so each is like a crash.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cut {
    BeforeCommit,
    AfterCommit,
    AtCompaction,
}

pub const CUTS: [Cut; 3] = [Cut::BeforeCommit, Cut::AfterCommit, Cut::AtCompaction];

#[derive(Debug)]
struct Interrupting {
    store: mcpkeep_store::SqliteStore,
    cut: Cut,
    unsent: Mutex<Batch>,
}

/// Gives the batch that was cut off before it was sent, if any.
pub async fn interrupt(home: &Home, cut: Cut, from: &KeySource, to: &KeySource) -> Batch {
    let (store, unsent) = (home.open().await, Mutex::default());
    let store = Interrupting { store, cut, unsent };
    let error = rekey(&store, from, to).await.unwrap_err();
    assert!(error.message().ends_with("cut off"), "{error}");
    store.close().await;
    store.unsent.into_inner().unwrap()
}

fn cut_off<T>() -> Result<T> {
    Err(Error::new(Code::StoreUnavailable, "cut off"))
}

#[async_trait]
impl Store for Interrupting {
    async fn commit(&self, batch: Batch) -> Result<Commit> {
        match self.cut {
            Cut::BeforeCommit => *self.unsent.lock().unwrap() = batch,
            Cut::AfterCommit => assert_ne!(self.store.commit(batch).await?, Commit::Conflict),
            Cut::AtCompaction => return self.store.commit(batch).await,
        }
        cut_off()
    }
    async fn compact(&self) -> Result<()> {
        cut_off()
    }
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.store.get(key).await
    }
    async fn head(&self) -> Result<Version> {
        self.store.head().await
    }
    async fn close(&self) {
        self.store.close().await;
    }
    async fn scan(&self, scan: &Scan) -> Result<Vec<Record>> {
        self.store.scan(scan).await
    }
    async fn acquire(&self, _: &str, _: &str, _: Duration) -> Result<Option<Lease>> {
        unreachable!()
    }
    async fn renew(&self, _: &Lease, _: Duration) -> Result<bool> {
        unreachable!()
    }
    async fn release(&self, _: &Lease) -> Result<()> {
        unreachable!()
    }
    async fn changes(&self, _: Version, _: Duration) -> Result<Changes> {
        unreachable!()
    }
}

pub async fn home_with_token() -> (Home, impl Store) {
    let home = Home::new();
    let store = home.open().await;
    keep_token(&store, &home.source()).await;
    (home, store)
}

#[tokio::test]
async fn afterwards_the_old_key_opens_nothing_and_running_processes_go_on() {
    let (home, store) = home_with_token().await;
    let (old, running) = (home.key(), unlock(&store, &home.source()).await.unwrap());
    let keyring = store.scan(&Scan::kind("keyring")).await.unwrap().remove(0);
    // Rows come and go around the keyring, so that it moves within its page.
    for n in 0..100 {
        put(&store, &n.to_string(), Some(&vec![1; n * 7])).await;
        apply(&store, |b| b.delete(key(&(n / 2).to_string()), Expect::Any)).await;
    }
    rekey(&store, &home.source(), &home.source()).await.unwrap();

    let error = refusal(&store, &old).await;
    assert_eq!(error.code(), Code::MasterKeyWrong);
    assert!(error.message().contains("rekey"), "{error}");
    assert!(!home.holds(&keyring.value.secret.unwrap()[25..45]));
    assert_eq!(home.key_files(), ["master.key"]);
    assert_token_opens(&store, &home.source()).await;

    let fresh = unlock(&store, &home.source()).await.unwrap();
    running.refresh(&store).await.unwrap();
    let sealed = running.seal(&key("a"), "{}", b"later");
    assert_eq!(fresh.unseal(&key("a"), "{}", &sealed).unwrap(), b"later");
    assert_eq!(fresh.store_id(), running.store_id());
}

#[tokio::test]
async fn the_key_moves_between_files_and_given_keys() {
    let (home, store) = home_with_token().await;
    let elsewhere = Home::new();
    let stops = [
        home.source(),
        given(),
        given(),
        elsewhere.source(),
        home.source(),
    ];
    for step in stops.windows(2) {
        rekey(&store, &step[0], &step[1]).await.unwrap();
        assert_token_opens(&store, &step[1]).await;
        assert!(unlock(&store, &step[0]).await.is_err());
    }
    assert!(elsewhere.key_files().is_empty());
}

#[tokio::test]
async fn a_wrong_key_changes_nothing_and_a_strangers_key_file_is_kept() {
    let ((home, store), (other, other_store)) = (home_with_token().await, home_with_token().await);
    let wrong = rekey(&store, &given(), &home.source()).await.unwrap_err();
    assert_eq!(wrong.code(), Code::MasterKeyWrong);
    let taken = rekey(&store, &home.source(), &other.source())
        .await
        .unwrap_err();
    assert_eq!(taken.code(), Code::InvalidInput);

    assert_eq!(store.head().await.unwrap(), 2);
    assert_token_opens(&store, &home.source()).await;
    assert_token_opens(&other_store, &other.source()).await;
}

#[tokio::test]
async fn the_next_open_survives_an_interruption_and_finishes_the_work() {
    for cut in CUTS {
        let (home, store) = home_with_token().await;
        let old = home.key();
        interrupt(&home, cut, &home.source(), &home.source()).await;
        assert_eq!(home.key_files().len(), 2);
        assert_token_opens(&store, &home.source()).await;
        assert_token_opens(&store, &home.key()).await;
        assert_eq!(unlock(&store, &old).await.is_ok(), cut == Cut::BeforeCommit);
    }
}

#[tokio::test]
async fn repeating_an_interrupted_rekey_finishes_it() {
    for (cut, route) in CUTS
        .iter()
        .flat_map(|cut| (0..3).map(|route| (*cut, route)))
    {
        let (home, store) = home_with_token().await;
        let old = home.key();
        let leaked = unlock(&store, &old).await.unwrap();
        let (from, to, files) = match route {
            0 => (home.source(), home.source(), 1),
            1 => (home.source(), given(), 0),
            _ => (old.clone(), home.source(), 1),
        };
        interrupt(&home, cut, &from, &to).await;
        rekey(&store, &from, &to).await.unwrap();
        assert_token_opens(&store, &to).await;
        assert!(unlock(&store, &old).await.is_err());
        let token = store.get(&key("token")).await.unwrap().unwrap().value;
        let opened = leaked.unseal(&key("token"), "{}", &token.secret.unwrap());
        assert!(opened.is_err(), "{cut:?}, route {route}");
        assert_eq!(home.key_files().len(), files, "{cut:?}, route {route}");
    }
}

#[tokio::test]
async fn a_late_write_cannot_land_once_its_key_is_thrown_away() {
    let (home, store) = home_with_token().await;
    let late = interrupt(&home, Cut::BeforeCommit, &home.source(), &home.source()).await;
    // This attempt discards the staged key, and is then refused before it writes its own.
    let (stranger, _store) = home_with_token().await;
    assert!(
        rekey(&store, &home.source(), &stranger.source())
            .await
            .is_err()
    );
    assert_eq!(home.key_files(), ["master.key"]);

    assert!(!late.is_empty());
    assert_eq!(store.commit(late).await.unwrap(), Commit::Conflict);
    assert_token_opens(&store, &home.source()).await;
}

#[tokio::test]
async fn the_staged_key_is_enough_once_the_old_file_is_gone() {
    let (home, store) = home_with_token().await;
    interrupt(&home, Cut::AtCompaction, &home.source(), &home.source()).await;
    fs::remove_file(home.key_file()).unwrap();
    assert_token_opens(&store, &home.source()).await;
    assert_eq!(home.key_files(), ["master.key"]);
}

#[tokio::test]
async fn of_two_racing_rekeys_to_given_keys_one_wins() {
    let home = Home::new();
    let (store, old, left, right) = (home.open().await, given(), given(), given());
    keep_token(&store, &old).await;
    let raced = tokio::join!(rekey(&store, &old, &left), rekey(&store, &old, &right));
    assert_ne!(raced.0.is_ok(), raced.1.is_ok());
    assert_token_opens(&store, if raced.0.is_ok() { &left } else { &right }).await;
}
