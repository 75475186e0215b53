//! Links to the program's own route, which are of no use to a stranger.

use mcpkeep::{Code, EventKind, Link, LoginOptions, NoticeKind, Result, SignedIn};
use mcpkeep_testkit::{Request, TestServer};
use tokio::time::sleep;

use super::scene::*;
use crate::world::{Process, REDIRECT_URI};

const CONNECT: &str = "https://app.test/connect/";
const BROWSER: &str = "her browser's cookie";

async fn replica(scene: &Scene) -> Process {
    scene.world.open_with(|b| b.connect_url(CONNECT)).await
}

async fn invited(scene: &Scene) -> (Process, Link) {
    let process = replica(scene).await;
    let link = link_of(&scene.add(&process).await);
    (process, link)
}

/// The provider's URL.
async fn open(process: &Process, link: &str) -> Result<String> {
    let id = link.strip_prefix(CONNECT).expect("our own link");
    let attempt = process.tenant.start_sign_in(id, BROWSER).await?;
    Ok(attempt.url().to_owned())
}

async fn come_back(process: &Process, callback: &str) -> Result<SignedIn> {
    let manager = &process.manager;
    manager.complete_sign_in_from(Some(BROWSER), callback).await
}

async fn accept(scene: &Scene, process: &Process, link: &str) {
    let callback = scene.approve(&open(process, link).await.unwrap()).await;
    let status = come_back(process, &callback).await.unwrap().status.unwrap();
    assert!(status.state.is_ready(), "{status:?}");
}

async fn notices(process: &Process) -> Vec<NoticeKind> {
    let notices = process.notices(0).await.unwrap();
    notices.iter().map(|notice| notice.kind).collect()
}

#[tokio::test(start_paused = true)]
async fn every_view_shows_the_invitation_and_never_the_providers_url() {
    let scene = Scene::new().await;
    let (process, link) = invited(&scene).await;
    assert_eq!(link.expires_at(), None);
    open(&process, link.url()).await.unwrap();

    let other = replica(&scene).await;
    assert_eq!(link_of(&other.status(NAME).await.unwrap()), link);
    assert_eq!(link_of(&other.reconnect(NAME).await.unwrap()), link);
    assert_eq!(login(&other).await, link);
    assert_eq!(
        link_from_call(&other, Code::SignInRequired).await,
        link.url()
    );
    let notices = format!("{:?}", other.notices(0).await.unwrap());
    assert!(notices.contains(link.url()), "{notices}");
    let forced = other
        .login_with(NAME, LoginOptions::forced())
        .await
        .unwrap()
        .link
        .unwrap();
    assert!(forced != link && forced.url().starts_with(CONNECT));
    // Nor does a process with no such route give the attempt away.
    let plain = scene.world.open().await;
    assert_eq!(plain.status(NAME).await.unwrap().state.link(), None);
    let own = login(&plain).await;
    assert_eq!(link_of(&other.status(NAME).await.unwrap()), forced);
    assert!(own.url().starts_with(&scene.issuer.url()));
}

