//! Elicitation requests, in the forms of handshake and stateless revisions.

use mcpkeep::protocol::{Object, RpcError};
use mcpkeep::{ElicitationAnswer, Json};

pub(crate) const ELICIT: &str = "elicitation/create";
/// Revision 2025-11-25 requires this in a URL elicitation. No other revision has it.
pub(crate) const ELICITATION_ID: &str = "elicitationId";

pub(crate) fn url_params(url: &str, message: &str) -> Object {
    Object::new()
        .with("mode", Json::of("url"))
        .with("url", Json::of(url))
        .with("message", Json::of(message))
}

pub(crate) fn is_url_mode(method: &str, params: &Object) -> bool {
    method == ELICIT && params.string("mode").as_deref() == Some("url")
}

/// One member of `inputRequests`.
pub(crate) fn input_request(method: &str, mut params: Object) -> Json {
    if is_url_mode(method, &params) {
        params.remove(ELICITATION_ID);
    }
    Object::new()
        .with("method", Json::of(method))
        .with("params", params.into())
        .into()
}

/// A handshake server may refuse a request until the user has visited some pages. These are the URL
/// elicitations in that error, or none for any other error.
pub(crate) fn required_by(error: &RpcError) -> Vec<Object> {
    let data = error.data.as_ref();
    let data = data.filter(|_| error.code == RpcError::URL_ELICITATION_REQUIRED);
    let data = data
        .and_then(|data| Object::parse(data).ok())
        .unwrap_or_default();
    let url_requests = data.get("elicitations").and_then(Json::elements);
    let url_requests = url_requests.into_iter().flatten();
    url_requests
        .filter_map(|url_request| Object::parse(&url_request).ok())
        .filter(|url_request| is_url_mode(ELICIT, url_request))
        .collect()
}

pub(crate) fn answer_in(result: &Json) -> Option<ElicitationAnswer> {
    match Object::parse(result).ok()?.string("action")?.as_str() {
        "accept" => Some(ElicitationAnswer::Accept(None)),
        "decline" => Some(ElicitationAnswer::Decline),
        "cancel" => Some(ElicitationAnswer::Cancel),
        _ => None,
    }
}
