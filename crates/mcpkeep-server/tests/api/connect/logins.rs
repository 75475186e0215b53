//! What a browser's login may do, and for how long.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::scene::*;
use crate::service::SERVERS;

const MINUTE: Duration = Duration::from_secs(60);

/// Through `/connect`, for a platform that lets this person use the page.
async fn console_of<'a>(scene: &'a Scene, tenant: &str) -> Browser<'a> {
    let mut browser = scene.browser();
    let platform = browser.follow(&format!("{BASE}/connect")).await;
    let body = json!({"nonce": query_of(&platform)["nonce"], "console": true});
    let link = scene.page_link(tenant, body).await.ok();
    browser.redeem(link["url"].as_str().unwrap()).await.ok();
    browser
}

/// A browser that pressed Connect, and the address at which its sign-in begins.
async fn back_from_platform(scene: &Scene) -> (Browser<'_>, String) {
    let mut browser = scene.browser();
    let platform = browser.follow(&scene.link).await;
    let link = scene.platform("alice", &platform).await;
    let next = browser.return_by(&link).await;
    (browser, next)
}

/// The link of another server of alice's.
async fn second_link(scene: &Scene) -> String {
    let spec = json!({"url": scene.server.url(), "account": "second"});
    let status = scene.alice.put(&format!("{SERVERS}/second"), spec).await;
    status.ok()["auth_url"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_login_through_the_platform_covers_only_its_sign_in() {
    let scene = Scene::new(Some(LOGIN_URL)).await;
    let (mut browser, next) = back_from_platform(&scene).await;
    for (method, path) in scene.alice.document.operations() {
        let answer = browser.api(&method, &path, "").await;
        answer.refused(401, "invalid_key");
    }
    let other = second_link(&scene).await;
    assert!(browser.follow(&other).await.starts_with(LOGIN_URL));

    let callback = browser.agree(&next).await;
    assert_shows(&browser.get(&callback).await, 200, "Connected");
}

#[tokio::test]
async fn a_login_for_one_sign_in_soon_begins_no_attempt_but_outlasts_its_last_one() {
    let scene = Scene::new(Some(LOGIN_URL)).await;
    let (mut browser, next) = back_from_platform(&scene).await;
    scene.clock.advance(8 * MINUTE);
    let provider = browser.follow(&next).await;
    scene.clock.advance(8 * MINUTE);
    assert!(browser.follow(&scene.link).await.starts_with(LOGIN_URL));

    let callback = scene.provider().approve(&provider).await;
    assert_shows(&browser.get(&callback).await, 200, "Connected");
}

#[tokio::test]
async fn a_console_is_given_only_when_the_platform_asks_and_ends_within_a_day() {
    let scene = Scene::new(Some(LOGIN_URL)).await;
    let platform = scene.browser().follow(&format!("{BASE}/connect")).await;
    let unasked = json!({"nonce": query_of(&platform)["nonce"]});
    let refused = scene.page_link("alice", unasked).await;
    assert_eq!(refused.refused(400, "invalid_input")["field"], "console");

    let mut browser = console_of(&scene, "alice").await;
    browser.api("GET", SERVERS, "").await.ok();
    let callback = browser.agree(&scene.link).await;
    assert_shows(&browser.get(&callback).await, 200, "Connected");
    scene.clock.advance(12 * 60 * MINUTE);
    browser.api("GET", SERVERS, "").await.is(401);
}

#[tokio::test]
async fn without_a_login_url_a_link_to_a_sign_in_is_no_console_unless_asked() {
    let scene = Scene::new(None).await;
    for (console, status) in [(None, 401), (Some(false), 401), (Some(true), 200)] {
        let body = json!({"sign_in": scene.link, "console": console});
        let (link, mut browser) = (scene.page_link("alice", body).await.ok(), scene.browser());
        let next = browser.return_by(link["url"].as_str().unwrap()).await;
        browser.agree(&next).await;
        browser.api("GET", SERVERS, "").await.is(status);
    }
}

#[tokio::test]
async fn a_link_to_a_sign_in_keeps_its_tenants_console_and_ends_anothers() {
    let scene = Scene::new(None).await;
    for (tenant, status) in [("alice", 200), ("bob", 401)] {
        let mut browser = scene.browser_of(tenant).await;
        let before = browser.cookies.clone();
        let link = scene.page_link("alice", json!({"sign_in": scene.link}));
        let link = link.await.ok();
        browser.return_by(link["url"].as_str().unwrap()).await;
        browser.api("GET", SERVERS, "").await.is(status);
        browser.cookies = before;
        browser.api("GET", SERVERS, "").await.is(status);
    }
}

/// Gives a logged-in browser the cookie and token that version 0.1.0 wrote.
async fn as_first_released(scene: &Scene, browser: &mut Browser<'_>) {
    let (manager, token) = (scene.manager(), "an-old-token");
    let hash = Sha256::digest([&12_u64.to_be_bytes(), token.as_bytes()].concat());
    let digest = u128::from_be_bytes(hash[..16].try_into().unwrap());
    // The names of its other cookies begin with this one's.
    let cookie = browser.cookies.values_mut().next().unwrap();
    let sealed = BASE64_URL_SAFE_NO_PAD.decode(&cookie).unwrap();
    let login = String::from_utf8(manager.db().unseal("page-login", &sealed).unwrap()).unwrap();
    let key = login.split('"').find(|it| it.starts_with("mk_")).unwrap();
    let plain = format!(r#"{{"key":"{key}","token_digest":{digest}}}"#);
    *cookie = BASE64_URL_SAFE_NO_PAD.encode(manager.db().seal("page-login", plain.as_bytes()));
    browser.token = token.to_owned();
}

#[tokio::test]
async fn a_login_from_the_first_release_is_a_console_only_without_a_login_url() {
    let scene = Scene::new(None).await;
    let mut browser = scene.browser_of("alice").await;
    as_first_released(&scene, &mut browser).await;
    browser.api("GET", SERVERS, "").await.ok();

    let scene = Scene::new(Some(LOGIN_URL)).await;
    let (mut browser, next) = back_from_platform(&scene).await;
    let callback = browser.agree(&next).await;
    as_first_released(&scene, &mut browser).await;
    browser.api("GET", SERVERS, "").await.is(401);
    assert!(browser.follow(&scene.link).await.starts_with(LOGIN_URL));
    assert_shows(&browser.get(&callback).await, 200, "Connected");
}
