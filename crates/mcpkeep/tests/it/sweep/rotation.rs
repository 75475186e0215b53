//! A whole rekey, beside managers that are running and were given only the old master key.

use std::sync::Arc;

use mcpkeep::{KeyPlace, Manager, MasterKey, OsRandom};
use mcpkeep_store::{Cipher, KeySource, Record};
use mcpkeep_testkit::{Request, StoreCall};

use super::grants::assert_grant_is_whole;
use crate::oauth::scene::{Scene, echo};
use crate::world::Process;

/// Opens whatever the old master key does together with an old copy of the store.
async fn leak(scene: &Scene) -> Cipher {
    let key = KeySource::Given(scene.world.key.clone());
    let opening = Cipher::open(&*scene.world.store, &key, Arc::new(OsRandom));
    opening.await.unwrap()
}

/// Gives a process that starts afterwards.
async fn rekey(scene: &Scene) -> Process {
    let new = KeyPlace::Given(MasterKey::generate(&OsRandom));
    let builder = Manager::builder().store(scene.world.store.clone());
    let builder = builder.master_key(KeyPlace::Given(scene.world.key.clone()));
    builder.rekey(Some(new.clone())).await.unwrap();
    scene.world.open_with(|b| b.master_key(new)).await
}

fn opens(cipher: &Cipher, Record { key, value, .. }: &Record) -> bool {
    let sealed = value.secret.as_deref().unwrap();
    cipher.unseal(key, &value.body, sealed).is_ok()
}

#[tokio::test(start_paused = true)]
async fn the_old_keys_open_nothing_that_is_stored_afterwards_but_the_old_log() {
    let scene = Scene::new().await;
    let running = scene.signed_in().await;
    let (leaked, held) = (
        leak(&scene).await,
        running.manager.db().seal("login", b"alice"),
    );
    let events = running.manager.events(0).await.unwrap();
    let logged_until = scene.world.store.head().await.unwrap();
    let started = rekey(&scene).await;

    assert_eq!(
        started.manager.events(0).await.unwrap()[..events.len()],
        events
    );
    assert_eq!(started.manager.db().unseal("login", &held), None);
    scene.expire_token();
    echo(&running).await.unwrap();
    started.add("other", scene.spec.clone()).await.unwrap();
    running.wait_for("other", |_| true).await;
    running.remove("other").await.unwrap();
    for kind in ["server", "account", "grant", "list", "event"] {
        let mut rows = scene.world.rows(kind).await;
        rows.retain(|row| kind != "event" || row.version > logged_until);
        assert!(!rows.is_empty(), "no {kind}");
        assert!(!rows.iter().any(|row| opens(&leaked, row)), "{kind}");
    }
    assert_grant_is_whole(&scene, &started).await;
}

#[tokio::test(start_paused = true)]
async fn a_process_that_has_not_heard_of_the_rekey_calls_no_record_damaged() {
    let scene = Scene::new().await;
    let running = scene.signed_in().await;
    let feed = (running.store)
        .intercept(|call| matches!(call, StoreCall::Changes))
        .hold();
    // This ends the wait for changes that began before the feed was held.
    mcpkeep_server::set_service_url(&running.manager, "old")
        .await
        .unwrap();
    feed.wait_for_hits(1).await;
    let started = rekey(&scene).await;
    mcpkeep_server::set_service_url(&started.manager, "new")
        .await
        .unwrap();
    let setting = mcpkeep_server::service_url(&running.manager).await.unwrap();
    assert_eq!(setting.as_deref(), Some("new"));
}

#[tokio::test(start_paused = true)]
async fn a_refresh_that_is_under_way_keeps_its_new_token() {
    let scene = Scene::new().await;
    let (running, leaked) = (scene.signed_in().await, leak(&scene).await);
    let refresh = scene.issuer.intercept(Request::is_token).once().hold();
    scene.expire_token();
    let rekeying = async {
        refresh.wait_for_hits(1).await;
        let started = rekey(&scene).await;
        refresh.release();
        started
    };
    let (called, started) = tokio::join!(echo(&running), rekeying);
    called.unwrap();
    assert!(!opens(&leaked, &scene.world.rows("grant").await[0]));
    assert_grant_is_whole(&scene, &started).await;
}
