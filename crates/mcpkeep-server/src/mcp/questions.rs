//! Naming the server in a question for the user. A host shows its own name for the connection as
//! the asker, which on a route to several servers is ours.

use mcpkeep::Json;
use mcpkeep::protocol::{Object, RpcError};

use crate::compat::{EditableResult, elicitation};
use crate::mcp::route::Route;

pub(super) fn name_asker(route: &Route, server: &str, method: &str, params: &mut Object) {
    if route.only.is_none() && method == elicitation::ELICIT {
        let message = params.get("message").and_then(Json::lossy_string);
        params.set(
            "message",
            Json::of(&format!("{server}: {}", message.unwrap_or_default())),
        );
    }
}

/// For the `inputRequests` of a result or a task.
pub(super) fn name_asker_in_result(route: &Route, server: &str, result: &mut EditableResult) {
    let Some(requests) = result
        .object("inputRequests")
        .filter(|_| route.only.is_none())
    else {
        return;
    };
    let mut named = requests.clone();
    for (key, request) in requests.iter() {
        let request = Object::parse(request).unwrap_or_default();
        if let (Some(method), Some(mut params)) =
            (request.string("method"), request.object("params"))
        {
            name_asker(route, server, &method, &mut params);
            named.set(key, request.with("params", params.into()).into());
        }
    }
    result.set("inputRequests", named.into());
}

/// For the URL elicitations in error -32042.
pub(super) fn name_asker_in_error(route: &Route, server: &str, error: &mut RpcError) {
    let is_wanted = route.only.is_none() && error.code == RpcError::URL_ELICITATION_REQUIRED;
    let data = error.data.clone().filter(|_| is_wanted);
    if let Some(Ok(mut data)) = data.map(EditableResult::open) {
        data.edit_each("elicitations", |mut params| {
            name_asker(route, server, elicitation::ELICIT, &mut params);
            Some(params)
        });
        error.data = Some(data.finish());
    }
}
