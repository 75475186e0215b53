//! An error in the words of RFC 6749.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct OAuthError {
    pub error: &'static str,
    pub error_description: String,
}

impl OAuthError {
    pub fn new(error: &'static str, description: impl Into<String>) -> Self {
        let error_description = description.into();
        Self {
            error,
            error_description,
        }
    }

    pub fn invalid_request(description: &str) -> Self {
        Self::new("invalid_request", description)
    }

    pub fn other_resource() -> Self {
        Self::new(
            "invalid_target",
            "the `resource` is not an MCP endpoint of this service",
        )
    }

    pub fn status(&self) -> StatusCode {
        match self.error {
            "invalid_client" => StatusCode::UNAUTHORIZED,
            "temporarily_unavailable" => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        }
    }
}

/// A failure of ours must not read as `invalid_grant`, on which a host drops its tokens.
impl From<mcpkeep::Error> for OAuthError {
    fn from(error: mcpkeep::Error) -> Self {
        tracing::debug!(%error, "an OAuth request failed");
        Self::new(
            "temporarily_unavailable",
            "this service cannot answer now; try again",
        )
    }
}

impl IntoResponse for OAuthError {
    fn into_response(self) -> Response {
        let is_unauthorized = self.status() == StatusCode::UNAUTHORIZED;
        let challenge = is_unauthorized.then_some([(WWW_AUTHENTICATE, r#"Basic realm="mcpkeep""#)]);
        (self.status(), challenge, Json(self)).into_response()
    }
}
