//! However a sign-in ended, asking again gives a link that works.

use mcpkeep::{Code, Link, LoginOptions};
use mcpkeep_testkit::{Reply, Request, TestServer};

use super::scene::*;
use crate::world::Process;

/// After `end`, each way of asking gives a new link, and that link works.
async fn every_way_of_asking_works(why: Code, end: impl AsyncFn(&Scene, &Process, &Link)) {
    for way in ["add", "enable", "login", "reconnect", "call"] {
        let scene = Scene::new().await;
        let (process, old) = scene.pending().await;
        let (waited, ()) = tokio::join!(
            process.wait_for_sign_in(NAME, &old),
            end(&scene, &process, &old)
        );
        assert_eq!(waited.unwrap_err().code(), why);
        let ended =
            |status: &mcpkeep::Status| status.state.error().is_some_and(|e| e.code() == why);
        assert_eq!(process.wait_for(NAME, ended).await.state.link(), None);

        let url = |link: Link| link.url().to_owned();
        let new = match way {
            "add" => url(link_of(&scene.add(&process).await)),
            "enable" => url(link_of(&process.enable(NAME).await.unwrap())),
            "login" => url(login(&process).await),
            "reconnect" => url(link_of(&process.reconnect(NAME).await.unwrap())),
            _ => link_from_call(&process, Code::SignInRequired).await,
        };
        assert_ne!(new, old.url(), "{way}");
        scene.sign_in(&process, &new).await;
        let registrations = 1 + usize::from(why == Code::SignInExpired);
        assert_eq!(scene.issuer.counters().registrations, registrations);
    }
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_after_a_decline() {
    every_way_of_asking_works(Code::SignInDeclined, async |scene, process, link| {
        let callback = scene.world.browser().decline(link.url()).await;
        let error = process.tenant.complete_sign_in(&callback).await;
        assert_eq!(error.unwrap_err().code(), Code::SignInDeclined);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_after_a_cancel() {
    every_way_of_asking_works(Code::SignInCancelled, async |scene, process, link| {
        process.cancel_sign_in(NAME, link).await.unwrap();
        let error = scene.complete(process, link.url()).await.unwrap_err();
        assert_eq!(error.code(), Code::SignInCancelled);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_after_a_link_expires() {
    every_way_of_asking_works(Code::SignInExpired, async |scene, _, _| {
        scene.world.clock.advance(LINK_LIFE);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_after_a_refused_exchange() {
    every_way_of_asking_works(Code::SignInFailed, async |scene, process, link| {
        let exchange = scene.issuer.intercept(Request::is_exchange).once();
        exchange.reply(Reply::oauth_error(400, "invalid_grant"));
        scene.complete(process, link.url()).await.unwrap_err();
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_after_a_logout() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    let status = process.logout(NAME).await.unwrap();
    assert_state(&status, "needs_auth", Code::SignedOut);
    assert_eq!((status.tool_count, status.state.link()), (0, None));

    scene.sign_in(&process, login(&process).await.url()).await;
    assert_eq!(scene.issuer.counters().registrations, 1);
}

#[tokio::test(start_paused = true)]
async fn login_leaves_a_working_grant_alone_and_a_forced_one_keeps_it_until_it_succeeds() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    assert_eq!(process.login(NAME).await.unwrap().link, None);

    process
        .login_with(NAME, LoginOptions::forced())
        .await
        .unwrap()
        .link
        .unwrap();
    scene.expire_token();
    echo(&process).await.unwrap();
    let forced = process
        .login_with(NAME, LoginOptions::forced())
        .await
        .unwrap();
    assert!(forced.status.state.is_ready());
    scene.sign_in(&process, forced.link.unwrap().url()).await;

    echo(&process).await.unwrap();
    let call = scene.server.requests_where(Request::is_call).pop().unwrap();
    assert_eq!(
        call.bearer().unwrap(),
        scene.issuer.grants()[1].access_token
    );
}

#[tokio::test(start_paused = true)]
async fn login_says_so_when_a_server_has_no_sign_in() {
    let scene = Scene::new().await;
    let open = scene.world.server("open", TestServer::builder()).await;
    let process = scene.world.open().await;
    process.add(NAME, crate::world::spec(&open)).await.unwrap();

    let error = process.login(NAME).await.unwrap_err();
    assert_eq!(error.code(), Code::SignInUnsupported, "{error:?}");
    echo(&process).await.unwrap();
}
