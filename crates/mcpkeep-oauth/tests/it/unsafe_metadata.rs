use mcpkeep_core::Code;
use mcpkeep_oauth::discover;
use mcpkeep_testkit::TestIssuer;
use mcpkeep_wire::http::Challenge;
use serde_json::{Value, json};

use crate::fixture::{Fixture, assert_fails};

const ENDPOINTS: [&str; 4] = [
    "authorization_endpoint",
    "token_endpoint",
    "registration_endpoint",
    "revocation_endpoint",
];

#[tokio::test]
async fn a_final_slash_is_tolerated_and_the_spelling_of_the_metadata_is_kept() {
    let fixture = Fixture::plain().await;
    let (bare, slashed) = (fixture.issuer.url(), format!("{}/", fixture.issuer.url()));
    for (named, own) in [(&bare, &slashed), (&slashed, &bare)] {
        fixture
            .server
            .set_resource_metadata("authorization_servers", json!([named]));
        fixture.issuer.set_metadata("issuer", json!(own));
        let provider = fixture.sign_in().await.unwrap().0.found.provider;
        assert_eq!(
            (&provider.issuer, provider.named_as.as_ref()),
            (own, Some(named))
        );
    }
}

#[tokio::test]
async fn metadata_for_another_issuer_is_refused_until_that_issuer_is_pinned() {
    let mut fixture = Fixture::plain().await;
    let named = fixture.issuer.url();
    for claimed in [
        format!("{named}/other"),
        format!("{named}//"),
        "https://elsewhere.test".to_owned(),
    ] {
        fixture.issuer.set_metadata("issuer", json!(claimed));
        fixture.set(json!({}));
        let words = [
            &*format!("`{claimed}`"),
            &*format!("`{named}`"),
            "`oauth.issuer`",
        ];
        assert_fails(fixture.discover().await, Code::UnsafeMetadata, &words);
        fixture.set(json!({"issuer": claimed}));
        assert!(
            fixture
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
    let (mut fixture, former) = (Fixture::plain().await, TestIssuer::builder().start().await);
    fixture.set(json!({"issuer": former.url()}));
    assert_fails(
        fixture.discover().await,
        Code::UnsafeMetadata,
        &[&former.url(), &fixture.issuer.url()],
    );
}

#[tokio::test]
async fn a_configured_document_must_name_an_issuer_on_its_own_origin() {
    let (mut fixture, _network) = Fixture::in_memory("http://localhost");
    fixture.set(json!({"metadata_url": fixture.issuer.metadata_url()}));
    fixture
        .issuer
        .set_metadata("issuer", json!("https://honest.test"));
    assert_fails(
        fixture.discover().await,
        Code::UnsafeMetadata,
        &["`https://honest.test`", "`oauth.issuer`"],
    );
}

#[tokio::test]
async fn metadata_without_pkce_needs_the_setting_and_a_list_without_s256_is_always_refused() {
    let mut fixture =
        Fixture::new(|issuer| issuer.metadata("code_challenge_methods_supported", Value::Null))
            .await;
    let (found, tried) = fixture.search().await;
    assert_fails(found, Code::UnsafeMetadata, &["`oauth.assume_pkce`"]);
    assert!(
        tried
            .last()
            .is_some_and(|last| !last.ok && last.outcome.contains("PKCE")),
        "{tried:?}"
    );

    fixture.set(json!({"assume_pkce": true}));
    assert_eq!(
        fixture
            .sign_in()
            .await
            .unwrap()
            .0
            .param("code_challenge_method")
            .unwrap(),
        "S256"
    );
    fixture
        .issuer
        .set_metadata("code_challenge_methods_supported", json!(["plain"]));
    assert_fails(fixture.discover().await, Code::UnsafeMetadata, &["S256"]);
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
            let (fixture, _network) = Fixture::in_memory("http://localhost");
            fixture.issuer.set_metadata(field, json!(value));
            assert_fails(fixture.discover().await, Code::UnsafeMetadata, &[field]);
        }
    }
}

#[tokio::test]
async fn a_public_server_cannot_name_a_private_endpoint() {
    for field in ENDPOINTS {
        let (fixture, network) = Fixture::in_memory("http://mcp.test");
        network.set_name("inner.test", &["10.0.0.5"]);
        for other in ENDPOINTS {
            fixture
                .issuer
                .set_metadata(other, json!("https://mcp.test/a"));
        }
        fixture.discover().await.unwrap();
        for value in ["https://inner.test/a", "http://localhost/a"] {
            fixture.issuer.set_metadata(field, json!(value));
            assert_fails(fixture.discover().await, Code::AddressBlocked, &[field]);
        }
    }
}

#[tokio::test]
async fn a_public_server_cannot_send_us_to_a_private_or_plain_issuer_or_document() {
    let (fixture, network) = Fixture::in_memory("http://mcp.test");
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
        fixture
            .server
            .set_resource_metadata("authorization_servers", json!([place]));
        assert_fails(fixture.discover().await, code, &[]);
        let challenge = Challenge {
            resource_metadata: Some(place.into()),
            ..Challenge::default()
        };
        assert_fails(
            discover(
                &fixture.cx,
                &fixture.target(),
                Some(&challenge),
                &mut Vec::new(),
            )
            .await,
            code,
            &[],
        );
    }
    let server = network.mount(&fixture.server);
    assert!(network.dialled().iter().all(|&address| address == server));
}

#[tokio::test]
async fn no_endpoint_is_guessed_for_a_remote_server_on_plain_http() {
    let (fixture, _network) = Fixture::in_memory("http://mcp.test");
    let fixture = fixture.with_server(|server| server.without_resource_metadata());
    fixture
        .issuer
        .reconfigure(|issuer| issuer.metadata_at(mcpkeep_testkit::MetadataAt::Nowhere));
    assert_fails(fixture.discover().await, Code::OAuthUnavailable, &[]);
}
