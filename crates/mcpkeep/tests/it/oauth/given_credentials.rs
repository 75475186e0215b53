//! A token or a client that a person gives loses nothing, and is not lost.

use mcpkeep::{Code, ServerSpec};
use mcpkeep_testkit::{Client, Reply, TestIssuer, TestServer};
use serde_json::json;

use super::scene::*;
use crate::world::{Process, TIMEOUT};

#[tokio::test(start_paused = true)]
async fn a_rejected_token_leaves_a_sign_in_that_works_in_place() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    let not_connected = scene.world.open().await;

    for process in [&process, &not_connected] {
        let error = process.set_token(NAME, "mistyped").await.unwrap_err();
        assert_eq!(error.code(), Code::TokenRejected);
        assert_says(&error, "the earlier sign-in stays");
        echo(process).await.unwrap();
    }

    scene.expire_token();
    echo(&process).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_token_that_is_not_shown_to_work_leaves_the_sign_in_and_the_error_says_why() {
    let cases = [
        (400, Code::TokenRejected, "rejected the token"),
        (503, Code::ServerError, "could not be tried"),
    ];
    for (status, code, words) in cases {
        let scene = Scene::new().await;
        let process = scene.signed_in().await;
        let mistyped = scene
            .server
            .intercept(|request| request.bearer() == Some("mistyped"));
        let _answer = mistyped.reply(Reply::text(status, "no"));

        let error = process.set_token(NAME, "mistyped").await.unwrap_err();

        assert_eq!(error.code(), code, "{error}");
        assert_says(&error, words);
        echo(&*scene.world.open().await).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_lists_to_anyone_cannot_vouch_for_a_token_until_the_person_signs_out() {
    let server = TestServer::builder()
        .challenge_only_calls()
        .bearer_token("right");
    let scene = Scene::with_server(server).await;
    let process = scene.world.open().await;
    scene.add(&process).await;
    scene.sign_in(&process, login(&process).await.url()).await;

    let error = process.set_token(NAME, "mistyped").await.unwrap_err();

    assert_eq!(error.code(), Code::TokenUnverified);
    assert_says(&error, "first <SignOut docs>");
    echo(&process).await.unwrap();
    process.logout(NAME).await.unwrap();
    process.set_token(NAME, "right").await.unwrap();
    echo(&process).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_rejected_token_is_no_sign_in() {
    let scene = Scene::with_server(TestServer::builder().bearer_token("right")).await;
    let (process, _) = scene.pending().await;

    let rejected = process.set_token(NAME, "wrong").await.unwrap();
    let elsewhere = scene.world.open().await.status(NAME).await.unwrap();
    let accepted = process.set_token(NAME, "right").await.unwrap();

    assert_state(&rejected, "needs_auth", Code::TokenRejected);
    let signed_in = [rejected, elsewhere, accepted].map(|status| status.signed_in);
    assert_eq!(signed_in, [false, false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_token_that_was_refused_once_is_not_lost_to_a_wrong_one() {
    let scene = Scene::with_server(TestServer::builder().bearer_token("right")).await;
    let (process, _) = scene.pending().await;
    process.set_token(NAME, "right").await.unwrap();
    let fault = scene
        .server
        .intercept(|_| true)
        .reply(Reply::text(401, "no"));
    assert_state(
        &process.reconnect(NAME).await.unwrap(),
        "needs_auth",
        Code::TokenRejected,
    );
    fault.release();

    let error = process.set_token(NAME, "mistyped").await.unwrap_err();

    assert_eq!(error.code(), Code::TokenRejected);
    assert!(process.reconnect(NAME).await.unwrap().state.is_ready());
}

#[tokio::test(start_paused = true)]
async fn a_wrong_key_in_a_header_takes_the_place_of_one_that_works_only_by_a_replace() {
    let scene = Scene::with_server(TestServer::builder().bearer_token("right")).await;
    let with_key = |key: &str| {
        scene
            .spec
            .clone()
            .with_header("Authorization", format!("Bearer {key}"))
    };
    let process = scene.world.open().await;
    process.add(NAME, with_key("right")).await.unwrap();

    let error = process.add(NAME, with_key("wrong")).await.unwrap_err();

    assert_eq!(error.code(), Code::CredentialRejected);
    assert_says(&error, "<Replace docs>");
    echo(&*scene.world.open().await).await.unwrap();
    process.replace(NAME, with_key("wrong")).await.unwrap();
    assert!(echo(&*scene.world.open().await).await.is_err());
}

/// An applied server whose provider registers no clients, signed in to with the person's own.
async fn with_own_client() -> (Scene, Process) {
    let issuer = TestIssuer::builder().without_registration();
    let scene = Scene::with_issuer(issuer.client(Client::confidential("mine", "hush"))).await;
    let process = scene.world.open().await;
    apply(&process, &scene.spec).await;
    let status = process.set_client(NAME, "mine", Some("hush".into())).await;
    let link = link_of(&status.unwrap());
    scene.sign_in(&process, link.url()).await;
    (scene, process)
}

async fn apply(process: &Process, spec: &ServerSpec) -> usize {
    let done = process.reconcile([(NAME, spec.clone())]).await.unwrap();
    assert!(process.wait_settled(TIMEOUT).await.unwrap());
    done.changed.len()
}

#[tokio::test(start_paused = true)]
async fn a_persons_client_and_its_sign_in_survive_a_reconcile() {
    let (scene, process) = with_own_client().await;

    assert_eq!(apply(&process, &scene.spec).await, 0);
    let with_header = scene.spec.clone().with_header("X-Team", "a");
    assert_eq!(apply(&process, &with_header).await, 1);

    scene.expire_token();
    echo(&*scene.world.open().await).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_persons_client_goes_with_other_oauth_settings_or_a_replacement() {
    let (mut scene, process) = with_own_client().await;
    scene.configure(json!({"scopes": ["other"]}));
    apply(&process, &scene.spec).await;
    let status = process.status(NAME).await.unwrap();
    assert_state(&status, "needs_auth", Code::ClientRequired);

    let (scene, process) = with_own_client().await;
    let status = scene.add(&process).await;
    assert_state(&status, "needs_auth", Code::ClientRequired);
}