#[tokio::test(start_paused = true)]
async fn an_invitation_outlasts_its_attempts_and_each_step_may_be_in_another_process() {
    let scene = Scene::new().await;
    let (first, link) = invited(&scene).await;
    let abandoned = open(&first, link.url()).await.unwrap();
    let late = scene.approve(&abandoned).await;
    sleep(LINK_LIFE * 3).await;
    let status = first.status(NAME).await.unwrap();
    assert_state(&status, "needs_auth", Code::SignInRequired);
    assert_eq!(link_of(&status), link);
    assert_eq!(
        come_back(&first, &late).await.unwrap_err().code(),
        Code::SignInExpired
    );
    assert!(!scene.world.unsealed().await.contains("verifier"));
    first.kill();
    // Short of the week for which events are kept.
    scene.world.clock.advance(TOKEN_LIFE * 24 * 6);

    let (second, third, waiter) = (
        replica(&scene).await,
        replica(&scene).await,
        replica(&scene).await,
    );
    let signing_in = async {
        for _ in 0..20 {
            open(&second, link.url()).await.unwrap();
        }
        let callback = scene
            .approve(&open(&second, link.url()).await.unwrap())
            .await;
        come_back(&third, &callback).await.unwrap();
    };
    let (waited, ()) = tokio::join!(waiter.wait_for_sign_in(NAME, &link), signing_in);
    assert!(waited.unwrap().status.state.is_ready());
    assert_says(
        &open(&second, link.url()).await.unwrap_err(),
        "already been used",
    );
    assert!(!notices(&waiter).await.contains(&NoticeKind::SignInFailed));
    let events = waiter.tenant.events(0).await.unwrap();
    let count = |kind| events.iter().filter(|event| event.kind == kind).count();
    assert_eq!(
        (
            count(EventKind::SignInStarted),
            count(EventKind::SignInFinished)
        ),
        (1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn another_tenant_cannot_open_an_invitation() {
    let scene = Scene::new().await;
    let (process, link) = invited(&scene).await;
    let stranger = process.manager.tenant("stranger").unwrap();
    let id = link.url().strip_prefix(CONNECT).unwrap();

    let refused = stranger.start_sign_in(id, BROWSER).await.unwrap_err();
    assert_eq!(refused.code(), Code::NotAllowed);
    assert_eq!(
        stranger
            .start_sign_in("unknown", BROWSER)
            .await
            .unwrap_err(),
        refused
    );
    assert!(!scene.world.unsealed().await.contains("verifier"));
}

#[tokio::test(start_paused = true)]
async fn a_code_that_a_strangers_browser_was_given_is_of_use_to_nobody() {
    let scene = Scene::new().await;
    let (process, link) = invited(&scene).await;
    for stranger in [None, Some("his browser's cookie")] {
        let callback = scene
            .approve(&open(&process, link.url()).await.unwrap())
            .await;
        let pasted = process.tenant.complete_sign_in(&callback).await;
        assert_says(&pasted.unwrap_err(), "another browser");
        let brought = process
            .manager
            .complete_sign_in_from(stranger, &callback)
            .await;
        assert_says(&brought.unwrap_err(), "another browser");
        assert_says(
            &come_back(&process, &callback).await.unwrap_err(),
            "another browser",
        );
    }
    assert_eq!(scene.issuer.requests_where(Request::is_exchange).len(), 0);
    assert_state(
        &process.status(NAME).await.unwrap(),
        "needs_auth",
        Code::SignInRequired,
    );
    accept(&scene, &process, link.url()).await;
}

#[tokio::test(start_paused = true)]
async fn no_browser_finishes_a_sign_in_that_was_not_bound_to_it() {
    let scene = Scene::new().await;
    let (process, _) = invited(&scene).await;
    let mut options = LoginOptions::default();
    options.redirect_uri = Some(REDIRECT_URI.to_owned());
    for browser in [None, Some(BROWSER)] {
        let direct = process.login_with(NAME, options.clone()).await.unwrap();
        let callback = scene.approve(direct.link.unwrap().url()).await;
        let brought = process
            .manager
            .complete_sign_in_from(browser, &callback)
            .await;
        assert_says(&brought.unwrap_err(), "another browser");
    }
    assert_eq!(scene.issuer.counters().exchanges, 0);
}

#[tokio::test(start_paused = true)]
async fn a_decline_is_told_and_the_invitation_still_works() {
    let scene = Scene::new().await;
    let (process, link) = invited(&scene).await;
    let provider = open(&process, link.url()).await.unwrap();
    let callback = scene.world.browser().decline(&provider).await;
    assert_eq!(
        come_back(&process, &callback).await.unwrap_err().code(),
        Code::SignInDeclined
    );

    let waited = process.wait_for_sign_in(NAME, &link).await;
    assert_eq!(waited.unwrap_err().code(), Code::SignInDeclined);
    assert_state(
        &process.status(NAME).await.unwrap(),
        "needs_auth",
        Code::SignInDeclined,
    );
    assert!(notices(&process).await.contains(&NoticeKind::SignInFailed));

    assert_eq!(login(&process).await, link);
    let accepting = async {
        sleep(LINK_LIFE).await;
        accept(&scene, &process, link.url()).await;
    };
    let (waited, ()) = tokio::join!(process.wait_for_sign_in(NAME, &link), accepting);
    assert!(waited.unwrap().status.state.is_ready());
}

#[tokio::test(start_paused = true)]
async fn a_cancel_a_logout_and_a_removal_end_the_invitation_and_its_attempts() {
    for ending in ["cancel", "logout", "remove"] {
        let scene = Scene::new().await;
        let (process, link) = invited(&scene).await;
        let callback = scene
            .approve(&open(&process, link.url()).await.unwrap())
            .await;
        match ending {
            "cancel" => drop(process.cancel_sign_in(NAME, &link).await.unwrap()),
            "logout" => drop(process.logout(NAME).await.unwrap()),
            _ => drop(process.remove(NAME).await.unwrap()),
        }
        open(&process, link.url()).await.unwrap_err();
        come_back(&process, &callback).await.unwrap_err();
        assert_eq!(scene.issuer.counters().exchanges, 0, "{ending}");

        let next = link_of(&scene.add(&process).await);
        assert_ne!(next, link);
        accept(&scene, &process, next.url()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_invitation_serves_while_any_agent_has_the_server_enabled() {
    let scene = Scene::new().await;
    let (process, link) = invited(&scene).await;
    let other = process.tenant.agent("other").unwrap();
    assert_eq!(
        link_of(&other.add(NAME, scene.spec.clone()).await.unwrap()),
        link
    );
    process.remove(NAME).await.unwrap();
    other.disable(NAME).await.unwrap();
    assert_eq!(
        open(&process, link.url()).await.unwrap_err().code(),
        Code::Disabled
    );

    other.enable(NAME).await.unwrap();
    accept(&scene, &process, link.url()).await;
    echo(&other).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_call_that_needs_more_scope_gets_an_invitation() {
    let scene = Scene::with_server(TestServer::builder().tool_scope("echo", "write")).await;
    let (process, link) = invited(&scene).await;
    accept(&scene, &process, link.url()).await;

    let more = link_from_call(&process, Code::InsufficientScope).await;
    assert_eq!(
        link_from_call(&process, Code::InsufficientScope).await,
        more
    );
    accept(&scene, &process, &more).await;
    echo(&process).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_client_is_registered_when_a_person_starts_and_again_if_it_was_forgotten() {
    let scene = Scene::new().await;
    let (process, link) = invited(&scene).await;
    assert_eq!(scene.issuer.counters().registrations, 0);

    open(&process, link.url()).await.unwrap();
    scene.issuer.forget_clients();
    accept(&scene, &process, link.url()).await;

    assert_eq!(scene.issuer.counters().registrations, 2);
}

#[tokio::test(start_paused = true)]
async fn a_refused_registration_takes_the_place_of_the_invitation() {
    let scene = Scene::new().await;
    let refusal = mcpkeep_testkit::Reply::status(403);
    scene
        .issuer
        .intercept(Request::is_registration)
        .reply(refusal);
    let (process, link) = invited(&scene).await;

    let error = open(&process, link.url()).await.unwrap_err();

    assert_eq!(error.code(), Code::RegistrationRefused);
    let elsewhere = replica(&scene).await.status(NAME).await.unwrap();
    for status in [elsewhere, process.reconnect(NAME).await.unwrap()] {
        assert_state(&status, "needs_auth", Code::RegistrationRefused);
        assert_eq!(status.state.link(), None);
    }
    scene.issuer.heal();
    accept(&scene, &process, login(&process).await.url()).await;
}
