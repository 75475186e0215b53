//! A request to the token or revocation endpoint, with client authentication.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderValue;
use http::header::AUTHORIZATION;
use mcpkeep_core::{Code, Error, Result, Secret, TokenAuthMethod, hint};
use url::{Url, form_urlencoded};

use super::rejection::{self, TokenError, TokenErrorKind};
use super::{Purpose, TokenClient, Tokens};
use crate::Context;
use crate::context::{Reply, post};
use crate::document::Document;
use crate::hints::{CLIENT_SECRET, PRIVATE_KEY, TOKEN_AUTH_METHOD};

const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

pub(super) struct Form<'a> {
    token_client: TokenClient<'a>,
    purpose: Purpose,
    fields: Vec<(&'a str, Secret)>,
    /// The secrets that were sent, to redact from an error reply.
    secrets: Vec<Secret>,
    pub only_if: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl<'a> Form<'a> {
    pub fn new(token_client: TokenClient<'a>, purpose: Purpose) -> Self {
        Self {
            token_client,
            purpose,
            fields: Vec::new(),
            secrets: Vec::new(),
            only_if: None,
        }
    }

    /// Sets a field, in place of any earlier one of that name.
    pub fn set(&mut self, name: &'a str, value: &str) {
        self.fields.retain(|&(earlier, _)| earlier != name);
        self.fields.push((name, value.into()));
    }

    pub fn set_secret(&mut self, name: &'a str, value: &Secret) {
        self.set(name, value.expose());
        self.hide(value.expose());
    }

    /// Sends the form to the token endpoint.
    pub async fn redeem(mut self, cx: &Context, grant_type: &str) -> Result<Tokens, TokenError> {
        self.set("grant_type", grant_type);
        if let Some(resource) = self.token_client.resource {
            self.set("resource", resource);
        }
        let endpoint = &self.token_client.provider.token_endpoint;
        let document = self.submit(cx, endpoint).await?;
        Tokens::read(&document, cx.clock.now())
            .ok_or_else(|| rejection::unclear(endpoint, "with no usable access token"))
    }

    /// The fields of a successful reply. An `error` is looked for whatever the status.
    pub async fn submit(mut self, cx: &Context, endpoint: &Url) -> Result<Document, TokenError> {
        let authorization = self
            .prove(cx)
            .map_err(|error| TokenError::transient(error, false))?;
        let fields = self
            .fields
            .iter()
            .map(|(name, value)| (name, value.expose()));
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        let mut request = post(
            endpoint,
            self.token_client.provider,
            "application/x-www-form-urlencoded",
            body,
        );
        request
            .headers
            .extend(authorization.map(|value| (AUTHORIZATION, value)));
        request.only_if = self.only_if.take();

        let Reply { status, body } = cx.ask(request).await?;
        let document = Document::from_json(&body)
            .or_else(|| Document::from_form(&body))
            .unwrap_or_default();
        if document.text("error").is_some() {
            let secrets: Vec<_> = self.secrets.iter().map(Secret::expose).collect();
            return Err(rejection::read(
                &document,
                status,
                &secrets,
                self.token_client.client,
                self.purpose,
            ));
        }
        if !status.is_success() {
            let how = format!("HTTP {status}, with no OAuth error");
            let mut failure = rejection::unclear(endpoint, &how);
            // Some providers list a revocation endpoint that they do not have.
            if self.purpose == Purpose::Revoke && matches!(status.as_u16(), 404 | 405 | 501) {
                failure.kind = TokenErrorKind::Refused;
            }
            return Err(failure);
        }
        Ok(document)
    }

    /// Adds client authentication, and returns the `Authorization` header if it needs one.
    fn prove(&mut self, cx: &Context) -> Result<Option<HeaderValue>> {
        let (client, provider) = (self.token_client.client, self.token_client.provider);
        match (client.method, &client.secret, &client.private_key) {
            (TokenAuthMethod::None, ..) => {}
            (TokenAuthMethod::ClientSecretBasic, Some(secret), _) => {
                return self.basic(secret).map(Some);
            }
            (TokenAuthMethod::ClientSecretPost, Some(secret), _) => {
                self.set_secret("client_secret", secret)
            }
            (TokenAuthMethod::PrivateKeyJwt, _, Some(key)) => {
                self.set("client_assertion_type", JWT_BEARER);
                let assertion = key.assertion(cx, &client.id, &provider.issuer)?;
                self.set_secret("client_assertion", &assertion);
            }
            _ => {
                let message = "the client lacks the secret or key that its method needs";
                let hint = hint!["give it with ", CLIENT_SECRET, " or ", PRIVATE_KEY]
                    .or(hint!["change ", TOKEN_AUTH_METHOD]);
                return Err(Error::new(Code::InvalidSpec, message).with_hint(hint));
            }
        }
        self.set("client_id", &client.id);
        Ok(None)
    }

    fn basic(&mut self, secret: &Secret) -> Result<HeaderValue> {
        let pair = BASE64_STANDARD.encode(format!(
            "{}:{}",
            encode(&self.token_client.client.id),
            encode(secret.expose())
        ));
        self.hide(secret.expose());
        self.hide(&pair);
        let mut value = HeaderValue::try_from(format!("Basic {pair}"))
            .map_err(|cause| Error::new(Code::Internal, cause.to_string()))?;
        value.set_sensitive(true);
        Ok(value)
    }

    fn hide(&mut self, secret: &str) {
        self.secrets.extend([secret.into(), encode(secret).into()]);
    }
}

fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
