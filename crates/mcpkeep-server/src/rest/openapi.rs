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

pub(super) fn finish(described: &utoipa::openapi::OpenApi, url: &str) -> Bytes {
    let mut document = json!(described);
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
    let settings = schemas["OAuthSettings"]["properties"].as_object();
    let defaults = (settings.into_iter().flatten()).map(|(name, it)| (name, it["default"].clone()));
    schemas["Spec"]["properties"]["oauth"]["default"] = defaults.collect();
    let spec = &mut schemas["Spec"];
    spec["description"] = json!("An `mcpServers` entry. `${VAR}` is never expanded.");
    spec["properties"]["type"] = spec["properties"]["transport"].clone();
    spec["properties"]["type"]["description"] = json!("Another name for `transport`.");
}

fn reference(section: &str, name: &str) -> Value {
    json!({"$ref": format!("#/components/{section}/{name}")})
}
