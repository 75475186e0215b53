//! Topics, between two managers on one store.

use std::time::Duration;

use mcpkeep::store::{Record, Scan};
use mcpkeep::{Code, KeyPlace, MasterKey, OsRandom, Store};
use mcpkeep_testkit::{FaultyStore, MemoryNetwork, MemoryStore, StoreCall, TestClock, eventually};

use super::*;

async fn two_replicas() -> (Arc<FaultyStore>, [Arc<ReplicaBus>; 2]) {
    let (clock, key) = (TestClock::new(), MasterKey::generate(&OsRandom));
    let store = FaultyStore::new(MemoryStore::new(clock.clone()));
    let replica = async || {
        let builder = Manager::builder()
            .store(store.clone())
            .clock(clock.clone())
            .master_key(KeyPlace::Given(key.clone()))
            .network(MemoryNetwork::new())
            .redirect_uri("https://keep.test/oauth/callback")
            .answer_callbacks(false);
        ReplicaBus::new(&builder.build().await.unwrap())
    };
    let replicas = [replica().await, replica().await];
    (store, replicas)
}

fn topic(bus: &Arc<ReplicaBus>, [tenant, agent, name]: [&str; 3]) -> Topic {
    let tenant = bus.manager.tenant(tenant).unwrap();
    bus.topic(&tenant.agent(agent).unwrap(), name)
}

fn published(text: &str) -> Option<Message> {
    Some(Message::Published(format!("\"{text}\"")))
}

async fn stored(store: &FaultyStore) -> Vec<Record> {
    store.scan(&Scan::kind("mail")).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn messages_come_once_and_in_order_through_an_outage_and_only_to_their_topic() {
    let (store, [bus, replica]) = two_replicas().await;
    let ours = ["default", "default", "a"];
    let mut subscriber = topic(&replica, ours).subscribe();
    drop(topic(&replica, ours).subscribe());
    for other in [
        ["other", "default", "a"],
        ["default", "other", "a"],
        ["default", "default", "a/"],
    ] {
        topic(&bus, other).publish(&"stray").await.unwrap();
    }
    let reads_messages = |call: &StoreCall| call.reads("mail");
    let _outage = store.intercept(reads_messages).times(3).fail();
    let topic = topic(&bus, ours);
    for number in 0..20 {
        topic.publish(&number.to_string()).await.unwrap();
    }

    for number in 0..20 {
        assert_eq!(subscriber.next().await, published(&number.to_string()));
    }
    topic.publish(&"last").await.unwrap();
    assert_eq!(subscriber.next().await, published("last"));
    replica.manager.shutdown().await;
    assert_eq!(subscriber.next().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_message_is_encrypted_and_goes_when_it_expires_or_its_tenant_does() {
    let (store, [bus, _]) = two_replicas().await;
    bus.manager.add_tenant("default").await.unwrap();
    let topic = topic(&bus, ["default", "default", "private"]);
    topic.publish(&"private").await.unwrap();
    let retaining = topic.edit_retained(Timestamp::MAX, |_| "private".into());
    retaining.await.unwrap();
    let refused = topic.publish(&"x".repeat(9 << 20)).await.unwrap_err();
    assert_eq!(refused.code(), Code::MessageTooLarge);

    let records = stored(&store).await;
    assert_eq!(records.len(), 2);
    for Record { key, value, .. } in records {
        let secret = String::from_utf8_lossy(value.secret.as_deref().unwrap());
        assert!(!format!("{key:?}{}{secret}", value.body).contains("private"));
    }
    tokio::time::sleep(Duration::from_secs(60)).await;
    let is_pruned = || async { (stored(&store).await.len() == 1).then_some(()) };
    eventually("the message to be deleted", is_pruned).await;
    assert_eq!(topic.retained().await.unwrap().as_deref(), Some("private"));
    bus.manager.remove_tenant("default").await.unwrap();
    assert!(stored(&store).await.is_empty());
}
