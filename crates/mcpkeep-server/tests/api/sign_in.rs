//! OAuth, pasted tokens and clients of the caller's own.

use mcpkeep::ServerSpec;
use mcpkeep_server::HttpOptions;
use mcpkeep_testkit::{Client, TestIssuer, get};
use serde_json::json;

use crate::client::secret;
use crate::service::{AGENT, BOX, Service};

const PLATFORM: &str = "https://app.test/back";

#[tokio::test]
async fn a_sign_in_ends_at_the_callback_and_a_logout_revokes_it() {
    let service = Service::start().await;
    let issuer = service.issuer(TestIssuer::builder());
    let _server = service.add_box(|it| it.protected_by(&issuer)).await;
    let status = service.act(BOX, "login").await.in_state("needs_auth");
    let error = service
        .act(AGENT, "tools/box_count/call")
        .await
        .refused(409, "sign_in_required");
    assert_eq!(error["auth_url"], status["auth_url"]);

    assert_eq!(get(&service.approve(&status).await).await.0, 200);
    assert_eq!(service.get(BOX).await.in_state("ready")["signed_in"], true);
    service.get("/v1/events").await.ok();
    assert_eq!(
        service.act(BOX, "logout").await.in_state("needs_auth")["signed_in"],
        false
    );
    assert!(!issuer.grants()[0].alive);
}

#[tokio::test]
async fn a_cancel_and_a_forced_login_each_lead_to_a_new_link() {
    let service = Service::start().await;
    let issuer = service.issuer(TestIssuer::builder());
    let _server = service.add_box(|it| it.protected_by(&issuer)).await;
    let first = service.get(BOX).await.ok();
    let late = service.approve(&first).await;
    for _ in 0..2 {
        assert_eq!(
            service.act(BOX, "cancel").await.ok()["auth_url"],
            json!(null)
        );
    }
    let answer = service
        .post("/v1/oauth/complete", json!({"callback_url": late}))
        .await;
    answer.refused(409, "sign_in_cancelled");

    let second = service.act(BOX, "login").await.ok();
    let third = service
        .post(&format!("{BOX}/login"), json!({"force": true}))
        .await
        .ok();
    assert!(second["auth_url"].is_string() && third["auth_url"].is_string());
    assert_ne!(second["auth_url"], first["auth_url"]);
    assert_ne!(third["auth_url"], second["auth_url"]);
}

#[tokio::test]
async fn a_platform_receives_the_redirect_only_at_an_allowed_uri() {
    let allow = |options: &mut HttpOptions| options.allowed_redirect_uris = vec![PLATFORM.into()];
    let service = Service::start_with(allow, |builder| builder).await;
    let issuer = service.issuer(TestIssuer::builder());
    let _server = service.add_box(|it| it.protected_by(&issuer)).await;
    let login = format!("{BOX}/login");
    let answer = service
        .post(&login, json!({"redirect_uri": format!("{PLATFORM}/more")}))
        .await;
    assert_eq!(answer.refused(403, "not_allowed")["field"], "redirect_uri");

    let status = service
        .post(&login, json!({"redirect_uri": PLATFORM}))
        .await
        .ok();
    let callback = service.approve(&status).await;
    assert!(callback.starts_with(PLATFORM));
    let (complete, body) = ("/v1/oauth/complete", json!({"callback_url": callback}));
    let bob = service.tenant("bob").await;
    bob.post(complete, body.clone())
        .await
        .refused(400, "invalid_callback");
    let done = service.post(complete, body.clone()).await.ok();
    assert_eq!(
        json!([done["tenant"], done["agent"], done["status"]["state"]]),
        json!(["default", "default", "ready"])
    );
    service
        .post(complete, body)
        .await
        .refused(400, "invalid_callback");
    assert_eq!(issuer.counters().exchanges, 1);
}

