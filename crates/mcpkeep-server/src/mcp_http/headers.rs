//! Media types, and the headers that must agree with the body.

use http::header::ACCEPT;
use http::{HeaderMap, HeaderName, HeaderValue};
use mcpkeep::protocol::RpcError;
use mcpkeep::{Entry, Json};
use mcpkeep_wire::mirror;

use crate::body::is_media_type;

pub(super) const JSON: &str = "application/json";
pub(super) const EVENTS: &str = "text/event-stream";

/// Which forms of reply the caller can read.
#[derive(Clone, Copy)]
pub struct Accept {
    pub json: bool,
    pub events: bool,
}

impl Accept {
    pub fn read(headers: &HeaderMap) -> Self {
        let takes_any = !headers.contains_key(ACCEPT);
        let (mut json, mut events) = (takes_any, takes_any);
        for value in headers.get_all(ACCEPT) {
            for range in value.as_bytes().split(|byte| *byte == b',') {
                let is = |wanted| is_media_type(range, wanted);
                json |= is(JSON) || is("application/*") || is("*/*");
                events |= is(EVENTS) || is("text/*") || is("*/*");
            }
        }
        Self { json, events }
    }
}

pub(super) fn check_version(headers: &HeaderMap, version: &str) -> Result<(), RpcError> {
    check(headers, &mirror::PROTOCOL_VERSION, |given| {
        given.is_some_and(|given| given == version)
    })
}

pub(super) fn check_standard(
    headers: &HeaderMap,
    method: &str,
    name: Option<&str>,
) -> Result<(), RpcError> {
    check(headers, &mirror::METHOD, |given| {
        given.is_some_and(|given| given == method)
    })?;
    match name {
        Some(_) => check(headers, &mirror::NAME, |given| {
            given.and_then(mirror::decode).as_deref() == name
        }),
        None => Ok(()),
    }
}

/// The `Mcp-Param-*` headers that the tool's schema declares.
pub(super) fn check_parameters(
    headers: &HeaderMap,
    tool: &Entry,
    arguments: Option<&Json>,
) -> Result<(), RpcError> {
    let arguments = &arguments.cloned().unwrap_or(Json::NULL);
    for (name, expected) in tool.item().mirrored_headers(arguments) {
        let expected = expected.as_ref().and_then(mirror::decode);
        check(headers, &name, |given| {
            match (given.map(mirror::decode), &expected) {
                (None, None) => true,
                (Some(Some(given)), Some(expected)) => {
                    given == *expected || is_same_integer(&given, expected, arguments)
                }
                _ => false,
            }
        })?;
    }
    Ok(())
}

/// Whether a header such as `42.0` matches the integer 42. It does not match the string `"42"`.
fn is_same_integer(given: &str, expected: &str, arguments: &Json) -> bool {
    let is_zero =
        |fraction: &str| !fraction.is_empty() && fraction.bytes().all(|digit| digit == b'0');
    given
        .split_once('.')
        .is_some_and(|(whole, fraction)| whole == expected && is_zero(fraction))
        && !arguments.as_str().contains(Json::of(expected).as_str())
        && expected.parse::<i64>().is_ok()
}

/// A header that comes twice could mean one thing to a proxy and another to us.
fn check(
    headers: &HeaderMap,
    name: &HeaderName,
    agrees: impl FnOnce(Option<&HeaderValue>) -> bool,
) -> Result<(), RpcError> {
    let mut values = headers.get_all(name).iter();
    let fault = match (values.next(), values.next()) {
        (given, None) if agrees(given) => return Ok(()),
        (None, _) => "is missing",
        (Some(_), None) => "disagrees with the body",
        (Some(_), Some(_)) => "comes twice",
    };
    let message = format!("the header {name} {fault}");
    Err(RpcError::new(RpcError::HEADER_MISMATCH, message))
}
