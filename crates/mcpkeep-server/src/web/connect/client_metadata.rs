//! Our client ID metadata document, which a provider fetches in place of a registration.

use axum::http::header::CACHE_CONTROL;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;

use crate::web::assets::PUBLIC_LOGO_PATH;
use crate::web::{CALLBACK_PATH, Page};

pub(super) const PATH: &str = "/oauth/client.json";

/// Only the operator's redirect URIs are listed, so a tenant cannot borrow this name for its own.
pub(crate) fn route(page: &Page, allowed_redirect_uris: &[String]) -> Router {
    let base_url = &page.base_url;
    let mut redirect_uris = vec![format!("{base_url}{CALLBACK_PATH}")];
    redirect_uris.extend_from_slice(allowed_redirect_uris);
    let mut document = json!({
        "client_id": format!("{base_url}{PATH}"),
        "client_name": page.brand.name,
        "client_uri": base_url,
        "redirect_uris": redirect_uris,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    if page.brand.logo.is_some() {
        document["logo_uri"] = format!("{base_url}{PUBLIC_LOGO_PATH}").into();
    }
    let caching = [(CACHE_CONTROL, "public, max-age=300")];
    Router::new().route(PATH, get((caching, Json(document))))
}
