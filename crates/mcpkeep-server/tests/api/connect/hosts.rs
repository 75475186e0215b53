//! Hosts that sign in to our own endpoint.

use std::time::Duration;

use mcpkeep_testkit::Reply;
use serde_json::{Value, json};

use super::oauth_client::*;
use super::scene::{BASE, LOGIN_URL, Scene, assert_shows, query_of};
use crate::client::{Answer, each};
use crate::mcp::{Session, initialize};
use crate::service::SERVERS;

#[tokio::test]
async fn a_refusal_leads_to_the_metadata_under_a_public_url_with_a_path() {
    let scene = Scene::new(None).await;
    let refusal = initialize(&stranger(&scene), "/mcp/a%20b").await;
    let path = "/.well-known/oauth-protected-resource";
    let challenge =
        format!(r#"Bearer realm="mcpkeep", resource_metadata="{BASE}{path}/mcp/a%20b""#);
    assert_eq!(refusal.0.header("www-authenticate"), Some(&*challenge));
    let get = async |path: &str| stranger(&scene).visit("GET", path, "").await;
    for named in ["/mcp/a%20b", "/mcp-service/mcp/a%20b"] {
        let resource = get(&format!("{path}{named}")).await.ok();
        assert_eq!(resource["resource"], format!("{BASE}/mcp/a%20b"));
        assert_eq!(resource["authorization_servers"], json!([BASE]));
    }
    get(&format!("{path}/v1/keys")).await.is(404);
    let server = get("/.well-known/oauth-authorization-server/mcp-service")
        .await
        .ok();
    assert_eq!(server["issuer"], BASE);
    get("/.well-known/oauth-authorization-server/other")
        .await
        .is(404);
}

#[tokio::test]
async fn a_person_from_the_platform_is_asked_each_time_and_gets_no_console() {
    let scene = Scene::new(Some(LOGIN_URL)).await;
    let (host, mut browser) = (Host::register(&scene).await, scene.browser());
    let to_platform = browser.follow(&host.link(&[])).await;
    let back = browser
        .return_by(&scene.platform("alice", &to_platform).await)
        .await;
    let page = browser.get(&back).await;
    for shown in ["&lt;b&gt;Chat", "host.test", "support", "alice"] {
        assert_shows(&page, 200, shown);
    }
    assert_eq!(page.header("x-frame-options"), Some("DENY"));

    let question = question_at(&mut browser, &back).await;
    let url = |answer: Answer| query_of(text(&answer.ok()["url"]));
    let denied = url(answer(&mut browser, &question, false).await);
    assert_eq!(
        (&*denied["error"], denied.get("code")),
        ("access_denied", None)
    );
    let allowed = url(answer(&mut browser, &question, true).await);
    for query in [&denied, &allowed] {
        assert_eq!(
            [&query["iss"], &query["state"], &query["own"]],
            [BASE, "a b&c", "1"]
        );
    }
    host.assert_works(&host.exchange(&allowed["code"], &[]).await.ok())
        .await;

    question_at(&mut browser, &host.link(&[])).await;
    browser.api("GET", SERVERS, "").await.is(401);
    // The login is for that one request.
    for other in [host.link(&[("state", "other")]), scene.link.clone()] {
        assert!(browser.follow(&other).await.starts_with(LOGIN_URL));
    }
}

#[tokio::test]
async fn a_token_reaches_its_own_agents_endpoint_and_nothing_else() {
    let scene = Scene::new(None).await;
    let (host, open) = (
        Host::register(&scene).await,
        scene.replicas[0].server("open", |it| it),
    );
    let spec = json!({"url": open.url()});
    for name in ["one", "two"] {
        let path = format!("/v1/agents/support/servers/{name}");
        scene.alice.put(&path, spec.clone()).await.in_state("ready");
    }
    let tools_of = async |tokens: &Value| {
        let session = Session::begin(&host.with(tokens), "/mcp").await;
        session.request("tools/list", json!({})).await.0.body
    };
    let (alices, bobs) = (
        host.sign_in("alice", &[]).await,
        host.sign_in("bob", &[]).await,
    );
    assert!(tools_of(&alices).await.contains("one_echo"));
    assert!(!tools_of(&bobs).await.contains("one_echo"));
    let as_alice = host.with(&bobs).with("mcpkeep-tenant", "alice");
    initialize(&as_alice, "/mcp")
        .await
        .refused(403, "not_allowed");
    initialize(&host.with(&alices), "/mcp/default")
        .await
        .refused(403, "not_allowed");
    for (method, path) in scene.alice.document.operations() {
        let path = path.replace("/agents/default", "/agents/support");
        host.with(&alices).send(&method, &path, "").await.is(401);
    }
    let refresh_as_access = json!({"access_token": alices["refresh_token"]});
    initialize(&host.with(&refresh_as_access), "/mcp")
        .await
        .is(401);

    let resource = format!("{BASE}/mcp/support/one");
    let narrow = host.sign_in("alice", &[("resource", &resource)]).await;
    initialize(&host.with(&narrow), "/mcp/support/one")
        .await
        .ok();
    for wider in ["/mcp", "/mcp/support", "/mcp/support/two"] {
        initialize(&host.with(&narrow), wider).await.is(401);
    }
    for other in ["/mcp/support", "/mcp/other/one", "/v1"] {
        let refused = host
            .refresh(&narrow, &[("resource", &format!("{BASE}{other}"))])
            .await;
        assert_error(&refused, 400, "invalid_target");
    }
    host.refresh(&narrow, &[("resource", &resource)]).await.ok();
}

#[tokio::test]
async fn a_question_is_answered_only_by_the_login_that_it_was_put_to() {
    let scene = Scene::new(None).await;
    let host = Host::register(&scene).await;
    assert_shows(
        &scene.browser().get(&host.link(&[])).await,
        403,
        "Log in first",
    );
    let mut alice = scene.browser_of("alice").await;
    let question = question_at(&mut alice, &host.link(&[])).await;
    let mut only_cookie = scene.browser();
    only_cookie.cookies = alice.cookies.clone();
    let others = [
        scene.browser(),
        scene.browser_of("bob").await,
        scene.browser_of("alice").await,
    ];
    for mut other in others.into_iter().chain([only_cookie]) {
        answer(&mut other, &question, true)
            .await
            .refused(403, "not_allowed");
    }
    answer(&mut alice, &question[1..], true).await.is(403);
    answer(&mut alice, &question, true).await.ok();
    scene.clock.advance(Duration::from_secs(601));
    answer(&mut alice, &question, true).await.is(403);
}

#[tokio::test]
async fn a_code_works_once_and_only_for_the_client_that_began_it() {
    let scene = Scene::new(None).await;
    let (host, other) = (Host::register(&scene).await, Host::register(&scene).await);
    let mut browser = scene.browser_of("alice").await;
    let code = host.code(&mut browser, &[]).await;
    let wrong: [Pairs; 3] = [
        &[("client_id", &other.id)],
        &[("code_verifier", CHALLENGE)],
        &[("redirect_uri", "http://127.0.0.1/back")],
    ];
    for change in wrong {
        assert_error(&host.exchange(&code, change).await, 400, "invalid_grant");
    }
    assert_error(
        &host.exchange(&code, &[("code_verifier", "")]).await,
        400,
        "invalid_request",
    );
    let code_as_refresh = json!({"refresh_token": code});
    assert_error(
        &host.refresh(&code_as_refresh, &[]).await,
        400,
        "invalid_grant",
    );
    let tokens = host.exchange(&code, &[]).await.ok();

    // Whoever has only seen the code, or is another client, cannot end the grant.
    assert_error(&host.exchange(&code, wrong[1]).await, 400, "invalid_grant");
    assert_error(&other.refresh(&tokens, &[]).await, 400, "invalid_grant");
    other
        .post(
            "/oauth/revoke",
            &[("token", text(&tokens["access_token"]))],
            &[],
        )
        .await
        .ok();
    host.assert_works(&tokens).await;
    assert_error(&host.exchange(&code, &[]).await, 400, "invalid_grant");
    host.assert_cut_off(&tokens).await;

    let late = host.code(&mut browser, &[]).await;
    scene.clock.advance(Duration::from_secs(121));
    assert_error(&host.exchange(&late, &[]).await, 400, "invalid_grant");
}

#[tokio::test]
async fn refresh_tokens_rotate_and_a_spent_one_ends_the_grant() {
    let scene = Scene::new(None).await;
    let host = Host::register(&scene).await;
    let first = host.sign_in("alice", &[]).await;
    scene.clock.advance(Duration::from_secs(3600));
    initialize(&host.with(&first), "/mcp").await.is(401);
    let second = host.refresh(&first, &[]).await.ok();
    assert_ne!(second["refresh_token"], first["refresh_token"]);
    host.assert_works(&second).await;

    // With the clock set back, the same token arrives before the first answer was due.
    scene.clock.rewind(Duration::from_secs(600));
    assert_eq!(host.refresh(&first, &[]).await.ok(), second);
    scene.clock.advance(Duration::from_secs(600));
    assert_error(&host.refresh(&first, &[]).await, 400, "invalid_grant");
    host.assert_cut_off(&second).await;

    let unused = host.sign_in("alice", &[]).await;
    scene.clock.advance(Duration::from_secs(91 * 24 * 3600));
    host.assert_cut_off(&unused).await;
}

#[tokio::test]
async fn a_host_shows_among_the_keys_and_is_cut_off_there_by_itself_or_with_the_logins() {
    let scene = Scene::new(None).await;
    let host = Host::register(&scene).await;
    let tokens = host.sign_in("alice", &[]).await;
    host.assert_works(&tokens).await;
    let keys = scene.alice.get("/v1/keys").await.ok();
    let mut keys = keys["keys"].as_array().unwrap().iter();
    let key = keys.find(|key| key["client"] == host.id).unwrap();
    assert_eq!([&key["name"], &key["agent"]], ["<b>Chat", "support"]);
    scene
        .alice
        .delete(&format!("/v1/keys/{}", text(&key["id"])))
        .await
        .is(204);
    host.assert_cut_off(&tokens).await;

    let tokens = host.sign_in("alice", &[]).await;
    host.post(
        "/oauth/revoke",
        &[("token", text(&tokens["refresh_token"]))],
        &[],
    )
    .await
    .ok();
    host.assert_cut_off(&tokens).await;

    let (alices, bobs) = (
        host.sign_in("alice", &[]).await,
        host.sign_in("bob", &[]).await,
    );
    let (mut browser, link) = (
        scene.browser_of("alice").await,
        scene.page_link("alice", json!({})).await,
    );
    let code = host.code(&mut browser, &[]).await;
    scene.admin.delete("/v1/tenants/alice/logins").await.is(204);
    host.assert_cut_off(&alices).await;
    assert_error(&host.exchange(&code, &[]).await, 400, "invalid_grant");
    scene
        .browser()
        .redeem(text(&link.ok()["url"]))
        .await
        .is(403);
    let replica = scene.replicas[0]
        .without("authorization")
        .with("mcpkeep-page-token", &browser.token);
    let cookies = browser
        .cookies
        .iter()
        .map(|(name, value)| format!("{name}={value};"));
    replica
        .with("cookie", &String::from_iter(cookies))
        .get(SERVERS)
        .await
        .is(401);
    host.assert_works(&bobs).await;
    assert_eq!(
        each(&scene.alice.get("/v1/keys").await.ok()["keys"], "scope"),
        ["tenant"]
    );
}

#[tokio::test]
async fn a_bad_request_is_shown_and_never_redirected() {
    let scene = Scene::new(Some(LOGIN_URL)).await;
    let host = Host::register(&scene).await;
    for (change, has_way_back) in [
        (("client_id", "nobody"), false),
        (("redirect_uri", "https://host.test/back"), false),
        (("redirect_uri", "https://host.test:444/back?own=1"), false),
        (("redirect_uri", "http://127.0.0.1:9/other"), false),
        (("redirect_uri", ""), false),
        (("response_type", "token"), true),
        (("code_challenge", ""), true),
        (("code_challenge_method", "plain"), true),
        (("resource", "https://other.test/mcp-service/mcp"), true),
    ] {
        let page = scene.browser().get(&host.link(&[change])).await;
        assert_shows(&page, 400, "cannot be connected");
        assert_eq!(page.body.contains("error="), has_way_back, "{change:?}");
    }
    let twice = format!("{}&state=2", host.link(&[]));
    assert_shows(&scene.browser().get(&twice).await, 400, "twice");
    let any_port = host.link(&[("redirect_uri", "http://127.0.0.1:9/back")]);
    assert!(
        scene
            .browser()
            .follow(&any_port)
            .await
            .starts_with(LOGIN_URL)
    );
}

#[tokio::test]
async fn a_registration_stores_nothing_and_its_secret_is_required() {
    let scene = Scene::new(None).await;
    let long = format!("https://host.test/{}", "a".repeat(2000));
    for uri in [
        "http://host.test/back",
        "javascript:alert(1)",
        "https://host.test/#a",
        &long,
    ] {
        let refused = register(&scene, json!({"redirect_uris": [uri]})).await;
        assert_error(&refused, 400, "invalid_redirect_uri");
    }
    assert_error(
        &register(&scene, json!([])).await,
        400,
        "invalid_client_metadata",
    );

    let metadata = json!({"redirect_uris": ["app://back", REDIRECT]});
    let elsewhere = register(&Scene::new(None).await, metadata).await.is(201);
    assert_eq!(elsewhere["redirect_uris"], json!([REDIRECT]));
    let (id, secret) = (
        text(&elsewhere["client_id"]).to_owned(),
        text(&elsewhere["client_secret"]),
    );
    let host = Host { scene: &scene, id };
    let code = host.code(&mut scene.browser_of("alice").await, &[]).await;
    for wrong in ["", "wrong"] {
        assert_error(
            &host.exchange(&code, &[("client_secret", wrong)]).await,
            401,
            "invalid_client",
        );
    }
    host.assert_works(
        &host
            .exchange(&code, &[("client_secret", secret)])
            .await
            .ok(),
    )
    .await;
}

#[tokio::test]
async fn a_metadata_document_is_fetched_only_after_a_login_and_only_from_a_public_address() {
    let scene = Scene::new(None).await;
    let (site, network) = (
        scene.replicas[0].server("host", |it| it),
        &scene.replicas[0].network,
    );
    let id = "https://host.test/client.json".to_owned();
    let document = json!({"client_id": id, "client_name": "Chat", "redirect_uris": [REDIRECT]});
    site.intercept_path("/client.json")
        .reply(Reply::json(200, document.clone()));
    site.intercept_path("/copy.json")
        .reply(Reply::json(200, document));
    site.intercept_path("/moved.json")
        .reply(Reply::redirect(302, &id));
    let (host, mut browser) = (Host { scene: &scene, id }, scene.browser_of("alice").await);
    assert_shows(
        &scene.browser().get(&host.link(&[])).await,
        403,
        "Log in first",
    );
    assert!(site.requests().is_empty());
    assert_shows(
        &browser.get(&host.link(&[])).await,
        200,
        "As host.test describes it",
    );
    host.assert_works(&host.sign_in("alice", &[]).await).await;

    network.set_name("inside.test", &["10.0.0.7"]);
    for (change, why) in [
        (
            ("client_id", "https://host.test/copy.json"),
            "another `client_id`",
        ),
        (("client_id", "https://host.test/moved.json"), "HTTP 302"),
        (
            ("client_id", "https://inside.test/client.json"),
            "private address",
        ),
        (("client_id", "http://host.test/client.json"), "unknown"),
        (
            ("redirect_uri", "https://other.test/back"),
            "not one that this host registered",
        ),
    ] {
        assert_shows(&browser.get(&host.link(&[change])).await, 400, why);
    }
    assert!(
        network
            .dialled()
            .iter()
            .all(|address| address.ip().to_string() != "10.0.0.7")
    );
}
