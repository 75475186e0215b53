//! What revision 2026-07-28 demands of each request.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::STATELESS;
use super::state::meta;
use crate::site::{Message, Request};

/// Whether the request presents itself as stateless.
pub(super) fn is_claimed(request: &Request) -> bool {
    !meta(request, "protocolVersion").is_null()
        || request.header("mcp-protocol-version") == Some(STATELESS)
}

pub(super) fn check_meta(request: &Request) -> Result<(), Message> {
    let version = meta(request, "protocolVersion");
    if !version.is_string() || !meta(request, "clientCapabilities").is_object() {
        let text = format!("revision {STATELESS} needs a version and capabilities in _meta");
        return Err(Message::error(request, 400, -32602, &text, Value::Null));
    }
    if version != STATELESS {
        let data = json!({"supported": [STATELESS], "requested": version});
        let text = "unsupported protocol version";
        return Err(Message::error(request, 400, -32022, text, data));
    }
    Ok(())
}

/// Compares the mirrored headers with the body. `schema` is that of the tool being called.
pub(super) fn check_headers(request: &Request, schema: &Value) -> Result<(), Message> {
    let params = request.params();
    let version = meta(request, "protocolVersion");
    // A body that lacks its version is refused for that, by `check_meta`.
    if !version.is_null() {
        check(request, "mcp-protocol-version", version, false)?;
    }
    check(request, "mcp-method", &request.json["method"], false)?;
    match request.rpc_method() {
        Some("tools/call" | "prompts/get") => check(request, "mcp-name", &params["name"], true)?,
        Some("resources/read") => check(request, "mcp-name", &params["uri"], true)?,
        _ => {}
    }
    check_parameters(request, schema, &params["arguments"])
}

fn check_parameters(request: &Request, schema: &Value, value: &Value) -> Result<(), Message> {
    if let Some(name) = schema["x-mcp-header"].as_str() {
        check(request, &format!("mcp-param-{name}"), value, true)?;
    }
    let mut properties = schema["properties"].as_object().into_iter().flatten();
    properties.try_for_each(|(name, schema)| check_parameters(request, schema, &value[name]))
}

fn check(request: &Request, name: &str, body: &Value, encodable: bool) -> Result<(), Message> {
    let sent = match request.header(name) {
        Some(sent) if encodable => decode(sent),
        sent => sent.map(str::to_owned),
    };
    let agrees = match body {
        Value::Null => !request.headers.contains_key(name),
        Value::String(text) => sent.as_ref() == Some(text),
        Value::Number(number) => sent.and_then(|sent| sent.parse().ok()) == number.as_f64(),
        other => sent == Some(other.to_string()),
    };
    if agrees {
        return Ok(());
    }
    let text = format!("header {name} is missing or differs from the body");
    Err(Message::error(request, 400, -32020, &text, Value::Null))
}

fn decode(header: &str) -> Option<String> {
    let inner = header.strip_prefix("=?base64?");
    match inner.and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => Some(header.to_owned()),
    }
}
