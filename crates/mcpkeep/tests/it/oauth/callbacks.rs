//! What a callback may change, and what its page says.

use std::time::Duration;

use mcpkeep::{CallbackPage, Code, LoginOptions, Result, SignedIn};
use mcpkeep_testkit::{Reply, Request};
use tokio::time::{sleep, timeout};

use super::scene::*;

#[track_caller]
fn assert_page(result: &Result<SignedIn>, status: u16, outcome: &str) {
    let page = CallbackPage::new(result);
    let marked = page.html.contains(&format!(r#"data-outcome="{outcome}""#));
    assert!(page.status == status && marked, "{page:?}");
}

#[tokio::test(start_paused = true)]
async fn live_links_are_not_disturbed_by_bad_callbacks() {
    let scene = Scene::new().await;
    let (process, link) = scene.pending().await;
    let good = scene.approve(link.url()).await;
    let stranger = with_parameter(&good, "iss", Some("https://other.test"));
    let before = scene.world.store.head().await.unwrap();

    for bad in [
        String::new(),
        "not a URL".to_owned(),
        "x".repeat(100_000),
        with_parameter(&good, "state", None),
        with_parameter(&good, "state", Some("unknown")),
        with_parameter(&good, "code", None),
        with_parameter(&good, "iss", None),
        with_parameter(&stranger, "error", Some("access_denied")),
        format!("{good}&state=twice"),
        stranger,
    ] {
        let result = process.tenant.complete_sign_in(&bad).await;
        assert_page(&result, 400, "failed");
        assert_eq!(result.unwrap_err().code(), Code::InvalidCallback, "{bad}");
    }

    assert_eq!(scene.world.store.head().await.unwrap(), before);
    assert_eq!(scene.issuer.requests_where(Request::is_token).len(), 0);
    let pasted = format!(" '{good}'\n");
    assert_page(
        &process.tenant.complete_sign_in(&pasted).await,
        200,
        "connected",
    );
}

#[tokio::test(start_paused = true)]
async fn a_callback_is_taken_only_from_the_tenant_that_began_it() {
    let scene = Scene::new().await;
    let (process, link) = scene.pending().await;
    let callback = scene.approve(link.url()).await;

    let other = process.manager.tenant("bob").unwrap();
    let refused = other.complete_sign_in(&callback).await.unwrap_err();
    assert_eq!(refused.code(), Code::InvalidCallback);
    assert_eq!(scene.issuer.counters().exchanges, 0);

    let done = process.tenant.complete_sign_in(&callback).await.unwrap();
    assert_eq!((&*done.tenant, &*done.agent), ("default", "default"));
}

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_between_the_code_and_its_exchange() {
    let scene = Scene::new().await;
    let (first, link) = scene.pending().await;
    let outage = scene
        .issuer
        .intercept(Request::is_token)
        .reply(Reply::status(503));
    let callback = scene.approve(link.url()).await;

    assert_page(
        &first.tenant.complete_sign_in(&callback).await,
        503,
        "pending",
    );
    assert_state(
        &first.status(NAME).await.unwrap(),
        "retrying",
        Code::IssuerUnavailable,
    );
    first.kill();

    outage.release();
    let second = scene.world.open().await;
    second.wait_for(NAME, |status| status.signed_in).await;
    echo(&second).await.unwrap();
    assert_eq!(scene.issuer.counters().approvals, 1);
    // The person was told to reload, and must not now read that the sign-in failed.
    assert_page(
        &second.tenant.complete_sign_in(&callback).await,
        409,
        "used",
    );
}

#[tokio::test(start_paused = true)]
async fn reloading_the_page_finishes_a_delayed_sign_in() {
    let scene = Scene::new().await;
    let (process, link) = scene.pending().await;
    scene
        .issuer
        .intercept(Request::is_token)
        .once()
        .reply(Reply::status(503));
    let callback = scene.approve(link.url()).await;
    assert_page(
        &process.tenant.complete_sign_in(&callback).await,
        503,
        "pending",
    );
    assert_page(
        &process.tenant.complete_sign_in(&callback).await,
        200,
        "connected",
    );
}

#[tokio::test(start_paused = true)]
async fn a_delayed_exchange_waits_as_long_as_the_issuer_asks_in_every_process() {
    let scene = Scene::new().await;
    let (process, link) = scene.pending().await;
    let _others = [scene.world.open().await, scene.world.open().await];
    let slow = scene.issuer.intercept(Request::is_token).once().hold();
    let completing = scene.complete(&process, link.url());
    let busy = Reply::status(429).header("retry-after", "40");
    scene.issuer.intercept(Request::is_token).once().reply(busy);

    // The first request times out, by when the others are queueing to try.
    completing.await.unwrap_err();
    scene.issuer.wait_for_count(2, Request::is_token).await;
    sleep(Duration::from_secs(30)).await;
    assert_eq!(scene.issuer.requests_where(Request::is_token).len(), 2);
    process.wait_for_state(NAME, "ready").await;
    assert_eq!(slow.hits(), 1);
}

#[tokio::test(start_paused = true)]
async fn live_links_survive_a_crash_on_either_side_of_the_exchange() {
    for after_saving in [false, true] {
        let scene = Scene::new().await;
        let (first, link) = scene.pending().await;
        let kind = if after_saving { "grant" } else { "account" };
        let crash = first
            .store
            .intercept(move |call| call.writes(kind))
            .hold_after();
        tokio::select! {
            _ = scene.complete(&first, link.url()) => panic!("it was held"),
            () = crash.wait_for_hits(1) => {}
        }
        first.kill();
        assert_eq!(scene.issuer.counters().exchanges, usize::from(after_saving));

        let second = scene.world.open().await;
        second.wait_for(NAME, |status| status.signed_in).await;
        echo(&second).await.unwrap();
        assert_eq!(scene.issuer.requests_where(Request::is_exchange).len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_browser_that_leaves_does_not_cut_the_exchange_short() {
    let scene = Scene::new().await;
    let (process, link) = scene.pending().await;
    let held = scene.issuer.intercept(Request::is_exchange).hold_reply();
    let visit = timeout(Duration::from_secs(2), scene.complete(&process, link.url()));
    assert!(visit.await.is_err());
    held.release();
    process.wait_for_state(NAME, "ready").await;
    assert_eq!(scene.issuer.requests_where(Request::is_exchange).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_that_a_spent_code_bought_while_the_store_is_down() {
    let scene = Scene::new().await;
    let (process, link) = scene.pending().await;
    let outage = process.store.intercept(|call| call.writes("grant")).fail();
    let (_, ()) = tokio::join!(scene.complete(&process, link.url()), async {
        sleep(Duration::from_secs(120)).await;
        outage.release();
    });
    process.wait_for_state(NAME, "ready").await;
    assert_eq!(scene.issuer.requests_where(Request::is_exchange).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_page_tells_each_ending_apart() {
    let scene = Scene::new().await;
    let (process, link) = scene.pending().await;
    let declined = scene.world.browser().decline(link.url()).await;
    assert_page(
        &process.tenant.complete_sign_in(&declined).await,
        200,
        "declined",
    );

    let link = login(&process).await;
    scene.world.clock.advance(LINK_LIFE);
    assert_page(&scene.complete(&process, link.url()).await, 410, "expired");

    let forbidden = scene
        .server
        .intercept(|r| r.bearer().is_some())
        .reply(Reply::status(403));
    let link = login(&process).await;
    assert_page(&scene.complete(&process, link.url()).await, 200, "failed");

    forbidden.release();
    let link = process
        .login_with(NAME, LoginOptions::forced())
        .await
        .unwrap()
        .link
        .unwrap();
    scene.server.stop().await;
    assert_page(
        &scene.complete(&process, link.url()).await,
        200,
        "signed-in",
    );
}

#[tokio::test(start_paused = true)]
async fn the_page_escapes_what_a_provider_says() {
    let scene = Scene::new().await;
    let (process, link) = scene.pending().await;
    let callback = scene.approve(link.url()).await;
    let callback = format!("{callback}&error=server_error&error_description=%3Cb%3Ebusy");
    let page = CallbackPage::new(&process.tenant.complete_sign_in(&callback).await);
    assert!(page.html.contains("&lt;b&gt;busy"), "{page:?}");
}

#[tokio::test(start_paused = true)]
async fn live_links_work_even_if_the_old_grant_ends_during_the_exchange() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    let link = process
        .login_with(NAME, LoginOptions::forced())
        .await
        .unwrap()
        .link
        .unwrap();
    scene.issuer.revoke_grants();
    let (_, ()) = tokio::join!(echo(&process), scene.sign_in(&process, link.url()));
    echo(&process).await.unwrap();
}
