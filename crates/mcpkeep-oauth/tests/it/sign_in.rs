use mcpkeep_core::Code;
use mcpkeep_oauth::{Client, Provider, TokenErrorKind, Tokens, exchange};
use mcpkeep_testkit::SECRET_MARKER;
use serde_json::json;

use crate::fixture::{Fixture, REDIRECT, assert_fails};

#[tokio::test(flavor = "multi_thread")]
async fn a_sign_in_runs_as_a_task_and_what_it_leaves_can_be_stored_but_not_printed() {
    let fixture = Fixture::new(|issuer| issuer.impose_client_secret("client_secret_basic")).await;
    let issuer = fixture.issuer.clone();
    let task = tokio::spawn(async move {
        let (attempt, tokens) = fixture.sign_in().await.unwrap();
        (attempt.refresh(&tokens).await.unwrap(), attempt)
    });
    let (tokens, attempt) = task.await.unwrap();
    assert!(issuer.accepts(tokens.access.expose()));

    let printed = format!("{attempt:?} {tokens:?}");
    for secret in [
        SECRET_MARKER,
        attempt.link.state.expose(),
        attempt.link.verifier.expose(),
    ] {
        assert!(!printed.contains(secret), "{printed}");
    }
    let kept = (attempt.found.provider, attempt.client, tokens);
    let stored = serde_json::to_string(&kept).unwrap();
    assert_eq!(
        serde_json::from_str::<(Provider, Client, Tokens)>(&stored).unwrap(),
        kept
    );
}

#[tokio::test]
async fn each_attempt_has_its_own_state_and_verifier_and_the_link_hides_the_verifier() {
    let fixture = Fixture::plain().await;
    let (first, second) = (
        fixture.begin().await.unwrap().link,
        fixture.begin().await.unwrap().link,
    );
    assert!(first.state != second.state && first.verifier != second.verifier);
    assert!(!first.url.as_str().contains(first.verifier.expose()));
}

#[tokio::test]
async fn an_endpoints_own_query_is_kept_but_overrides_nothing() {
    let fixture = Fixture::plain().await;
    let endpoint = format!(
        "{}/authorize?tenant=a%26b&state=theirs",
        fixture.issuer.url()
    );
    fixture
        .issuer
        .set_metadata("authorization_endpoint", json!(endpoint));
    let (attempt, _) = fixture.sign_in().await.unwrap();
    assert_eq!(attempt.param("tenant").unwrap(), "a&b");
}

#[tokio::test]
async fn extra_parameters_are_sent_but_override_nothing() {
    let mut fixture = Fixture::new(|issuer| issuer.require_parameter("audience", "api")).await;
    assert_fails(
        fixture.sign_in().await,
        Code::SignInFailed,
        &["`oauth.extra_params`"],
    );
    fixture.set(json!({"extra_params": {"audience": "api", "state": "x", "redirect_uri": "x", "code_challenge_method": "plain"}}));
    let (attempt, _) = fixture.sign_in().await.unwrap();
    assert_eq!(attempt.param("redirect_uri").unwrap(), REDIRECT);
}

#[tokio::test]
async fn a_code_that_the_issuer_does_not_know_fails_the_sign_in() {
    let fixture = Fixture::plain().await;
    let attempt = fixture.begin().await.unwrap();
    let failure = exchange(
        &fixture.cx,
        attempt.token_client(),
        &"forged".into(),
        &attempt.link.verifier,
        REDIRECT,
        std::sync::Arc::new(|| true),
    )
    .await
    .unwrap_err();
    assert_eq!(
        (failure.kind, failure.error.code()),
        (TokenErrorKind::InvalidGrant, Code::SignInFailed)
    );
}