#[tokio::test]
async fn a_spec_cannot_name_a_redirect_uri_that_is_not_allowed() {
    let allow = |options: &mut HttpOptions| options.allowed_redirect_uris = vec![PLATFORM.into()];
    let service = Service::start_with(allow, |builder| builder).await;
    let spec = |uri: &str| json!({"url": "https://box.test/mcp", "disabled": true, "oauth": {"redirect_uri": uri}});
    let (other, servers) = (spec("https://other.test/back"), format!("{AGENT}/servers"));
    let error = service
        .put(BOX, other.clone())
        .await
        .refused(403, "not_allowed");
    assert_eq!(error["field"], "oauth.redirect_uri");
    service
        .put(&servers, json!({"servers": {"box": other}}))
        .await
        .refused(403, "not_allowed");
    service.get(BOX).await.is(404);
    service.put(BOX, spec(PLATFORM)).await.ok();
}

#[tokio::test]
async fn a_pasted_token_is_mended_and_a_rejected_one_is_reported() {
    let service = Service::start().await;
    let _server = service
        .add_box(|it| it.bearer_token(&secret("right")))
        .await;
    service
        .act(BOX, "login")
        .await
        .refused(409, "oauth_unavailable");
    let path = format!("{BOX}/token");
    for (token, status, code) in [
        (" \n".to_owned(), 400, "invalid_input"),
        (secret("two words"), 400, "invalid_input"),
        (secret("wrong"), 422, "token_rejected"),
    ] {
        let error = service
            .post(&path, json!({"token": token}))
            .await
            .refused(status, code);
        assert_eq!(error["field"], "token");
    }
    let pasted = format!("Bearer {}\n", secret("right"));
    service
        .post(&path, json!({"token": pasted}))
        .await
        .in_state("ready");
    let error = service
        .post(&path, json!({"token": secret("wrong")}))
        .await
        .refused(422, "token_rejected");
    assert_eq!(error["field"], "token");
    service.act(BOX, "reconnect").await.in_state("ready");
}

#[tokio::test]
async fn a_client_is_taken_where_none_can_be_registered_and_the_spec_stays() {
    let service = Service::start().await;
    let known = Client::confidential("mine", &secret("client"));
    let issuer = service.issuer(TestIssuer::builder().without_registration().client(known));
    let server = service.server("box", |it| it.protected_by(&issuer));
    let spec = ServerSpec::remote(server.url()).with_header("X-Team", "a");
    service.agent().add("box", spec.trusted()).await.unwrap();
    service
        .act(BOX, "login")
        .await
        .refused(409, "client_required");

    let path = format!("{BOX}/client");
    for id in [" ", "${HOME}", "a\nb"] {
        let error = service
            .post(&path, json!({"client_id": id}))
            .await
            .refused(400, "invalid_input");
        assert_eq!(error["field"], "client_id");
    }
    let client = json!({"client_id": " mine\n", "client_secret": secret("client")});
    let status = service.post(&path, client).await.in_state("needs_auth");
    get(&service.approve(&status).await).await;
    service.get(BOX).await.in_state("ready");
    let stored = service.agent().spec("box").await.unwrap();
    assert!(stored.trusted && stored.headers.contains_key("X-Team"));
}

#[tokio::test]
async fn a_cancel_ends_an_optional_sign_in() {
    let service = Service::start().await;
    let issuer = service.issuer(TestIssuer::builder());
    let _server = (service.add_box(|it| it.protected_by(&issuer).challenge_only_calls())).await;
    let status = service.act(BOX, "login").await.in_state("ready");
    let late = json!({"callback_url": service.approve(&status).await});

    service.act(BOX, "cancel").await.in_state("ready");

    let answer = service.post("/v1/oauth/complete", late).await;
    answer.refused(409, "sign_in_cancelled");
}

#[tokio::test]
async fn a_login_at_a_server_that_is_down_does_not_blame_the_provider() {
    let service = Service::start().await;
    let issuer = service.issuer(TestIssuer::builder());
    let server = service.add_box(|it| it.protected_by(&issuer)).await;
    service.act(BOX, "cancel").await.ok();
    server.stop().await;

    service.act(BOX, "login").await.refused(424, "unreachable");
}
