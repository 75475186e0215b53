use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::Code;
use mcpkeep_oauth::TokenErrorKind::{InvalidClient, InvalidGrant, Refused, Transient};
use mcpkeep_oauth::{TokenError, TokenErrorKind, refresh};
use mcpkeep_testkit::{Reply, Request, SECRET_MARKER, Site};
use mcpkeep_wire::http::AddressPolicy;
use serde_json::json;

use crate::fixture::{Attempt, Fixture};

/// Checks that a refresh which gets `reply` was sent, and fails as `expected`.
async fn assert_refresh_fails(
    fixture: &Fixture,
    attempt: &Attempt,
    reply: Reply,
    expected: (TokenErrorKind, Code),
) -> TokenError {
    let outcome = fixture.refresh_answered_with(attempt, reply).await;
    let failure = outcome.unwrap_err();
    assert_eq!((failure.kind, failure.error.code()), expected, "{failure}");
    assert!(failure.sent, "{failure}");
    failure
}

#[tokio::test]
async fn a_definite_rejection_is_found_whatever_its_status_and_encoding() {
    let fixture = Fixture::plain().await;
    let attempt = fixture.begin().await.unwrap();
    let table = [
        (Reply::oauth_error(400, "invalid_grant"), InvalidGrant),
        (Reply::oauth_error(403, "invalid_grant"), InvalidGrant),
        (
            Reply::text(200, "error=bad_refresh_token&error_description=Too+old."),
            InvalidGrant,
        ),
        (
            Reply::json(200, json!({"ok": false, "error": "invalid_refresh_token"})),
            InvalidGrant,
        ),
        (Reply::oauth_error(401, "invalid_client"), InvalidClient),
        (Reply::oauth_error(400, "invalid_target"), Refused),
        (Reply::oauth_error(400, "invalid_scope"), Refused),
    ];
    for (reply, kind) in table {
        assert_refresh_fails(&fixture, &attempt, reply, (kind, Code::GrantRevoked)).await;
    }
}

#[tokio::test]
async fn every_other_reply_is_transient_and_its_body_is_not_shown() {
    let (fixture, bystander) = (Fixture::plain().await, Site::blank().await);
    let attempt = fixture.begin().await.unwrap();
    let replies = [
        Reply::oauth_error(500, "invalid_grant"),
        Reply::oauth_error(429, "invalid_grant"),
        Reply::oauth_error(400, "temporarily_unavailable"),
        Reply::oauth_error(200, "ratelimited"),
        Reply::oauth_error(403, "Forbidden"),
        Reply::html(400, "<a href=?hunter2&error=invalid_grant&>"),
        Reply::html(403, "Blocked: hunter2"),
        Reply::html(200, "<h1>Join the hunter2 Wi-Fi</h1>"),
        Reply::status(404),
        Reply::json(200, json!({"refresh_token": "hunter2"})),
        Reply::json(200, json!({"access_token": "hunter2\r\nX: y"})),
        Reply::json(400, json!({"access_token": "hunter2"})),
        Reply::text(200, "{\"access_token\": \"hunter2").then_drop(),
        Reply::text(200, "access_token=hunter2").then_endless("a"),
        Reply::redirect(307, "/token"),
        Reply::redirect(307, bystander.origin()),
    ];
    for reply in replies {
        let expected = (Transient, Code::IssuerUnavailable);
        let failure = assert_refresh_fails(&fixture, &attempt, reply, expected).await;
        assert!(!format!("{failure:?}").contains("hunter2"), "{failure}");
    }
    assert_eq!(bystander.connections(), 0);
}

#[tokio::test]
async fn the_wait_that_an_issuer_asks_for_is_passed_on() {
    let fixture = Fixture::plain().await;
    let slow_down = Reply::status(429).header("retry-after", "12");
    let failure = fixture
        .refresh_answered_with(&fixture.begin().await.unwrap(), slow_down)
        .await
        .unwrap_err();
    assert_eq!(failure.error.retry_after(), Some(Duration::from_secs(12)));
}

#[tokio::test(start_paused = true)]
async fn a_fault_says_whether_the_refresh_token_may_have_been_spent() {
    let (fixture, network) = Fixture::in_memory("http://127.0.0.1");
    let mut attempt = fixture.begin().await.unwrap();
    let outcome = async |attempt: &crate::fixture::Attempt| {
        fixture.cx.http.forget_connections();
        let failure = refresh(
            &fixture.cx,
            attempt.token_client(),
            &"r".into(),
            &[],
            Arc::new(|| true),
        )
        .await
        .unwrap_err();
        assert_eq!(failure.kind, Transient);
        (failure.error.code(), failure.sent)
    };

    fixture.server.intercept(Request::is_refresh).once().hold();
    assert_eq!(outcome(&attempt).await, (Code::IssuerUnavailable, true));
    fixture
        .server
        .intercept(Request::is_refresh)
        .once()
        .drop_reply();
    assert_eq!(outcome(&attempt).await, (Code::IssuerUnavailable, true));
    network.hold(network.mount(&fixture.server));
    assert_eq!(outcome(&attempt).await, (Code::IssuerUnavailable, false));
    attempt.found.provider.address_policy = AddressPolicy::public();
    assert_eq!(outcome(&attempt).await, (Code::AddressBlocked, false));
}

#[tokio::test]
async fn a_description_is_bounded_and_brings_back_none_of_our_secrets() {
    for method in ["client_secret_basic", "client_secret_post"] {
        let fixture = Fixture::new(|issuer| issuer.impose_client_secret(method)).await;
        let attempt = fixture.begin().await.unwrap();
        fixture
            .issuer
            .intercept(Request::is_refresh)
            .once()
            .reply_with(|request| {
                let (plain, header) = (
                    request.form("refresh_token"),
                    request.header("authorization"),
                );
                let echo = format!(
                    "{plain:?} {header:?} {:?} {} {}",
                    request.basic(),
                    request.body,
                    "x".repeat(5000)
                );
                Reply::json(
                    400,
                    json!({"error": "invalid_grant", "error_description": echo}),
                )
            });
        let failure = fixture
            .refresh_answered_with(&attempt, Reply::status(500))
            .await
            .unwrap_err();
        let message = failure.error.message();
        assert!(
            message.contains("refresh_token=[redacted]") && message.len() < 500,
            "{message}"
        );
        assert!(
            !message.contains("old") && !message.contains(SECRET_MARKER),
            "{message}"
        );
        assert_eq!(
            message.contains("Basic [redacted]"),
            method == "client_secret_basic"
        );
    }
}
