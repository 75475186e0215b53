//! The library's mailboxes, between two managers.

use std::time::Duration;

use mcpkeep::internal::Mail;
use mcpkeep::store::{Record, Scan};
use mcpkeep::{Code, Store, Timestamp};
use mcpkeep_testkit::{StoreCall, eventually};

use crate::world::World;

fn letter(text: &str) -> Option<Mail> {
    Some(Mail::Letter(text.to_owned()))
}

async fn stored(world: &World) -> Vec<Record> {
    world.store.scan(&Scan::kind("mail")).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn letters_come_once_and_in_order_through_an_outage_and_only_to_their_mailbox() {
    let world = World::new().await;
    let replica = world.replica().await;
    let mut inbox = replica.agent.mailbox("a").open();
    drop(replica.agent.mailbox("a").open());
    for (tenant, agent, name) in [
        ("other", "default", "a"),
        ("default", "other", "a"),
        ("default", "default", "a/"),
    ] {
        let agent = world.manager.tenant(tenant).unwrap().agent(agent).unwrap();
        agent.mailbox(name).post("stray").await.unwrap();
    }
    let reads_mail = |call: &StoreCall| call.reads("mail");
    let _outage = world.store.intercept(reads_mail).times(3).fail();
    let mailbox = world.agent.mailbox("a");
    for number in 0..20 {
        mailbox.post(&number.to_string()).await.unwrap();
    }

    for number in 0..20 {
        assert_eq!(inbox.next().await, letter(&number.to_string()));
    }
    mailbox.post("last").await.unwrap();
    assert_eq!(inbox.next().await, letter("last"));
    replica.manager.shutdown().await;
    assert_eq!(inbox.next().await, None);
}

#[tokio::test(start_paused = true)]
async fn mail_is_encrypted_and_goes_when_it_expires_or_its_tenant_does() {
    let world = World::new().await;
    let mailbox = world.agent.mailbox("private");
    mailbox.post("private").await.unwrap();
    let noting = mailbox.edit_note(Timestamp::MAX, |_| Ok("private".into()));
    noting.await.unwrap();
    let refused = mailbox.post(&"x".repeat(9 << 20)).await.unwrap_err();
    assert_eq!(refused.code(), Code::MessageTooLarge);

    let records = stored(&world).await;
    assert_eq!(records.len(), 2);
    for Record { key, value, .. } in records {
        let secret = String::from_utf8_lossy(value.secret.as_deref().unwrap());
        assert!(!format!("{key:?}{}{secret}", value.body).contains("private"));
    }
    tokio::time::sleep(Duration::from_secs(60)).await;
    let is_pruned = || async { (stored(&world).await.len() == 1).then_some(()) };
    eventually("the letter to be deleted", is_pruned).await;
    assert_eq!(mailbox.note().await.unwrap().as_deref(), Some("private"));
    world.manager.remove_tenant("default").await.unwrap();
    assert!(stored(&world).await.is_empty());
}
