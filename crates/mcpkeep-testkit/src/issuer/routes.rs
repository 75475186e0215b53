//! The issuer's URLs, and the metadata that lists them.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::MetadataAt;
use super::ledger::{Ledger, Refusal};
use crate::site::{Answer, Reply, Request, Service};

impl Service for Mutex<Ledger> {
    fn answer(self: Arc<Self>, request: &Request) -> Answer {
        self.lock().route(request).into()
    }
}

impl Ledger {
    pub fn route(&mut self, request: &Request) -> Reply {
        if request.method == "GET" && self.metadata_path().as_ref() == Some(&request.path) {
            return Reply::json(200, self.metadata());
        }
        let as_reply = |status, outcome: Result<Value, Refusal>| match outcome {
            Ok(body) => Reply::json(status, body),
            Err(refusal) => Reply::json(refusal.status(), refusal.body()),
        };
        let endpoint = request.path.strip_prefix(&self.config.path);
        match (request.method.as_str(), endpoint.unwrap_or_default()) {
            ("GET", "/authorize") => self.authorize(request),
            ("POST", "/consent") => self.decide(request),
            ("POST", "/token") => self.token(request),
            ("POST", "/revoke") => as_reply(200, self.revoke(request)),
            ("POST", "/register") if self.config.registration => {
                as_reply(201, self.register(request))
            }
            ("GET", "/jwks") => Reply::json(200, json!({"keys": []})),
            _ => Reply::text(404, "Not found"),
        }
    }

    pub(super) fn metadata_path(&self) -> Option<String> {
        let path = &self.config.path;
        match self.config.metadata_at {
            MetadataAt::OAuth => Some(format!("/.well-known/oauth-authorization-server{path}")),
            MetadataAt::OpenIdInserted => Some(format!("/.well-known/openid-configuration{path}")),
            MetadataAt::OpenIdAppended => Some(format!("{path}/.well-known/openid-configuration")),
            MetadataAt::Nowhere => None,
        }
    }

    pub(super) fn metadata(&self) -> Value {
        let (url, config) = (self.url(), &self.config);
        let mut metadata = json!({
            "issuer": url,
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "revocation_endpoint": format!("{url}/revoke"),
            "registration_endpoint": config.registration.then(|| format!("{url}/register")),
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported":
                ["none", "client_secret_basic", "client_secret_post", "private_key_jwt"],
            "token_endpoint_auth_signing_alg_values_supported": ["ES256", "RS256"],
            "scopes_supported": config.scopes,
            "authorization_response_iss_parameter_supported": config.iss.then_some(true),
            "client_id_metadata_document_supported": config.metadata_clients.then_some(true),
        });
        if config.metadata_at != MetadataAt::OAuth {
            metadata["jwks_uri"] = format!("{url}/jwks").into();
            metadata["subject_types_supported"] = json!(["public"]);
            metadata["id_token_signing_alg_values_supported"] = json!(["RS256"]);
        }
        overlay(metadata, &config.metadata)
    }
}

/// `document` with `changes` laid over it, and without the fields that are `null`.
pub(crate) fn overlay(mut document: Value, changes: &Map<String, Value>) -> Value {
    if let Some(fields) = document.as_object_mut() {
        fields.extend(changes.clone());
        fields.retain(|_, value| !value.is_null());
    }
    document
}
