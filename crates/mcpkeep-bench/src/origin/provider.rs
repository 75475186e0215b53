//! An OAuth provider that rotates refresh tokens, and ends a grant if a spent one comes again.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::http::Message;
use crate::upstream::{Answer, whole};

#[derive(Default)]
pub struct Provider {
    /// For each grant, the serial number of its refresh token. `None` once it has ended.
    grants: Vec<Option<usize>>,
    /// Raising this makes every access token so far invalid.
    pub epoch: usize,
    pub refreshes: usize,
    pub spent_tokens_sent: usize,
    pub refuses_revocations: bool,
    pub revocations: usize,
}

fn in_json(status: &str, body: &Value) -> Answer {
    whole(
        status,
        "content-type: application/json\r\n",
        &[&body.to_string()],
    )
}

impl Provider {
    pub fn ended_grants(&self) -> usize {
        self.grants.iter().filter(|grant| grant.is_none()).count()
    }

    pub(super) fn accepts(&self, request: &Message<'_>) -> bool {
        let token = request.header("authorization");
        let numbers = token.and_then(|token| numbers_in(token.strip_prefix("Bearer access-")?));
        numbers.is_some_and(|(grant, epoch)| epoch == self.epoch && self.grants[grant].is_some())
    }

    /// `None` for a request that is not the provider's.
    pub(super) fn answer(&mut self, request: &Message<'_>, url: &str) -> Result<Option<Answer>> {
        let path = request.first_words().1;
        if let Some(server) = path.strip_prefix("/.well-known/oauth-protected-resource") {
            let resource =
                json!({"resource": format!("{url}{server}"), "authorization_servers": [url]});
            return Ok(Some(in_json("200 OK", &resource)));
        }
        Ok(Some(match path {
            "/.well-known/oauth-authorization-server" => in_json("200 OK", &metadata(url)),
            "/register" => {
                let mut client: Value = serde_json::from_slice(request.body)?;
                client["client_id"] = "bench".into();
                in_json("201 Created", &client)
            }
            "/token" => self.issue(str::from_utf8(request.body)?)?,
            "/revoke" if self.refuses_revocations => whole("503 Service Unavailable", "", &[]),
            "/revoke" => {
                self.revocations += 1;
                whole("200 OK", "", &[])
            }
            _ => return Ok(None),
        }))
    }

    /// Any code buys a grant.
    fn issue(&mut self, form: &str) -> Result<Answer> {
        let presented = form
            .split('&')
            .find_map(|it| it.strip_prefix("refresh_token=refresh-"));
        let (grant, serial) = match presented {
            Some(token) => numbers_in(token).context("a token that was never issued")?,
            None => {
                self.grants.push(Some(0));
                (self.grants.len() - 1, 0)
            }
        };
        if self.grants[grant].take() != Some(serial) {
            self.spent_tokens_sent += 1;
            return Ok(in_json(
                "400 Bad Request",
                &json!({"error": "invalid_grant"}),
            ));
        }
        self.grants[grant] = Some(serial + 1);
        self.refreshes += usize::from(presented.is_some());
        let tokens = json!({
            "token_type": "Bearer",
            "access_token": format!("access-{grant}-{}", self.epoch),
            "refresh_token": format!("refresh-{grant}-{}", serial + 1),
            "expires_in": 3600,
        });
        Ok(in_json("200 OK", &tokens))
    }
}

fn numbers_in(token: &str) -> Option<(usize, usize)> {
    let (first, second) = token.split_once('-')?;
    first.parse().ok().zip(second.parse().ok())
}

fn metadata(url: &str) -> Value {
    json!({
        "issuer": url,
        "authorization_endpoint": format!("{url}/authorize"),
        "token_endpoint": format!("{url}/token"),
        "registration_endpoint": format!("{url}/register"),
        "revocation_endpoint": format!("{url}/revoke"),
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "token_endpoint_auth_methods_supported": ["none"],
        "code_challenge_methods_supported": ["S256"],
    })
}
