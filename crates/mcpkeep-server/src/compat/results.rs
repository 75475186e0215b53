//! Adding and removing the members of a result that only the stateless revision has.

use mcpkeep::protocol::{Object, meta};
use mcpkeep::{Json, ListKind};

use super::{DISCOVER, EditableResult, RESOURCES_READ};

const INPUT_REQUIRED: &str = "input_required";

pub(crate) fn asks_for_input(result: &Object) -> bool {
    let kind = result.get("resultType").and_then(Json::string);
    kind.is_some_and(|kind| kind == INPUT_REQUIRED)
}

pub(crate) fn input_required(requests: Object, state: Json) -> EditableResult {
    Object::new()
        .with("resultType", Json::of(INPUT_REQUIRED))
        .with("inputRequests", requests.into())
        .with("requestState", state)
        .into()
}

fn is_cacheable(method: &str) -> bool {
    matches!(method, DISCOVER | RESOURCES_READ)
        || ListKind::ALL.iter().any(|kind| kind.method() == method)
}

pub(crate) fn for_stateless_host(method: &str, result: &mut EditableResult, identity: Json) {
    if result.get("resultType").is_none() {
        result.set("resultType", Json::of("complete"));
    }
    // An extension's result is cacheable if it says so.
    if (is_cacheable(method) || result.get("cacheScope").is_some()) && !asks_for_input(result) {
        if !result.get("ttlMs").is_some_and(Json::is_number) {
            result.set("ttlMs", Json::of(&0));
        }
        // All tenants share our URL, so no shared cache may keep a result, whatever the server
        // says.
        result.set("cacheScope", Json::of("private"));
    }
    let fields = result.object("_meta").unwrap_or_default();
    result.set("_meta", fields.with(meta::SERVER_INFO, identity).into());
}

pub(crate) fn for_handshake_host(method: &str, result: &mut EditableResult) {
    if result
        .get("resultType")
        .is_some_and(|kind| kind.as_str() == "\"complete\"")
    {
        result.remove("resultType");
        if is_cacheable(method) {
            result.remove("ttlMs");
            result.remove("cacheScope");
        }
    }
    if let Some(mut fields) = result.object("_meta")
        && fields.remove(meta::SERVER_INFO).is_some()
    {
        match fields.is_empty() {
            true => drop(result.remove("_meta")),
            false => result.set("_meta", fields.into()),
        }
    }
}
