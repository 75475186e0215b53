//! The resource and the scopes that are asked for, at first and when a tool wants more.

use mcpkeep::{Code, Error};
use mcpkeep_testkit::{MetadataAt, RefreshTokens, Reply, Request, TestIssuer, TestServer, Tool};
use serde_json::json;

use super::scene::*;
use crate::world::{Process, World};

fn scopes_of(link: &str) -> Vec<String> {
    let scope = parameter(link, "scope").unwrap_or_default();
    let mut scopes: Vec<_> = scope.split_whitespace().map(str::to_owned).collect();
    scopes.sort();
    scopes
}

#[tokio::test(start_paused = true)]
async fn the_resource_is_sent_as_the_server_wrote_it_in_every_request() {
    let server = TestServer::builder().resource_metadata("resource", json!("https://mcp.test"));
    let scene = Scene::with_server(server).await;
    let process = scene.signed_in().await;
    scene.expire_token();
    echo(&process).await.unwrap();

    let sent = scene
        .issuer
        .requests_where(|r| r.is_token() || r.is_authorization());
    let sent: Vec<_> = sent
        .iter()
        .map(|r| r.form("resource").or(r.query("resource")).unwrap())
        .collect();
    assert_eq!(sent, ["https://mcp.test"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_does_not_cover_the_server_is_refused() {
    for resource in ["https://mcp.test/m", "https://other.test/mcp"] {
        let server = TestServer::builder().resource_metadata("resource", json!(resource));
        let scene = Scene::with_server(server).await;
        assert_state(
            &scene.add(&scene.world.open().await).await,
            "failed",
            Code::UnsafeMetadata,
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_resource_is_dropped_only_by_the_setting_that_the_error_names() {
    let mut scene = Scene::with_issuer(TestIssuer::builder().reject_resource()).await;
    let (process, link) = scene.pending().await;
    assert_says(
        &scene.complete(&process, link.url()).await.unwrap_err(),
        "<oauth.omit_resource>",
    );
    assert!(parameter(login(&process).await.url(), "resource").is_some());

    scene.configure(json!({"omit_resource": true}));
    let process = scene.signed_in().await;
    scene.expire_token();
    echo(&process).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn extra_parameters_reach_the_issuer_but_cannot_replace_ours() {
    let mut scene =
        Scene::with_issuer(TestIssuer::builder().require_parameter("audience", "api")).await;
    scene.configure(json!({"extra_params": {"audience": "api"}}));
    let process = scene.signed_in().await;

    scene.configure(json!({"extra_params": {"state": "fixed"}}));
    let refused = process.replace(NAME, scene.spec.clone()).await.unwrap_err();
    assert_eq!(refused.code(), Code::InvalidSpec);
}

#[tokio::test(start_paused = true)]
async fn a_brand_new_token_that_is_rejected_is_final_with_no_loop() {
    let mut scene = Scene::new().await;
    scene.configure(json!({"resource": "https://other.test"}));
    let (process, link) = scene.pending().await;
    let status = scene
        .complete(&process, link.url())
        .await
        .unwrap()
        .status
        .unwrap();
    assert_says(
        &assert_state(&status, "failed", Code::NewTokenRejected),
        "audience",
    );

    tokio::time::sleep(TOKEN_LIFE * 2).await;
    assert_eq!(scene.issuer.requests_where(Request::is_token).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn scopes_are_the_configured_ones_else_the_challenges_else_the_resources() {
    let issuer = TestIssuer::builder().metadata("scopes_supported", json!(["admin"]));
    let mut scene = Scene::with_issuer(issuer).await;
    let asked = async |scene: &Scene| {
        let (process, link) = scene.pending().await;
        process.remove(NAME).await.unwrap();
        scopes_of(link.url())
    };
    assert_eq!(asked(&scene).await, [""; 0]);
    scene
        .server
        .set_resource_metadata("scopes_supported", json!(["listed"]));
    assert_eq!(asked(&scene).await, ["listed"]);
    scene
        .server
        .reconfigure(|server| server.challenge_scope("challenged"));
    assert_eq!(asked(&scene).await, ["challenged"]);
    scene.configure(json!({"scopes": ["configured"]}));
    assert_eq!(asked(&scene).await, ["configured"]);
}

#[tokio::test(start_paused = true)]
async fn a_default_sign_in_ends_with_a_refresh_token_whatever_the_issuer_wants_for_it() {
    let offline = &["read", "offline_access"][..];
    for (scopes, when, at) in [
        (&["read"][..], RefreshTokens::Always, MetadataAt::OAuth),
        (offline, RefreshTokens::ForOfflineAccess, MetadataAt::OAuth),
        (
            offline,
            RefreshTokens::ForPromptedOfflineAccess,
            MetadataAt::OpenIdAppended,
        ),
    ] {
        let issuer = TestIssuer::builder()
            .scopes(scopes)
            .refresh_tokens(when)
            .metadata_at(at);
        let server = TestServer::builder().challenge_scope("read");
        let mut scene = Scene::of(World::in_memory(), issuer, server).await;
        scene.signed_in().await;
        assert!(scene.issuer.grants()[0].refresh_token.is_some(), "{when:?}");

        scene.configure(json!({"no_consent_prompt": true}));
        assert_eq!(parameter(scene.pending().await.1.url(), "prompt"), None);
    }
}

async fn scene_with_write_tool() -> Scene {
    let server = TestServer::builder()
        .challenge_scope("read")
        .tool(Tool::named("save"));
    Scene::with_server(server.tool_scope("save", "write")).await
}

async fn refused_save(process: &Process) -> Error {
    let error = process.call("docs_save", json!({})).await.unwrap_err();
    assert_eq!(error.code(), Code::InsufficientScope, "{error:?}");
    error
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_wants_more_scope_gives_a_link_for_the_union_and_the_server_stays_ready() {
    let scene = scene_with_write_tool().await;
    let process = scene.signed_in().await;
    let link = refused_save(&process).await.auth_url().unwrap().to_owned();
    assert_eq!(scopes_of(&link), ["read", "write"]);
    assert!(process.status(NAME).await.unwrap().state.is_ready());
    echo(&process).await.unwrap();
    assert_eq!(refused_save(&process).await.auth_url(), Some(&*link));
    assert_eq!(login(&*scene.world.open().await).await.url(), link);

    scene.sign_in(&process, &link).await;
    process.call("docs_save", json!({})).await.unwrap();
    assert_eq!(scene.server.run_count("save"), 1);
    assert_eq!(process.login(NAME).await.unwrap().link, None);
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_though_the_same_scopes_are_offered_twice_at_most() {
    let scene = scene_with_write_tool().await;
    let challenge = r#"Bearer error="insufficient_scope", scope="write""#;
    let never_enough = Reply::status(403).header("www-authenticate", challenge);
    scene.server.intercept(Request::is_call).reply(never_enough);
    let process = scene.signed_in().await;
    for _ in 0..2 {
        scene
            .sign_in(&process, refused_save(&process).await.auth_url().unwrap())
            .await;
    }
    assert_eq!(refused_save(&process).await.auth_url(), None);
    assert_eq!(scopes_of(login(&process).await.url()), ["read", "write"]);
}

#[tokio::test(start_paused = true)]
async fn a_brand_new_token_is_rejected_in_the_servers_own_words() {
    let scene = Scene::new().await;
    let (process, link) = scene.pending().await;
    let challenge = r#"Bearer error="invalid_token", error_description="wrong audience""#;
    scene
        .server
        .intercept(|request| request.header("authorization").is_some())
        .reply(mcpkeep_testkit::Reply::status(401).header("www-authenticate", challenge));

    let status = scene.complete(&process, link.url()).await.unwrap().status;

    let error = assert_state(&status.unwrap(), "failed", Code::NewTokenRejected);
    assert_says(&error, "wrong audience");
}
