//! What a rekey does to the data key, and to the processes that hold it.
//!
//! A `Cipher` that is opened before a rekey and never refreshed stands for a leak: the old master
//! key together with an old copy of the store.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Clock, Code, OsRandom, Result, SystemClock, Timestamp};
use mcpkeep_store::{
    Batch, Cipher, Commit, Expect, Key, KeyCheckedStore, KeySource, Scan, Store, Value,
};

use crate::home::{Home, apply, given, keep_token, key, rekey, unlock};

struct Process {
    store: Arc<KeyCheckedStore>,
    cipher: Cipher,
}

impl Process {
    async fn open(home: &Home, source: &KeySource) -> Self {
        let store = Arc::new(home.open().await);
        let cipher = unlock(&*store, source).await.unwrap();
        let store = Arc::new(KeyCheckedStore::new(store, cipher.clone(), true));
        Self { store, cipher }
    }

    async fn registered(home: &Home, source: &KeySource) -> Self {
        let process = Self::open(home, source).await;
        drop(process.store.clone().register(Arc::new(SystemClock)).await);
        process
    }

    async fn write(&self, key: &Key) -> Result<Commit> {
        self.store.commit(writing(&self.cipher, key)).await
    }
}

fn writing(cipher: &Cipher, key: &Key) -> Batch {
    let (mut batch, mut value) = (Batch::new(), Value::new("{}"));
    value.secret = Some(cipher.seal(key, "{}", b"secret"));
    batch.put(key.clone(), Expect::Any, value);
    batch
}

async fn opens(cipher: &Cipher, store: &dyn Store, key: &Key) -> bool {
    let value = store.get(key).await.unwrap().unwrap().value;
    let opened = cipher.unseal(key, &value.body, &value.secret.unwrap());
    opened.is_ok()
}

#[tokio::test]
async fn the_old_data_key_opens_no_record_of_a_resealed_kind_and_forges_none() {
    let (home, old, new) = (Home::new(), given(), given());
    let store = home.open().await;
    let leaked = unlock(&store, &old).await.unwrap();
    // More than two pages.
    let keys: Vec<_> = (0..250).map(|n| key(&n.to_string())).collect();
    let event = Key::new("event", "", "", "1");
    for key in keys.iter().chain([&event]) {
        let _ = store.commit(writing(&leaked, key)).await.unwrap();
    }
    let logged = store.get(&event).await.unwrap();
    rekey(&store, &old, &new).await.unwrap();

    let fresh = unlock(&store, &new).await.unwrap();
    for key in &keys {
        assert!(opens(&fresh, &store, key).await && !opens(&leaked, &store, key).await);
    }
    assert_eq!(store.get(&event).await.unwrap(), logged);
    assert!(opens(&fresh, &store, &event).await);

    // Nor does the next rekey make a forged record good.
    let (forged, newer) = (key("forged"), given());
    let _ = store.commit(writing(&leaked, &forged)).await.unwrap();
    assert!(!opens(&fresh, &store, &forged).await);
    rekey(&store, &new, &newer).await.unwrap();
    let fresh = unlock(&store, &newer).await.unwrap();
    assert!(!opens(&fresh, &store, &forged).await && opens(&fresh, &store, &event).await);
    let held = leaked.seal(&forged, "{}", b"harmless");
    assert!(fresh.unseal_with_any_key(&forged, "{}", &held).is_ok());
}

#[tokio::test]
async fn a_process_that_slept_through_rekeys_writes_with_the_newest_key() {
    let (home, keys) = (Home::new(), [given(), given(), given()]);
    let running = Process::registered(&home, &keys[0]).await;
    let sealed_before = writing(&running.cipher, &key("early"));
    let (store, mut leaks) = (home.open().await, Vec::new());
    for step in keys.windows(2) {
        leaks.push(unlock(&store, &step[0]).await.unwrap());
        rekey(&store, &step[0], &step[1]).await.unwrap();
    }

    assert_ne!(running.write(&key("late")).await.unwrap(), Commit::Conflict);
    let commit = running.store.commit(sealed_before).await.unwrap();
    assert_ne!(commit, Commit::Conflict);
    let fresh = unlock(&store, &keys[2]).await.unwrap();
    for key in [key("early"), key("late")] {
        assert!(opens(&fresh, &store, &key).await);
        for leaked in &leaks {
            assert!(!opens(leaked, &store, &key).await);
        }
    }
}

