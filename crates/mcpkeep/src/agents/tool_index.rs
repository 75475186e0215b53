//! Searching an agent's tools.

use mcpkeep_core::Result;
use mcpkeep_wire::{Budget, Charge, Resource};
use serde_json::Value;

use crate::search::{Document, Index};
use crate::supervisor::Entry;

const MAX_PARAMETER_DEPTH: usize = 4;

pub(crate) struct ToolIndex {
    tools: Vec<Entry>,
    index: Index,
    _charge: Charge,
}

impl ToolIndex {
    pub fn new(tools: Vec<Entry>, budget: &Budget) -> Result<Self> {
        let index = Index::new(tools.iter().map(document), budget.room(Resource::Lists));
        let _charge = budget.try_charge(Resource::Lists, index.bytes)?;
        Ok(Self {
            tools,
            index,
            _charge,
        })
    }

    /// The best matches first. An empty query lists the tools in their own order.
    pub fn search(&self, query: &str, limit: usize) -> Vec<Entry> {
        if query.trim().is_empty() {
            return self.tools.iter().take(limit).cloned().collect();
        }
        let found = self.index.search(query).into_iter().take(limit);
        found.map(|tool| self.tools[tool].clone()).collect()
    }
}

fn document(tool: &Entry) -> Document {
    // A definition that serde cannot parse is still found by its name and description.
    let definition: Value = tool.original().decode().unwrap_or_default();
    let titles = [&definition["title"], &definition["annotations"]["title"]];
    let title = titles.into_iter().find_map(Value::as_str);
    let mut details = String::new();
    describe_parameters(&definition["inputSchema"], 0, &mut details);
    Document {
        exact_names: vec![tool.name().to_owned(), tool.original_name().to_owned()],
        name: tool.original_name().to_owned(),
        title: title.unwrap_or_default().to_owned(),
        group: tool.server().to_string(),
        description: tool.description().unwrap_or_default(),
        details,
        family: Some(tool.server().to_string()),
        ..Document::default()
    }
}

/// Collects names, descriptions and choices, and none of JSON Schema's own keywords.
fn describe_parameters(schema: &Value, depth: usize, text: &mut String) {
    if depth > MAX_PARAMETER_DEPTH || !schema.is_object() {
        return;
    }
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    let named = |keyword: &str| schema[keyword].as_object().into_iter().flatten();
    let prose = list("enum").chain([&schema["description"]]);
    let names = named("properties").map(|(name, _)| name.as_str());
    for words in names.chain(prose.filter_map(Value::as_str)) {
        text.extend([words, " "]);
    }
    let members = ["properties", "$defs", "definitions"].map(named);
    let members = members.into_iter().flatten().map(|(_, member)| member);
    let choices = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(list);
    for inner in members.chain(choices).chain([&schema["items"]]) {
        describe_parameters(inner, depth + 1, text);
    }
}
