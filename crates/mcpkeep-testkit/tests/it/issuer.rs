use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use mcpkeep_testkit::{
    Browser, Client, ExpiresIn, MetadataAt, RefreshTokens, SECRET_MARKER, TestClock, TestIssuer,
    approve, decline, get,
};
use serde_json::json;

use crate::signing_in::{App, access, parameter};

async fn registered() -> (TestIssuer, App) {
    let issuer = TestIssuer::builder().start().await;
    let app = App::register(&issuer).await;
    (issuer, app)
}

#[tokio::test]
async fn a_refresh_token_that_is_spent_twice_kills_its_grant_and_no_other() {
    let (issuer, app) = registered().await;
    let (first, bystander) = (app.sign_in(&[]).await, app.sign_in(&[]).await);
    let second = app.refresh(&first).await;
    assert_ne!(second["refresh_token"], first["refresh_token"]);
    assert!(issuer.accepts(access(&second)));

    assert_eq!(app.refresh(&first).await["error"], "invalid_grant");
    assert_eq!(app.refresh(&second).await["error"], "invalid_grant");
    assert!(!issuer.accepts(access(&second)));
    assert!(issuer.accepts(access(&bystander)));
    let counters = issuer.counters();
    assert_eq!((counters.refreshes, counters.reuses), (1, 1));
}

#[tokio::test]
async fn without_rotation_the_reply_has_no_refresh_token_and_the_old_one_lasts() {
    let issuer = TestIssuer::builder().without_rotation().start().await;
    let app = App::register(&issuer).await;
    let tokens = app.sign_in(&[]).await;
    for _ in 0..2 {
        let refreshed = app.refresh(&tokens).await;
        assert!(issuer.accepts(access(&refreshed)));
        assert_eq!(refreshed.get("refresh_token"), None);
    }
}

#[tokio::test]
async fn an_exchange_must_match_its_authorization() {
    let (issuer, app) = registered().await;
    let other = App::register(&issuer).await;
    for (change, error) in [
        (("code_verifier", "x".repeat(43).as_str()), "invalid_grant"),
        (("code_verifier", ""), "invalid_grant"),
        (("redirect_uri", "http://127.0.0.1:2/"), "invalid_grant"),
        (("client_id", &other.id), "invalid_grant"),
        (("client_id", "stranger"), "invalid_client"),
        (("resource", "http://127.0.0.1:2/mcp"), "invalid_target"),
    ] {
        let reply = app.exchange(&app.code(&[]).await, &[change]).await;
        assert_eq!(reply["error"], error, "{change:?}");
    }
    assert!(issuer.grants().is_empty());
}

#[tokio::test]
async fn a_code_works_once() {
    let (issuer, app) = registered().await;
    let code = app.code(&[]).await;
    let tokens = app.exchange(&code, &[]).await;
    assert_eq!(app.exchange(&code, &[]).await["error"], "invalid_grant");
    assert!(!issuer.accepts(access(&tokens)));
}

#[tokio::test]
async fn a_refusal_is_redirected_only_to_a_registered_uri() {
    let (issuer, app) = registered().await;
    for change in [("code_challenge", ""), ("code_challenge_method", "plain")] {
        let callback = approve(&app.link(&[change])).await;
        assert_eq!(parameter(&callback, "error").unwrap(), "invalid_request");
    }
    let declined = decline(&app.link(&[])).await;
    assert_eq!(parameter(&declined, "error").unwrap(), "access_denied");
    assert_eq!(parameter(&declined, "state").unwrap(), "a b");
    assert_eq!(parameter(&declined, "iss").unwrap(), issuer.url());

    let other_port = app.link(&[("redirect_uri", "http://127.0.0.1:2/callback")]);
    assert_eq!(get(&other_port).await.0, 400);
    issuer.forget_clients();
    let dead_end = Browser::default().try_approve(&app.link(&[])).await;
    assert_eq!(dead_end.unwrap_err().status, 400);
}

#[tokio::test]
async fn tokens_and_client_secrets_expire_by_the_injected_clock() {
    let (clock, hour) = (TestClock::new(), Duration::from_secs(3600));
    let builder = TestIssuer::builder().clock(clock.clone());
    let builder = builder.impose_client_secret("client_secret_post");
    let issuer = builder.client_secret_lifetime(2 * hour).start().await;
    let app = App::register(&issuer).await;
    assert_eq!(app.sign_in(&[]).await["error"], "invalid_client");
    let secret = app.registration["client_secret"].as_str().unwrap();
    let with_secret = [("client_secret", secret)];
    let tokens = app.sign_in(&with_secret).await;
    assert!(issuer.accepts(access(&tokens)));
    clock.advance(hour);
    assert!(!issuer.accepts(access(&tokens)));
    assert!(issuer.accepts(access(&app.sign_in(&with_secret).await)));
    clock.advance(hour);
    assert_eq!(app.sign_in(&with_secret).await["error"], "invalid_client");

    for issued in [secret, access(&tokens)] {
        assert!(issued.starts_with(SECRET_MARKER));
        assert!(issuer.secrets().contains(&issued.to_owned()));
    }
}

