use std::time::Duration;

use mcpkeep_core::Code;
use mcpkeep_oauth::named_issuers;
use mcpkeep_testkit::{MetadataAt, Reply, Request, Site, TestIssuer};
use serde_json::json;

use crate::fixture::{Fixture, assert_fails, metadata_paths};

const BESIDE_PATH: &str = "/.well-known/oauth-protected-resource/mcp";
const AT_ROOT: &str = "/.well-known/oauth-protected-resource";
const ISSUER_PLACES: [&str; 3] = [
    "/.well-known/oauth-authorization-server/realms/t",
    "/.well-known/openid-configuration/realms/t",
    "/realms/t/.well-known/openid-configuration",
];

async fn realm(at: MetadataAt) -> Fixture {
    Fixture::new(|issuer| issuer.path("/realms/t").metadata_at(at)).await
}

#[tokio::test]
async fn the_challenge_names_the_resource_metadata() {
    let fixture = Fixture::plain()
        .await
        .with_server(|server| server.resource_metadata_path("/custom.json"));
    let (found, tried) = fixture.search().await;
    assert_eq!(found.unwrap().provider.issuer, fixture.issuer.url());
    assert!(
        tried[0].url.ends_with("/custom.json") && tried.iter().all(|tried| tried.ok),
        "{tried:?}"
    );
}

#[tokio::test]
async fn with_a_bare_challenge_the_path_comes_before_the_root() {
    let fixture = Fixture::plain()
        .await
        .with_server(|server| server.bare_challenge().resource_metadata_path(AT_ROOT));
    fixture.discover().await.unwrap();
    assert_eq!(metadata_paths(&fixture.server), [BESIDE_PATH, AT_ROOT]);
}

#[tokio::test]
async fn an_issuer_with_a_path_is_looked_up_in_the_order_of_the_specification() {
    let places = [
        MetadataAt::OAuth,
        MetadataAt::OpenIdInserted,
        MetadataAt::OpenIdAppended,
    ];
    for (index, at) in places.into_iter().enumerate() {
        let fixture = realm(at).await;
        fixture.discover().await.unwrap();
        assert_eq!(metadata_paths(&fixture.issuer), ISSUER_PLACES[..=index]);
    }
}

#[tokio::test]
async fn a_failure_lists_each_url_and_its_status_and_guesses_nothing() {
    let fixture = realm(MetadataAt::Nowhere).await;
    fixture
        .issuer
        .intercept_path(ISSUER_PLACES[1])
        .reply(Reply::status(403));
    let entries = [
        (0, "404 Not Found"),
        (1, "403 Forbidden"),
        (2, "404 Not Found"),
    ]
    .map(|(place, status)| format!("{} (HTTP {status})", ISSUER_PLACES[place]));
    assert_fails(
        fixture.discover().await,
        Code::OAuthUnavailable,
        &[
            &entries[0],
            &entries[1],
            &entries[2],
            "`oauth.metadata_url`",
        ],
    );
}

#[tokio::test]
async fn a_candidate_that_answers_with_something_else_is_skipped() {
    let bystander = Site::blank().await;
    let replies = [
        Reply::status(401),
        Reply::status(403),
        Reply::status(501),
        Reply::html(200, "<html>"),
        Reply::json(200, json!({"status": "ok"})),
        Reply::json(200, json!({"issuer": "the root's", "token_endpoint": "x"})),
        Reply::redirect(302, bystander.origin()),
        Reply::html(200, "").then_endless("<p>"),
    ];
    for reply in replies {
        let fixture = realm(MetadataAt::OpenIdInserted).await;
        fixture.issuer.intercept_path(ISSUER_PLACES[0]).reply(reply);
        let (found, tried) = fixture.search().await;
        assert_eq!(found.unwrap().provider.issuer, fixture.issuer.url());
        assert_eq!(
            Vec::from_iter(tried.iter().map(|tried| tried.ok)),
            [true, false, true]
        );
    }
    assert_eq!(bystander.connections(), 0);
}

#[tokio::test]
async fn an_outage_at_any_step_is_transient_and_never_a_reason_to_look_elsewhere() {
    for status in [500, 503, 429] {
        let fixture = realm(MetadataAt::OpenIdInserted).await;
        for site in [&*fixture.server, &*fixture.issuer] {
            site.intercept(Request::is_metadata)
                .once()
                .reply(Reply::status(status).header("retry-after", "7"));
            let error = fixture.discover().await.unwrap_err();
            assert_eq!(
                (error.code(), error.retry_after()),
                (Code::IssuerUnavailable, Some(Duration::from_secs(7)))
            );
        }
        fixture.issuer.stop().await;
        assert_fails(
            fixture.discover().await,
            Code::IssuerUnavailable,
            &["cannot connect"],
        );
    }
}

