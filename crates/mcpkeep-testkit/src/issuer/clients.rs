//! Who the clients are, and how they prove it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcpkeep_core::{Timestamp, after};
use serde_json::{Value, json};
use url::Url;

use super::ledger::{Ledger, Refusal, ensure};
use crate::site::Request;

const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";
const JWT: &str = "private_key_jwt";
const NONE: &str = "none";
const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// A client that an issuer knows.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Client {
    /// Its `client_id`.
    pub id: String,
    /// Its secret, if it has one.
    pub secret: Option<String>,
    /// Where it may be redirected; anywhere if empty.
    pub redirect_uris: Vec<String>,
    pub(super) name: String,
    pub(super) may_refresh: bool,
    /// The only way in which it may authenticate, if there is only one.
    auth_method: Option<String>,
    secret_expires_at: Option<Timestamp>,
}

impl Client {
    /// A client with no secret.
    pub fn public(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            secret: None,
            redirect_uris: Vec::new(),
            name: id.to_owned(),
            may_refresh: true,
            auth_method: None,
            secret_expires_at: None,
        }
    }

    /// A client that sends this secret, in `Authorization: Basic` or in the form.
    pub fn confidential(id: &str, secret: &str) -> Self {
        Self {
            secret: Some(secret.to_owned()),
            ..Self::public(id)
        }
    }

    /// A client that sends a JWT. Its claims are checked and its signature is not: verify
    /// [`assertions`](super::TestIssuer::assertions) for that.
    pub fn with_assertion(id: &str) -> Self {
        Self::public(id).auth_method(JWT)
    }

    /// Allows only this `token_endpoint_auth_method`.
    pub fn auth_method(mut self, method: &str) -> Self {
        self.auth_method = Some(method.to_owned());
        self
    }

    /// Allows this redirect URI, and no longer any.
    pub fn redirect_uri(mut self, uri: &str) -> Self {
        self.redirect_uris.push(uri.to_owned());
        self
    }

    pub(super) fn is_confidential(&self) -> bool {
        self.secret.is_some() || self.auth_method.as_deref() == Some(JWT)
    }
}

impl Ledger {
    pub(super) fn client(&self, id: &str) -> Option<Client> {
        let mut known = self.config.clients.iter().chain(&self.registered);
        let by_document = self.config.metadata_clients && id.starts_with("http");
        let known = known.find(|client| client.id == id).cloned();
        known.or_else(|| by_document.then(|| Client::public(id)))
    }

    pub(super) fn may_redirect_to(&self, uri: &str) -> bool {
        let only = self.config.redirect_host.as_deref();
        Url::parse(uri)
            .is_ok_and(|url| url.fragment().is_none() && (only.is_none() || only == url.host_str()))
    }

    /// RFC 7591.
    pub(super) fn register(&mut self, request: &Request) -> Result<Value, Refusal> {
        let is_json = request.is_typed("application/json") && request.json.is_object();
        ensure(is_json, "invalid_client_metadata", "send a JSON object")?;
        let mut reply = Value::clone(&request.json);
        let strings = |field: &str| {
            serde_json::from_value::<Vec<String>>(reply[field].clone()).unwrap_or_default()
        };
        let (redirect_uris, grant_types) = (strings("redirect_uris"), strings("grant_types"));
        let usable = (grant_types == ["client_credentials"] || !redirect_uris.is_empty())
            && redirect_uris.iter().all(|uri| self.may_redirect_to(uri));
        ensure(usable, "invalid_redirect_uri", "redirect URI not allowed")?;

        let imposed = self.config.imposed_auth_method.clone();
        let asked = request.json["token_endpoint_auth_method"].as_str();
        let method = imposed.as_deref().or(asked).unwrap_or(BASIC);
        let has_secret = imposed.is_some() || [BASIC, POST].contains(&method);
        let lifetime = self.config.secret_lifetime.filter(|_| has_secret);
        let client = Client {
            id: self.new_id("client"),
            secret: has_secret.then(|| self.new_secret("client")),
            redirect_uris,
            name: reply["client_name"].as_str().unwrap_or("An app").to_owned(),
            may_refresh: grant_types.iter().any(|grant| grant == "refresh_token"),
            auth_method: (method != NONE).then(|| method.to_owned()),
            secret_expires_at: lifetime.map(|lifetime| after(self.now(), lifetime)),
        };
        reply["client_id"] = json!(client.id);
        reply["client_id_issued_at"] = json!(self.now().as_second());
        reply["token_endpoint_auth_method"] = json!(method);
        if has_secret {
            let expiry = client.secret_expires_at.map_or(0, Timestamp::as_second);
            reply["client_secret"] = json!(client.secret);
            reply["client_secret_expires_at"] = json!(expiry);
        }
        self.registered.push(client);
        self.counters.registrations += 1;
        Ok(reply)
    }

    /// The client behind a token or revocation request.
    pub(super) fn authenticate(&mut self, request: &Request) -> Result<Client, Refusal> {
        let is_form = request.is_typed("application/x-www-form-urlencoded");
        ensure(is_form, "invalid_request", "send a form")?;
        let named = request.form("client_id");
        let ways = (
            request.basic(),
            request.form("client_secret"),
            request.form("client_assertion"),
        );
        let (method, id, secret) = match ways {
            (None, None, None) => (NONE, named, None),
            (Some((id, secret)), None, None) => (BASIC, Some(id), Some(secret)),
            (None, Some(secret), None) => (POST, named, Some(secret)),
            (None, None, Some(assertion)) => (JWT, self.asserted_id(request, assertion), None),
            _ => return Err(Refusal("invalid_request", "authenticate in one way only")),
        };
        let client = id.and_then(|id| self.client(&id));
        let client = client.ok_or(Refusal("invalid_client", "unknown client"))?;
        let right_way = match &client.auth_method {
            Some(only) => only == method,
            None => method != JWT,
        };
        ensure(right_way, "invalid_client", "wrong authentication method")?;
        ensure(secret == client.secret, "invalid_client", "wrong secret")?;
        let fresh = client.secret_expires_at.is_none_or(|at| self.now() < at);
        ensure(fresh, "invalid_client", "the secret has expired")?;
        Ok(client)
    }

    /// RFC 7523, all but the signature.
    fn asserted_id(&mut self, request: &Request, assertion: String) -> Option<String> {
        let replayed = self.assertions.contains(&assertion);
        self.assertions.push(assertion.clone());
        let claims = URL_SAFE_NO_PAD.decode(assertion.split('.').nth(1)?).ok()?;
        let claims: Value = serde_json::from_slice(&claims).ok()?;
        let metadata = self.metadata();
        let for_us = [&metadata["issuer"], &metadata["token_endpoint"]]
            .into_iter()
            .any(|us| claims["aud"] == *us || claims["aud"] == json!([us]));
        let valid = !replayed
            && for_us
            && request.form("client_assertion_type")? == JWT_BEARER
            && claims["iss"] == claims["sub"]
            && claims["exp"].as_i64()? > self.now().as_second();
        claims["sub"].as_str().filter(|_| valid).map(str::to_owned)
    }
}
