//! Finding the issuer: what the status says when that fails, and the setting that mends it.

use mcpkeep::Code;
use mcpkeep_testkit::{MetadataAt, Reply, Request, TestIssuer, TestServer};
use serde_json::{Value, json};

use super::scene::*;
use crate::world::World;

/// Adding fails with this code in every process, the error says `words`, and `setting` mends it.
async fn refused_until(mut scene: Scene, code: Code, words: &[&str], setting: Value) {
    let process = scene.world.open().await;
    let status = scene.add(&process).await;
    let error = status.state.error().unwrap();
    assert_eq!(
        (error.code(), status.state.link()),
        (code, None),
        "{error:?}"
    );
    words.iter().for_each(|words| assert_says(error, words));
    let elsewhere = scene.world.open().await.status(NAME).await.unwrap();
    assert_eq!(elsewhere.state, status.state);
    assert_eq!(process.login(NAME).await.unwrap_err().code(), code);

    scene.configure(setting);
    scene.signed_in().await;
}

#[tokio::test(start_paused = true)]
async fn an_issuer_with_a_path_is_found_past_candidates_that_refuse_or_serve_a_page() {
    let issuer = TestIssuer::builder().path("/realms/t");
    let scene = Scene::with_issuer(issuer.metadata_at(MetadataAt::OpenIdAppended)).await;
    let first = "/.well-known/oauth-authorization-server/realms/t";
    let second = "/.well-known/openid-configuration/realms/t";
    scene.issuer.intercept_path(first).reply(Reply::status(401));
    scene
        .issuer
        .intercept_path(second)
        .reply(Reply::html(200, "<p>Welcome"));

    scene.signed_in().await;
    let asked = scene.issuer.requests_where(Request::is_metadata);
    let paths: Vec<_> = asked.iter().map(|request| &*request.path).collect();
    assert_eq!(
        paths,
        [first, second, "/realms/t/.well-known/openid-configuration"]
    );
}

#[tokio::test(start_paused = true)]
async fn metadata_that_is_nowhere_lists_what_was_tried_and_can_be_given() {
    let scene = Scene::with_issuer(TestIssuer::builder().metadata_at(MetadataAt::Nowhere)).await;
    let metadata = Reply::json(200, scene.issuer.metadata());
    scene.issuer.intercept_path("/hidden").reply(metadata);
    let words = [
        "oauth-authorization-server",
        "openid-configuration",
        "404",
        "<oauth.metadata_url>",
        "<GiveToken docs>",
    ];
    let setting = json!({"metadata_url": "https://login.test/hidden"});
    refused_until(scene, Code::OAuthUnavailable, &words, setting).await;
}

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_when_metadata_is_down_and_the_link_comes_by_itself() {
    let scene = Scene::new().await;
    let outage = scene
        .issuer
        .intercept(Request::is_metadata)
        .reply(Reply::status(502));
    let process = scene.world.open().await;
    assert_state(
        &scene.add(&process).await,
        "retrying",
        Code::IssuerUnavailable,
    );

    outage.release();
    let link = link_of(&process.wait_for_state(NAME, "needs_auth").await);
    scene.sign_in(&process, link.url()).await;
}

#[tokio::test(start_paused = true)]
async fn a_server_of_march_2025_is_its_own_issuer_with_or_without_metadata() {
    for at in [MetadataAt::OAuth, MetadataAt::Nowhere] {
        let world = World::in_memory();
        let issuer = TestIssuer::builder()
            .clock(world.clock.clone())
            .metadata_at(at);
        let server = TestServer::builder()
            .hosting_issuer(issuer)
            .without_resource_metadata();
        let server = world.server("mcp", server).await;
        let scene = Scene {
            issuer: server.issuer(),
            spec: crate::world::spec(&server),
            server,
            world,
        };

        let process = scene.signed_in().await;
        scene.issuer.expire_access_tokens();
        echo(&process).await.unwrap();
        assert_eq!(scene.issuer.counters().refreshes, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_final_slash_is_tolerated_in_the_metadata_but_not_in_the_callback() {
    let issuer = TestIssuer::builder().metadata("issuer", json!("https://login.test/"));
    let scene = Scene::with_issuer(issuer).await;
    let (process, link) = scene.pending().await;
    let callback = scene.approve(link.url()).await;
    let without = with_parameter(&callback, "iss", Some("https://login.test"));
    let refused = process.tenant.complete_sign_in(&without).await.unwrap_err();
    assert_eq!(refused.code(), Code::InvalidCallback);

    process.tenant.complete_sign_in(&callback).await.unwrap();
    scene.issuer.expire_access_tokens();
    echo(&process).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn metadata_that_names_another_issuer_is_refused_until_that_one_is_pinned() {
    let other = "https://accounts.test/x";
    let scene = Scene::with_issuer(TestIssuer::builder().metadata("issuer", json!(other))).await;
    let words = [other, "https://login.test", "<oauth.issuer>"];
    refused_until(
        scene,
        Code::UnsafeMetadata,
        &words,
        json!({"issuer": other}),
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_issuer_that_is_silent_about_pkce_is_refused_until_it_is_assumed() {
    let issuer = TestIssuer::builder().metadata("code_challenge_methods_supported", Value::Null);
    let (scene, setting) = (
        Scene::with_issuer(issuer).await,
        json!({"assume_pkce": true}),
    );
    refused_until(
        scene,
        Code::UnsafeMetadata,
        &["<oauth.assume_pkce>"],
        setting,
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_after_unsafe_metadata_is_mended() {
    for (field, value) in [
        ("code_challenge_methods_supported", json!(["plain"])),
        ("authorization_endpoint", json!("javascript:void(0)")),
        ("authorization_endpoint", json!("file:///authorize")),
        ("token_endpoint", json!("http://login.test/token")),
    ] {
        let mut scene = Scene::new().await;
        scene.configure(json!({"assume_pkce": true}));
        let good = scene.issuer.metadata()[field].clone();
        scene.issuer.set_metadata(field, value);
        let process = scene.world.open().await;
        assert_state(&scene.add(&process).await, "failed", Code::UnsafeMetadata);
        assert_eq!(scene.issuer.counters().registrations, 0);

        scene.issuer.set_metadata(field, good);
        scene.sign_in(&process, login(&process).await.url()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_query_on_the_authorization_endpoint_is_kept() {
    let endpoint = json!("https://login.test/authorize?realm=t");
    let issuer = TestIssuer::builder().metadata("authorization_endpoint", endpoint);
    Scene::with_issuer(issuer.require_parameter("realm", "t"))
        .await
        .signed_in()
        .await;
}

#[tokio::test(start_paused = true)]
async fn metadata_without_end_is_cut_off_at_its_limit() {
    let scene = Scene::new().await;
    let endless = Reply::json(200, json!({})).then_endless(" ");
    scene.issuer.intercept(Request::is_metadata).reply(endless);
    let status = scene.add(&scene.world.open().await).await;
    assert_says(status.state.error().unwrap(), "1 MiB");
}
