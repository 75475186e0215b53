//! Translating messages between MCP revisions, since a host and a server may speak different ones.
//! Nothing here does I/O.
//!
//! [`results`] and [`errors`] convert between handshake and stateless revisions, and [`older`]
//! between handshake revisions. They work on an [`EditableResult`].

pub(crate) mod capabilities;
mod editable;
pub(crate) mod elicitation;
pub(crate) mod errors;
pub(crate) mod older;
pub(crate) mod results;

use mcpkeep::ListKind;

pub(crate) use self::editable::EditableResult;

pub(crate) const TOOLS_CALL: &str = "tools/call";
pub(crate) const PROMPTS_GET: &str = "prompts/get";
pub(crate) const RESOURCES_READ: &str = "resources/read";
pub(crate) const COMPLETE: &str = "completion/complete";
pub(crate) const DISCOVER: &str = "server/discover";
pub(crate) const INITIALIZE: &str = "initialize";
pub(crate) const LISTEN: &str = "subscriptions/listen";
pub(crate) const TASKS_PREFIX: &str = "tasks/";

/// The methods that are about a host's connection to us, besides those of lists.
const OURS: [&str; 10] = [
    DISCOVER,
    INITIALIZE,
    LISTEN,
    "ping",
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
    "notifications/initialized",
    "notifications/cancelled",
    "notifications/roots/list_changed",
];

/// Whether a message with this method is meant for a server.
pub(crate) fn is_for_server(method: &str) -> bool {
    let lists = ListKind::ALL.map(ListKind::method);
    !OURS
        .iter()
        .chain(&lists)
        .any(|ours| ours.eq_ignore_ascii_case(method))
}

/// Whether a route to one server passes this on as it is. Tasks have their ids rewritten.
pub(crate) fn is_passed_on(method: &str) -> bool {
    let start = method.get(..TASKS_PREFIX.len());
    is_for_server(method) && !start.is_some_and(|start| start.eq_ignore_ascii_case(TASKS_PREFIX))
}
