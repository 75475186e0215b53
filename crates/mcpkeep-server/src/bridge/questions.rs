//! Questions, and requests to visit a URL, as each era writes them.

use mcpkeep::protocol::{Object, RpcError};
use mcpkeep::{ElicitationAnswer, Json};

pub(crate) const ELICIT: &str = "elicitation/create";
/// Only revision 2025-11-25 has it, and there a visit must have it.
pub(crate) const VISIT_ID: &str = "elicitationId";

pub(crate) fn visit(url: &str, message: &str) -> Object {
    Object::new()
        .with("mode", Json::of("url"))
        .with("url", Json::of(url))
        .with("message", Json::of(message))
}

pub(crate) fn is_visit(method: &str, params: &Object) -> bool {
    method == ELICIT && params.string("mode").as_deref() == Some("url")
}

/// One member of `inputRequests`.
pub(crate) fn input_request(method: &str, mut params: Object) -> Json {
    if is_visit(method, &params) {
        params.remove(VISIT_ID);
    }
    Object::new()
        .with("method", Json::of(method))
        .with("params", params.into())
        .into()
}

/// The visits that a handshake-era server demands before it will take the request.
pub(crate) fn required_visits(error: &RpcError) -> Vec<Object> {
    let data = error.data.as_ref();
    let data = data.filter(|_| error.code == RpcError::URL_ELICITATION_REQUIRED);
    let data = data
        .and_then(|data| Object::parse(data).ok())
        .unwrap_or_default();
    let visits = data.get("elicitations").and_then(Json::elements);
    let visits = visits.into_iter().flatten();
    visits
        .filter_map(|visit| Object::parse(&visit).ok())
        .filter(|visit| is_visit(ELICIT, visit))
        .collect()
}

pub(crate) fn answer_to_visit(result: &Json) -> Option<ElicitationAnswer> {
    match Object::parse(result).ok()?.string("action")?.as_str() {
        "accept" => Some(ElicitationAnswer::Accept(None)),
        "decline" => Some(ElicitationAnswer::Decline),
        "cancel" => Some(ElicitationAnswer::Cancel),
        _ => None,
    }
}
