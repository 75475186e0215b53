//! Using a fixture, against an issuer that knows only what the fixture's facts say.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcpkeep::{Agent, EventKind, ManagerBuilder};
use mcpkeep_server::ApiKeys;
use mcpkeep_testkit::{Reply, Request, TestIssuer, TestServer};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::facts::{Facts, Grant, SignIn, assert_keeps, contents};
use super::{AGENT, TENANT, platform};
use crate::oauth::scene::{TOKEN_LIFE, parameter};
use crate::world::{REDIRECT_URI, World};

/// Longer than writing a fixture takes, and shorter than a link lives.
const SINCE_WRITTEN: Duration = Duration::from_secs(60);
const REFRESHED: &str = "after-the-refresh";
const EXCHANGED: &str = "after-the-exchange";

pub async fn open_and_use(world: &World, builder: ManagerBuilder, facts: Facts) {
    world.clock.advance(SINCE_WRITTEN);
    let manager = builder.build().await.unwrap();
    assert_keeps(&facts.contents, &contents(&manager).await, "contents");
    for (key, scope) in &facts.keys {
        let found = ApiKeys::new(&manager).authenticate(key).await.unwrap();
        assert_keeps(scope, &json!(found.expect("a key").scope), "scope");
    }
    let revoked = ApiKeys::new(&manager)
        .authenticate(&facts.revoked_key)
        .await
        .unwrap();
    assert!(revoked.is_none());
    let unsealed = manager
        .db()
        .unseal("fixture", &URL_SAFE_NO_PAD.decode(&facts.sealed).unwrap());
    assert_eq!(unsealed.as_deref(), Some(&b"brought back"[..]));
    let last_event = manager.events(0).await.unwrap().pop().unwrap().id;

    let agent = manager.tenant(TENANT).unwrap().agent(AGENT).unwrap();
    let open = world.server("open", TestServer::builder()).await;
    let server = world.server("mcp", TestServer::builder()).await;
    let issuer = world.issuer("login", TestIssuer::builder()).await;
    let (access_token, callback) = (
        facts.grant.access_token.clone(),
        facts.sign_in.callback.clone(),
    );
    (issuer.intercept(Request::is_token))
        .reply_with(move |request| token_reply(request, &facts.grant, &facts.sign_in));

    let call = last_call(&agent, "signed-in", &server).await;
    assert_eq!(call.bearer(), Some(&*access_token));

    manager.complete_sign_in(&callback).await.unwrap();
    let call = last_call(&agent, "pending", &server).await;
    assert_eq!(call.bearer(), Some(EXCHANGED));

    world.clock.advance(TOKEN_LIFE);
    let call = last_call(&agent, "signed-in", &server).await;
    assert_eq!(call.bearer(), Some(REFRESHED));
    assert_eq!(issuer.requests_where(Request::is_token).len(), 2);

    // Its tools are pinned, so the call also shows that their approval still holds.
    let call = last_call(&agent, "open", &open).await;
    assert_eq!(call.header("x-team"), Some("a secret"));

    let later = manager.events(last_event).await.unwrap().into_iter();
    let finished = later.filter(|event| event.kind == EventKind::SignInFinished);
    assert_eq!(finished.count(), 1, "an old cursor reads on");
    if let Some(facts) = &facts.platform {
        platform::check(world, &manager, facts).await;
    }
    manager.shutdown().await;
}

async fn last_call(agent: &Agent, name: &str, server: &TestServer) -> Request {
    let result = agent.call_tool(name, "echo", json!({"text": "hi"})).await;
    assert_eq!(result.unwrap().text(), "hi");
    server.requests_where(Request::is_call).pop().unwrap()
}

fn token_reply(request: &Request, grant: &Grant, sign_in: &SignIn) -> Reply {
    let has = |name, value: &str| request.form(name).as_deref() == Some(value);
    let in_link = |name| parameter(&sign_in.link, name).unwrap();
    let verifier = request.form("code_verifier").unwrap_or_default();
    let is_refresh = has("refresh_token", &grant.refresh_token)
        && has("client_id", &grant.client_id)
        && has("client_secret", &grant.client_secret);
    let is_exchange = has("code", &parameter(&sign_in.callback, "code").unwrap())
        && has("client_id", &in_link("client_id"))
        && has("client_secret", &sign_in.client_secret)
        && has("redirect_uri", REDIRECT_URI)
        && URL_SAFE_NO_PAD.encode(Sha256::digest(verifier)) == in_link("code_challenge");
    let token = match (is_refresh, is_exchange) {
        (true, _) => REFRESHED,
        (_, true) => EXCHANGED,
        _ => return Reply::oauth_error(400, "invalid_grant"),
    };
    Reply::json(200, json!({"access_token": token, "token_type": "Bearer"}))
}
