//! What a tool's input schema says about the type of each argument.

use std::fmt;

use mcpkeep::protocol::Object;
use mcpkeep::{Entry, Json};

/// How many subschemas one argument may draw on, since references can loop or multiply.
const MAX_SUBSCHEMAS: usize = 64;

/// A tool's `inputSchema`. It never fetches a reference.
#[derive(Default)]
pub struct InputSchema {
    root: Object,
    properties: Object,
}

/// The values that one argument takes. With nothing in it, any value will do.
#[derive(Default)]
pub struct Accepted {
    /// JSON Schema's names for types.
    pub types: Vec<String>,
    /// Single values, from `enum` and `const`.
    pub values: Vec<Json>,
}

impl InputSchema {
    pub fn of(tool: &Entry) -> Self {
        let tool = Object::parse(tool.original()).unwrap_or_default();
        Self::new(tool.object("inputSchema").unwrap_or_default())
    }

    pub fn new(root: Object) -> Self {
        let mut schema = Self {
            root,
            ..Self::default()
        };
        for part in schema.parts(schema.root.clone()) {
            for (key, property) in part.object("properties").unwrap_or_default().iter() {
                let earlier = schema.properties.get(key);
                let either = earlier
                    .map(|earlier| Object::new().with("anyOf", Json::array([earlier, property])));
                schema
                    .properties
                    .set(key, either.map_or_else(|| property.clone(), Json::from));
            }
        }
        schema
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.properties.iter().map(|(key, _)| key)
    }

    pub fn requires(&self, key: &str) -> bool {
        elements(&self.root, "required")
            .iter()
            .any(|name| name.string().as_deref() == Some(key))
    }

    pub fn forbids(&self, key: &str) -> bool {
        self.properties.get(key).is_none()
            && self.root.get("patternProperties").is_none()
            && self.root.get("additionalProperties").map(Json::as_str) == Some("false")
    }

    pub fn accepts(&self, key: &str) -> Accepted {
        let property = match self.properties.get(key) {
            Some(_) => self.properties.object(key),
            None => self.root.object("additionalProperties"),
        };
        let mut accepted = Accepted::default();
        for part in self.parts(property.unwrap_or_default()) {
            let mut values = elements(&part, "enum");
            values.extend(part.get("const").cloned());
            if values.is_empty() {
                let union = elements(&part, "type");
                let union = union
                    .iter()
                    .filter_map(|name| Some(name.string()?.into_owned()));
                accepted.add_types(union.chain(part.string("type")));
            }
            accepted.values.append(&mut values);
            if part.get("nullable") == Some(&Json::TRUE) {
                accepted.add_types(["null".to_owned()]);
            }
        }
        accepted
    }

    /// A schema, with those that it refers to or combines.
    fn parts(&self, schema: Object) -> Vec<Object> {
        let mut parts = vec![schema];
        for next in 0..MAX_SUBSCHEMAS {
            let Some(part) = parts.get(next) else { break };
            let combined = ["anyOf", "oneOf", "allOf"]
                .iter()
                .flat_map(|word| elements(part, word));
            let referred = part
                .string("$ref")
                .and_then(|pointer| self.follow(&pointer));
            let more: Vec<_> = combined
                .filter_map(|json| Object::parse(&json).ok())
                .chain(referred)
                .collect();
            parts.extend(more);
            parts.truncate(MAX_SUBSCHEMAS);
        }
        parts
    }

    fn follow(&self, pointer: &str) -> Option<Object> {
        let mut steps = pointer.strip_prefix("#/")?.split('/');
        steps.try_fold(self.root.clone(), |schema, step| {
            schema.object(&step.replace("~1", "/").replace("~0", "~"))
        })
    }
}

fn elements(schema: &Object, word: &str) -> Vec<Json> {
    let elements = schema.get(word).and_then(Json::elements);
    elements.into_iter().flatten().collect()
}

impl Accepted {
    pub fn is_anything(&self) -> bool {
        self.types.is_empty() && self.values.is_empty()
    }

    fn add_types(&mut self, names: impl IntoIterator<Item = String>) {
        const KNOWN: [&str; 7] = [
            "array", "boolean", "integer", "null", "number", "object", "string",
        ];
        for name in names {
            if KNOWN.contains(&name.as_str()) && !self.types.contains(&name) {
                self.types.push(name);
            }
        }
    }
}

impl fmt::Display for Accepted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = self.values.iter().map(Json::as_str);
        let choices: Vec<_> = values
            .chain(self.types.iter().map(String::as_str))
            .collect();
        let choices = choices.join("|");
        f.write_str(if self.is_anything() { "any" } else { &choices })
    }
}
