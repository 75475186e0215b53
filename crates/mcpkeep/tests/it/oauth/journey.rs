//! The whole way from a link to a call, and on through a restart.

use std::time::Duration;

use mcpkeep::EventKind::{Refreshed, SignInFinished, SignInStarted, SignedOut};
use tokio::time::sleep;

use super::scene::*;

async fn sign_in_restart_and_call(scene: Scene) {
    let first = scene.signed_in().await;
    echo(&first).await.unwrap();
    first.kill();

    echo(&*scene.world.open().await).await.unwrap();
    assert_eq!(scene.issuer.counters().refreshes, 0);
    scene.expire_token();
    echo(&*scene.world.open().await).await.unwrap();

    let counters = scene.issuer.counters();
    assert_eq!((counters.registrations, counters.exchanges), (1, 1));
    assert_eq!((counters.refreshes, counters.reuses), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn one_path_a_sign_in_outlives_a_restart_and_an_expiry_in_memory() {
    sign_in_restart_and_call(Scene::new().await).await;
}

#[tokio::test]
async fn one_path_a_sign_in_outlives_a_restart_and_an_expiry_on_sqlite() {
    sign_in_restart_and_call(Scene::on_disk().await).await;
}

#[tokio::test(start_paused = true)]
async fn each_turn_of_a_grants_life_is_an_event() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    scene.expire_token();
    echo(&process).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    process.logout(NAME).await.unwrap();

    let events = process.events(0).await.unwrap();
    let of_grant = events.iter().filter(|event| event.agent.is_none());
    let kinds: Vec<_> = of_grant.map(|event| event.kind).collect();
    assert_eq!(kinds, [SignInStarted, SignInFinished, Refreshed, SignedOut]);
}
