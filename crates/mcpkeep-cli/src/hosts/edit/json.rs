//! Editing JSON with comments.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use mcpkeep::Result;
use mcpkeep_core::config::error_at;
use serde_json::Value;

use super::{Snippet, Tree};
use crate::hosts::document::{MASKED_ESCAPE, mask_lone_surrogates};

pub struct JsonTree(CstRootNode);

impl JsonTree {
    pub fn parse(text: &str) -> Result<Self> {
        let text = mask_lone_surrogates(text);
        let root = CstRootNode::parse(&text, &ParseOptions::default());
        root.map(Self)
            .map_err(|error| error_at(&text, error.range().start, "this cannot be edited"))
    }

    fn find(&self, path: &[String]) -> Option<CstObjectProp> {
        let (key, parents) = path.split_last()?;
        let step = |object: CstObject, key: &String| object.object_value(key);
        parents
            .iter()
            .try_fold(self.0.object_value()?, step)?
            .get(key)
    }

    fn put(&self, path: &[String], index: Option<usize>, value: CstInputValue) -> Option<()> {
        let (key, parents) = path.split_last()?;
        let step = |object: CstObject, key: &String| {
            let value = object.get(key).and_then(|member| member.value());
            match value.is_some_and(|value| value.as_null_keyword().is_some()) {
                true => Some(object.object_value_or_set(key)),
                false => object.object_value_or_create(key),
            }
        };
        let object = parents
            .iter()
            .try_fold(self.0.object_value_or_create()?, step)?;
        let index = index.filter(|index| *index < object.properties().len());
        match (object.get(key), index) {
            (Some(member), _) => member.set_value(value),
            (None, Some(index)) => drop(object.insert(index, key, value)),
            (None, None) => drop(object.append(key, value)),
        }
        Some(())
    }
}

impl Tree for JsonTree {
    fn set(&mut self, path: &[String], value: &Value) -> Option<()> {
        self.put(path, None, input(value))
    }

    fn copy(&self, path: &[String]) -> Option<Snippet> {
        let member = self.find(path)?;
        Some(Snippet {
            path: path.to_vec(),
            index: member.property_index(),
            text: member.value()?.to_string(),
        })
    }

    fn paste(&mut self, snippet: &Snippet) -> Option<()> {
        // A number is printed exactly as it is given, so the entry keeps its layout and comments.
        let verbatim = CstInputValue::Number(snippet.text.clone());
        self.put(&snippet.path, Some(snippet.index), verbatim)
    }

    fn remove(&mut self, path: &[String]) -> Option<()> {
        self.find(path).map(CstObjectProp::remove)
    }

    fn text(&self) -> String {
        self.0.to_string().replace(MASKED_ESCAPE, "\\u")
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(k, v)| (k.clone(), input(v))).collect())
        }
    }
}
