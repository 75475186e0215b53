use std::time::Duration;

use mcpkeep_core::Code;
use mcpkeep_oauth::named_issuers;
use mcpkeep_testkit::{MetadataAt, Reply, Request, Site, TestIssuer};
use serde_json::json;

use crate::scene::{Scene, assert_fails, metadata_paths};

const BESIDE_PATH: &str = "/.well-known/oauth-protected-resource/mcp";
const AT_ROOT: &str = "/.well-known/oauth-protected-resource";
const ISSUER_PLACES: [&str; 3] = [
    "/.well-known/oauth-authorization-server/realms/t",
    "/.well-known/openid-configuration/realms/t",
    "/realms/t/.well-known/openid-configuration",
];

async fn realm(at: MetadataAt) -> Scene {
    Scene::new(|issuer| issuer.path("/realms/t").metadata_at(at)).await
}

#[tokio::test]
async fn the_challenge_names_the_resource_metadata() {
    let scene = Scene::plain()
        .await
        .with_server(|server| server.resource_metadata_path("/custom.json"));
    let (found, tried) = scene.search().await;
    assert_eq!(found.unwrap().provider.issuer, scene.issuer.url());
    assert!(
        tried[0].url.ends_with("/custom.json") && tried.iter().all(|tried| tried.ok),
        "{tried:?}"
    );
}

#[tokio::test]
async fn with_a_bare_challenge_the_path_comes_before_the_root() {
    let scene = Scene::plain()
        .await
        .with_server(|server| server.bare_challenge().resource_metadata_path(AT_ROOT));
    scene.discover().await.unwrap();
    assert_eq!(metadata_paths(&scene.server), [BESIDE_PATH, AT_ROOT]);
}

#[tokio::test]
async fn an_issuer_with_a_path_is_looked_up_in_the_order_of_the_specification() {
    let places = [
        MetadataAt::OAuth,
        MetadataAt::OpenIdInserted,
        MetadataAt::OpenIdAppended,
    ];
    for (index, at) in places.into_iter().enumerate() {
        let scene = realm(at).await;
        scene.discover().await.unwrap();
        assert_eq!(metadata_paths(&scene.issuer), ISSUER_PLACES[..=index]);
    }
}

#[tokio::test]
async fn a_failure_lists_each_url_and_its_status_and_guesses_nothing() {
    let scene = realm(MetadataAt::Nowhere).await;
    scene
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
        scene.discover().await,
        Code::OAuthUnavailable,
        &[
            &entries[0],
            &entries[1],
            &entries[2],
            "--metadata-url (`oauth.metadata_url`)",
        ],
    );
}

#[tokio::test]
async fn a_candidate_that_answers_with_something_else_is_a_miss() {
    let bystander = Site::blank().await;
    let misses = [
        Reply::status(401),
        Reply::status(403),
        Reply::status(501),
        Reply::html(200, "<html>"),
        Reply::json(200, json!({"status": "ok"})),
        Reply::json(200, json!({"issuer": "the root's", "token_endpoint": "x"})),
        Reply::redirect(302, bystander.origin()),
        Reply::html(200, "").then_endless("<p>"),
    ];
    for miss in misses {
        let scene = realm(MetadataAt::OpenIdInserted).await;
        scene.issuer.intercept_path(ISSUER_PLACES[0]).reply(miss);
        let (found, tried) = scene.search().await;
        assert_eq!(found.unwrap().provider.issuer, scene.issuer.url());
        assert_eq!(
            Vec::from_iter(tried.iter().map(|tried| tried.ok)),
            [true, false, true]
        );
    }
    assert_eq!(bystander.connections(), 0);
}

#[tokio::test]
async fn an_outage_at_any_step_is_passing_and_never_a_reason_to_look_elsewhere() {
    for status in [500, 503, 429] {
        let scene = realm(MetadataAt::OpenIdInserted).await;
        for site in [&*scene.server, &*scene.issuer] {
            site.intercept(Request::is_metadata)
                .once()
                .reply(Reply::status(status).header("retry-after", "7"));
            let error = scene.discover().await.unwrap_err();
            assert_eq!(
                (error.code(), error.retry_after()),
                (Code::IssuerUnavailable, Some(Duration::from_secs(7)))
            );
        }
        scene.issuer.stop().await;
        assert_fails(
            scene.discover().await,
            Code::IssuerUnavailable,
            &["cannot connect"],
        );
    }
}