#[tokio::test(start_paused = true)]
async fn metadata_that_never_comes_or_never_ends_is_an_outage() {
    let (fixture, _network) = Fixture::in_memory("http://localhost");
    fixture.server.intercept(Request::is_metadata).once().hold();
    fixture
        .server
        .intercept(Request::is_metadata)
        .once()
        .reply(Reply::text(200, "{").then_stall());
    for _ in 0..2 {
        assert_fails(
            fixture.discover().await,
            Code::IssuerUnavailable,
            &["did not answer"],
        );
    }
}

#[tokio::test]
async fn a_server_with_no_resource_metadata_is_its_own_issuer_with_or_without_metadata() {
    for at in [
        MetadataAt::OAuth,
        MetadataAt::OpenIdInserted,
        MetadataAt::Nowhere,
    ] {
        let fixture = Fixture::legacy(TestIssuer::builder().metadata_at(at)).await;
        let (attempt, tokens) = fixture.sign_in().await.unwrap();
        assert!(fixture.issuer.accepts(tokens.access.expose()));
        assert_eq!(
            attempt.found.provider.revocation_endpoint.is_none(),
            at == MetadataAt::Nowhere
        );
        assert_eq!(attempt.param("resource"), Some(fixture.server.url()));
    }
}

#[tokio::test]
async fn a_server_that_only_wants_an_api_key_gets_no_link() {
    for reply in [
        Reply::status(404),
        Reply::oauth_error(401, "invalid_token"),
        Reply::html(200, "<html>"),
        Reply::redirect(302, "/login"),
    ] {
        let fixture = Fixture::legacy(TestIssuer::builder().metadata_at(MetadataAt::Nowhere)).await;
        fixture.server.intercept_path("/register").reply(reply);
        assert_fails(
            fixture.begin().await,
            Code::OAuthUnavailable,
            &[BESIDE_PATH, "/register (HTTP", "or give a token"],
        );
    }
}

#[tokio::test]
async fn a_configured_metadata_url_or_issuer_finds_what_the_server_does_not_name() {
    let mut fixture = realm(MetadataAt::OpenIdAppended)
        .await
        .with_server(|server| server.without_resource_metadata());
    assert_fails(fixture.begin().await, Code::OAuthUnavailable, &[]);
    for settings in [
        json!({"metadata_url": fixture.issuer.metadata_url()}),
        json!({"issuer": fixture.issuer.url()}),
    ] {
        fixture.set(settings);
        let (_, tokens) = fixture.sign_in().await.unwrap();
        assert!(fixture.issuer.accepts(tokens.access.expose()));
    }
}

#[tokio::test]
async fn of_several_issuers_the_pinned_or_else_the_first_usable_one_is_taken() {
    let mut fixture = Fixture::plain().await;
    let (empty, last) = (Site::blank().await, TestIssuer::builder().start().await);
    fixture.server.set_resource_metadata(
        "authorization_servers",
        json!([empty.origin(), fixture.issuer.url(), last.url()]),
    );
    assert_eq!(
        fixture.discover().await.unwrap().provider.issuer,
        fixture.issuer.url()
    );
    fixture.set(json!({"issuer": last.url()}));
    assert_eq!(
        fixture.discover().await.unwrap().provider.issuer,
        last.url()
    );
}

#[tokio::test]
async fn a_move_to_another_issuer_shows_in_the_resource_metadata_alone() {
    let mut fixture = Fixture::plain().await;
    let provider = fixture.discover().await.unwrap().provider;
    assert!(
        provider.is_among(
            &named_issuers(&fixture.cx, &fixture.target(), None)
                .await
                .unwrap()
        )
    );

    let next = TestIssuer::builder().start().await;
    fixture.server.move_to_issuer(&next);
    let named = named_issuers(&fixture.cx, &fixture.target(), None)
        .await
        .unwrap();
    assert_eq!(
        (provider.is_among(&named), named, next.connections()),
        (false, vec![next.url()], 0)
    );

    fixture.set(json!({"metadata_url": fixture.issuer.metadata_url()}));
    assert_eq!(
        named_issuers(&fixture.cx, &fixture.target(), None).await,
        Ok(vec![])
    );
}

#[tokio::test]
async fn static_headers_go_to_the_server_but_to_no_issuer_or_endpoint() {
    for mut fixture in [
        Fixture::plain().await,
        Fixture::legacy(TestIssuer::builder()).await,
    ] {
        fixture.headers.insert("x-team", "a".parse().unwrap());
        fixture.sign_in().await.unwrap();
        let has_header = |request: &Request| request.header("x-team").is_some();
        assert!(
            fixture
                .server
                .requests()
                .iter()
                .all(|request| has_header(request) == request.is_metadata())
        );
        if fixture.issuer.origin() != fixture.server.origin() {
            assert!(fixture.issuer.requests_where(has_header).is_empty());
        }
    }
}
