//! Reading a request's body, with a limit and a deadline.

use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use hyper::body::Body;
use mcpkeep_wire::{Budget, Resource};
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(120);

/// The whole body, or the status and message with which to refuse the request.
pub(crate) async fn read(
    body: impl Body<Data = Bytes>,
    limit: usize,
    budget: &Budget,
) -> Result<Bytes, (StatusCode, &'static str)> {
    match timeout(TIMEOUT, budget.collect(Resource::Requests, body, limit)).await {
        Ok(Ok(Some(body))) => Ok(body),
        Ok(Ok(None)) => Err((StatusCode::PAYLOAD_TOO_LARGE, "the body is too large")),
        Ok(Err(_)) => Err((StatusCode::BAD_REQUEST, "the body broke off")),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, "the body took too long")),
    }
}

pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    let value = headers.get(CONTENT_TYPE);
    value.is_some_and(|value| is_media_type(value.as_bytes(), "application/json"))
}

/// Compares a media type without its parameters.
pub(crate) fn is_media_type(value: &[u8], wanted: &str) -> bool {
    let parts = value.trim_ascii_start().split_at_checked(wanted.len());
    parts.is_some_and(|(start, rest)| {
        matches!(rest.trim_ascii_start(), [] | [b';', ..])
            && start.eq_ignore_ascii_case(wanted.as_bytes())
    })
}
