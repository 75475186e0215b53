//! The issuer or the store is down when a token is due.

use std::time::Duration;

use mcpkeep::{Class, Code, LoginOptions};
use mcpkeep_testkit::{Reply, Request};
use serde_json::json;
use tokio::time::sleep;

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_whatever_the_token_endpoint_does_across_an_expiry() {
    for reply in [
        None,
        Some(Reply::status(500)),
        Some(Reply::status(429)),
        Some(Reply::oauth_error(503, "invalid_grant")),
        Some(Reply::oauth_error(400, "temporarily_unavailable")),
        Some(Reply::html(403, "<p>Checking your browser")),
        Some(Reply::json(200, json!({}))),
        Some(Reply::json(200, json!({})).then_stall()),
        Some(Reply::json(200, json!({})).then_endless(" ")),
    ] {
        let scene = Scene::new().await;
        let process = scene.signed_in().await;
        match reply.clone() {
            Some(reply) => drop(scene.issuer.intercept(Request::is_token).reply(reply)),
            None => scene.issuer.stop().await,
        }
        scene.expire_token();
        let error = echo(&process).await.unwrap_err();
        assert_eq!(
            (error.class(), error.auth_url()),
            (Class::Transient, None),
            "{reply:?}: {error:?}"
        );
        assert!(process.wait_for_state(NAME, "retrying").await.signed_in);

        scene.issuer.heal();
        scene.issuer.start().await;
        process.wait_for_state(NAME, "ready").await;
        echo(&process).await.unwrap();
        let counters = scene.issuer.counters();
        assert_eq!(
            (
                counters.approvals,
                counters.registrations,
                counters.refreshes
            ),
            (1, 1, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_and_fail_no_call_while_the_old_token_works() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    let outage = scene
        .issuer
        .intercept(Request::is_token)
        .reply(Reply::status(503));
    scene
        .world
        .clock
        .advance(TOKEN_LIFE - Duration::from_secs(200));
    for _ in 0..100 {
        echo(&process).await.unwrap();
        sleep(Duration::from_secs(1)).await;
    }
    assert!((1..=10).contains(&outage.hits()), "{} tries", outage.hits());
}

#[tokio::test(start_paused = true)]
async fn a_token_endpoint_that_asks_for_a_rest_gets_it_however_many_call() {
    let scene = Scene::new().await;
    let (first, second) = (scene.signed_in().await, scene.world.open().await);
    let busy = Reply::status(429).header("retry-after", "120");
    scene.issuer.intercept(Request::is_token).once().reply(busy);
    scene.expire_token();
    for _ in 0..10 {
        echo(&first).await.unwrap_err();
        echo(&second).await.unwrap_err();
        sleep(Duration::from_secs(10)).await;
    }
    assert_eq!(scene.issuer.requests_where(Request::is_refresh).len(), 1);
    first.wait_for_state(NAME, "ready").await;
}

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_since_no_refresh_is_sent_while_the_store_cannot_be_written() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    let outage = process.store.intercept(|call| call.is_commit()).fail();
    scene.expire_token();
    assert_eq!(
        echo(&process).await.unwrap_err().code(),
        Code::StoreUnavailable
    );
    assert_eq!(scene.issuer.requests_where(Request::is_refresh).len(), 0);
    outage.release();
    echo(&process).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_when_the_store_fails_for_everyone_during_a_rotation() {
    let scene = Scene::new().await;
    let (holder, other) = (scene.signed_in().await, scene.world.open().await);
    let rotated = scene.issuer.intercept(Request::is_refresh).hold_reply();
    scene.expire_token();
    let (outcome, ()) = tokio::join!(echo(&holder), async {
        rotated.wait_for_hits(1).await;
        holder.store.intercept(|_| true).fail();
        rotated.release();
    });
    assert_eq!(outcome.unwrap_err().code(), Code::StoreUnavailable);

    // The lease is long gone, and the other process is the first to find the store back.
    sleep(Duration::from_secs(60)).await;
    holder.store.heal();
    echo(&other).await.unwrap();
    echo(&holder).await.unwrap();
    assert_eq!(scene.issuer.requests_where(Request::is_refresh).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_when_any_write_of_a_sign_in_or_refresh_is_not_acknowledged() {
    for nth in 0.. {
        let scene = Scene::new().await;
        let (process, link) = scene.pending().await;
        let lost = process
            .store
            .intercept(|call| call.is_commit())
            .skip(nth)
            .once()
            .fail_after();
        let _ = scene.complete(&process, link.url()).await;
        process.wait_for_state(NAME, "ready").await;
        scene.expire_token();
        let _ = echo(&process).await;
        sleep(Duration::from_secs(5)).await;

        echo(&process).await.unwrap();
        let counters = scene.issuer.counters();
        assert_eq!(
            (counters.exchanges, counters.refreshes, counters.reuses),
            (1, 1, 0)
        );
        if lost.hits() == 0 {
            assert!(nth >= 5, "only {nth} writes");
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_when_a_refusal_to_refresh_looks_like_an_outage() {
    for reply in [
        Reply::text(401, "Unauthorized"),
        Reply::oauth_error(400, "Token is gone"),
    ] {
        let scene = Scene::new().await;
        let process = scene.signed_in().await;
        scene.issuer.intercept(Request::is_token).reply(reply);
        scene.expire_token();

        let way_out = "<SignInAgain docs>";
        assert_says(&echo(&process).await.unwrap_err(), way_out);
        let status = process.wait_for_state(NAME, "retrying").await;
        assert_says(status.state.error().unwrap(), way_out);

        let link = process
            .login_with(NAME, LoginOptions::forced())
            .await
            .unwrap()
            .link
            .unwrap();
        scene.issuer.heal();
        scene.sign_in(&process, link.url()).await;
        echo(&process).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn convergence_a_clock_that_is_set_back_does_not_prolong_an_outage() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    let tokens = scene.issuer.intercept(Request::is_token);
    tokens.reply(Reply::status(503));
    scene.expire_token();
    scene.expire_token();
    echo(&process).await.unwrap_err();

    scene.world.clock.rewind(TOKEN_LIFE / 2);
    scene.issuer.heal();

    echo(&process).await.unwrap();
}
