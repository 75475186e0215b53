use std::time::Duration;

use mcpkeep_core::{Clock, Random};
use mcpkeep_store::{Batch, Expect, Key, Store, Value};
use mcpkeep_testkit::{
    Browser, FaultyStore, MemoryNetwork, MemorySpawner, MemoryStore, SeededRandom, StoreCall,
    TestClock, TestIssuer, TestServer,
};
use mcpkeep_wire::{Launch, Network, Spawner};

use crate::client::{Lines, initialize};

#[tokio::test(start_paused = true)]
async fn the_clock_follows_tokio_and_jumps() {
    let clock = TestClock::new();
    let began = clock.now();
    tokio::time::sleep(Duration::from_secs(60)).await;
    clock.advance(Duration::from_secs(5));
    assert_eq!(clock.now().duration_since(began).as_secs(), 65);
}

#[test]
fn a_seed_decides_the_bytes() {
    let random = SeededRandom::new(1);
    let first = random.id();
    assert_eq!(first, SeededRandom::new(1).id());
    assert_ne!(first, SeededRandom::new(2).id());
    assert_ne!(first, random.id());
}

#[tokio::test(start_paused = true)]
async fn a_mounted_site_is_reached_by_name_unless_it_is_stopped_refused_or_held() {
    let network = MemoryNetwork::new();
    let issuer = TestIssuer::builder().in_memory("https://issuer.test");
    let address = network.mount(&issuer);
    let (status, _) = Browser::on(&network).get(&issuer.metadata_url()).await;
    assert_eq!(status, 200);
    assert_eq!(network.resolved(), ["issuer.test"]);
    assert_eq!(network.dialled(), [address]);

    issuer.stop().await;
    assert!(network.dial(address).await.is_err());
    issuer.start().await;
    let refusal = network.refuse(address);
    assert!(network.dial(address).await.is_err());
    refusal.release();
    let hold = network.hold(address);
    let dial = || tokio::time::timeout(Duration::from_secs(60), network.dial(address));
    assert!(dial().await.is_err());
    hold.release();
    assert!(dial().await.unwrap().is_ok());
}

#[tokio::test]
async fn a_name_can_change_its_answer_between_lookups() {
    let network = MemoryNetwork::new();
    network.set_answers("a.test", &[&["127.0.0.1"], &["127.0.0.2"]]);
    for expected in ["127.0.0.1", "127.0.0.2", "127.0.0.2"] {
        let addresses = network.resolve("a.test").await.unwrap();
        assert_eq!(addresses[0].to_string(), expected);
    }
    assert!(network.resolve("b.test").await.is_err());
}

#[tokio::test]
async fn a_child_in_memory_exits_when_its_stream_is_dropped() {
    let (spawner, server) = (MemorySpawner::new(), TestServer::builder().build());
    let mut launch = Launch::default();
    launch.command = "server".to_owned();
    assert!(spawner.spawn(&launch).await.is_err());
    spawner.install("server", &server);
    let mut child = spawner.spawn(&launch).await.unwrap();
    let mut client = Lines::new(child.stdout, child.stdin);
    assert!(client.ask(&initialize("2025-11-25")).await["result"].is_object());
    assert_eq!(spawner.running(), 1);
    server.drop_streams();
    child.process.exited().await;
    assert_eq!(spawner.running(), 0);
    assert!(client.next().await.is_null());
}

#[tokio::test]
async fn a_store_fault_applies_before_or_after_the_write() {
    let store = FaultyStore::new(MemoryStore::new(TestClock::new()));
    let writes_grant = |call: &StoreCall| call.writes("grant");
    store.intercept(writes_grant).once().fail();
    store.intercept(writes_grant).once().fail_after();
    let key = Key::new("grant", "", "", "");
    let mut batch = Batch::new();
    batch.put(key.clone(), Expect::Any, Value::new("{}"));
    for written in [false, true] {
        assert!(store.commit(batch.clone()).await.is_err());
        assert_eq!(store.get(&key).await.unwrap().is_some(), written);
    }
    assert_eq!(store.count(StoreCall::is_commit), 2);
}
