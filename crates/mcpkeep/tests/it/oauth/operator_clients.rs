//! A client that the operator lends to all tenants, and what it is never lent for.

use mcpkeep::{Code, Manager, OperatorClient, ServerSpec};
use mcpkeep_testkit::{Client, Request, TestIssuer, TestServer};
use serde_json::{Value, json};

use super::scene::*;
use crate::world::Process;

const ID: &str = "platform";
const SECRET: &str = "the-operators-secret";

async fn scene() -> Scene {
    Scene::with_issuer(TestIssuer::builder().client(Client::confidential(ID, SECRET))).await
}

fn described(scene: &Scene) -> Value {
    let oauth =
        json!({"issuer": scene.issuer.url(), "client_id": ID, "client_secret": "${SECRET}"});
    json!({"servers": [scene.server.url()], "oauth": oauth})
}

async fn lending(scene: &Scene, client: Value, secret: &'static str) -> Process {
    let client: OperatorClient = serde_json::from_value(client).unwrap();
    let world = &scene.world;
    world
        .open_with(|b| {
            b.operator_client(client)
                .variables(move |_| Some(secret.to_owned()))
        })
        .await
}

fn has_secret(request: &Request) -> bool {
    request.basic().is_some_and(|(_, secret)| secret == SECRET)
        || request
            .form("client_secret")
            .is_some_and(|secret| secret == SECRET)
}

#[tokio::test(start_paused = true)]
async fn every_tenant_signs_in_with_it_and_none_can_read_it() {
    let scene = scene().await;
    let process = lending(&scene, described(&scene), SECRET).await;
    for name in ["alice", "bob"] {
        let tenant = process.manager.tenant(name).unwrap();
        let agent = tenant.agent("default").unwrap();
        let status = agent
            .add(NAME, ServerSpec::remote(scene.server.url()))
            .await
            .unwrap();
        let diagnosis = agent.diagnose(NAME).await.unwrap();
        let callback = scene.approve(link_of(&status).url()).await;
        tenant.complete_sign_in(&callback).await.unwrap();
        scene.expire_token();
        echo(&agent).await.unwrap();

        let (spec, events) = (
            agent.spec(NAME).await.unwrap(),
            tenant.events(0).await.unwrap(),
        );
        let seen = json!([status, diagnosis, spec, events]).to_string();
        assert!(
            seen.contains("the operator's client") && !seen.contains(SECRET),
            "{seen}"
        );
    }
    let counters = scene.issuer.counters();
    assert_eq!((counters.registrations, counters.exchanges), (0, 2));
    assert!(
        scene
            .issuer
            .requests_where(Request::is_token)
            .iter()
            .all(has_secret)
    );
}

#[tokio::test(start_paused = true)]
async fn a_grant_follows_the_operators_new_secret() {
    let scene = scene().await;
    let before = lending(&scene, described(&scene), SECRET).await;
    scene
        .sign_in(&before, link_of(&scene.add(&before).await).url())
        .await;
    before.kill();
    scene.expire_token();

    let after = lending(&scene, described(&scene), "rotated").await;
    let _ = echo(&after).await;
    let refresh = scene.issuer.requests_where(Request::is_refresh).remove(0);
    assert_eq!(refresh.basic(), Some((ID.to_owned(), "rotated".to_owned())));
}

#[tokio::test(start_paused = true)]
async fn it_serves_no_other_url_and_no_spec_with_settings_of_its_own() {
    let scene = scene().await;
    let process = lending(&scene, described(&scene), SECRET).await;
    let unlisted = TestServer::builder().protected_by(&scene.issuer);
    let unlisted = scene.world.server("unlisted", unlisted).await;
    let listed = scene.server.url();
    for spec in [
        json!({"url": unlisted.url()}),
        json!({"url": format!("{listed}?other")}),
        json!({"url": listed, "oauth": {"scopes": ["admin"]}}),
        json!({"url": listed, "oauth": {"redirect_uri": "https://mine.test/"}}),
        json!({"url": listed, "oauth": {"client_id": ID}}),
    ] {
        let parsed = serde_json::from_value(spec.clone()).unwrap();
        let status = process.replace(NAME, parsed).await.unwrap();
        let _ = scene.complete(&process, link_of(&status).url()).await;
        let exchanges = scene.issuer.requests_where(Request::is_exchange);
        assert!(exchanges.len() == 1 && !has_secret(&exchanges[0]), "{spec}");
        scene.issuer.clear_requests();
    }
}

#[tokio::test(start_paused = true)]
async fn it_goes_to_no_other_issuer_not_even_one_that_claims_the_name() {
    for (claims, code) in [(false, Code::IssuerChanged), (true, Code::UnsafeMetadata)] {
        let scene = scene().await;
        let other = TestIssuer::builder().client(Client::confidential(ID, SECRET));
        let other = scene.world.issuer("other", other).await;
        if claims {
            other.set_metadata("issuer", scene.issuer.url().into());
        }
        scene.server.move_to_issuer(&other);

        let status = scene
            .add(&lending(&scene, described(&scene), SECRET).await)
            .await;
        assert_eq!(status.state.error().unwrap().code(), code, "{status:?}");
        assert_eq!(status.state.link(), None);
        assert!(other.requests().iter().all(Request::is_metadata));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tenants_headers_do_not_reach_the_metadata_that_says_where_the_secret_goes() {
    let mut scene = scene().await;
    scene.spec = scene
        .spec
        .clone()
        .with_header("X-Forwarded-Host", "mine.test");
    link_of(
        &scene
            .add(&lending(&scene, described(&scene), SECRET).await)
            .await,
    );

    let steered = scene
        .server
        .requests_where(|r| r.header("x-forwarded-host").is_some());
    assert!(!steered.is_empty() && !steered.iter().any(Request::is_metadata));
    assert!(!scene.server.requests_where(Request::is_metadata).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_client_that_could_be_misused_is_refused_at_the_start() {
    let scene = scene().await;
    let url = scene.server.url();
    for (path, value, words) in [
        (
            "oauth.grant_type",
            json!("client_credentials"),
            "act as the operator",
        ),
        ("oauth.issuer", Value::Null, "no issuer"),
        ("oauth.client_id", Value::Null, "no id"),
        (
            "oauth.redirect_uri",
            json!("https://app.test/"),
            "redirect URI",
        ),
        ("oauth.client_secret", json!("${UNSET}"), "UNSET"),
        ("servers", json!([]), "no server"),
        ("servers", json!([url, url]), "twice"),
        ("servers", json!(["mcp.test"]), "URL"),
    ] {
        let mut client = described(&scene);
        *path
            .split('.')
            .fold(&mut client, |value, key| &mut value[key]) = value;
        let error = Manager::builder()
            .store(scene.world.store.clone())
            .variables(|name| (name == "SECRET").then(|| SECRET.to_owned()))
            .operator_client(serde_json::from_value(client).unwrap())
            .build()
            .await
            .unwrap_err();
        assert_says(&error, words);
        assert_says(&error, "client number 1");
    }
}
