use std::time::Duration;

use mcpkeep_core::{Code, Timestamp, TokenAuthMethod};
use mcpkeep_oauth::{ClientOrigin, register};
use mcpkeep_testkit::{MetadataAt, Reply, Request, Site};
use serde_json::{Value, json};

use crate::fixture::{Fixture, REDIRECT, assert_fails};

const DOCUMENT: &str = "https://app.test/client.json";

async fn application(fixture: &Fixture, redirect_uri: &str) -> Value {
    let found = fixture.discover().await.unwrap();
    register(
        &fixture.cx,
        &found,
        &fixture.settings,
        redirect_uri,
        "mcpkeep".into(),
        &[],
    )
    .await
    .unwrap();
    (*fixture
        .issuer
        .requests_where(Request::is_registration)
        .pop()
        .unwrap()
        .json)
        .clone()
}

#[tokio::test]
async fn we_register_as_a_public_client_that_refreshes() {
    let fixture = Fixture::plain().await;
    let expected = json!({
        "client_name": "mcpkeep",
        "application_type": "native",
        "redirect_uris": [REDIRECT],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    assert_eq!(application(&fixture, REDIRECT).await, expected);
    assert_eq!(
        application(&fixture, "https://app.test/callback").await["application_type"],
        "web"
    );
    fixture.issuer.set_metadata(
        "token_endpoint_auth_methods_supported",
        json!(["tls_client_auth", "client_secret_basic"]),
    );
    assert_eq!(
        application(&fixture, REDIRECT).await["token_endpoint_auth_method"],
        "client_secret_basic"
    );
}

#[tokio::test]
async fn a_plain_issuer_is_told_the_foreseeable_scopes_that_it_lists() {
    let fixture =
        Fixture::new(|issuer| issuer.scopes(&["read", "write", "admin", "offline_access"])).await;
    let fixture = fixture.with_server(|server| {
        server
            .challenge_scope("read")
            .resource_metadata("scopes_supported", json!(["write", "unlisted"]))
    });
    assert_eq!(
        application(&fixture, REDIRECT).await["scope"],
        "read write offline_access"
    );
    fixture
        .issuer
        .reconfigure(|issuer| issuer.metadata_at(MetadataAt::OpenIdInserted));
    assert_eq!(application(&fixture, REDIRECT).await["scope"], Value::Null);
}

#[tokio::test]
async fn a_configured_client_comes_before_a_document_and_that_before_registering() {
    let mut fixture = Fixture::plain().await;
    fixture.set(json!({"client_metadata_url": DOCUMENT}));
    assert_eq!(
        fixture.begin().await.unwrap().client.origin,
        ClientOrigin::Registered
    );

    fixture
        .issuer
        .reconfigure(|issuer| issuer.client_metadata_documents());
    let client = fixture.sign_in().await.unwrap().0.client;
    assert_eq!(
        (client.origin, &*client.id),
        (ClientOrigin::MetadataDocument, DOCUMENT)
    );

    fixture.set(json!({"client_metadata_url": DOCUMENT, "client_id": "mine"}));
    assert_eq!(
        fixture.begin().await.unwrap().client.origin,
        ClientOrigin::Configured
    );
    assert_eq!(fixture.issuer.counters().registrations, 1);

    fixture.set(json!({"client_metadata_url": "https://app.test"}));
    assert_fails(
        fixture.begin().await,
        Code::InvalidSpec,
        &["`oauth.client_metadata_url`"],
    );
}

#[tokio::test]
async fn with_no_way_to_be_a_client_the_error_gives_the_redirect_uri_to_register() {
    let fixture = Fixture::new(|issuer| issuer.without_registration()).await;
    assert_fails(
        fixture.begin().await,
        Code::ClientRequired,
        &[REDIRECT, "`oauth.client_id`", "or give a token"],
    );
}

#[tokio::test]
async fn a_plain_text_refusal_is_shown_bounded_and_is_not_retried() {
    let fixture = Fixture::plain().await;
    let rule = fixture
        .issuer
        .intercept_path("/register")
        .reply(Reply::text(
            403,
            format!("Not approved\x1b{}", "!".repeat(9000)),
        ));
    let error = fixture.begin().await.unwrap_err();
    assert!(error.message().len() < 500 && !error.message().contains('\x1b'));
    assert_fails::<()>(
        Err(error),
        Code::RegistrationRefused,
        &["403", "Not approved", "`oauth.client_id`"],
    );
    assert_eq!(rule.hits(), 1);
}

#[tokio::test]
async fn a_refused_redirect_uri_names_the_setting() {
    let fixture = Fixture::new(|issuer| issuer.only_redirect_host("localhost")).await;
    assert_fails(
        fixture.begin().await,
        Code::RegistrationRefused,
        &["`oauth.redirect_uri`"],
    );
}

#[tokio::test]
async fn other_replies_are_refusals_or_outages_and_no_redirect_is_followed() {
    let (fixture, bystander) = (Fixture::plain().await, Site::blank().await);
    let table = [
        (Reply::status(503), Code::IssuerUnavailable),
        (Reply::redirect(307, "/register"), Code::RegistrationRefused),
        (
            Reply::redirect(307, bystander.origin()),
            Code::RegistrationRefused,
        ),
        (
            Reply::json(201, json!({"client_secret": "hunter2"})),
            Code::RegistrationRefused,
        ),
        (
            Reply::text(201, "").then_endless(" "),
            Code::RegistrationRefused,
        ),
    ];
    for (reply, code) in table {
        fixture
            .issuer
            .intercept_path("/register")
            .once()
            .reply(reply);
        let error = fixture.begin().await.unwrap_err();
        assert_eq!(
            (error.code(), error.message().contains("hunter2")),
            (code, false),
            "{error}"
        );
    }
    assert_eq!(
        (
            fixture.issuer.counters().registrations,
            bystander.connections()
        ),
        (0, 0)
    );
}

#[tokio::test]
async fn a_secret_that_we_did_not_ask_for_is_kept_and_used_as_the_reply_says() {
    for (name, method) in [
        ("client_secret_basic", TokenAuthMethod::ClientSecretBasic),
        ("client_secret_post", TokenAuthMethod::ClientSecretPost),
    ] {
        let fixture = Fixture::new(|issuer| issuer.impose_client_secret(name)).await;
        assert_eq!(fixture.sign_in().await.unwrap().0.client.method, method);
    }
}

#[tokio::test]
async fn a_provider_that_says_none_but_demands_the_secret_needs_the_setting() {
    let mut fixture = Fixture::new(|issuer| issuer.impose_client_secret("none")).await;
    assert_fails(
        fixture.sign_in().await,
        Code::SignInFailed,
        &["`oauth.token_auth_method`"],
    );
    fixture.set(json!({"token_auth_method": "client_secret_post"}));
    fixture.sign_in().await.unwrap();
}

#[tokio::test]
async fn a_reply_that_names_no_method_follows_the_metadata_and_its_expiry_is_kept() {
    let fixture = Fixture::plain().await;
    let table = [
        (Value::Null, 0, TokenAuthMethod::ClientSecretBasic),
        (json!(["none"]), 0, TokenAuthMethod::None),
        (
            json!(["none", "client_secret_post"]),
            1_000,
            TokenAuthMethod::ClientSecretPost,
        ),
    ];
    for (listed, expiry, method) in table {
        fixture
            .issuer
            .set_metadata("token_endpoint_auth_methods_supported", listed);
        let reply =
            json!({"client_id": "c", "client_secret": "s", "client_secret_expires_at": expiry});
        fixture
            .issuer
            .intercept_path("/register")
            .once()
            .reply(Reply::json(201, reply));
        let client = fixture.begin().await.unwrap().client;
        assert_eq!((client.method, client.secret.is_some()), (method, true));
        let expired_after =
            |seconds| client.is_expired(Timestamp::UNIX_EPOCH + Duration::from_secs(seconds));
        assert_eq!(
            (expired_after(999), expired_after(1_000)),
            (false, expiry > 0)
        );
    }
}
