//! Odd token replies, and servers that stop taking a token.

use std::time::Duration;

use mcpkeep::{Code, LoginOptions};
use mcpkeep_testkit::{Client, ExpiresIn, RefreshTokens, Reply, Request, TestIssuer, TestServer};
use serde_json::json;
use tokio::time::sleep;

use super::scene::*;
use crate::world::TIMEOUT;

#[tokio::test(start_paused = true)]
async fn every_form_of_token_reply_is_refreshed_once_for_each_expiry() {
    let issuer = TestIssuer::builder;
    for issuer in [
        issuer().expires_in(ExpiresIn::Text),
        issuer().expires_in(ExpiresIn::Zero),
        issuer().expires_in(ExpiresIn::Absent),
        issuer().form_replies(),
        issuer().without_rotation(),
    ] {
        let scene = Scene::with_issuer(issuer).await;
        let process = scene.signed_in().await;
        for expiries in 0..3 {
            for _ in 0..3 {
                echo(&process).await.unwrap();
                sleep(Duration::from_secs(20)).await;
            }
            assert_eq!(scene.issuer.counters().refreshes, expiries);
            scene.expire_token();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_after_a_revoked_grant_which_stops_refreshing_and_keeps_the_registration() {
    for issuer in [
        TestIssuer::builder(),
        TestIssuer::builder().errors_under_200(),
    ] {
        let scene = Scene::with_issuer(issuer).await;
        let (process, other) = (scene.signed_in().await, scene.world.open().await);
        echo(&other).await.unwrap();
        scene.issuer.revoke_grants();

        let link = link_from_call(&process, Code::GrantRevoked).await;
        let status = other
            .wait_for(NAME, |status| status.state.link().is_some())
            .await;
        assert_eq!(link_of(&status).url(), link);
        assert_eq!((status.signed_in, status.tool_count), (false, 1));
        sleep(LINK_LIFE / 2).await;
        assert_eq!(scene.issuer.requests_where(Request::is_refresh).len(), 1);
        assert_eq!(scene.world.rows("grant").await.len(), 0);

        scene.sign_in(&other, &link).await;
        echo(&process).await.unwrap();
        assert_eq!(scene.issuer.counters().registrations, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_that_cannot_be_refreshed_is_used_to_its_end_and_then_needs_a_sign_in() {
    let scene =
        Scene::with_issuer(TestIssuer::builder().refresh_tokens(RefreshTokens::Never)).await;
    let process = scene.signed_in().await;
    sleep(TOKEN_LIFE - Duration::from_secs(10)).await;
    echo(&process).await.unwrap();

    let status = process
        .wait_for(NAME, |status| status.state.link().is_some())
        .await;
    assert_state(&status, "needs_auth", Code::TokenExpired);
    scene.sign_in(&process, link_of(&status).url()).await;
}

#[tokio::test(start_paused = true)]
async fn one_refresh_mends_a_token_rejected_early_and_the_call_runs_once_on_each_transport() {
    let server = TestServer::builder;
    for server in [server(), server().stateless(), server().http_sse()] {
        let scene = Scene::with_server(server).await;
        let process = scene.signed_in().await;
        scene.issuer.expire_access_tokens();
        echo(&process).await.unwrap();
        assert_eq!(
            (
                scene.issuer.counters().refreshes,
                scene.server.run_count("echo")
            ),
            (1, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_when_the_server_moves_to_another_issuer() {
    for expired in [false, true] {
        let scene = Scene::new().await;
        let process = scene.signed_in().await;
        let new = scene.world.issuer("new", TestIssuer::builder()).await;
        scene.server.move_to_issuer(&new);
        if expired {
            scene.expire_token();
        }

        let link = link_from_call(&process, Code::SignInRequired).await;
        assert!(link.starts_with("https://new.test/"), "{link}");
        scene.sign_in(&process, &link).await;
        let seen = format!("{:?}", new.requests());
        assert!(
            !scene
                .issuer
                .secrets()
                .iter()
                .any(|secret| seen.contains(secret))
        );
        assert!(!seen.contains(&scene.issuer.clients()[0].id));
    }
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_when_the_server_of_a_configured_client_moves() {
    let issuer = TestIssuer::builder().client(Client::confidential("own", "hunter2"));
    let mut scene = Scene::with_issuer(issuer).await;
    scene.configure(json!({"client_id": "own", "client_secret": "hunter2"}));
    let process = scene.signed_in().await;
    let new = scene.world.issuer("new", TestIssuer::builder()).await;
    scene.server.move_to_issuer(&new);

    assert_eq!(
        echo(&process).await.unwrap_err().code(),
        Code::IssuerChanged
    );
    assert_eq!(
        process
            .login_with(NAME, LoginOptions::forced())
            .await
            .unwrap_err()
            .code(),
        Code::IssuerChanged
    );
    assert!(new.requests().iter().all(Request::is_metadata));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_challenges_only_calls_needs_a_sign_in_from_the_first_call_on() {
    let scene = Scene::with_server(TestServer::builder().challenge_only_calls()).await;
    let process = scene.world.open().await;
    assert!(scene.add(&process).await.state.is_ready());

    let link = link_from_call(&process, Code::SignInRequired).await;
    let restarted = scene.world.open().await;
    assert_eq!(
        link_of(&restarted.check(NAME, TIMEOUT).await.unwrap()).url(),
        link
    );
    assert_eq!(
        link_of(&restarted.reconnect(NAME).await.unwrap()).url(),
        link
    );
    scene.sign_in(&restarted, &link).await;
    echo(&process).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_for_someone_who_wants_only_a_servers_open_tools() {
    let scene = Scene::with_server(TestServer::builder().challenge_only_calls()).await;
    let process = scene.world.open().await;
    scene.add(&process).await;
    link_from_call(&process, Code::SignInRequired).await;

    process.logout(NAME).await.unwrap();

    process.wait_for_state(NAME, "ready").await;
}

#[tokio::test(start_paused = true)]
async fn login_works_before_any_challenge() {
    let scene = Scene::with_server(TestServer::builder().challenge_only_calls()).await;
    let process = scene.world.open().await;
    scene.add(&process).await;
    scene.sign_in(&process, login(&process).await.url()).await;
    echo(&process).await.unwrap();
    assert_eq!(scene.server.requests_where(Request::is_call).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_bare_403_is_forbidden_and_costs_no_token() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    scene
        .server
        .intercept(Request::is_call)
        .once()
        .reply(Reply::status(403));
    let error = echo(&process).await.unwrap_err();
    assert_eq!((error.code(), error.auth_url()), (Code::Forbidden, None));
    assert_says(&error, "<SignInAgain docs>");
    echo(&process).await.unwrap();
    assert_eq!(scene.issuer.requests_where(Request::is_token).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_configured_authorization_header_that_is_rejected_starts_no_sign_in() {
    let mut scene = Scene::new().await;
    scene.spec = scene.spec.with_header("Authorization", "Bearer stale");
    let process = scene.world.open().await;
    assert_state(
        &scene.add(&process).await,
        "failed",
        Code::CredentialRejected,
    );
    assert_eq!(
        process.login(NAME).await.unwrap_err().code(),
        Code::SignInUnsupported
    );
    assert_eq!(scene.issuer.requests().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_when_another_host_claims_the_pinned_issuer() {
    let issuer = TestIssuer::builder().client(Client::confidential("own", "hunter2"));
    let mut scene = Scene::with_issuer(issuer).await;
    let pinned = scene.issuer.url();
    scene.configure(json!({"client_id": "own", "client_secret": "hunter2", "issuer": pinned}));
    let process = scene.signed_in().await;
    let claimant = TestIssuer::builder().metadata("issuer", json!(pinned));
    let claimant = scene.world.issuer("new", claimant).await;
    scene.server.move_to_issuer(&claimant);

    let error = process
        .login_with(NAME, LoginOptions::forced())
        .await
        .unwrap_err();
    assert_eq!(error.code(), Code::IssuerChanged);
    assert_says(&error, "https://new.test");
    assert!(claimant.requests().iter().all(Request::is_metadata));
}
