//! The documents by which a host finds out how to sign in: RFC 9728 and RFC 8414.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};

use super::client::AUTH_METHODS;
use super::{Issuer, REGISTER_PATH, REVOKE_PATH, SERVER_METADATA_PATH, TOKEN_PATH, audience_at};
use crate::access::resource::METADATA_PATH;
use crate::problem::Problem;
use crate::web::connect::host_request::AUTHORIZE_PATH;

/// It is the same for every name, so it does not tell a stranger which agents there are.
pub(super) async fn of_resource(
    State(issuer): State<Arc<Issuer>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Json<Value>, Problem> {
    let (page, base) = (&issuer.page, issuer.resources.base_for(&headers));
    let named = uri.path().strip_prefix(METADATA_PATH).unwrap_or_default();
    // A host that builds this URL itself puts the public URL's own path after the well-known part.
    let paths = named.strip_prefix(path_in(base)).into_iter().chain([named]);
    let path = paths.rev().find(|path| audience_at(path).is_some());
    Ok(Json(json!({
        "resource": format!("{base}{}", path.ok_or_else(nothing_here)?),
        "resource_name": page.brand.name,
        "authorization_servers": [page.base_url],
        "bearer_methods_supported": ["header"],
    })))
}

pub(super) async fn of_server(
    State(issuer): State<Arc<Issuer>>,
    uri: Uri,
) -> Result<Json<Value>, Problem> {
    let base = &issuer.page.base_url;
    let named = uri.path().strip_prefix(SERVER_METADATA_PATH);
    if named.is_some_and(|named| !named.is_empty() && named != path_in(base)) {
        return Err(nothing_here());
    }
    Ok(Json(json!({
        "issuer": base,
        "authorization_endpoint": format!("{base}{AUTHORIZE_PATH}"),
        "token_endpoint": format!("{base}{TOKEN_PATH}"),
        "registration_endpoint": format!("{base}{REGISTER_PATH}"),
        "revocation_endpoint": format!("{base}{REVOKE_PATH}"),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    })))
}

fn path_in(base_url: &str) -> &str {
    let third_slash = base_url.match_indices('/').nth(2);
    third_slash.map_or("", |(at, _)| &base_url[at..])
}

fn nothing_here() -> Problem {
    let hint = "the MCP endpoints are /mcp, /mcp/{agent} and /mcp/{agent}/{server}";
    Problem::invalid("this describes no endpoint of ours", hint).with_status(StatusCode::NOT_FOUND)
}