#[tokio::test]
async fn basic_credentials_must_be_form_encoded() {
    let client = Client::confidential("a:b", "c+d");
    let issuer = TestIssuer::builder().client(client).start().await;
    let (browser, url) = (Browser::default(), format!("{}/token", issuer.url()));
    for (pair, status) in [("a%3Ab:c%2Bd", 200), ("a%3Ab:c+d", 401), ("a:b:c%2Bd", 401)] {
        let basic = format!("Basic {}", STANDARD.encode(pair));
        let form = ("content-type", "application/x-www-form-urlencoded");
        let headers = [("authorization", basic.as_str()), form];
        let reply = browser.visit("POST", &url, &headers, "grant_type=client_credentials");
        assert_eq!(reply.await.status, status, "{pair}");
    }
}

#[tokio::test]
async fn an_assertion_must_be_fresh_and_meant_for_the_issuer() {
    let (issuer, app) = registered().await;
    issuer.reconfigure(|issuer| issuer.client(Client::with_assertion("robot")));
    let (us, never) = (issuer.url(), i64::MAX);
    let cases = [
        (&*us, never, 200),
        (&*us, never, 401),
        (&*us, 1, 401),
        ("other", never, 401),
    ];
    for (audience, expiry, status) in cases {
        let claims = json!({"iss": "robot", "sub": "robot", "aud": audience, "exp": expiry});
        let jwt = format!("e30.{}.x", URL_SAFE_NO_PAD.encode(claims.to_string()));
        let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
        let form = [
            ("grant_type", "client_credentials"),
            ("client_assertion_type", kind),
            ("client_assertion", &jwt),
        ];
        let reply = app.post("token", &form, &[("client_id", "")]).await;
        assert_eq!(reply.status, status, "{claims}");
    }
    assert_eq!(issuer.assertions().len(), 4);
}

#[tokio::test]
async fn an_openid_provider_wants_both_offline_access_and_a_prompt() {
    let (issuer, app) = registered().await;
    issuer.reconfigure(|issuer| issuer.refresh_tokens(RefreshTokens::ForPromptedOfflineAccess));
    let both = [("scope", "offline_access"), ("prompt", "consent")];
    for changes in [&both[..1], &both[1..], &both[..]] {
        let tokens = app.sign_in(changes).await;
        assert_eq!(tokens["refresh_token"].is_string(), changes.len() == 2);
    }
}

#[tokio::test]
async fn revoking_a_refresh_token_ends_the_grant() {
    let (issuer, app) = registered().await;
    let tokens = app.sign_in(&[]).await;
    let token = [("token", tokens["refresh_token"].as_str().unwrap())];
    assert_eq!(app.post("revoke", &token, &[]).await.status, 200);
    assert!(!issuer.accepts(access(&tokens)));
    assert_eq!(app.refresh(&tokens).await["error"], "invalid_grant");
    let counters = issuer.counters();
    assert_eq!((counters.revocations, counters.reuses), (1, 0));
}

#[tokio::test]
async fn odd_replies_are_as_odd_as_asked() {
    let (issuer, app) = registered().await;
    issuer.reconfigure(|issuer| issuer.expires_in(ExpiresIn::Text));
    assert_eq!(app.sign_in(&[]).await["expires_in"], "3600");
    issuer.reconfigure(|issuer| issuer.form_replies().errors_under_200());
    let reply = app.post("token", &[], &[]).await;
    assert_eq!(reply.status, 200);
    assert!(reply.body.starts_with("error=unsupported_grant_type&"));
}

#[tokio::test]
async fn metadata_is_at_one_url_only() {
    let issuer = TestIssuer::builder().path("/t").start().await;
    let places = [
        (
            MetadataAt::OAuth,
            "/.well-known/oauth-authorization-server/t",
        ),
        (
            MetadataAt::OpenIdInserted,
            "/.well-known/openid-configuration/t",
        ),
        (
            MetadataAt::OpenIdAppended,
            "/t/.well-known/openid-configuration",
        ),
    ];
    for (chosen, _) in places {
        issuer.reconfigure(|issuer| issuer.metadata_at(chosen));
        for (place, path) in places {
            let (status, _) = get(&format!("{}{path}", issuer.origin())).await;
            assert_eq!(status, if place == chosen { 200 } else { 404 });
        }
    }
}
