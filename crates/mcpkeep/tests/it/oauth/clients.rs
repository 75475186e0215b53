//! Every way to be a client, and what happens when the issuer stops knowing one.

use std::time::Duration;

use mcpkeep::{Code, LoginOptions};
use mcpkeep_testkit::{Client, Reply, Request, TestIssuer, TestServer, private_key_pem};
use serde_json::json;

use super::scene::*;
use crate::world::{REDIRECT_URI, TIMEOUT};

const DOCUMENT: &str = "https://app.test/client.json";

async fn sign_in_and_refresh(scene: &Scene) {
    scene.signed_in().await.kill();
    scene.expire_token();
    echo(&*scene.world.open().await).await.unwrap();
    assert_eq!(scene.issuer.counters().rejections, 0);
}

#[tokio::test(start_paused = true)]
async fn a_configured_client_comes_before_a_document_which_comes_before_registration() {
    for (documents, client_id, expected) in [
        (true, Some("own"), Some("own")),
        (true, None, Some(DOCUMENT)),
        (false, None, None),
    ] {
        let issuer = TestIssuer::builder().client(Client::public("own"));
        let issuer = if documents {
            issuer.client_metadata_documents()
        } else {
            issuer
        };
        let mut scene = Scene::with_issuer(issuer).await;
        scene.configure(json!({"client_id": client_id}));
        let process = scene
            .world
            .open_with(|b| b.client_metadata_url(DOCUMENT))
            .await;
        scene
            .sign_in(&process, link_of(&scene.add(&process).await).url())
            .await;

        let registered = scene.issuer.clients().pop().map(|client| client.id);
        assert_eq!(registered.is_none(), expected.is_some());
        assert_eq!(
            Some(&*scene.issuer.grants()[0].client_id),
            expected.or(registered.as_deref())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_secret_with_odd_characters_works_in_either_method() {
    for method in ["client_secret_basic", "client_secret_post"] {
        let (id, secret) = ("my app:1", "a+b/c=%&: é");
        let client = Client::confidential(id, secret).auth_method(method);
        let mut scene = Scene::with_issuer(TestIssuer::builder().client(client)).await;
        scene.configure(
            json!({"client_id": id, "client_secret": secret, "token_auth_method": method}),
        );
        sign_in_and_refresh(&scene).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_registration_imposes_is_stored_and_used() {
    for method in ["client_secret_basic", "client_secret_post", "none"] {
        let issuer = TestIssuer::builder().impose_client_secret(method);
        let mut scene = Scene::with_issuer(issuer).await;
        // This issuer demands a secret that its reply says not to send.
        if method == "none" {
            scene.configure(json!({"token_auth_method": "client_secret_post"}));
        }
        sign_in_and_refresh(&scene).await;
    }
}

#[tokio::test(start_paused = true)]
async fn client_credentials_need_no_person_with_a_secret_or_a_signed_jwt() {
    for (client, field, proof) in [
        (
            Client::confidential("robot", "hunter2"),
            "client_secret",
            "hunter2".to_owned(),
        ),
        (
            Client::with_assertion("robot"),
            "private_key",
            private_key_pem(),
        ),
    ] {
        let mut scene = Scene::with_issuer(TestIssuer::builder().client(client)).await;
        scene.configure(
            json!({"grant_type": "client_credentials", "client_id": "robot", field: proof}),
        );
        let (first, second) = (scene.world.open().await, scene.world.open().await);
        let statuses = tokio::join!(scene.add(&first), scene.add(&second));
        assert!(
            statuses.0.state.is_ready() && statuses.1.state.is_ready(),
            "{statuses:?}"
        );
        assert_eq!(scene.issuer.counters().client_credentials, 1);

        scene.expire_token();
        tokio::try_join!(echo(&first), echo(&second)).unwrap();
        assert_eq!(scene.issuer.counters().client_credentials, 2);
        tokio::time::sleep(Duration::from_secs(60)).await;
        scene.issuer.revoke_grants();
        echo(&first).await.unwrap();
        assert_eq!(
            scene.issuer.requests_where(Request::is_authorization).len(),
            0
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_configured_secret_that_is_rejected_can_be_changed_without_a_new_sign_in() {
    let with_secret = |secret| TestIssuer::builder().client(Client::confidential("own", secret));
    let mut scene = Scene::with_issuer(with_secret("first")).await;
    scene.configure(json!({"client_id": "own", "client_secret": "first"}));
    let process = scene.signed_in().await;
    scene
        .issuer
        .reconfigure(|_| with_secret("second").clock(scene.world.clock.clone()));
    scene.expire_token();
    assert_eq!(
        echo(&process).await.unwrap_err().code(),
        Code::CredentialRejected
    );

    scene.configure(json!({"client_id": "own", "client_secret": "second"}));
    let status = process.add(NAME, scene.spec.clone()).await.unwrap();
    assert!(status.state.is_ready(), "{status:?}");
    let counters = scene.issuer.counters();
    assert_eq!((counters.approvals, counters.registrations), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn with_no_way_to_register_the_status_asks_for_a_client_or_a_token() {
    let scene = Scene::with_issuer(TestIssuer::builder().without_registration()).await;
    let process = scene.world.open().await;
    let error = assert_state(
        &scene.add(&process).await,
        "needs_auth",
        Code::ClientRequired,
    );
    for words in ["<oauth.client_id>", "<GiveToken docs>", REDIRECT_URI] {
        assert_says(&error, words);
    }
    let token = scene.issuer.grant("anyone", &[]).access_token;
    assert!(
        process
            .set_token(NAME, token)
            .await
            .unwrap()
            .state
            .is_ready()
    );
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_after_a_refused_registration_which_is_shown_and_not_retried() {
    let scene = Scene::new().await;
    let body = format!("Approved clients only {}", "x".repeat(50_000));
    let refusal = scene
        .issuer
        .intercept(Request::is_registration)
        .reply(Reply::text(403, body));
    let process = scene.world.open().await;
    let error = assert_state(
        &scene.add(&process).await,
        "needs_auth",
        Code::RegistrationRefused,
    );
    assert_says(&error, "403");
    assert_says(&error, "Approved clients only");
    assert!(error.message().len() < 1000);
    tokio::time::sleep(TOKEN_LIFE).await;
    scene.world.open().await.check(NAME, TIMEOUT).await.unwrap();
    assert_eq!(refusal.hits(), 1);

    refusal.release();
    scene.sign_in(&process, login(&process).await.url()).await;
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_when_the_issuer_forgets_the_client_of_a_grant() {
    for refresh_says in ["invalid_client", "invalid_grant"] {
        let scene = Scene::new().await;
        let process = scene.signed_in().await;
        scene.issuer.forget_clients();
        scene
            .issuer
            .intercept(Request::is_refresh)
            .reply(Reply::oauth_error(400, refresh_says));
        scene.expire_token();

        let link = link_from_call(&process, Code::GrantRevoked).await;
        scene.sign_in(&process, &link).await;
        assert_eq!(scene.issuer.counters().registrations, 2);
    }
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_when_the_issuer_forgets_the_client_of_a_pending_link() {
    for way in ["cancel", "force", "expire", "exchange"] {
        let scene = Scene::new().await;
        let (process, dead) = scene.pending().await;
        let callback = scene.approve(dead.url()).await;
        scene.issuer.forget_clients();
        match way {
            "cancel" => drop(process.cancel_sign_in(NAME, &dead).await.unwrap()),
            "force" => drop(
                process
                    .login_with(NAME, LoginOptions::forced())
                    .await
                    .unwrap(),
            ),
            "expire" => scene.world.clock.advance(LINK_LIFE),
            _ => drop(
                process
                    .tenant
                    .complete_sign_in(&callback)
                    .await
                    .unwrap_err(),
            ),
        }
        scene.sign_in(&process, login(&process).await.url()).await;
        assert_eq!(scene.issuer.counters().registrations, 2, "{way}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_whose_secret_has_expired_is_registered_again() {
    let issuer = TestIssuer::builder().impose_client_secret("client_secret_post");
    let scene = Scene::with_issuer(issuer.client_secret_lifetime(TOKEN_LIFE / 2)).await;
    let process = scene.signed_in().await;
    scene.world.clock.advance(TOKEN_LIFE / 2);

    let link = process
        .login_with(NAME, LoginOptions::forced())
        .await
        .unwrap()
        .link
        .unwrap();
    echo(&process).await.unwrap();
    scene.sign_in(&process, link.url()).await;
    assert_eq!(scene.issuer.counters().registrations, 2);
}

#[tokio::test(start_paused = true)]
async fn an_issuer_that_takes_only_localhost_is_given_the_whole_redirect_uri() {
    let mut scene = Scene::with_issuer(TestIssuer::builder().only_redirect_host("localhost")).await;
    let status = scene.add(&scene.world.open().await).await;
    assert_says(status.state.error().unwrap(), "<oauth.redirect_uri>");

    scene.configure(json!({"redirect_uri": "http://localhost:8123/back"}));
    scene.signed_in().await;
    assert_eq!(
        scene.issuer.clients()[0].redirect_uris,
        ["http://localhost:8123/back"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_pasted_token_takes_effect_in_every_process_and_a_rejected_one_says_so() {
    let scene = Scene::with_server(TestServer::builder().bearer_token("first")).await;
    let (process, _) = scene.pending().await;
    let other = scene.world.open().await;
    for bad in ["", "two words", "naïve", &"x".repeat(20_000)] {
        let error = process.set_token(NAME, bad).await.unwrap_err();
        assert_eq!(error.code(), Code::InvalidInput);
    }
    let wrong = process.set_token(NAME, "wrong").await.unwrap();
    assert_state(&wrong, "needs_auth", Code::TokenRejected);

    process.set_token(NAME, "Bearer first\n").await.unwrap();
    echo(&other).await.unwrap();
    scene
        .server
        .reconfigure(|server| server.bearer_token("second"));
    process.set_token(NAME, "second").await.unwrap();
    echo(&other).await.unwrap();
}
