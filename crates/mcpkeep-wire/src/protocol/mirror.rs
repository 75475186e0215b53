//! The HTTP headers that repeat parts of a message, so that proxies need not read the body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderName, HeaderValue};
use mcpkeep_core::text;

use super::{Json, Object, tasks};

/// The revision in use.
pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// The MCP session, in the handshake era.
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
/// The message's method.
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
/// The tool, prompt, resource or task that the request names.
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");

const ANNOTATION: &str = "x-mcp-header";
const MAX_PARAMETERS: usize = 64;

/// The parameter of `method` that `Mcp-Name` repeats.
pub fn name_field(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        tasks::GET | tasks::UPDATE | tasks::CANCEL => Some(tasks::ID),
        _ => None,
    }
}

fn inside_markers(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// Any text as a header value: as it is where that is safe, else in Base64 between markers.
pub fn encode(value: &str) -> HeaderValue {
    let is_plain = value.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && value.trim_ascii() == value
        && !(value.starts_with("=?base64?") && value.ends_with("?="));
    let header = if is_plain {
        HeaderValue::from_str(value)
    } else {
        HeaderValue::try_from(format!("=?base64?{}?=", STANDARD.encode(value)))
    };
    // Both forms are printable ASCII, which a header always takes.
    header.unwrap_or(HeaderValue::from_static(""))
}

/// The text that a header value stands for, or `None` if it is malformed.
pub fn decode(value: &HeaderValue) -> Option<String> {
    let value = value.to_str().ok()?;
    match inside_markers(value) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => Some(value.to_owned()),
    }
}

/// A tool argument that is repeated in an `Mcp-Param-*` header.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Parameter {
    header: HeaderName,
    path: Vec<String>,
}

impl Parameter {
    pub(super) fn header(&self, arguments: &Object) -> (HeaderName, Option<HeaderValue>) {
        let value = find(arguments, &self.path).and_then(|value| header_text(&value));
        (self.header.clone(), value.as_deref().map(encode))
    }
}

fn find(object: &Object, path: &[String]) -> Option<Json> {
    match path {
        [] => None,
        [name] => object.get(name).cloned(),
        [name, rest @ ..] => find(&object.object(name)?, rest),
    }
}

fn header_text(value: &Json) -> Option<String> {
    const MAX_EXACT_INTEGER: f64 = 9_007_199_254_740_991.0;
    if value.is_null() || value.is_object() || value.is_array() {
        return None;
    }
    match value.as_str().parse::<f64>() {
        // JSON Schema counts `42.0` and `4.2e1` as integers.
        Ok(number) if number.fract() == 0.0 && number.abs() <= MAX_EXACT_INTEGER => {
            Some((number as i64).to_string())
        }
        _ if value.is_string() => value.lossy_string(),
        _ => Some(value.to_string()),
    }
}

/// The annotated parameters of a tool's input schema, or the rule that an annotation breaks.
pub(super) fn parameters(schema: &Object) -> Result<Vec<Parameter>, String> {
    let mut found = Vec::new();
    visit(schema, Some(&[]), &mut found)?;
    Ok(found)
}

/// Collects annotations. `path` is `None` below any keyword other than `properties`.
fn visit(schema: &Object, path: Option<&[&str]>, found: &mut Vec<Parameter>) -> Result<(), String> {
    for (keyword, value) in schema.iter() {
        match keyword {
            ANNOTATION => found.push(parameter(schema, value, path, found)?),
            "const" | "default" | "enum" | "example" | "examples" => {}
            _ if !may_hold_annotation(value) => {}
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                for (name, inner) in Object::parse(value).unwrap_or_default().iter() {
                    let path = path.filter(|_| keyword == "properties");
                    let path = path.map(|path| [path, &[name]].concat());
                    let inner = Object::parse(inner).unwrap_or_default();
                    visit(&inner, path.as_deref(), found)?;
                }
            }
            _ => {
                let elements = value.elements().into_iter().flatten();
                for inner in elements.chain([value.clone()]) {
                    visit(&Object::parse(&inner).unwrap_or_default(), None, found)?;
                }
            }
        }
    }
    Ok(())
}

fn may_hold_annotation(value: &Json) -> bool {
    value.as_str().contains(ANNOTATION) || value.as_str().contains("\\u00")
}

fn parameter(
    schema: &Object,
    annotation: &Json,
    path: Option<&[&str]>,
    earlier: &[Parameter],
) -> Result<Parameter, String> {
    let broken = |rule: &str| {
        let annotation = text::excerpt(annotation.as_str(), 60);
        format!("its `{ANNOTATION}` {annotation} {rule}")
    };
    let header = annotation
        .string()
        .filter(|name| !name.is_empty())
        .and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok())
        .ok_or_else(|| broken("is not a header name"))?;
    let path = path
        .filter(|path| !path.is_empty())
        .ok_or_else(|| broken("is not on a property that `properties` alone lead to"))?;
    if !schema.get("type").is_some_and(is_primitive) {
        return Err(broken("is not on a string, integer or boolean"));
    }
    if earlier.iter().any(|other| other.header == header) {
        return Err(broken("is used twice"));
    }
    if earlier.len() == MAX_PARAMETERS {
        return Err(broken(&format!("is over the limit of {MAX_PARAMETERS}")));
    }
    let path = path.iter().map(|&name| name.to_owned()).collect();
    Ok(Parameter { header, path })
}

fn is_primitive(declared: &Json) -> bool {
    let mut types = match declared.decode::<Vec<String>>() {
        Ok(types) => types,
        Err(_) => declared.decode::<String>().into_iter().collect(),
    };
    types.retain(|name| name != "null");
    let allowed = |name: &String| matches!(name.as_str(), "string" | "integer" | "boolean");
    !types.is_empty() && types.iter().all(allowed)
}
