//! Gateways and providers that depart from the usual flow.

use mcpkeep::Code;
use mcpkeep_testkit::{MetadataAt, Reply, Request, TestIssuer, TestServer};
use serde_json::json;

use super::scene::*;
use crate::world::World;

#[tokio::test(start_paused = true)]
async fn a_gateways_redirect_to_its_login_page_gives_a_sign_in_link() {
    for (status, scheme, location) in [
        (302, "Cloudflare-Access", "https://team.test/login"),
        (303, "Bearer", "/login"),
        (307, "Gateway", "/login?next=/mcp"),
        (401, "Cloudflare-Access", "/login"),
    ] {
        let scene = Scene::with_server(TestServer::builder().resource_metadata_path("/gate")).await;
        let challenge = format!(
            r#"{scheme} resource_metadata="{}/gate""#,
            scene.server.origin()
        );
        let issuer = scene.issuer.clone();
        let is_stranger = move |it: &Request| {
            it.path == "/mcp" && !it.bearer().is_some_and(|it| issuer.accepts(it))
        };
        let refusal = Reply::redirect(status, location).header("www-authenticate", challenge);
        scene.server.intercept(is_stranger).reply(refusal);

        let process = scene.signed_in().await;
        scene.issuer.expire_access_tokens();
        echo(&process).await.unwrap();

        assert_eq!(scene.server.run_count("echo"), 1);
        assert!(
            scene
                .server
                .requests_where(|it| it.path == "/login")
                .is_empty()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_that_is_called_invalid_is_refreshed_whatever_the_status() {
    for status in [400, 403] {
        let scene = Scene::new().await;
        let process = scene.signed_in().await;
        let old = scene.issuer.grants().remove(0).access_token;
        let refusal =
            Reply::status(status).header("www-authenticate", r#"Bearer error="invalid_token""#);
        scene
            .server
            .intercept(move |it| it.bearer() == Some(&old))
            .reply(refusal);

        echo(&process).await.unwrap();

        assert_eq!(scene.issuer.counters().refreshes, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_pasted_token_that_gets_400_or_403_is_no_sign_in() {
    for status in [400, 403] {
        let scene = Scene::new().await;
        let (process, _) = scene.pending().await;
        let refusal = scene.server.intercept(|it| it.bearer().is_some());
        refusal.reply(Reply::status(status));

        let shown = process.set_token(NAME, "mistyped-token").await.unwrap();

        assert_eq!((shown.state.as_str(), shown.signed_in), ("failed", false));
    }
}

/// The `scope` of each registration at an OpenID provider whose reply gives a client `defaults`.
async fn registered_scopes(
    defaults: Option<&'static str>,
    takes_scope: bool,
) -> Vec<Option<String>> {
    let issuer = TestIssuer::builder().metadata_at(MetadataAt::OpenIdAppended);
    let issuer = issuer.scopes(&["openid", "profile", "read"]);
    let server = TestServer::builder().challenge_scope("read");
    let scene = Scene::of(World::in_memory(), issuer, server).await;
    scene
        .issuer
        .intercept(Request::is_registration)
        .reply_with(move |request| match request.json["scope"].as_str() {
            Some(_) if !takes_scope => Reply::oauth_error(403, "insufficient_scope"),
            Some(scope) => Reply::json(201, json!({"client_id": "wide", "scope": scope})),
            None => Reply::json(201, json!({"client_id": "plain", "scope": defaults})),
        });
    let (process, link) = scene.pending().await;
    process.reconnect(NAME).await.unwrap();

    let requests = scene.issuer.requests_where(Request::is_registration);
    let client = if requests.len() > 1 && takes_scope {
        "wide"
    } else {
        "plain"
    };
    assert_eq!(parameter(link.url(), "client_id").unwrap(), client);
    Vec::from_iter(
        requests
            .iter()
            .map(|it| it.json["scope"].as_str().map(str::to_owned)),
    )
}

#[tokio::test(start_paused = true)]
async fn an_openid_provider_is_sent_scopes_only_if_its_reply_lacks_some() {
    let again = [None, Some("read profile".to_owned())];
    assert_eq!(registered_scopes(Some("profile"), true).await, again);
    assert_eq!(registered_scopes(Some("profile"), false).await, again);
    assert_eq!(registered_scopes(Some("read profile"), true).await, [None]);
    assert_eq!(registered_scopes(None, true).await, [None]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_was_registered_for_fewer_scopes_is_replaced_when_more_are_needed() {
    let server = TestServer::builder()
        .challenge_scope("read")
        .tool_scope("echo", "write");
    let scene = Scene::with_server(server).await;
    let process = scene.signed_in().await;

    let link = link_from_call(&process, Code::InsufficientScope).await;
    scene.sign_in(&process, &link).await;
    echo(&process).await.unwrap();

    let requests = scene.issuer.requests_where(Request::is_registration);
    let scopes = Vec::from_iter(requests.iter().filter_map(|it| it.json["scope"].as_str()));
    assert_eq!(scopes, ["read", "read write"]);
}

fn refresh_scopes(scene: &Scene) -> Vec<Option<String>> {
    let refreshes = scene.issuer.requests_where(Request::is_refresh);
    refreshes.iter().map(|it| it.form("scope")).collect()
}

#[tokio::test(start_paused = true)]
async fn a_refresh_repeats_the_scopes_once_the_server_rejects_a_token_from_one_without() {
    let scene = Scene::with_server(TestServer::builder().challenge_scope("read")).await;
    let process = scene.signed_in().await;
    let for_another_api = Reply::json(
        200,
        json!({"access_token": "for-another-api", "expires_in": 3600}),
    );
    let lacks_scope = |it: &Request| it.is_refresh() && it.form("scope").is_none();
    scene.issuer.intercept(lacks_scope).reply(for_another_api);

    scene.expire_token();
    echo(&process).await.unwrap();
    process.manager.shutdown().await;
    scene.expire_token();
    echo(&*scene.world.open().await).await.unwrap();

    let read = Some("read".to_owned());
    assert_eq!(refresh_scopes(&scene), [None, read.clone(), read]);
}

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_when_the_provider_refuses_a_refresh_with_scopes() {
    let scene = Scene::with_server(TestServer::builder().challenge_scope("read")).await;
    let process = scene.signed_in().await;
    let has_scope = |it: &Request| it.is_refresh() && it.form("scope").is_some();
    scene
        .issuer
        .intercept(has_scope)
        .reply(Reply::oauth_error(400, "invalid_request"));

    for _ in 0..3 {
        scene.issuer.expire_access_tokens();
        echo(&process).await.unwrap();
    }

    assert_eq!(
        refresh_scopes(&scene),
        [None, Some("read".to_owned()), None, None]
    );
}
