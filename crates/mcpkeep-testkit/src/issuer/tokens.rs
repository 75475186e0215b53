//! The token and revocation endpoints.

use mcpkeep_core::after;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::ledger::{AccessToken, Grant, Ledger, Refusal, ensure, sha256, split_scopes};
use super::{Client, ExpiresIn, RefreshTokens};
use crate::site::{Reply, Request};

impl Ledger {
    pub(super) fn token(&mut self, request: &Request) -> Reply {
        let issued = self.authenticate(request).and_then(|client| {
            match request.form("grant_type").as_deref() {
                Some("authorization_code") => self.exchange(&client, request),
                Some("refresh_token") => self.refresh(&client, request),
                Some("client_credentials") => self.client_credentials(&client, request),
                _ => Err(Refusal("unsupported_grant_type", "unknown grant type")),
            }
        });
        let (status, body) = match issued {
            Ok(body) => (200, body),
            Err(refusal) => {
                self.counters.rejections += 1;
                let hidden = self.config.errors_under_200;
                (if hidden { 200 } else { refusal.status() }, refusal.body())
            }
        };
        let reply = if self.config.form_replies {
            Reply::typed(status, "application/x-www-form-urlencoded", as_form(&body))
        } else {
            Reply::json(status, body)
        };
        reply.header("cache-control", "no-store")
    }

    fn exchange(&mut self, client: &Client, request: &Request) -> Result<Value, Refusal> {
        let name = request.form("code").unwrap_or_default();
        let code = self.codes.get_mut(&name);
        let code = code.filter(|code| code.authorization.client.id == client.id);
        let code = code.ok_or(Refusal("invalid_grant", "unknown code"))?;
        if std::mem::replace(&mut code.spent, true) {
            let grant = code.grant;
            return Err(self.punish_reuse(grant));
        }
        let asked = code.authorization.clone();
        let same_uri = request.form("redirect_uri").as_ref() == Some(&asked.redirect_uri);
        ensure(same_uri, "invalid_grant", "the redirect URI differs")?;
        let verifier = request.form("code_verifier").unwrap_or_default();
        let proven = (43..=128).contains(&verifier.len()) && sha256(&verifier) == asked.challenge;
        ensure(proven, "invalid_grant", "the code verifier is wrong")?;
        let same_resource = request.form("resource") == asked.resource;
        ensure(same_resource, "invalid_target", "the resource differs")?;

        let offline = asked.scopes.iter().any(|scope| scope == "offline_access");
        let mut scopes = asked.scopes;
        let refreshable = match self.config.refresh_tokens {
            RefreshTokens::Always => true,
            RefreshTokens::Never => false,
            RefreshTokens::ForOfflineAccess => offline,
            RefreshTokens::ForPromptedOfflineAccess => {
                scopes.retain(|scope| asked.consent_prompted || scope != "offline_access");
                offline && asked.consent_prompted
            }
        };
        let grant = self.new_grant(&client.id, scopes.clone(), asked.resource);
        (self.codes.entry(name)).and_modify(|code| code.grant = Some(grant));
        self.counters.exchanges += 1;
        Ok(self.issue(grant, scopes, refreshable && client.may_refresh))
    }

    fn refresh(&mut self, client: &Client, request: &Request) -> Result<Value, Refusal> {
        let token = request.form("refresh_token").unwrap_or_default();
        let index = self.refresh_tokens.get(&token).copied();
        let index = index.filter(|&index| self.grants[index].client_id == client.id);
        let index = index.ok_or(Refusal("invalid_grant", "unknown refresh token"))?;
        let grant = self.grants[index].clone();
        if grant.refresh_token != Some(token) {
            return Err(self.punish_reuse(Some(index)));
        }
        ensure(grant.alive, "invalid_grant", "the grant was revoked")?;
        let resource = request.form("resource");
        let same_resource = resource.is_none() || resource == grant.resource;
        ensure(same_resource, "invalid_target", "the resource differs")?;
        let asked = split_scopes(request.form("scope"));
        let within = asked.iter().all(|scope| grant.scopes.contains(scope));
        ensure(within, "invalid_scope", "more scope than was granted")?;
        self.counters.refreshes += 1;
        let scopes = if asked.is_empty() {
            grant.scopes
        } else {
            asked
        };
        Ok(self.issue(index, scopes, self.config.rotation))
    }

