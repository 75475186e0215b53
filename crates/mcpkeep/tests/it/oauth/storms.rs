//! Many tokens that fall due together, at a provider that rotates refresh tokens.

use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep::{Agent, Result};
use mcpkeep_testkit::{Request, StoreCall};
use tokio::time::sleep;

use super::scene::*;
use crate::world::Process;

const TENANTS: usize = 60;
const OUTAGE: Duration = Duration::from_secs(15);

fn agents(process: &Process) -> Vec<Agent> {
    let agent = |number| process.manager.tenant(&format!("t{number}"))?.agent("a");
    (0..TENANTS).map(agent).collect::<Result<_>>().unwrap()
}

async fn all_expired() -> Scene {
    let scene = Scene::new().await;
    let process = scene.world.open().await;
    for agent in agents(&process) {
        let link = link_of(&agent.add(NAME, scene.spec.clone()).await.unwrap());
        let callback = scene.approve(link.url()).await;
        process.manager.complete_sign_in(&callback).await.unwrap();
    }
    process.manager.shutdown().await;
    scene.expire_token();
    scene
}

/// How many tenants' calls worked.
async fn call_all(process: &Process) -> usize {
    join_all(agents(process).iter().map(echo))
        .await
        .iter()
        .flatten()
        .count()
}

#[tokio::test(start_paused = true)]
async fn one_refresh_a_crash_in_a_storm_loses_only_the_few_that_were_under_way() {
    let scene = all_expired().await;
    let victim = scene.world.open().await;
    let replies = scene.issuer.intercept(Request::is_refresh).hold_reply();
    tokio::select! {
        _ = call_all(&victim) => panic!("the replies were held"),
        () = sleep(Duration::from_secs(5)) => {}
    }
    victim.kill();
    replies.release();

    assert_eq!(call_all(&scene.world.open().await).await, TENANTS - 16);
}

#[tokio::test(start_paused = true)]
async fn one_refresh_no_token_is_sent_again_after_an_outage_while_its_sender_is_alive() {
    // The sender is slower to reach the store again, or its replies are still on their way.
    for (store_lag, reply_lag) in [(6, 0), (0, 13)] {
        let scene = all_expired().await;
        let (sender, other) = (scene.world.open().await, scene.world.open().await);
        let replies = scene.issuer.intercept(Request::is_refresh).hold_reply();
        let outage = async {
            replies.wait_for_hits(16).await;
            sender.store.intercept(|_| true).fail();
            let late_replies = async {
                sleep(if reply_lag == 0 {
                    Duration::ZERO
                } else {
                    OUTAGE + Duration::from_secs(reply_lag)
                })
                .await;
                replies.release();
            };
            let late_store = async {
                sleep(OUTAGE + Duration::from_secs(store_lag)).await;
                sender.store.heal();
            };
            let retried = async {
                sleep(OUTAGE).await;
                call_all(&other).await
            };
            tokio::join!(late_replies, late_store, retried)
        };
        tokio::join!(call_all(&sender), outage);

        assert_eq!(scene.issuer.counters().reuses, 0);
        assert_eq!(call_all(&other).await, TENANTS);
    }
}

#[tokio::test(start_paused = true)]
async fn one_refresh_a_replica_that_waits_for_another_writes_little() {
    let scene = Scene::new().await;
    scene.signed_in().await.kill();
    scene.expire_token();
    let (sender, waiter) = (scene.world.open().await, scene.world.open().await);
    let reply = scene.issuer.intercept(Request::is_refresh).hold_reply();

    let waiting = async {
        reply.wait_for_hits(1).await;
        let answering = async {
            sleep(Duration::from_secs(8)).await;
            reply.release();
        };
        tokio::join!(echo(&waiter), answering).0
    };
    tokio::try_join!(echo(&sender), waiting).unwrap();

    let tries = waiter.store.count(StoreCall::is_lease);
    assert!((1..=12).contains(&tries), "{tries}");
}
