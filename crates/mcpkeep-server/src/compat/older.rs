//! Removing from a result what an older revision's schema forbids. A strict host would otherwise
//! reject the whole message.

use mcpkeep::Json;
use mcpkeep::protocol::{Object, Revision};
use serde_json::json;

use super::{EditableResult, PROMPTS_GET, TOOLS_CALL};

/// Adapts a result to the revision of a handshake host.
pub(crate) fn make_readable(revision: Revision, method: &str, result: &mut EditableResult) {
    if method == "tools/list" {
        result.edit_each("tools", with_object_schemas);
    }
    if method == TOOLS_CALL {
        put_structure_in_text(revision, result);
    }
    if revision < Revision::V2025_06_18 && matches!(method, TOOLS_CALL | PROMPTS_GET) {
        result.edit_blocks(|block| as_text(revision, &block));
    }
}

/// In handshake revisions, each schema must be an object, and a tool's schemas must describe
/// objects.
fn with_object_schemas(mut tool: Object) -> Option<Object> {
    let describes_object = |schema: Object| schema.string("type").as_deref() == Some("object");
    let mut is_changed = !tool.object("outputSchema").is_none_or(describes_object);
    if is_changed {
        tool.remove("outputSchema");
    }
    for name in ["inputSchema", "outputSchema"] {
        if let Some(schema) = tool.object(name).and_then(without_boolean_properties) {
            tool.set(name, schema.into());
            is_changed = true;
        }
    }
    is_changed.then_some(tool)
}

fn without_boolean_properties(schema: Object) -> Option<Object> {
    let properties = schema.object("properties")?;
    let mut spelled_out = None;
    for (name, property) in properties.iter() {
        let equivalent = match property.as_str() {
            "true" => Json::EMPTY_OBJECT,
            "false" => json!({"not": {}}).into(),
            _ => continue,
        };
        let edited: &mut Object = spelled_out.get_or_insert_with(|| properties.clone());
        edited.set(name, equivalent);
    }
    Some(schema.with("properties", spelled_out?.into()))
}

/// In handshake revisions, structured content must be an object, and before 2025-06-18 hosts ignore
/// it. If it is all that the result has, it is also given as text.
fn put_structure_in_text(revision: Revision, result: &mut EditableResult) {
    let Some(structure) = result.get("structuredContent").cloned() else {
        return;
    };
    if !structure.is_object() {
        result.remove("structuredContent");
    } else if revision >= Revision::V2025_06_18 {
        return;
    }
    let blocks = result.get("content").and_then(Json::elements);
    if blocks.into_iter().flatten().next().is_none() && !structure.is_null() {
        let block = text_block(structure.as_str()).into();
        result.set("content", Json::array([&block]));
    }
}

fn as_text(revision: Revision, block: &Object) -> Option<Object> {
    let part = |name| block.string(name).unwrap_or_default();
    let text = match block.string("type")?.as_str() {
        "resource_link" => {
            let link = format!(
                "Resource {}: {}\n{}",
                part("name"),
                part("uri"),
                part("description")
            );
            link.trim_end().to_owned()
        }
        "audio" if revision < Revision::V2025_03_26 => {
            format!(
                "Audio ({}) that revision {revision} cannot carry",
                part("mimeType")
            )
        }
        _ => return None,
    };
    Some(text_block(&text))
}

fn text_block(text: &str) -> Object {
    Object::new()
        .with("type", Json::of("text"))
        .with("text", Json::of(text))
}
