//! How one list of tools differs from another.

use std::sync::Arc;

use mcpkeep_core::text::excerpt;
use mcpkeep_wire::{Item, Json};
use serde::Serialize;
use serde_json::Value;

use crate::db::SharedList;

const MAX_NAMED: usize = 10;

/// A tool that is new, changed or gone.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ToolChange {
    /// The server's own name for it.
    pub name: String,
    /// Its definition before, unless it is new.
    #[cfg_attr(feature = "openapi", schema(required, value_type = Option<mcpkeep_core::openapi::Tool>))]
    pub before: Option<Json>,
    /// Its definition now, unless it is gone.
    #[cfg_attr(feature = "openapi", schema(required, value_type = Option<mcpkeep_core::openapi::Tool>))]
    pub after: Option<Json>,
}

/// Whether the list has this very tool. Members in another order are no change.
pub(crate) fn has_same(list: Option<&SharedList>, tool: &Item) -> bool {
    let Some(other) = list.and_then(|list| list.find(&tool.key)) else {
        return false;
    };
    let tree = |item: &Item| item.definition.decode::<Value>().ok();
    // Parsing drops a repeated member and the last digits of a long number. Both reach the model, so
    // the bytes are compared too.
    let bytes = |item: &Item| {
        let mut bytes = item.definition.as_str().as_bytes().to_vec();
        bytes.retain(|byte| !byte.is_ascii_whitespace());
        bytes.sort_unstable();
        bytes
    };
    other.definition == tool.definition
        || tree(other).is_some_and(|tree_of_other| Some(tree_of_other) == tree(tool))
            && bytes(other) == bytes(tool)
}

pub(crate) fn tool_changes(
    before: Option<&SharedList>,
    after: Option<&SharedList>,
) -> Vec<ToolChange> {
    let definition =
        |list: Option<&SharedList>, name: &str| Some(list?.find(name)?.definition.clone());
    let different = after
        .iter()
        .flat_map(|after| &after.list.items)
        .filter(|tool| !has_same(before, tool));
    let gone = before
        .iter()
        .flat_map(|before| &before.list.items)
        .filter(|tool| definition(after, &tool.key).is_none());
    let change = |tool: &Arc<Item>| ToolChange {
        name: tool.key.to_string(),
        before: definition(before, &tool.key),
        after: definition(after, &tool.key),
    };
    different.chain(gone).map(change).collect()
}

/// One bounded line, such as "`a` added, `b` changed".
pub(crate) fn summary(changes: &[ToolChange]) -> String {
    let part = |change: &ToolChange| {
        let how = match change {
            ToolChange { before: None, .. } => "added",
            ToolChange { after: None, .. } => "removed",
            _ => "changed",
        };
        format!("`{}` {how}", excerpt(&change.name, 64))
    };
    let more = changes
        .len()
        .checked_sub(MAX_NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more"));
    changes
        .iter()
        .take(MAX_NAMED)
        .map(part)
        .chain(more)
        .collect::<Vec<_>>()
        .join(", ")
}
