use std::time::Duration;

use mcpkeep_core::{Code, Timestamp, TokenAuthMethod};
use mcpkeep_oauth::{ClientOrigin, register};
use mcpkeep_testkit::{MetadataAt, Reply, Request, Site};
use serde_json::{Value, json};

use crate::scene::{REDIRECT, Scene, assert_fails};

const DOCUMENT: &str = "https://app.test/client.json";

async fn application(scene: &Scene, redirect_uri: &str) -> Value {
    let found = scene.discover().await.unwrap();
    register(&scene.cx, &found, &scene.settings, redirect_uri, "mcpkeep")
        .await
        .unwrap();
    (*scene
        .issuer
        .requests_where(Request::is_registration)
        .pop()
        .unwrap()
        .json)
        .clone()
}

#[tokio::test]
async fn we_register_as_a_public_client_that_refreshes() {
    let scene = Scene::plain().await;
    let expected = json!({
        "client_name": "mcpkeep",
        "application_type": "native",
        "redirect_uris": [REDIRECT],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    assert_eq!(application(&scene, REDIRECT).await, expected);
    assert_eq!(
        application(&scene, "https://app.test/callback").await["application_type"],
        "web"
    );
    scene.issuer.set_metadata(
        "token_endpoint_auth_methods_supported",
        json!(["tls_client_auth", "client_secret_basic"]),
    );
    assert_eq!(
        application(&scene, REDIRECT).await["token_endpoint_auth_method"],
        "client_secret_basic"
    );
}

#[tokio::test]
async fn a_plain_issuer_is_told_the_foreseeable_scopes_that_it_lists() {
    let scene =
        Scene::new(|issuer| issuer.scopes(&["read", "write", "admin", "offline_access"])).await;
    let scene = scene.with_server(|server| {
        server
            .challenge_scope("read")
            .resource_metadata("scopes_supported", json!(["write", "unlisted"]))
    });
    assert_eq!(
        application(&scene, REDIRECT).await["scope"],
        "read write offline_access"
    );
    scene
        .issuer
        .reconfigure(|issuer| issuer.metadata_at(MetadataAt::OpenIdInserted));
    assert_eq!(application(&scene, REDIRECT).await["scope"], Value::Null);
}

#[tokio::test]
async fn a_configured_client_comes_before_a_document_and_that_before_registering() {
    let mut scene = Scene::plain().await;
    scene.set(json!({"client_metadata_url": DOCUMENT}));
    assert_eq!(
        scene.begin().await.unwrap().client.origin,
        ClientOrigin::Registered
    );

    scene
        .issuer
        .reconfigure(|issuer| issuer.client_metadata_documents());
    let client = scene.sign_in().await.unwrap().0.client;
    assert_eq!(
        (client.origin, &*client.id),
        (ClientOrigin::MetadataDocument, DOCUMENT)
    );

    scene.set(json!({"client_metadata_url": DOCUMENT, "client_id": "mine"}));
    assert_eq!(
        scene.begin().await.unwrap().client.origin,
        ClientOrigin::Configured
    );
    assert_eq!(scene.issuer.counters().registrations, 1);

    scene.set(json!({"client_metadata_url": "https://app.test"}));
    assert_fails(
        scene.begin().await,
        Code::InvalidSpec,
        &["--client-metadata-url"],
    );
}

#[tokio::test]
async fn with_no_way_to_be_a_client_the_error_gives_the_redirect_uri_to_register() {
    let scene = Scene::new(|issuer| issuer.without_registration()).await;
    assert_fails(
        scene.begin().await,
        Code::ClientRequired,
        &[REDIRECT, "--client-id (`oauth.client_id`)", "--token-stdin"],
    );
}

#[tokio::test]
async fn a_plain_text_refusal_is_shown_bounded_and_is_not_retried() {
    let scene = Scene::plain().await;
    let rule = scene.issuer.intercept_path("/register").reply(Reply::text(
        403,
        format!("Not approved\x1b{}", "!".repeat(9000)),
    ));
    let error = scene.begin().await.unwrap_err();
    assert!(error.message().len() < 500 && !error.message().contains('\x1b'));
    assert_fails::<()>(
        Err(error),
        Code::RegistrationRefused,
        &["403", "Not approved", "--client-id"],
    );
    assert_eq!(rule.hits(), 1);
}

#[tokio::test]
async fn a_refused_redirect_uri_names_the_setting() {
    let scene = Scene::new(|issuer| issuer.only_redirect_host("localhost")).await;
    assert_fails(
        scene.begin().await,
        Code::RegistrationRefused,
        &["--redirect-uri (`oauth.redirect_uri`)"],
    );
}

#[tokio::test]
async fn other_replies_are_refusals_or_outages_and_no_redirect_is_followed() {
    let (scene, bystander) = (Scene::plain().await, Site::blank().await);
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
        scene.issuer.intercept_path("/register").once().reply(reply);
        let error = scene.begin().await.unwrap_err();
        assert_eq!(
            (error.code(), error.message().contains("hunter2")),
            (code, false),
            "{error}"
        );
    }
    assert_eq!(
        (
            scene.issuer.counters().registrations,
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
        let scene = Scene::new(|issuer| issuer.impose_client_secret(name)).await;
        assert_eq!(scene.sign_in().await.unwrap().0.client.method, method);
    }
}

#[tokio::test]
async fn a_reply_that_says_none_and_means_a_secret_needs_the_setting() {
    let mut scene = Scene::new(|issuer| issuer.impose_client_secret("none")).await;
    assert_fails(
        scene.sign_in().await,
        Code::SignInFailed,
        &["--token-auth-method (`oauth.token_auth_method`)"],
    );
    scene.set(json!({"token_auth_method": "client_secret_post"}));
    scene.sign_in().await.unwrap();
}

#[tokio::test]
async fn a_reply_that_names_no_method_follows_the_metadata_and_its_expiry_is_kept() {
    let scene = Scene::plain().await;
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
        scene
            .issuer
            .set_metadata("token_endpoint_auth_methods_supported", listed);
        let reply =
            json!({"client_id": "c", "client_secret": "s", "client_secret_expires_at": expiry});
        scene
            .issuer
            .intercept_path("/register")
            .once()
            .reply(Reply::json(201, reply));
        let client = scene.begin().await.unwrap().client;
        assert_eq!((client.method, client.secret.is_some()), (method, true));
        let expired_after =
            |seconds| client.is_expired(Timestamp::UNIX_EPOCH + Duration::from_secs(seconds));
        assert_eq!(
            (expired_after(999), expired_after(1_000)),
            (false, expiry > 0)
        );
    }
}
