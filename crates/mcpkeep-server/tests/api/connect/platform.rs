//! The trip to the operator's login URL, and back to its `return_to`.

use mcpkeep::hint::Part;
use mcpkeep_server::{HttpOptions, HttpServer};
use serde_json::json;

use super::scene::*;

#[tokio::test]
async fn a_browser_with_no_login_goes_by_the_platform_and_returns_there() {
    let scene = Scene::new(Some(LOGIN_URL)).await;
    let (mut browser, link) = (
        scene.browser(),
        format!("{}?return_to={RETURNS}/7?a=b", scene.link),
    );
    let (one, other) = (browser.follow(&link).await, browser.follow(&link).await);
    let one = browser
        .return_by(&scene.platform("alice", &one).await)
        .await;
    let other = browser
        .return_by(&scene.platform("alice", &other).await)
        .await;

    let declined = scene.provider().decline(&browser.follow(&one).await).await;
    let agreed = browser.agree(&other).await;
    assert_eq!(
        browser.follow(&declined).await,
        format!("{RETURNS}/7?a=b&outcome=declined")
    );
    assert_eq!(
        browser.follow(&agreed).await,
        format!("{RETURNS}/7?a=b&outcome=connected")
    );
    assert_eq!(browser.cookies.len(), 2, "{:?}", browser.cookies.keys());
}

#[tokio::test]
async fn a_tenant_cannot_log_a_strangers_browser_in_as_itself() {
    let scene = Scene::new(Some(LOGIN_URL)).await;
    scene
        .alice
        .act("/v1", "page-links")
        .await
        .refused(403, "not_allowed");
    let mut leaving = scene.browser();
    leaving.follow(&format!("{BASE}/connect")).await;

    for mut stranger in [scene.browser(), leaving] {
        let hers = scene.browser().follow(&scene.link).await;
        let before = stranger.cookies.clone();
        let passed_on = stranger.redeem(&scene.platform("alice", &hers).await).await;
        passed_on.refused(403, "not_allowed");
        assert_eq!(stranger.cookies, before);
        assert!(stranger.follow(&scene.link).await.starts_with(LOGIN_URL));
    }
    // Nor by taking the nonce out of the platform's address.
    for body in [
        json!({}),
        json!({"sign_in": scene.link}),
        json!({"nonce": ""}),
    ] {
        let error = scene
            .page_link("alice", body)
            .await
            .refused(400, "invalid_input");
        assert_eq!(error["field"], "nonce");
    }
    scene.assert_no_grant().await;
}

#[tokio::test]
async fn a_stranger_who_follows_a_link_is_logged_in_as_themself_and_gets_no_further() {
    let scene = Scene::new(Some(LOGIN_URL)).await;
    let mut browser = scene.browser();
    let platform = browser.follow(&scene.link).await;
    let next = browser
        .return_by(&scene.platform("bob", &platform).await)
        .await;
    assert_shows(&browser.get(&next).await, 404, "not for you");
    scene.assert_no_grant().await;

    // Later, alice logs in to the platform in the same browser.
    let platform = browser.follow(&scene.link).await;
    let next = browser
        .return_by(&scene.platform("alice", &platform).await)
        .await;
    let callback = browser.agree(&next).await;
    assert_shows(&browser.get(&callback).await, 200, "Connected");
}

#[tokio::test]
async fn only_an_allowed_return_and_a_link_of_ours_can_be_named() {
    let scene = Scene::new(None).await;
    let mut browser = scene.browser_of("alice").await;
    for url in [
        "https://platform.test.other.test/chat",
        "https://platform.test@other.test/chat",
        "https://platform.test/chatter",
        "https://platform.test/chat/../admin",
        "http://platform.test/chat",
        "//platform.test/chat",
        "javascript:alert(1)",
        &format!("{RETURNS}/{}", "a".repeat(2000)),
    ] {
        let body = json!({"sign_in": scene.link, "return_to": url});
        let error = scene
            .page_link("alice", body)
            .await
            .refused(403, "not_allowed");
        assert_eq!(error["field"], "return_to");
        let page = browser
            .get(&format!("{}?return_to={url}", scene.link))
            .await;
        assert_shows(&page, 400, "has not allowed");
    }
    for (field, value) in [
        ("sign_in", "https://other.test/"),
        ("return_to", RETURNS),
        ("nonce", "1"),
    ] {
        let refused = scene.page_link("alice", json!({field: value})).await;
        assert_eq!(refused.refused(400, "invalid_input")["field"], field);
    }
}

#[tokio::test]
async fn a_login_url_needs_a_public_url_and_must_be_a_web_address() {
    for (public_url, login_url, words, setting) in [
        (None, LOGIN_URL, "public URL", "public_url"),
        (Some(BASE), "/login", "must be http", "login_url"),
    ] {
        let mut options = HttpOptions::default();
        options.listen.set_port(0);
        options.public_url = public_url.map(str::to_owned);
        options.login_url = Some(login_url.to_owned());
        let error = HttpServer::bind(options).await.unwrap_err();
        assert!(error.message().contains(words), "{error}");
        assert!(error.next_step().unwrap().has(Part::setting(setting)));
    }
}
