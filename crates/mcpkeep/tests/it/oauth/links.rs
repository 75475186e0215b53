//! A link that is shown works, once, in any process.

use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep::{Code, LoginOptions};
use mcpkeep_testkit::{Reply, Request};
use tokio::time::sleep;

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn live_links_survive_a_kill_and_every_view_shows_the_same_one() {
    let scene = Scene::new().await;
    let (first, link) = scene.pending().await;
    first.kill();

    let second = scene.world.open().await;
    assert_eq!(link_of(&second.status(NAME).await.unwrap()), link);
    assert_eq!(link_of(&scene.add(&second).await), link);
    assert_eq!(link_of(&second.reconnect(NAME).await.unwrap()), link);
    assert_eq!(login(&second).await, link);
    let from_call = link_from_call(&second, Code::SignInRequired).await;
    assert_eq!(from_call, link.url());
    assert_eq!(scene.world.rows("server").await.len(), 1);
    scene.sign_in(&second, link.url()).await;
}

#[tokio::test(start_paused = true)]
async fn live_links_and_the_registration_are_shared_by_processes_that_ask_together() {
    let scene = Scene::new().await;
    let processes = join_all((0..8).map(|_| scene.world.open())).await;
    let statuses = join_all(processes.iter().map(|process| scene.add(process))).await;

    let link = link_of(&statuses[0]);
    assert!(statuses.iter().all(|status| link_of(status) == link));
    assert_eq!(scene.issuer.counters().registrations, 1);
    scene.sign_in(&processes[0], link.url()).await;
    for process in &processes {
        process.wait_for_state(NAME, "ready").await;
    }
}

#[tokio::test(start_paused = true)]
async fn live_links_are_not_shown_once_expired_and_expiry_alone_starts_nothing() {
    let scene = Scene::new().await;
    let (process, old) = scene.pending().await;
    let late = scene.approve(old.url()).await;
    scene.issuer.clear_requests();
    sleep(LINK_LIFE * 2).await;

    let status = process.status(NAME).await.unwrap();
    assert_state(&status, "needs_auth", Code::SignInExpired);
    assert_eq!(status.state.link(), None);
    let refused = process.tenant.complete_sign_in(&late).await.unwrap_err();
    assert_eq!(refused.code(), Code::SignInExpired);
    assert_eq!(scene.issuer.requests().len(), 0);
    assert!(!scene.world.unsealed().await.contains("verifier"));

    let new = link_of(&scene.add(&process).await);
    assert_ne!(new.url(), old.url());
    scene.sign_in(&process, new.url()).await;
}

#[tokio::test(start_paused = true)]
async fn live_links_about_to_expire_are_replaced_for_someone_who_asks() {
    let scene = Scene::new().await;
    let (process, old) = scene.pending().await;
    sleep(LINK_LIFE - Duration::from_secs(5)).await;

    let new = link_from_call(&process, Code::SignInRequired).await;
    assert_ne!(new, old.url());
    sleep(Duration::from_secs(60)).await;
    scene.sign_in(&process, &new).await;
}

#[tokio::test(start_paused = true)]
async fn live_links_that_overlap_each_keep_their_own_verifier() {
    let scene = Scene::new().await;
    let (process, older) = scene.pending().await;
    let newer = process
        .login_with(NAME, LoginOptions::forced())
        .await
        .unwrap()
        .link
        .unwrap();
    let challenge = |url| parameter(url, "code_challenge");
    assert_ne!(challenge(older.url()), challenge(newer.url()));

    scene.sign_in(&process, older.url()).await;
    scene.sign_in(&process, newer.url()).await;
    echo(&process).await.unwrap();
    let counters = scene.issuer.counters();
    assert_eq!((counters.exchanges, counters.revocations), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn live_links_work_once_when_two_processes_get_the_same_callback() {
    let scene = Scene::new().await;
    let (first, link) = scene.pending().await;
    let second = scene.world.open().await;
    let callback = scene.approve(link.url()).await;

    let outcomes = [&first, &second].map(|process| process.tenant.complete_sign_in(&callback));
    let outcomes = join_all(outcomes).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    let replay = first.tenant.complete_sign_in(&callback).await.unwrap_err();
    assert_eq!(replay.code(), Code::InvalidCallback);
    assert_eq!(scene.issuer.requests_where(Request::is_exchange).len(), 1);
    echo(&second).await.unwrap();

    let stored = scene.world.unsealed().await;
    assert!(!stored.contains(&parameter(&callback, "code").unwrap()));
    assert!(!stored.contains("verifier"));
}

#[tokio::test(start_paused = true)]
async fn live_links_are_shown_only_by_processes_with_their_redirect_uri() {
    let scene = Scene::new().await;
    let (first, link) = scene.pending().await;
    let elsewhere = "https://other.test/return";
    let second = scene.world.open_with(|b| b.redirect_uri(elsewhere)).await;

    assert_eq!(second.status(NAME).await.unwrap().state.link(), None);
    let own = login(&second).await;
    assert_eq!(parameter(own.url(), "redirect_uri").unwrap(), elsewhere);
    assert_eq!(scene.issuer.counters().registrations, 2);
    assert_eq!(login(&first).await, link);
    scene.sign_in(&first, own.url()).await;
}

#[tokio::test(start_paused = true)]
async fn a_login_may_name_a_redirect_uri_and_no_status_shows_that_link() {
    let mut scene = Scene::new().await;
    let (process, own) = scene.pending().await;
    let elsewhere = "https://platform.test/return";
    let mut options = LoginOptions::default();
    options.redirect_uri = Some(elsewhere.to_owned());
    let ask = async |options: &LoginOptions| process.login_with(NAME, options.clone()).await;

    let link = ask(&options).await.unwrap().link.unwrap();
    assert_eq!(parameter(link.url(), "redirect_uri").unwrap(), elsewhere);
    assert_eq!(link_of(&process.status(NAME).await.unwrap()), own);
    assert_eq!(ask(&options).await.unwrap().link.unwrap(), link);
    let (waited, ()) = tokio::join!(
        process.wait_for_sign_in(NAME, &link),
        scene.sign_in(&process, link.url())
    );
    assert!(waited.unwrap().status.state.is_ready());
    assert_eq!(ask(&options).await.unwrap().link, None);
    options.force = true;
    assert_ne!(ask(&options).await.unwrap().link.unwrap(), link);

    scene.configure(serde_json::json!({"redirect_uri": "https://fixed.test/return"}));
    scene.add(&process).await;
    assert_eq!(ask(&options).await.unwrap_err().code(), Code::InvalidInput);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_learns_of_a_sign_in_that_another_process_finishes() {
    let scene = Scene::new().await;
    let (waiter, link) = scene.pending().await;
    let other = scene.world.open().await;
    let (waited, ()) = tokio::join!(
        waiter.wait_for_sign_in(NAME, &link),
        scene.sign_in(&other, link.url())
    );
    assert!(waited.unwrap().status.state.is_ready());
}

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_when_new_links_crowd_a_stored_code() {
    let scene = Scene::new().await;
    let (process, link) = scene.pending().await;
    let outage = scene.issuer.intercept(Request::is_exchange);
    let outage = outage.reply(Reply::status(503));
    scene.complete(&process, link.url()).await.unwrap_err();

    for _ in 0..20 {
        process
            .login_with(NAME, LoginOptions::forced())
            .await
            .unwrap();
    }
    outage.release();

    sleep(Duration::from_secs(30)).await;
    echo(&process).await.unwrap();
}
