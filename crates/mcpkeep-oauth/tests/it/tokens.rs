use std::sync::Arc;
use std::time::Duration;

use mcpkeep_oauth::{TokenErrorKind, TokenKind, refresh, revoke};
use mcpkeep_testkit::{Reply, Request};
use serde_json::{Value, json};

use crate::fixture::Fixture;

#[tokio::test]
async fn a_lifetime_becomes_an_instant_however_it_is_written_and_nonsense_means_none() {
    let fixture = Fixture::plain().await;
    let attempt = fixture.begin().await.unwrap();
    let sixty =
        [json!(60), json!("60"), json!(60.0)].map(|value| (value, Some(Duration::from_secs(60))));
    let none = [
        Value::Null,
        json!(0),
        json!("0"),
        json!(-1),
        json!("soon"),
        json!(u64::MAX),
        json!(1e300),
    ]
    .map(|value| (value, None));
    for (expires_in, life) in sixty.into_iter().chain(none) {
        let before = fixture.cx.clock.now();
        let reply = Reply::json(200, json!({"access_token": "a", "expires_in": expires_in}));
        let tokens = fixture
            .refresh_answered_with(&attempt, reply)
            .await
            .unwrap();
        assert!((before..=fixture.cx.clock.now()).contains(&tokens.obtained_at));
        assert_eq!(
            tokens.expires_at,
            life.map(|life| tokens.obtained_at + life),
            "{expires_in}"
        );
    }
}

#[tokio::test]
async fn odd_replies_give_the_same_tokens() {
    let fixture = Fixture::plain().await;
    let attempt = fixture.begin().await.unwrap();
    let replies = [
        Reply::text(
            200,
            "access_token=a%2Bb&scope=read%2Cwrite&token_type=bearer\n",
        ),
        Reply::text(
            200,
            "\u{feff}{\"access_token\": \"a+b\", \"scope\": \"read write\", \"error\": null}",
        ),
        Reply::json(
            201,
            json!({"access_token": "a+b", "scope": ["read", "write"], "token_type": "user", "refresh_token": ""}),
        ),
        Reply::json(
            200,
            json!({"ok": true, "authed_user": {"access_token": "a+b", "scope": "read,write"}}),
        ),
    ];
    for reply in replies {
        let tokens = fixture
            .refresh_answered_with(&attempt, reply)
            .await
            .unwrap();
        assert_eq!(
            (tokens.access.expose(), tokens.scopes.unwrap().join("|")),
            ("a+b", "read|write".into())
        );
        assert_eq!(tokens.refresh.unwrap().expose(), "old/refresh token");
    }
}

#[tokio::test]
async fn a_refresh_token_is_replaced_when_it_rotates_and_kept_when_it_is_left_out() {
    for (fixture, rotates) in [
        (Fixture::plain().await, true),
        (
            Fixture::new(|issuer| issuer.without_rotation()).await,
            false,
        ),
    ] {
        let (attempt, first) = fixture.sign_in().await.unwrap();
        let second = attempt.refresh(&first).await.unwrap();
        assert_eq!(second.refresh != first.refresh, rotates);
        assert!(
            fixture
                .issuer
                .accepts(attempt.refresh(&second).await.unwrap().access.expose())
        );
    }
}

#[tokio::test]
async fn a_refresh_that_is_cancelled_spends_nothing() {
    let fixture = Fixture::plain().await;
    let (attempt, tokens) = fixture.sign_in().await.unwrap();
    let failure = refresh(
        &fixture.cx,
        attempt.token_client(),
        tokens.refresh.as_ref().unwrap(),
        &[],
        Arc::new(|| false),
    )
    .await
    .unwrap_err();
    assert_eq!(
        (failure.kind, failure.sent),
        (TokenErrorKind::Transient, false)
    );
    attempt.refresh(&tokens).await.unwrap();
    assert_eq!(fixture.issuer.requests_where(Request::is_refresh).len(), 1);
}

#[tokio::test]
async fn revoking_ends_the_token_that_is_named() {
    let fixture = Fixture::new(|issuer| issuer.impose_client_secret("client_secret_basic")).await;
    let (attempt, tokens) = fixture.sign_in().await.unwrap();
    revoke(
        &fixture.cx,
        attempt.token_client(),
        &tokens.access,
        TokenKind::Access,
    )
    .await
    .unwrap();
    assert!(!fixture.issuer.accepts(tokens.access.expose()) && fixture.issuer.grants()[0].alive);
    revoke(
        &fixture.cx,
        attempt.token_client(),
        tokens.refresh.as_ref().unwrap(),
        TokenKind::Refresh,
    )
    .await
    .unwrap();
    assert!(!fixture.issuer.grants()[0].alive);
    let hints = fixture
        .issuer
        .requests_where(Request::is_revocation)
        .into_iter()
        .filter_map(|request| request.form("token_type_hint"));
    assert_eq!(Vec::from_iter(hints), ["access_token", "refresh_token"]);
}

#[tokio::test]
async fn revoking_succeeds_when_there_is_nothing_left_to_do() {
    let fixture = Fixture::plain().await;
    let mut attempt = fixture.begin().await.unwrap();
    let table = [
        (Reply::status(204), Ok(())),
        (Reply::oauth_error(400, "invalid_token"), Ok(())),
        (
            Reply::oauth_error(400, "unsupported_token_type"),
            Err(TokenErrorKind::Refused),
        ),
        (Reply::status(503), Err(TokenErrorKind::Transient)),
    ];
    for (reply, expected) in table {
        fixture.issuer.intercept_path("/revoke").once().reply(reply);
        let outcome = revoke(
            &fixture.cx,
            attempt.token_client(),
            &"t".into(),
            TokenKind::Access,
        )
        .await;
        assert_eq!(outcome.map_err(|failure| failure.kind), expected);
    }
    fixture.issuer.stop().await;
    attempt.found.provider.revocation_endpoint = None;
    revoke(
        &fixture.cx,
        attempt.token_client(),
        &"t".into(),
        TokenKind::Access,
    )
    .await
    .unwrap();
}
