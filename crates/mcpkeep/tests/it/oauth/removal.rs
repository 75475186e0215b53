//! Logout and removal end a grant for good, whatever is down or under way.

use std::time::Duration;

use mcpkeep::{Code, LoginOptions};
use mcpkeep_testkit::{Reply, Request, StoreCall, TestIssuer, eventually};
use serde_json::Value;
use tokio::time::sleep;

use super::scene::*;

async fn wait_until_purged(scene: &Scene) {
    let is_gone = || async { scene.world.rows("grant").await.is_empty().then_some(()) };
    eventually("the grant to be deleted", is_gone).await;
    sleep(Duration::from_secs(5)).await;
    let stored = scene.world.unsealed().await;
    assert!(
        !scene
            .issuer
            .secrets()
            .iter()
            .any(|secret| stored.contains(secret))
    );
    assert!(scene.issuer.grants().iter().all(|grant| !grant.alive));
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_with_nothing_left_and_the_name_starts_afresh() {
    let scene =
        Scene::with_issuer(TestIssuer::builder().impose_client_secret("client_secret_post")).await;
    let process = scene.signed_in().await;
    assert_eq!(process.remove(NAME).await.unwrap().cleanup_pending, None);
    assert_eq!(scene.world.unsealed().await, "");
    assert!(!scene.issuer.grants()[0].alive);

    scene
        .sign_in(&process, link_of(&scene.add(&process).await).url())
        .await;
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_while_the_issuer_is_down_and_another_process_revokes_later() {
    for remove in [false, true] {
        let scene = Scene::new().await;
        let process = scene.signed_in().await;
        scene.issuer.stop().await;
        if remove {
            assert!(
                process
                    .remove(NAME)
                    .await
                    .unwrap()
                    .cleanup_pending
                    .is_some()
            );
        } else {
            assert!(!process.logout(NAME).await.unwrap().signed_in);
        }
        process.kill();

        let later = scene.world.open().await;
        scene.server.clear_requests();
        assert!(!scene.add(&later).await.state.is_ready());
        assert!(
            scene
                .server
                .requests()
                .iter()
                .all(|request| request.bearer().is_none())
        );
        sleep(Duration::from_secs(30)).await;
        scene.issuer.start().await;
        wait_until_purged(&scene).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_grant_is_forgotten_at_once_where_the_issuer_cannot_revoke() {
    for is_listed in [false, true] {
        let scene = Scene::new().await;
        scene
            .issuer
            .intercept(Request::is_revocation)
            .reply(Reply::status(404));
        if !is_listed {
            scene
                .issuer
                .set_metadata("revocation_endpoint", Value::Null);
        }
        let removed = scene.signed_in().await.remove(NAME).await.unwrap();
        assert_eq!(removed.cleanup_pending, None);
        assert_eq!(scene.world.unsealed().await, "");
    }
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_after_a_late_callback_even_if_the_name_is_back() {
    let scene = Scene::new().await;
    let (process, link) = scene.pending().await;
    process.remove(NAME).await.unwrap();
    assert_eq!(
        scene
            .complete(&process, link.url())
            .await
            .unwrap_err()
            .code(),
        Code::InvalidCallback
    );
    assert_eq!(scene.world.unsealed().await, "");

    scene.add(&process).await;
    assert_eq!(
        scene
            .complete(&process, link.url())
            .await
            .unwrap_err()
            .code(),
        Code::InvalidCallback
    );
    assert_eq!(scene.issuer.counters().exchanges, 0);
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_when_a_token_or_client_is_on_its_way() {
    for request in [
        Request::is_registration,
        Request::is_exchange,
        Request::is_refresh,
    ] {
        let scene =
            Scene::with_issuer(TestIssuer::builder().impose_client_secret("client_secret_post"))
                .await;
        let held = scene.issuer.intercept(request).hold_reply();
        let (first, second) = (scene.world.open().await, scene.world.open().await);
        let journey = async {
            let link = link_of(&first.add(NAME, scene.spec.clone()).await.ok()?);
            scene.complete(&first, link.url()).await.ok()?;
            scene.expire_token();
            echo(&first).await.ok()
        };
        let (outcome, ()) = tokio::join!(journey, async {
            held.wait_for_hits(1).await;
            second.remove(NAME).await.unwrap();
            held.release();
        });
        assert_eq!(outcome, None);
        wait_until_purged(&scene).await;
        assert_eq!(scene.world.unsealed().await, "");
        assert_eq!(first.statuses().await.unwrap().len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_logout_reaches_a_process_that_is_connected() {
    let scene =
        Scene::with_issuer(TestIssuer::builder().metadata("revocation_endpoint", Value::Null))
            .await;
    let (first, second) = (scene.signed_in().await, scene.world.open().await);
    second.logout(NAME).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    link_from_call(&first, Code::SignedOut).await;
    assert_eq!(scene.server.run_count("echo"), 0);
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_for_a_process_that_slept_until_after_the_next_sign_in() {
    let scene =
        Scene::with_issuer(TestIssuer::builder().metadata("revocation_endpoint", Value::Null))
            .await;
    let sleeper = scene.signed_in().await;
    sleep(Duration::from_secs(1)).await;
    let asleep = sleeper.store.intercept(StoreCall::is_read).hold();
    let other = scene.world.open().await;
    other.remove(NAME).await.unwrap();
    scene.signed_in().await;
    asleep.release();
    sleep(Duration::from_secs(1)).await;

    echo(&sleeper).await.unwrap();
    let call = scene.server.requests_where(Request::is_call).pop().unwrap();
    assert_eq!(
        call.bearer().unwrap(),
        scene.issuer.grants()[1].access_token
    );
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_once_a_detached_servers_grant_has_been_kept_thirty_days() {
    let scene = Scene::new().await;
    let process = scene.world.open().await;
    process
        .reconcile([(NAME, scene.spec.clone())])
        .await
        .unwrap();
    scene.sign_in(&process, login(&process).await.url()).await;
    let pending = process
        .login_with(NAME, LoginOptions::forced())
        .await
        .unwrap()
        .link
        .unwrap();
    process.reconcile(Vec::<(String, _)>::new()).await.unwrap();
    let late = scene.complete(&process, pending.url()).await.unwrap_err();
    assert_eq!(late.code(), Code::InvalidCallback);

    scene.world.clock.advance(TOKEN_LIFE * 24 * 29);
    sleep(Duration::from_secs(5)).await;
    assert!(scene.issuer.grants()[0].alive);
    scene.world.clock.advance(TOKEN_LIFE * 24);
    wait_until_purged(&scene).await;
    assert_eq!(scene.world.unsealed().await, "");
}
