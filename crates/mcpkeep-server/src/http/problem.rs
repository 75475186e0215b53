//! An error of ours as an HTTP response.

use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use mcpkeep::{Class, Code, Error};
use serde_json::json;

/// Its body is `{"error": {"code", "message", "hint"}}`.
pub(super) struct Problem(pub StatusCode, pub Error);

impl Problem {
    pub fn forbidden(message: &str, hint: &str) -> Self {
        let error = Error::new(Code::Forbidden, message).with_hint(hint);
        Self(StatusCode::FORBIDDEN, error)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match (error.code(), error.class()) {
            (Code::UnknownServer | Code::UnknownTool, _) => StatusCode::NOT_FOUND,
            (_, Class::Input) => StatusCode::BAD_REQUEST,
            (Code::Closed, _) | (_, Class::Passing) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        let mut response = (status, axum::Json(json!({"error": error}))).into_response();
        if status == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static(r#"Bearer realm="mcpkeep""#);
            response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        }
        response
    }
}