#[tokio::test]
async fn following_the_feed_brings_the_new_key_also_from_the_key_file() {
    let home = Home::new();
    let (running, store) = (
        Process::open(&home, &home.source()).await,
        home.open().await,
    );
    keep_token(&store, &home.source()).await;
    rekey(&store, &home.source(), &home.source()).await.unwrap();
    running.store.changes(2, Duration::ZERO).await.unwrap();
    assert!(opens(&running.cipher, &store, &key("token")).await);
}

#[tokio::test]
async fn a_process_that_cannot_get_the_new_key_writes_nothing_and_says_why() {
    let (home, old) = (Home::new(), given());
    let (running, store) = (Process::open(&home, &old).await, home.open().await);
    rekey(&store, &old, &given()).await.unwrap();
    let error = running.write(&key("a")).await.unwrap_err();
    assert_eq!(error.code(), Code::StoreUnavailable);
    assert!(error.hint().unwrap().contains("restart"), "{error:?}");
    assert_eq!(store.get(&key("a")).await.unwrap(), None);
}

#[tokio::test]
async fn a_process_does_not_go_back_to_an_old_keyring() {
    let (home, old) = (Home::new(), given());
    let (running, store) = (Process::registered(&home, &old).await, home.open().await);
    let keyring = store.scan(&Scan::kind("keyring")).await.unwrap().remove(0);
    rekey(&store, &old, &given()).await.unwrap();
    running.cipher.refresh(&store).await.unwrap();
    apply(&store, |b| b.put(keyring.key, Expect::Any, keyring.value)).await;
    assert!(running.write(&key("a")).await.is_err());
}

#[tokio::test]
async fn a_registration_made_without_the_data_key_is_given_nothing() {
    let (home, old) = (Home::new(), given());
    let (_running, store) = (Process::registered(&home, &old).await, home.open().await);
    let mut record = (store.scan(&Scan::kind("process-key")).await.unwrap()).remove(1);
    record.key.name = "09".repeat(32);
    let (key, value) = (record.key.clone(), record.value.clone());
    apply(&store, |b| b.put(key, Expect::Absent, value)).await;
    rekey(&store, &old, &given()).await.unwrap();
    let now = store.get(&record.key).await.unwrap().unwrap();
    assert_eq!(now.value, record.value);
}

#[tokio::test]
async fn no_process_that_starts_during_a_rekey_is_left_without_the_key() {
    let (home, old, new) = (Home::new(), given(), given());
    let (store, mut starts) = (home.open().await, tokio::task::JoinSet::new());
    for _ in 0..8 {
        let process = Process::open(&home, &old).await;
        starts.spawn(async move {
            drop(process.store.clone().register(Arc::new(SystemClock)).await);
            process
        });
    }
    let rekeying = mcpkeep_store::rekey(&store, &old, &new, &[], Arc::new(OsRandom));
    let (rekeyed, processes) = tokio::join!(rekeying, starts.join_all());
    rekeyed.unwrap();

    // Each was either too late to register, or was given the key.
    let mut working = 0;
    for process in processes {
        working += usize::from(process.write(&key("a")).await.is_ok());
    }
    assert_eq!(registrations(&store).await, working);
}

async fn registrations(store: &dyn Store) -> usize {
    let scan = Scan::kind("process-key").due_by(Timestamp::MAX);
    store.scan(&scan).await.unwrap().len()
}

#[derive(Debug)]
struct LongAgo;

impl Clock for LongAgo {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }
}

#[tokio::test]
async fn a_registration_ends_with_its_process_or_expires() {
    let (home, source) = (Home::new(), given());
    let (crashed, store) = (Process::open(&home, &source).await, home.open().await);
    drop(crashed.store.register(Arc::new(LongAgo)).await);
    let running = Process::registered(&home, &source).await;
    assert_eq!(registrations(&store).await, 1);
    running.store.close().await;
    assert_eq!(registrations(&store).await, 0);
}
