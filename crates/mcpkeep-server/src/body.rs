//! Reading a request's body, with a limit and a deadline.

use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body;
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(120);
const TOO_LARGE: (StatusCode, &str) = (StatusCode::PAYLOAD_TOO_LARGE, "the body is too large");

/// The whole body, or the status and message with which to refuse the request.
pub(crate) async fn read(
    body: impl Body<Error: Into<axum::BoxError>>,
    limit: usize,
) -> Result<Bytes, (StatusCode, &'static str)> {
    if body.size_hint().lower() > limit as u64 {
        return Err(TOO_LARGE);
    }
    match timeout(TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(TOO_LARGE),
        Ok(Err(_)) => Err((StatusCode::BAD_REQUEST, "the body broke off")),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, "the body took too long")),
    }
}

pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    let value = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
    value.is_some_and(|value| is_media_type(value, "application/json"))
}

/// Compares a media type without its parameters.
pub(crate) fn is_media_type(value: &str, wanted: &str) -> bool {
    let essence = value.split(';').next().unwrap_or_default();
    essence.trim().eq_ignore_ascii_case(wanted)
}
