//! A bare OAuth client, which sends exactly what a test says.

use mcpkeep_testkit::{Browser, Page, TestIssuer, approve};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

pub const REDIRECT: &str = "http://127.0.0.1:1/callback";
/// The pair from RFC 7636, appendix B.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

/// Fields that replace the usual ones; an empty value removes its field.
pub type Changes<'a> = &'a [(&'a str, &'a str)];

pub struct App {
    issuer: TestIssuer,
    pub id: String,
    pub registration: Value,
}

impl App {
    pub async fn register(issuer: &TestIssuer) -> Self {
        let body = json!({
            "redirect_uris": [REDIRECT],
            "grant_types": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_method": "none",
        });
        let url = format!("{}/register", issuer.url());
        let headers = [("content-type", "application/json")];
        let (browser, body) = (Browser::default(), body.to_string());
        let registration = browser.visit("POST", &url, &headers, &body).await.json();
        Self {
            issuer: issuer.clone(),
            id: registration["client_id"].as_str().unwrap().to_owned(),
            registration,
        }
    }

    pub fn link(&self, changes: Changes<'_>) -> String {
        let usual = [
            ("response_type", "code"),
            ("redirect_uri", REDIRECT),
            ("state", "a b"),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
        ];
        let query = self.encode(&usual, changes);
        format!("{}/authorize?{query}", self.issuer.url())
    }

    pub async fn code(&self, changes: Changes<'_>) -> String {
        parameter(&approve(&self.link(changes)).await, "code").unwrap()
    }

    pub async fn exchange(&self, code: &str, changes: Changes<'_>) -> Value {
        let usual = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", REDIRECT),
            ("code_verifier", VERIFIER),
        ];
        self.post("token", &usual, changes).await.json()
    }

    /// `changes` go with both requests.
    pub async fn sign_in(&self, changes: Changes<'_>) -> Value {
        self.exchange(&self.code(changes).await, changes).await
    }

    pub async fn refresh(&self, tokens: &Value) -> Value {
        let token = tokens["refresh_token"].as_str().unwrap();
        let form = [("grant_type", "refresh_token"), ("refresh_token", token)];
        self.post("token", &form, &[]).await.json()
    }

    pub async fn post(&self, endpoint: &str, usual: Changes<'_>, changes: Changes<'_>) -> Page {
        let url = format!("{}/{endpoint}", self.issuer.url());
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        let form = self.encode(usual, changes);
        Browser::default()
            .visit("POST", &url, &headers, &form)
            .await
    }

    fn encode(&self, usual: Changes<'_>, changes: Changes<'_>) -> String {
        let mut fields = std::collections::BTreeMap::from([("client_id", self.id.as_str())]);
        fields.extend(usual.iter().chain(changes).copied());
        fields.retain(|_, value| !value.is_empty());
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(fields).finish()
    }
}

pub fn parameter(url: &str, name: &str) -> Option<String> {
    let url = Url::parse(url).unwrap();
    let (_, value) = url.query_pairs().find(|(key, _)| key == name)?;
    Some(value.into_owned())
}

pub fn access(tokens: &Value) -> &str {
    tokens["access_token"].as_str().unwrap()
}
