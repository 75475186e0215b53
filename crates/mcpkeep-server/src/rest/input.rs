//! Extractors for paths, queries and bodies, whose errors are in the API's format.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use mcpkeep::Json;
use mcpkeep::text::excerpt;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::access::meter::Meter;
use crate::body;
use crate::problem::Problem;

const MAX_BYTES: usize = 1 << 20;
const MAX_WAIT_SECONDS: f64 = 300.0;
const SEE_DOCUMENT: &str = "/openapi.json describes each request";

pub(super) struct InPath<T>(pub T);

pub(super) struct InQuery<T>(pub T);

/// A JSON object of up to 1 MiB. No body at all counts as `{}`.
pub(super) struct InBody<T>(pub T);

/// The body of a request that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for InPath<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let read = Path::from_request_parts(parts, state).await;
        read.map(|Path(names)| Self(names))
            .map_err(|_| Problem::path_not_utf8())
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for InQuery<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let read = Query::try_from_uri(&parts.uri);
        read.map(|Query(query)| Self(query)).map_err(|rejection| {
            let said = rejection.body_text();
            let why = said.split_once(": ").map_or(&*said, |(_, why)| why);
            Problem::invalid(
                format!("the query is not valid: {}", excerpt(why, 200)),
                SEE_DOCUMENT,
            )
        })
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for InBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        decode(&read_object(request, MAX_BYTES).await?).map(Self)
    }
}

/// The query parameter `wait`.
pub(super) fn wait_in(seconds: f64) -> Result<Duration, Problem> {
    let hint = format!("give seconds, from 0 to {MAX_WAIT_SECONDS}");
    Duration::try_from_secs_f64(seconds)
        .ok()
        .filter(|_| seconds <= MAX_WAIT_SECONDS)
        .ok_or_else(|| Problem::invalid("`wait` is out of range", hint).about("wait"))
}

/// The body as it was sent, if that is a JSON object.
pub(super) async fn read_object(request: Request, limit: usize) -> Result<Json, Problem> {
    let (parts, body) = request.into_parts();
    let meter = parts.extensions.get::<Meter>();
    let budget = meter.map(Meter::budget).cloned().unwrap_or_default();
    let bytes = body::read(body, limit, &budget)
        .await
        .map_err(|(status, message)| {
            let problem = match status {
                StatusCode::PAYLOAD_TOO_LARGE => Problem::invalid(
                    format!("the body is larger than {limit} bytes"),
                    "send less",
                ),
                _ => Problem::invalid(message, "send it again"),
            };
            problem.with_status(status)
        })?;
    meter.inspect(|meter| meter.keep_body(&bytes));
    if bytes.is_empty() {
        return Ok(serde_json::json!({}).into());
    }
    if !body::is_json(&parts.headers) {
        let hint = "send `Content-Type: application/json`";
        let problem = Problem::invalid("the body is not marked as JSON", hint);
        return Err(problem.with_status(StatusCode::UNSUPPORTED_MEDIA_TYPE));
    }
    match Json::parse(bytes) {
        Ok(json) if json.is_object() => Ok(json),
        Ok(_) => Err(Problem::invalid(
            "the body is not a JSON object",
            SEE_DOCUMENT,
        )),
        Err(error) => Err(error.context("the body").with_hint(SEE_DOCUMENT).into()),
    }
}

/// Names the member at fault, and never quotes its value, which may be a secret.
pub(super) fn decode<T: DeserializeOwned>(object: &Json) -> Result<T, Problem> {
    let mut text = serde_json::Deserializer::from_str(object.as_str());
    serde_path_to_error::deserialize(&mut text).map_err(|error| {
        let (said, path) = (error.inner().to_string(), error.path().to_string());
        let named = |start| said.strip_prefix(start)?.split('`').next();
        let (field, why) = match (named("missing field `"), named("duplicate field `")) {
            (Some(field), _) => (field, "is missing".into()),
            (_, Some(field)) => (field, "is given twice".into()),
            _ if said.starts_with("unknown field") => (&*path, "has no meaning here".into()),
            _ => (&*path, should_be(&said)),
        };
        let field = excerpt(field, 60);
        Problem::invalid(format!("`{field}` {why}"), SEE_DOCUMENT).about(field)
    })
}

/// Rewords the "expected …" at the end of serde's message with JSON's names for types.
fn should_be(said: &str) -> String {
    let expected = said.rsplit_once(", expected ").map(|(_, rest)| rest);
    match expected.and_then(|rest| rest.split(" at line ").next()) {
        None => "cannot be read".into(),
        Some("f64") => "should be a number".into(),
        Some("u32" | "u64") => "should be a whole number".into(),
        Some("a nonzero u32") => "should be a whole number above 0".into(),
        Some("a sequence") => "should be an array".into(),
        Some(kind) if kind == "a map" || kind.starts_with("struct ") => {
            "should be an object".into()
        }
        Some(kind) => format!("should be {kind}"),
    }
}
