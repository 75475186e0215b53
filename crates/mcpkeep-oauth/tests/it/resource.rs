use mcpkeep_core::Code;
use mcpkeep_testkit::Request;
use serde_json::json;

use crate::fixture::{Fixture, assert_fails};

#[tokio::test]
async fn the_resource_is_sent_exactly_as_the_metadata_spells_it() {
    let fixture = Fixture::plain().await;
    let origin = fixture.server.origin();
    for resource in [
        origin.to_owned(),
        format!("{origin}/"),
        format!("{origin}/mcp"),
        format!("{}/mcp/", origin.to_uppercase()),
    ] {
        fixture
            .server
            .set_resource_metadata("resource", json!(resource));
        fixture.issuer.clear_requests();
        let (attempt, tokens) = fixture.sign_in().await.unwrap();
        attempt.refresh(&tokens).await.unwrap();
        let sent = fixture.issuer.requests_where(Request::is_token);
        for sent in [
            attempt.param("resource"),
            sent[0].form("resource"),
            sent[1].form("resource"),
        ] {
            assert_eq!(sent.as_ref(), Some(&resource));
        }
    }
}

#[tokio::test]
async fn any_other_resource_is_refused_unless_a_setting_overrules_it() {
    let (mut fixture, _network) = Fixture::in_memory("http://localhost");
    let others = [
        "http://localhost/mc",
        "http://localhost/mcp/deeper",
        "http://localhost/mcp?other",
        "http://localhost/mcp#a",
        "http://localhost:81/mcp",
        "https://localhost/mcp",
        "http://localhost.evil.test/mcp",
        "api://application",
    ];
    for other in others {
        fixture
            .server
            .set_resource_metadata("resource", json!(other));
        assert_fails(
            fixture.discover().await,
            Code::UnsafeMetadata,
            &[other, "`oauth.resource`"],
        );
    }
    fixture.set(json!({"resource": "api://mine"}));
    assert_eq!(
        fixture.discover().await.unwrap().resource.unwrap(),
        "api://mine"
    );
}

#[tokio::test]
async fn the_servers_own_url_stands_in_without_its_query_or_a_lone_slash() {
    let (mut fixture, _network) = Fixture::in_memory("http://localhost");
    fixture
        .server
        .reconfigure(|server| server.without_resource_metadata());
    for (url, resource) in [
        ("http://localhost/mcp?key=secret#f", "http://localhost/mcp"),
        ("http://localhost/", "http://localhost"),
    ] {
        fixture.url = url.parse().unwrap();
        let (found, tried) = fixture.search().await;
        assert_eq!(found.unwrap().resource.unwrap(), resource);
        assert!(!format!("{tried:?}").contains("secret"));
    }
}

#[tokio::test]
async fn a_rejected_resource_is_left_out_only_when_the_setting_says_so() {
    let mut fixture = Fixture::new(|issuer| issuer.reject_resource()).await;
    assert_fails(
        fixture.sign_in().await,
        Code::SignInFailed,
        &["invalid_target", "`oauth.omit_resource`"],
    );
    fixture.set(json!({"omit_resource": true}));
    let (attempt, tokens) = fixture.sign_in().await.unwrap();
    attempt.refresh(&tokens).await.unwrap();
    assert!(
        fixture
            .issuer
            .requests_where(|request| request.form("resource").is_some())
            .is_empty()
    );
}
