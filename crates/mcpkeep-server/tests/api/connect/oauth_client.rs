//! A host's side of signing in to our own endpoint. Each request goes to the next of two replicas.

use std::collections::BTreeMap;

use mcpkeep_testkit::eventually;
use serde_json::{Value, json};
use url::form_urlencoded::Serializer;

use super::scene::{BASE, Browser, Scene, assert_shows, query_of};
use crate::client::{Answer, Client};
use crate::mcp::initialize;

pub const REDIRECT: &str = "https://host.test/back?own=1";
/// The example of RFC 7636.
pub const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
pub const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

/// `defaults`, with `changes` in place of those of the same name.
pub fn encode(defaults: Pairs, changes: Pairs) -> String {
    let pairs: BTreeMap<_, _> = defaults.iter().chain(changes).copied().collect();
    Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub fn stranger(scene: &Scene) -> Client {
    scene.replica().without("authorization")
}

pub async fn register(scene: &Scene, metadata: Value) -> Answer {
    let (stranger, body) = (stranger(scene), metadata.to_string());
    stranger.visit("POST", "/oauth/register", &body).await
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("no text: {value}"))
}

#[track_caller]
pub fn assert_error(answer: &Answer, status: u16, error: &str) {
    assert_eq!(answer.is(status)["error"], error);
}

pub struct Host<'a> {
    pub scene: &'a Scene,
    pub id: String,
}

impl<'a> Host<'a> {
    pub async fn register(scene: &'a Scene) -> Self {
        let metadata = json!({"client_name": "<b>Chat", "token_endpoint_auth_method": "none",
            "redirect_uris": [REDIRECT, "http://127.0.0.1/back"]});
        let id = text(&register(scene, metadata).await.is(201)["client_id"]).to_owned();
        Self { scene, id }
    }

    pub fn link(&self, changes: Pairs) -> String {
        let resource = format!("{BASE}/mcp/support");
        let defaults = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", REDIRECT),
            ("state", "a b&c"),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
            ("resource", &resource),
        ];
        format!("{BASE}/oauth/authorize?{}", encode(&defaults, changes))
    }

    pub async fn code(&self, browser: &mut Browser<'_>, changes: Pairs<'_>) -> String {
        let question = question_at(browser, &self.link(changes)).await;
        query_of(text(&answer(browser, &question, true).await.ok()["url"]))["code"].clone()
    }

    pub async fn post(&self, path: &str, defaults: Pairs<'_>, changes: Pairs<'_>) -> Answer {
        let form = encode(&[defaults, &[("client_id", &self.id)]].concat(), changes);
        let client = stranger(self.scene).with("content-type", "application/x-www-form-urlencoded");
        client.visit("POST", path, &form).await
    }

    pub async fn exchange(&self, code: &str, changes: Pairs<'_>) -> Answer {
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", VERIFIER),
            ("redirect_uri", REDIRECT),
        ];
        self.post("/oauth/token", &form, changes).await
    }

    pub async fn refresh(&self, tokens: &Value, changes: Pairs<'_>) -> Answer {
        let token = text(&tokens["refresh_token"]);
        let form = [("grant_type", "refresh_token"), ("refresh_token", token)];
        self.post("/oauth/token", &form, changes).await
    }

    pub async fn sign_in(&self, tenant: &str, changes: Pairs<'_>) -> Value {
        let code = self
            .code(&mut self.scene.browser_of(tenant).await, changes)
            .await;
        self.exchange(&code, &[]).await.ok()
    }

    pub fn with(&self, tokens: &Value) -> Client {
        self.scene.replica().with_key(text(&tokens["access_token"]))
    }

    pub async fn assert_works(&self, tokens: &Value) {
        for _ in &self.scene.replicas {
            initialize(&self.with(tokens), "/mcp/support").await.ok();
        }
    }

    pub async fn assert_cut_off(&self, tokens: &Value) {
        for _ in &self.scene.replicas {
            let client = self.with(tokens);
            let refusal =
                async || Some(initialize(&client, "/mcp").await.0).filter(|it| it.status == 401);
            let refusal = eventually("the token is refused", refusal).await;
            assert!(
                refusal
                    .header("www-authenticate")
                    .unwrap()
                    .contains(r#"error="invalid_token""#)
            );
        }
        assert_error(&self.refresh(tokens, &[]).await, 400, "invalid_grant");
    }
}

pub async fn question_at(browser: &mut Browser<'_>, link: &str) -> String {
    let page = browser.get(link).await;
    assert_shows(&page, 200, "Allow this host");
    let rest = page.body.split_once("data-question=\"").unwrap().1;
    rest.split('"').next().unwrap().to_owned()
}

pub async fn answer(browser: &mut Browser<'_>, question: &str, allow: bool) -> Answer {
    let body = json!({"question": question, "allow": allow}).to_string();
    browser.api("POST", "/oauth/consent", &body).await
}
