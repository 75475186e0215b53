//! The server capabilities that we declare to a host.

use mcpkeep::protocol::{Object, Revision, tasks};
use mcpkeep::{Json, ListKind};
use serde_json::json;

/// A whole agent has every capability that can be combined, since it may gain any server later.
pub(crate) fn of_agent(revision: Revision) -> Json {
    let changing = json!({"listChanged": true});
    let mut all = json!({
        "completions": {},
        "logging": {},
        "prompts": changing,
        "resources": {"subscribe": true, "listChanged": true},
        "tools": changing,
    });
    if revision.is_stateless() {
        all["extensions"] = json!({tasks::EXTENSION: {}});
    } else if revision == Revision::V2025_11_25 {
        all["tasks"] = json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
    }
    all.into()
}

/// One server's own. Every list has `listChanged`, since mcpkeep itself can change it.
pub(crate) fn of_server(declared: &Json, is_stateless: bool, revision: Revision) -> Json {
    let mut all = Object::parse(declared).unwrap_or_default();
    for name in ListKind::ALL.map(ListKind::capability) {
        if let Some(group) = all.object(name) {
            all.set(name, group.with("listChanged", Json::TRUE).into());
        }
    }
    // Only this revision has them, so both sides must speak it.
    if is_stateless || revision != Revision::V2025_11_25 {
        all.remove("tasks");
    }
    all.into()
}
