//! Dynamic client registration: RFC 7591.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::Issuer;
use super::client::{AUTH_METHODS, Client, Metadata};
use super::error::OAuthError;

pub(super) async fn register(
    State(issuer): State<Arc<Issuer>>,
    body: Result<Json<Metadata>, JsonRejection>,
) -> Result<(StatusCode, Json<Value>), OAuthError> {
    let invalid = |why| OAuthError::new("invalid_client_metadata", why);
    let Json(mut metadata) =
        body.map_err(|_| invalid("send up to 32 KiB of JSON, with a list of `redirect_uris`"))?;
    let method = metadata.token_endpoint_auth_method.take();
    let method = method.as_deref().unwrap_or("client_secret_basic");
    if !AUTH_METHODS.contains(&method) {
        return Err(invalid(
            "that `token_endpoint_auth_method` is not supported; use `none`",
        ));
    }
    let manager = &issuer.page.manager;
    let random = || manager.db().random_id();
    let secret = (method != "none").then(|| random() + &random());
    let (client, id) = Client::register(metadata, &random(), secret.as_deref())?;
    let mut reply = json!({
        "client_id": id,
        "client_id_issued_at": manager.now().as_second(),
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "token_endpoint_auth_method": method,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
    });
    if let Some(secret) = secret {
        (reply["client_secret"], reply["client_secret_expires_at"]) = (secret.into(), 0.into());
    }
    Ok((StatusCode::CREATED, Json(reply)))
}
