//! Several real processes on one folder. Each is this test binary, running [`worker`].

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Duration;

use mcpkeep_store::{Batch, Commit, Expect, Scan, Store, Value};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::home::{Home, assert_token_opens, keep_token, key, rekey, unlock};

const SAYS: &str = "worker says ";
const ROUNDS: usize = 5;

struct Worker {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Worker {
    /// Starts them all, then lets them go at the same moment.
    async fn start(home: &Home, jobs: &[&str]) -> Vec<Self> {
        let spawn = |job: &&str| {
            let mut child = Command::new(std::env::current_exe().unwrap())
                .args(["--exact", "processes::worker", "--ignored", "--nocapture"])
                .env("WORKER_JOB", job)
                .env("WORKER_HOME", &home.path)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .kill_on_drop(true)
                .spawn()
                .unwrap();
            let lines = BufReader::new(child.stdout.take().unwrap()).lines();
            Self { child, lines }
        };
        let mut workers: Vec<_> = jobs.iter().map(spawn).collect();
        for worker in &mut workers {
            assert_eq!(worker.hear().await, "ready");
        }
        for worker in &mut workers {
            worker.child.stdin = None;
        }
        workers
    }

    async fn hear(&mut self) -> String {
        loop {
            let line = tokio::time::timeout(Duration::from_secs(300), self.lines.next_line());
            let line = line.await.unwrap().unwrap().expect("the worker failed");
            if let Some((_, said)) = line.split_once(SAYS) {
                return said.to_owned();
            }
        }
    }

    async fn results(home: &Home, jobs: &[&str]) -> Vec<String> {
        let mut results = Vec::new();
        for mut worker in Self::start(home, jobs).await {
            results.push(worker.hear().await);
            assert!(worker.child.wait().await.unwrap().success());
        }
        results
    }
}

#[tokio::test]
#[ignore = "the other tests in this file run it as a child process"]
async fn worker() {
    let (Ok(job), Some(path)) = (std::env::var("WORKER_JOB"), std::env::var_os("WORKER_HOME"))
    else {
        return;
    };
    println!("{SAYS}ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    let home = Home::at(path.as_ref());
    let store = home.open().await;
    let cipher = unlock(&store, &home.source()).await.unwrap();
    let rounds = if job.ends_with("until killed") {
        usize::MAX
    } else {
        ROUNDS
    };
    for _ in 0..rounds {
        match job.trim_end_matches(" until killed") {
            "count" => while !increment(&store, true).await {},
            "count under a lease" => increment_under_lease(&store).await,
            "rekey" => rekey(&store, &home.source(), &home.source()).await.unwrap(),
            "unlock" => assert_token_opens(&store, &home.source()).await,
            other => panic!("{other}"),
        }
        if rounds > ROUNDS {
            println!("{SAYS}done one");
        }
    }
    store.close().await;
    println!("{SAYS}{}", cipher.store_id());
}

async fn count(store: &dyn Store) -> (usize, Expect) {
    let record = store.get(&key("count")).await.unwrap();
    let expect = record.as_ref().map(|record| record.version).into();
    (record.map_or(0, |r| r.value.body.parse().unwrap()), expect)
}

/// Writes the count twice, so that half a batch would show.
async fn increment(store: &dyn Store, checked: bool) -> bool {
    let (count, expect) = count(store).await;
    let next = Value::new((count + 1).to_string());
    let mut batch = Batch::new();
    batch.put(
        key("count"),
        if checked { expect } else { Expect::Any },
        next.clone(),
    );
    batch.put(key("copy"), Expect::Any, next);
    store.commit(batch).await.unwrap() != Commit::Conflict
}

async fn increment_under_lease(store: &dyn Store) {
    let lease = loop {
        match store
            .acquire("count", "worker", Duration::from_secs(600))
            .await
            .unwrap()
        {
            Some(lease) => break lease,
            None => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    };
    assert!(increment(store, false).await);
    assert!(store.renew(&lease, Duration::from_secs(600)).await.unwrap());
    store.release(&lease).await.unwrap();
}

#[tokio::test]
async fn sixteen_first_starts_at_once_make_one_store_with_one_key() {
    for _ in 0..3 {
        let home = Home::new();
        let ids = BTreeSet::from_iter(Worker::results(&home, &["count"; 16]).await);
        let store = home.open().await;
        let cipher = unlock(&store, &home.key()).await.unwrap();
        assert_eq!(Vec::from_iter(ids), [cipher.store_id()]);
        assert_eq!(home.key_files(), ["master.key"]);
        assert_eq!(count(&store).await.0, 16 * ROUNDS);
    }
}

#[tokio::test]
async fn a_lease_lets_one_process_in_at_a_time() {
    let home = Home::new();
    Worker::results(&home, &["count under a lease"; 8]).await;
    assert_eq!(count(&home.open().await).await.0, 8 * ROUNDS);
}

async fn closed_home_with_token() -> Home {
    let home = Home::new();
    let store = home.open().await;
    keep_token(&store, &home.source()).await;
    store.close().await;
    home
}

#[tokio::test]
async fn rekeys_and_opens_in_many_processes_never_miss_the_key() {
    let home = closed_home_with_token().await;
    Worker::results(&home, &["rekey", "unlock"].repeat(4)).await;
    let store = home.open().await;
    assert_token_opens(&store, &home.key()).await;
    // A rekey changes the keys, reseals the token and retires the old data key.
    assert_eq!(store.head().await.unwrap(), 2 + 3 * 4 * ROUNDS as u64);
    assert_eq!(home.key_files(), ["master.key"]);
}

#[tokio::test]
async fn killing_writers_and_rekeys_at_any_moment_loses_nothing() {
    let home = closed_home_with_token().await;
    for round in 0..15 {
        let mut workers = Worker::start(&home, &["rekey until killed", "count until killed"]).await;
        for worker in &mut workers {
            worker.hear().await;
        }
        // This only varies the moment.
        tokio::time::sleep(Duration::from_millis(3 * round)).await;
        for worker in &mut workers {
            worker.child.kill().await.unwrap();
        }
        let store = home.open().await;
        assert_token_opens(&store, &home.source()).await;
        let counts = store
            .scan(&Scan::kind("server").name_prefix("co"))
            .await
            .unwrap();
        assert_eq!(counts[0].value, counts[1].value);
        assert!(count(&store).await.0 > round as usize);
        store.close().await;
    }
}
