//! The OpenAPI document, and whether a reply is as it says.

use std::net::SocketAddr;

use mcpkeep_testkit::{Page, get};
use serde_json::{Value, json};

use crate::service::Service;

pub struct Document(Value);

impl Document {
    pub async fn fetch(address: SocketAddr) -> Self {
        let (status, body) = get(&format!("http://{address}/openapi.json")).await;
        assert_eq!(status, 200);
        Self(serde_json::from_str(&body).unwrap())
    }

    /// Each operation's method, with a path in which every name is `default` or `box`.
    pub fn operations(&self) -> Vec<(String, String)> {
        let mut operations = Vec::new();
        for (template, methods) in self.0["paths"].as_object().unwrap() {
            let segments = template.split('/').map(|segment| match segment {
                "{agent}" => "default",
                _ if segment.starts_with('{') => "box",
                _ => segment,
            });
            let path = Vec::from_iter(segments).join("/");
            let methods = methods.as_object().unwrap().keys();
            operations.extend(methods.map(|method| (method.to_uppercase(), path.clone())));
        }
        operations
    }

    pub fn check_reply(&self, method: &str, path: &str, reply: &Page) {
        let segments = Vec::from_iter(path.split('?').next().unwrap().split('/'));
        let fits = |template: &str| {
            let mut pairs = template.split('/').zip(&segments);
            template.split('/').count() == segments.len()
                && pairs.all(|(wanted, given)| wanted.starts_with('{') || wanted == *given)
        };
        let mut paths = self.0["paths"].as_object().unwrap().iter();
        let (_, methods) = paths.find(|(template, _)| fits(template)).unwrap();
        let responses = &methods[method.to_lowercase()]["responses"];
        let described = self.follow(&responses[reply.status.to_string()]);
        assert!(described.is_object(), "{method} {path} gave {reply:?}");
        match &described["content"]["application/json"]["schema"] {
            Value::Null if described["content"]["text/event-stream"].is_object() => {
                assert_eq!(reply.header("content-type"), Some("text/event-stream"));
            }
            Value::Null => assert_eq!(reply.body, ""),
            schema => {
                let fault = self.fault(schema, &reply.json());
                assert_eq!(fault, None, "{method} {path} gave {}", reply.body);
            }
        }
    }

    pub fn check(&self, schema: &str, value: &Value) {
        let schema = json!({"$ref": format!("#/components/schemas/{schema}")});
        assert_eq!(self.fault(&schema, value), None, "{value}");
    }

    fn follow<'a>(&'a self, node: &'a Value) -> &'a Value {
        match node["$ref"].as_str() {
            Some(reference) => self.0.pointer(&reference[1..]).unwrap(),
            None => node,
        }
    }

    /// Stricter than JSON Schema: a member that an object's schema does not list is a fault too.
    fn fault(&self, schema: &Value, value: &Value) -> Option<String> {
        let schema = self.follow(schema);
        if let Some(choices) = schema["oneOf"].as_array() {
            let faults = choices.iter().map(|choice| self.fault(choice, value));
            return faults
                .collect::<Option<Vec<_>>>()
                .map(|all| all.join(", and "));
        }
        // A schema with nothing but a description allows any value.
        if schema
            .as_object()
            .is_some_and(|it| it.keys().eq(["description"]))
        {
            return None;
        }
        let kind = json!(match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() => "number",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        });
        let listed = |name: &str| schema[name].as_array().into_iter().flatten();
        let has_kind = schema["type"] == kind || listed("type").any(|one| *one == kind);
        if !has_kind || schema["enum"].is_array() && !listed("enum").any(|one| one == value) {
            return Some(format!("{value} is not {schema}"));
        }
        if let Some(items) = value.as_array() {
            return items
                .iter()
                .find_map(|item| self.fault(&schema["items"], item));
        }
        let (members, described) = (value.as_object()?, schema["properties"].as_object()?);
        let missing = listed("required").find(|name| !members.contains_key(name.as_str().unwrap()));
        missing
            .map(|name| format!("{name} is missing"))
            .or_else(|| {
                members
                    .iter()
                    .find_map(|(name, member)| match described.get(name) {
                        Some(schema) => self.fault(schema, member),
                        None if schema["additionalProperties"] == true => None,
                        None => Some(format!("{name} is not described")),
                    })
            })
    }
}

#[tokio::test]
async fn a_reply_that_differs_from_the_document_is_noticed() {
    let service = Service::start().await;
    let schema = json!({"$ref": "#/components/schemas/NewKey"});
    let fault = |value: Value| service.document.fault(&schema, &value);
    assert_eq!(fault(json!({"id": "a", "key": "b"})), None);
    assert!(fault(json!({"id": "a"})).is_some());
    assert!(fault(json!({"id": "a", "key": 1})).is_some());
    assert!(fault(json!({"id": "a", "key": "b", "more": 1})).is_some());
}

/// The library names the members that it takes when it meets one that it does not.
#[tokio::test]
async fn the_document_describes_every_member_of_a_spec() {
    let service = Service::start().await;
    for (schema, spec) in [
        ("Spec", r#"{"?": 1}"#),
        ("OAuthSettings", r#"{"oauth": {"?": 1}}"#),
    ] {
        let said = serde_json::from_str::<mcpkeep::ServerSpec>(spec)
            .unwrap_err()
            .to_string();
        let mut taken = Vec::from_iter(said.split('`').skip(3).step_by(2));
        taken.retain(|name| *name != "in_process");
        taken.sort_unstable();
        let described = &service.document.0["components"]["schemas"][schema]["properties"];
        let mut described = Vec::from_iter(described.as_object().unwrap().keys());
        described.sort_unstable();
        assert_eq!(described, taken);
    }
}

#[tokio::test]
async fn the_manual_names_every_route() {
    let service = Service::start().await;
    let manual = include_str!("../../../../docs/api.md");
    for (template, methods) in service.document.0["paths"].as_object().unwrap() {
        let path = template.replace("/v1/agents/{agent}/servers/{name}/", "…/");
        for method in methods.as_object().unwrap().keys() {
            let route = format!("`{} {path}`", method.to_uppercase());
            assert!(manual.contains(&route), "docs/api.md lacks {route}");
        }
    }
}
