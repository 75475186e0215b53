//! The token endpoint of RFC 6749, and the revocation endpoint of RFC 7009.

use std::sync::Arc;

use axum::extract::State;
use axum::extract::rejection::FormRejection;
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::{Form, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::Issuer;
use super::client::{Client, document_url};
use super::error::OAuthError;
use crate::access::grants::{Issued, Presented, Refusal};
use crate::access::token::{Kind, Token};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Parameters {
    grant_type: String,
    client_id: String,
    client_secret: String,
    code: String,
    code_verifier: String,
    redirect_uri: String,
    refresh_token: String,
    resource: String,
    token: String,
}

type Body = Result<Form<Parameters>, FormRejection>;

pub(super) async fn exchange(
    State(issuer): State<Arc<Issuer>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Issued>, OAuthError> {
    let sent = authenticate(&headers, body)?;
    let (kind, text) = match sent.grant_type.as_str() {
        "authorization_code" if sent.code_verifier.is_empty() => {
            return Err(OAuthError::invalid_request("`code_verifier` is missing"));
        }
        "authorization_code" => (Kind::Code, &sent.code),
        "refresh_token" => (Kind::Refresh, &sent.refresh_token),
        _ => {
            let why = "`grant_type` must be `authorization_code` or `refresh_token`";
            return Err(OAuthError::new("unsupported_grant_type", why));
        }
    };
    let audience = given(&sent.resource).map(|resource| issuer.audience_of(resource));
    let presented = Presented {
        token: Token::parse(text)
            .filter(|it| it.kind == kind)
            .ok_or(Refusal::Invalid)?,
        client_id: &sent.client_id,
        audience: (audience.map(|it| it.ok_or_else(OAuthError::other_resource))).transpose()?,
        code_verifier: &sent.code_verifier,
        redirect_uri: given(&sent.redirect_uri),
    };
    Ok(Json(issuer.grants.exchange(&presented).await??))
}

pub(super) async fn revoke(
    State(issuer): State<Arc<Issuer>>,
    headers: HeaderMap,
    body: Body,
) -> Result<(), OAuthError> {
    let sent = authenticate(&headers, body)?;
    let text =
        given(&sent.token).ok_or_else(|| OAuthError::invalid_request("`token` is missing"))?;
    if let Some(token) = Token::parse(text) {
        issuer.grants.revoke(&token, &sent.client_id).await?;
    }
    Ok(())
}

/// The parameters, once the client has shown any secret that it registered.
fn authenticate(headers: &HeaderMap, body: Body) -> Result<Parameters, OAuthError> {
    let why = "send a URL-encoded form, with each parameter once";
    let Form(mut sent) = body.map_err(|_| OAuthError::invalid_request(why))?;
    if let Some((id, secret)) = basic_credentials(headers) {
        (sent.client_id, sent.client_secret) = (id, secret);
    }
    let is_genuine = document_url(&sent.client_id).is_some()
        || Client::registered(&sent.client_id)?.has_secret(given(&sent.client_secret));
    match is_genuine {
        true => Ok(sent),
        false => Err(OAuthError::new(
            "invalid_client",
            "the client secret is missing or wrong",
        )),
    }
}

fn basic_credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok();
    let both = String::from_utf8(decoded.filter(|_| scheme.eq_ignore_ascii_case("basic"))?).ok()?;
    // Our secrets have no colon, and some clients leave the one in a URL as it is.
    let (id, secret) = both.rsplit_once(':')?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(id), decode(secret)))
}

/// A parameter with no value counts as absent.
fn given(value: &str) -> Option<&str> {
    (!value.is_empty()).then_some(value)
}

impl From<Refusal> for OAuthError {
    fn from(refusal: Refusal) -> Self {
        let (error, why) = match refusal {
            Refusal::Invalid => (
                "invalid_grant",
                "it is unknown, expired, revoked or not this client's",
            ),
            Refusal::Reused => (
                "invalid_grant",
                "it was used before, so its grant has ended",
            ),
            Refusal::OtherAudience => ("invalid_target", "the grant is for another `resource`"),
        };
        Self::new(error, why)
    }
}
