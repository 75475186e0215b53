//! The whole way from a link to a call, and on through a restart.

use super::scene::{Scene, echo};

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
