//! A sign-in link yields a grant in its own tenant's browser, and in no other.

use mcpkeep_testkit::{Request, TestIssuer};
use serde_json::json;

use super::scene::*;
use crate::service::{AGENT, BOX};

#[tokio::test]
async fn a_link_signs_in_its_tenants_browser_with_every_step_on_another_replica() {
    let scene = Scene::new(None).await;
    assert!(scene.link.starts_with(&format!("{BASE}/connect/")));
    let mut browser = scene.browser_of("alice").await;
    let callback = browser.agree(&scene.link).await;
    // A new login, and a second tab, do not disturb the first attempt.
    let again = scene
        .page_link("alice", json!({"sign_in": scene.link}))
        .await
        .ok();
    let next = browser.return_by(again["url"].as_str().unwrap()).await;
    browser.follow(&next).await;
    for view in [
        scene.alice.get(BOX).await,
        scene.alice.act(BOX, "login").await,
        scene.alice.get(&format!("{AGENT}/notices")).await,
    ] {
        let text = view.0.body;
        assert!(
            text.contains(&scene.link) && !text.contains("code_challenge"),
            "{text}"
        );
    }

    assert_shows(&browser.get(&callback).await, 200, "Connected");
    scene.alice.act(BOX, "reconnect").await.in_state("ready");
    assert_shows(&browser.get(&scene.link).await, 409, "has been used");
}

#[tokio::test]
async fn a_link_opened_with_no_login_or_as_another_tenant_yields_no_grant() {
    let scene = Scene::new(None).await;
    scene.issuer.clear_requests();
    let (mut preview, mut bob) = (scene.browser(), scene.browser_of("bob").await);
    assert_shows(&preview.get(&scene.link).await, 403, "Log in first");
    assert_shows(&bob.get(&scene.link).await, 404, "not for you");
    let mut alice = scene.browser_of("alice").await;
    assert_eq!(alice.request("HEAD", &scene.link, "").await.status, 200);
    for cut in [
        &scene.link[..scene.link.len() - 1],
        &format!("{BASE}/connect/%ff"),
    ] {
        assert_shows(&alice.get(cut).await, 404, "not a sign-in link");
    }
    assert_eq!(scene.issuer.requests().len(), 0);
    scene.assert_no_grant().await;

    let callback = alice.agree(&scene.link).await;
    assert_shows(&alice.get(&callback).await, 200, "Connected");
}

#[tokio::test]
async fn the_providers_url_is_of_no_use_in_a_strangers_browser() {
    let scene = Scene::new(None).await;
    let mut alice = scene.browser_of("alice").await;
    let mut elsewhere = scene.browser_of("alice").await;
    elsewhere.follow(&scene.link).await;
    for mut stranger in [scene.browser(), scene.browser_of("bob").await, elsewhere] {
        let callback = alice.agree(&scene.link).await;
        let body = json!({"callback_url": callback});
        let pasted = scene.alice.post("/v1/oauth/complete", body).await;
        assert_eq!(pasted.0.json()["error"]["code"], "invalid_callback");
        assert_shows(&stranger.get(&callback).await, 400, "another browser");
        // Not even if they are then talked into passing its address on.
        assert_shows(&alice.get(&callback).await, 400, "another browser");
    }
    scene.assert_no_grant().await;
}

#[tokio::test]
async fn a_tenant_cannot_get_round_the_browser_with_a_redirect_uri_of_its_own() {
    let scene = Scene::new(None).await;
    let mut alice = scene.browser_of("alice").await;
    let back_to = |path: &str| {
        let oauth = json!({"redirect_uri": format!("{BASE}{path}")});
        scene
            .alice
            .put(BOX, json!({"url": scene.server.url(), "oauth": oauth}))
    };
    back_to("/oauth/callback?mine")
        .await
        .refused(403, "not_allowed");
    let status = back_to("/oauth/callback").await.in_state("needs_auth");
    let callback = alice.agree(status["auth_url"].as_str().unwrap()).await;
    assert_shows(
        &scene.browser().get(&callback).await,
        400,
        "another browser",
    );
    assert_eq!(scene.issuer.counters().exchanges, 0);
}

#[tokio::test]
async fn the_client_metadata_stands_in_for_a_registration_and_lists_the_platforms_callback() {
    let scene = Scene::with(None, TestIssuer::builder().client_metadata_documents()).await;
    let body = json!({"redirect_uri": OWN_CALLBACK});
    let login = scene.alice.post(&format!("{BOX}/login"), body).await.ok();
    let provider = login["auth_url"].as_str().unwrap();

    let client_id = query_of(provider).remove("client_id").unwrap();
    let document = scene.browser().get(&client_id).await.json();
    assert_eq!(document["client_id"], *client_id);
    assert_eq!(
        document["redirect_uris"],
        json!([format!("{BASE}/oauth/callback"), OWN_CALLBACK])
    );
    let body = json!({"callback_url": scene.provider().approve(provider).await});
    let done = scene.alice.post("/v1/oauth/complete", body).await.ok();
    assert_eq!(done["status"]["state"], "ready");
    assert_eq!(
        scene.issuer.requests_where(Request::is_registration).len(),
        0
    );
}