#[tokio::test(start_paused = true)]
async fn metadata_that_never_comes_or_never_ends_is_an_outage() {
    let (scene, _network) = Scene::in_memory("http://localhost");
    scene.server.intercept(Request::is_metadata).once().hold();
    scene
        .server
        .intercept(Request::is_metadata)
        .once()
        .reply(Reply::text(200, "{").then_stall());
    for _ in 0..2 {
        assert_fails(
            scene.discover().await,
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
        let scene = Scene::legacy(TestIssuer::builder().metadata_at(at)).await;
        let (attempt, tokens) = scene.sign_in().await.unwrap();
        assert!(scene.issuer.accepts(tokens.access.expose()));
        assert_eq!(
            attempt.found.provider.revocation_endpoint.is_none(),
            at == MetadataAt::Nowhere
        );
        assert_eq!(attempt.param("resource"), Some(scene.server.url()));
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
        let scene = Scene::legacy(TestIssuer::builder().metadata_at(MetadataAt::Nowhere)).await;
        scene.server.intercept_path("/register").reply(reply);
        assert_fails(
            scene.begin().await,
            Code::OAuthUnavailable,
            &[BESIDE_PATH, "/register (HTTP", "--token-stdin"],
        );
    }
}

#[tokio::test]
async fn a_configured_metadata_url_or_issuer_finds_what_the_server_does_not_name() {
    let mut scene = realm(MetadataAt::OpenIdAppended)
        .await
        .with_server(|server| server.without_resource_metadata());
    assert_fails(scene.begin().await, Code::OAuthUnavailable, &[]);
    for settings in [
        json!({"metadata_url": scene.issuer.metadata_url()}),
        json!({"issuer": scene.issuer.url()}),
    ] {
        scene.set(settings);
        let (_, tokens) = scene.sign_in().await.unwrap();
        assert!(scene.issuer.accepts(tokens.access.expose()));
    }
}

#[tokio::test]
async fn of_several_issuers_the_pinned_or_else_the_first_usable_one_is_taken() {
    let mut scene = Scene::plain().await;
    let (empty, last) = (Site::blank().await, TestIssuer::builder().start().await);
    scene.server.set_resource_metadata(
        "authorization_servers",
        json!([empty.origin(), scene.issuer.url(), last.url()]),
    );
    assert_eq!(
        scene.discover().await.unwrap().provider.issuer,
        scene.issuer.url()
    );
    scene.set(json!({"issuer": last.url()}));
    assert_eq!(scene.discover().await.unwrap().provider.issuer, last.url());
}

#[tokio::test]
async fn a_move_to_another_issuer_shows_in_the_resource_metadata_alone() {
    let mut scene = Scene::plain().await;
    let provider = scene.discover().await.unwrap().provider;
    assert!(
        provider.is_among(
            &named_issuers(&scene.cx, &scene.target(), None)
                .await
                .unwrap()
        )
    );

    let next = TestIssuer::builder().start().await;
    scene.server.move_to_issuer(&next);
    let named = named_issuers(&scene.cx, &scene.target(), None)
        .await
        .unwrap();
    assert_eq!(
        (provider.is_among(&named), named, next.connections()),
        (false, vec![next.url()], 0)
    );

    scene.set(json!({"metadata_url": scene.issuer.metadata_url()}));
    assert_eq!(
        named_issuers(&scene.cx, &scene.target(), None).await,
        Ok(vec![])
    );
}

#[tokio::test]
async fn static_headers_go_to_the_server_but_to_no_issuer_or_endpoint() {
    for mut scene in [
        Scene::plain().await,
        Scene::legacy(TestIssuer::builder()).await,
    ] {
        scene.headers.insert("x-team", "a".parse().unwrap());
        scene.sign_in().await.unwrap();
        let has_header = |request: &Request| request.header("x-team").is_some();
        assert!(
            scene
                .server
                .requests()
                .iter()
                .all(|request| has_header(request) == request.is_metadata())
        );
        if scene.issuer.origin() != scene.server.origin() {
            assert!(scene.issuer.requests_where(has_header).is_empty());
        }
    }
}
