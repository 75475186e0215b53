//! The OpenAPI document: the handlers' annotations, and the parts that all routes share.

use bytes::Bytes;
use mcpkeep::Code;
use serde_json::{Value, json};
use utoipa::OpenApi;

use super::schema;

#[derive(OpenApi)]
#[openapi(
    info(title = "mcpkeep", description = "Keeps an AI agent's MCP servers connected."),
    components(schemas(schema::Failure)),
    security(("key" = [])),
    tags(
        (name = "agents", description = "Named sets of servers"),
        (name = "servers", description = "One server of an agent"),
        (name = "sign-in", description = "OAuth, tokens and clients"),
        (name = "tools", description = "Listing, calling and approving tools"),
        (name = "prompts", description = "Listing and getting prompts"),
        (name = "resources", description = "Listing and reading resources"),
        (name = "history", description = "Notices for the model, and events for people"),
        (name = "tenants", description = "Administration, with an admin key"),
        (name = "webhooks", description = "Events sent to your own URLs"),
        (name = "access", description = "Keys, and links to the Connect page"),
    )
)]
pub(super) struct Frame;

const FAILURES: [(&str, &str); 11] = [
    ("400", "The request is malformed"),
    ("401", "The key is missing, unknown or revoked"),
    ("403", "The caller may not do this"),
    ("404", "There is no such server, tool, key or tenant"),
    ("408", "The body took too long"),
    (
        "409",
        "The name is taken, or the server is disabled or needs a person",
    ),
    ("413", "The body is too large"),
    ("415", "The body is not marked as JSON"),
    ("424", "The MCP server or its OAuth provider failed"),
    ("429", "The tenant is past a limit; see Retry-After"),
    (
        "5XX",
        "mcpkeep itself failed; 503 while its store is unavailable",
    ),
];

pub(super) fn finish(described: &str, url: &str) -> Bytes {
    let mut document: Value = serde_json::from_str(described).unwrap_or_default();
    document["servers"] = json!([{"url": url}]);
    let components = &mut document["components"];
    components["securitySchemes"]["key"] = json!({"type": "http", "scheme": "bearer"});
    complete_schemas(&mut components["schemas"]);
    components["parameters"]["Tenant"] = json!({
        "name": "Mcpkeep-Tenant",
        "in": "header",
        "description": "The tenant that an admin key acts for. Any other key has its own.",
        "schema": {"type": "string", "minLength": 1, "maxLength": 200},
    });
    for (status, description) in FAILURES {
        let content = json!({"application/json": {"schema": reference("schemas", "Failure")}});
        components["responses"][status] = json!({"description": description, "content": content});
    }
    let paths = document["paths"].as_object_mut().into_iter().flatten();
    for (method, operation) in paths.filter_map(|(_, path)| path.as_object_mut()).flatten() {
        let takes_body = matches!(method.as_str(), "post" | "put" | "patch");
        for (status, _) in FAILURES {
            if takes_body || !matches!(status, "408" | "413" | "415" | "424") {
                operation["responses"][status] = reference("responses", status);
            }
        }
        let own = operation["parameters"].as_array().into_iter().flatten();
        operation["parameters"] = own
            .cloned()
            .chain([reference("parameters", "Tenant")])
            .collect();
    }
    document.to_string().into()
}

/// Adds what is true of the library's types in this API, and what their derives cannot say.
fn complete_schemas(schemas: &mut Value) {
    // The derive wraps a documented newtype's schema in `allOf`.
    schemas["Error"] = schemas["Error"]["allOf"][0].take();
    schemas["Error"]["description"] = json!("What went wrong, and the next step.");
    let error = &mut schemas["Error"]["properties"];
    error["code"]["examples"] = json!(Code::ALL);
    let field =
        "The input at fault, when it is one, such as `name`, `url`, `token` or `client_id`.";
    error["field"] = json!({"type": "string", "description": field});
    let status = schemas["Status"].clone();
    let owned = &mut schemas["TenantServer"];
    for (name, member) in status["properties"].as_object().into_iter().flatten() {
        owned["properties"][name] = member.clone();
    }
    let required = [&owned["required"], &status["required"]].map(Value::as_array);
    owned["required"] = required.into_iter().flatten().flatten().cloned().collect();
    describe_mcp_objects(schemas);
    let spec = &mut schemas["Spec"];
    spec["description"] = json!("An `mcpServers` entry. `${VAR}` is never expanded.");
    spec["properties"]["type"] = spec["properties"]["transport"].clone();
    spec["properties"]["type"]["description"] = json!("Another name for `transport`.");
    let all = schemas.as_object_mut().into_iter();
    all.flat_map(|all| all.values_mut())
        .for_each(suit_generators);
}

/// The members that callers use most. A server may add any others.
fn describe_mcp_objects(schemas: &mut Value) {
    let of = |kind: &str| json!({"type": kind});
    let (text, object) = (of("string"), of("object"));
    schemas["Content"] = json!({"type": "object", "description": "One part of a tool's result."});
    let content = json!({"type": "array", "items": reference("schemas", "Content")});
    for (schema, required, members) in [
        (
            "Tool",
            json!(["name"]),
            json!({"name": text, "title": text, "description": text, "inputSchema": object,
                "outputSchema": object, "annotations": object}),
        ),
        (
            "Content",
            json!(["type"]),
            json!({"type": text, "text": text, "data": text, "mimeType": text, "uri": text}),
        ),
        (
            "ToolResult",
            json!([]),
            json!({"content": content, "isError": of("boolean"),
                "structuredContent": {"description": "Any JSON that the tool's `outputSchema` allows."}}),
        ),
    ] {
        let schema = &mut schemas[schema];
        (schema["required"], schema["properties"]) = (required, members);
        schema["additionalProperties"] = true.into();
    }
}

/// Generators take a member with a default to be required, and an object that lists no members to
/// have none.
fn suit_generators(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    keywords.remove("default");
    let is_object = |kind: &Value| kind == "object" || kind[0] == "object";
    if keywords.get("type").is_some_and(is_object) && !keywords.contains_key("properties") {
        (keywords.entry("additionalProperties")).or_insert(true.into());
    }
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(members)) => {
                members.values_mut().for_each(suit_generators)
            }
            ("oneOf" | "allOf", Value::Array(parts)) => parts.iter_mut().for_each(suit_generators),
            ("items" | "additionalProperties", inner) => suit_generators(inner),
            _ => {}
        }
    }
}

fn reference(section: &str, name: &str) -> Value {
    json!({"$ref": format!("#/components/{section}/{name}")})
}
