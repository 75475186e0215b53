use mcpkeep_core::Code;
use mcpkeep_oauth::select_scopes;
use mcpkeep_testkit::{MetadataAt, RefreshTokens};
use mcpkeep_wire::http::Challenge;
use serde_json::{Value, json};

use crate::fixture::{Fixture, assert_fails};

async fn fixture(issuer_lists: Value, resource_lists: Value) -> Fixture {
    let fixture = Fixture::new(|issuer| issuer.metadata("scopes_supported", issuer_lists)).await;
    fixture.with_server(|server| server.resource_metadata("scopes_supported", resource_lists))
}

async fn selected(fixture: &Fixture, challenge: Value, also: &[&str]) -> String {
    let challenge: Option<Challenge> = serde_json::from_value(challenge).unwrap();
    let also = Vec::from_iter(also.iter().map(ToString::to_string));
    select_scopes(
        &fixture.discover().await.unwrap(),
        &fixture.settings,
        challenge.as_ref(),
        &also,
    )
    .join(" ")
}

async fn openid_provider(resource_lists: Value) -> Fixture {
    let fixture = fixture(json!(["openid", "offline_access", "admin"]), resource_lists).await;
    fixture.issuer.reconfigure(|issuer| {
        issuer
            .metadata_at(MetadataAt::OpenIdInserted)
            .refresh_tokens(RefreshTokens::ForPromptedOfflineAccess)
    });
    fixture
}

#[tokio::test]
async fn configured_scopes_come_before_the_challenges_and_those_before_the_resources() {
    let mut fixture = fixture(
        json!(["admin", "listed"]),
        json!(["listed", "listed", "bad\"one", 7]),
    )
    .await;
    assert_eq!(selected(&fixture, Value::Null, &[]).await, "listed");
    assert_eq!(
        selected(&fixture, json!({"scope": "a  b"}), &[]).await,
        "a b"
    );
    fixture.set(json!({"scopes": ["mine"]}));
    assert_eq!(
        selected(&fixture, json!({"scope": "a b"}), &[]).await,
        "mine"
    );
}

#[tokio::test]
async fn the_issuers_own_list_is_never_asked_for() {
    let fixture = fixture(json!(["admin", "offline_access"]), Value::Null).await;
    assert_eq!(fixture.begin().await.unwrap().param("scope"), None);
}

#[tokio::test]
async fn stepping_up_asks_for_the_union() {
    let mut fixture = fixture(Value::Null, json!(["listed"])).await;
    let more = json!({"scope": "write read", "error": "insufficient_scope"});
    assert_eq!(
        selected(&fixture, more.clone(), &["read"]).await,
        "read write"
    );
    fixture.set(json!({"scopes": ["mine"]}));
    assert_eq!(
        selected(&fixture, more.clone(), &["read"]).await,
        "mine read write"
    );
    fixture.set(json!({"scopes": ["mine"], "grant_type": "client_credentials"}));
    assert_eq!(selected(&fixture, more, &[]).await, "mine");
}

#[tokio::test]
async fn offline_access_is_asked_only_of_an_issuer_that_lists_it_and_only_for_a_person() {
    let mut fixture = fixture(json!(["read"]), json!(["read", "offline_access"])).await;
    assert_eq!(selected(&fixture, Value::Null, &[]).await, "read");
    fixture
        .issuer
        .set_metadata("scopes_supported", json!(["offline_access"]));
    assert_eq!(
        selected(&fixture, json!({"scope": "read"}), &[]).await,
        "read offline_access"
    );
    assert_eq!(
        selected(&fixture, Value::Null, &[]).await,
        "read offline_access"
    );
    assert_eq!(fixture.begin().await.unwrap().param("prompt"), None);
    fixture.set(json!({"grant_type": "client_credentials"}));
    assert_eq!(selected(&fixture, Value::Null, &[]).await, "read");
}

#[tokio::test]
async fn a_default_sign_in_at_an_openid_provider_ends_with_a_refresh_token() {
    for (resource_lists, scope) in [
        (json!(["read"]), "read offline_access"),
        (Value::Null, "offline_access"),
    ] {
        let (attempt, tokens) = openid_provider(resource_lists)
            .await
            .sign_in()
            .await
            .unwrap();
        assert_eq!(attempt.param("scope").unwrap(), scope);
        assert!(tokens.refresh.is_some());
    }
}

#[tokio::test]
async fn the_consent_prompt_can_be_turned_off_or_replaced() {
    let mut fixture = openid_provider(json!(["read"])).await;
    for (settings, prompt) in [
        (json!({"no_consent_prompt": true}), None),
        (json!({"extra_params": {"prompt": "login"}}), Some("login")),
    ] {
        fixture.set(settings);
        assert_eq!(
            fixture.begin().await.unwrap().param("prompt").as_deref(),
            prompt
        );
    }
}

#[tokio::test]
async fn a_refused_scope_names_the_setting() {
    let fixture = Fixture::new(|issuer| issuer.scopes(&["read"]))
        .await
        .with_server(|server| server.challenge_scope("admin"));
    assert_fails(
        fixture.sign_in().await,
        Code::SignInFailed,
        &["invalid_scope", "`oauth.scopes`"],
    );
}