    fn client_credentials(&mut self, client: &Client, request: &Request) -> Result<Value, Refusal> {
        let trusted = client.is_confidential();
        ensure(trusted, "unauthorized_client", "the client is public")?;
        let (scopes, resource) = (
            split_scopes(request.form("scope")),
            request.form("resource"),
        );
        self.check_target(&scopes, resource.as_deref())?;
        let grant = self.new_grant(&client.id, scopes.clone(), resource);
        self.counters.client_credentials += 1;
        Ok(self.issue(grant, scopes, false))
    }

    fn punish_reuse(&mut self, grant: Option<usize>) -> Refusal {
        self.counters.reuses += 1;
        if let Some(grant) = grant {
            self.grants[grant].alive = false;
        }
        Refusal("invalid_grant", "already used, so the grant is revoked")
    }

    pub(super) fn new_grant(
        &mut self,
        client_id: &str,
        scopes: Vec<String>,
        resource: Option<String>,
    ) -> usize {
        self.grants.push(Grant {
            client_id: client_id.to_owned(),
            scopes,
            resource,
            access_token: String::new(),
            refresh_token: None,
            alive: true,
        });
        self.grants.len() - 1
    }

    pub(super) fn issue(&mut self, grant: usize, scopes: Vec<String>, with_refresh: bool) -> Value {
        let token = self.new_secret("access");
        let lifetime = self.config.token_lifetime;
        let mut reply = json!({"access_token": token, "token_type": "Bearer"});
        match self.config.expires_in {
            ExpiresIn::Number => reply["expires_in"] = lifetime.as_secs().into(),
            ExpiresIn::Text => reply["expires_in"] = lifetime.as_secs().to_string().into(),
            ExpiresIn::Zero => reply["expires_in"] = 0.into(),
            ExpiresIn::Absent => {}
        }
        if !scopes.is_empty() {
            reply["scope"] = scopes.join(" ").into();
        }
        if with_refresh {
            let refresh_token = self.new_secret("refresh");
            reply["refresh_token"] = refresh_token.as_str().into();
            self.refresh_tokens.insert(refresh_token.clone(), grant);
            self.grants[grant].refresh_token = Some(refresh_token);
        }
        self.grants[grant].access_token.clone_from(&token);
        let issued = AccessToken {
            grant,
            scopes,
            expires_at: after(self.now(), lifetime),
        };
        self.access_tokens.insert(token, issued);
        reply
    }

    /// RFC 7009. A refresh token takes its whole grant with it; an access token goes alone.
    pub(super) fn revoke(&mut self, request: &Request) -> Result<Value, Refusal> {
        let client = self.authenticate(request)?;
        let token = request.form("token");
        let token = token.ok_or(Refusal("invalid_request", "no token"))?;
        let by_refresh = self.refresh_tokens.get(&token).copied();
        let by_access = self.access_tokens.get(&token).map(|token| token.grant);
        if let Some(grant) = by_refresh.or(by_access) {
            let grant = &mut self.grants[grant];
            let own = grant.client_id == client.id;
            ensure(own, "invalid_grant", "another client's token")?;
            grant.alive &= by_refresh.is_none();
            self.access_tokens.remove(&token);
            self.counters.revocations += 1;
        }
        Ok(json!({}))
    }
}

impl Refusal {
    pub(super) fn status(&self) -> u16 {
        if self.0 == "invalid_client" { 401 } else { 400 }
    }

    pub(super) fn body(&self) -> Value {
        json!({"error": self.0, "error_description": self.1})
    }
}

fn as_form(body: &Value) -> String {
    let mut form = form_urlencoded::Serializer::new(String::new());
    for (name, value) in body.as_object().into_iter().flatten() {
        match value.as_str() {
            Some(text) => form.append_pair(name, text),
            None => form.append_pair(name, &value.to_string()),
        };
    }
    form.finish()
}
