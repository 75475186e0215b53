use mcpkeep_core::Code;
use mcpkeep_oauth::discover;
use mcpkeep_testkit::TestIssuer;
use mcpkeep_wire::http::Challenge;
use serde_json::{Value, json};

use crate::scene::{Scene, assert_fails};

const ENDPOINTS: [&str; 4] = [
    "authorization_endpoint",
    "token_endpoint",
    "registration_endpoint",
    "revocation_endpoint",
];

#[tokio::test]
async fn a_final_slash_is_tolerated_and_the_spelling_of_the_metadata_is_kept() {
    let scene = Scene::plain().await;
    let (bare, slashed) = (scene.issuer.url(), format!("{}/", scene.issuer.url()));
    for (named, own) in [(&bare, &slashed), (&slashed, &bare)] {
        scene
            .server
            .set_resource_metadata("authorization_servers", json!([named]));
        scene.issuer.set_metadata("issuer", json!(own));
        let provider = scene.sign_in().await.unwrap().0.found.provider;
        assert_eq!(
            (&provider.issuer, provider.named_as.as_ref()),
            (own, Some(named))
        );
    }
}

#[tokio::test]
async fn metadata_for_another_issuer_is_refused_until_that_issuer_is_pinned() {
    let mut scene = Scene::plain().await;
    let named = scene.issuer.url();
    for claimed in [
        format!("{named}/other"),
        format!("{named}//"),
        "https://elsewhere.test".to_owned(),
    ] {
        scene.issuer.set_metadata("issuer", json!(claimed));
        scene.set(json!({}));
        let words = [
            &*format!("`{claimed}`"),
            &*format!("`{named}`"),
            "--issuer (`oauth.issuer`)",
        ];
        assert_fails(scene.discover().await, Code::UnsafeMetadata, &words);
        scene.set(json!({"issuer": claimed}));
        assert!(
            scene
                .sign_in()
                .await
                .unwrap()
                .0
                .found
                .provider
                .is_among(std::slice::from_ref(&named))
        );
    }
}

#[tokio::test]
async fn a_pin_admits_no_other_issuer() {
    let (mut scene, former) = (Scene::plain().await, TestIssuer::builder().start().await);
    scene.set(json!({"issuer": former.url()}));
    assert_fails(
        scene.discover().await,
        Code::UnsafeMetadata,
        &[&former.url(), &scene.issuer.url()],
    );
}

#[tokio::test]
async fn a_configured_document_speaks_only_for_its_own_origin() {
    let (mut scene, _network) = Scene::in_memory("http://localhost");
    scene.set(json!({"metadata_url": scene.issuer.metadata_url()}));
    scene
        .issuer
        .set_metadata("issuer", json!("https://honest.test"));
    assert_fails(
        scene.discover().await,
        Code::UnsafeMetadata,
        &["`https://honest.test`", "--issuer"],
    );
}

#[tokio::test]
async fn silence_about_pkce_needs_the_setting_and_a_list_without_s256_is_always_refused() {
    let mut scene =
        Scene::new(|issuer| issuer.metadata("code_challenge_methods_supported", Value::Null)).await;
    let (found, tried) = scene.search().await;
    assert_fails(
        found,
        Code::UnsafeMetadata,
        &["--assume-pkce (`oauth.assume_pkce`)"],
    );
    assert!(
        tried
            .last()
            .is_some_and(|last| !last.ok && last.outcome.contains("PKCE")),
        "{tried:?}"
    );

    scene.set(json!({"assume_pkce": true}));
    assert_eq!(
        scene
            .sign_in()
            .await
            .unwrap()
            .0
            .param("code_challenge_method")
            .unwrap(),
        "S256"
    );
    scene
        .issuer
        .set_metadata("code_challenge_methods_supported", json!(["plain"]));
    assert_fails(scene.discover().await, Code::UnsafeMetadata, &["S256"]);
}

#[tokio::test]
async fn every_endpoint_must_be_a_plain_https_url() {
    for field in ENDPOINTS {
        for value in [
            "javascript:alert(1)",
            "file:///a",
            "http://remote.test/a",
            "https://me:pw@a.test/",
            "https://a.test/#b",
            "/a",
        ] {
            let (scene, _network) = Scene::in_memory("http://localhost");
            scene.issuer.set_metadata(field, json!(value));
            assert_fails(scene.discover().await, Code::UnsafeMetadata, &[field]);
        }
    }
}

#[tokio::test]
async fn a_public_server_cannot_name_a_private_endpoint() {
    for field in ENDPOINTS {
        let (scene, network) = Scene::in_memory("http://mcp.test");
        network.set_name("inner.test", &["10.0.0.5"]);
        for other in ENDPOINTS {
            scene
                .issuer
                .set_metadata(other, json!("https://mcp.test/a"));
        }
        scene.discover().await.unwrap();
        for value in ["https://inner.test/a", "http://localhost/a"] {
            scene.issuer.set_metadata(field, json!(value));
            assert_fails(scene.discover().await, Code::AddressBlocked, &[field]);
        }
    }
}

#[tokio::test]
async fn a_public_server_cannot_send_us_to_a_private_or_plain_issuer_or_document() {
    let (scene, network) = Scene::in_memory("http://mcp.test");
    let local = TestIssuer::builder().in_memory("http://localhost");
    network.mount(&local);
    network.set_name("inner.test", &["10.0.0.5"]);
    let table = [
        ("http://localhost", Code::AddressBlocked),
        ("https://inner.test", Code::AddressBlocked),
        ("http://remote.test", Code::UnsafeMetadata),
        ("file:///a", Code::UnsafeMetadata),
    ];
    for (place, code) in table {
        scene
            .server
            .set_resource_metadata("authorization_servers", json!([place]));
        assert_fails(scene.discover().await, code, &[]);
        let challenge = Challenge {
            resource_metadata: Some(place.into()),
            ..Challenge::default()
        };
        assert_fails(
            discover(
                &scene.cx,
                &scene.target(),
                Some(&challenge),
                &mut Vec::new(),
            )
            .await,
            code,
            &[],
        );
    }
    let server = network.mount(&scene.server);
    assert!(network.dialled().iter().all(|&address| address == server));
}

#[tokio::test]
async fn no_endpoint_is_guessed_for_a_remote_server_on_plain_http() {
    let (scene, _network) = Scene::in_memory("http://mcp.test");
    let scene = scene.with_server(|server| server.without_resource_metadata());
    scene
        .issuer
        .reconfigure(|issuer| issuer.metadata_at(mcpkeep_testkit::MetadataAt::Nowhere));
    assert_fails(scene.discover().await, Code::OAuthUnavailable, &[]);
}
