//! The headers that repeat parts of a stateless request.

use mcpkeep_testkit::Tool;
use mcpkeep_wire::{Item, ListKind, Request, mirror};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::client::{DEADLINE, Kind, call, finish};

fn annotated(kind: &str, header: &str) -> Value {
    json!({"type": kind, "x-mcp-header": header})
}

fn tool_with(properties: Value) -> Result<Item, String> {
    let schema = json!({"type": "object", "properties": properties});
    let definition = json!({"name": "t", "inputSchema": schema});
    Item::new(ListKind::Tools, definition.into()).map_err(|withheld| withheld.reason)
}

#[tokio::test(start_paused = true)]
async fn annotated_arguments_are_mirrored() {
    let tool = Tool::named("größe").properties(json!({
        "a": annotated("string", "Plain"),
        "b": annotated("string", "Padded"),
        "c": {"type": "object", "properties": {"d": annotated("integer", "Nested")}},
        "e": annotated("boolean", "Flag"),
        "f": annotated("string", "Null"),
    }));
    let client = Kind::StatelessHttp
        .setup_with(|b| b.tools([tool]))
        .open()
        .await;
    let mut list = client.list(ListKind::Tools, DEADLINE).await.unwrap();
    let arguments = json!({"a": "x y", "b": " padded ", "c": {"d": -7}, "e": false, "f": null});
    let request = Request {
        tool: list.items.pop(),
        ..call("größe", arguments)
    };
    finish(client.request(request)).await.unwrap();
    let sent = &client.server.rpcs("tools/call")[0];
    for (name, value) in [
        ("mcp-method", Some("tools/call")),
        ("mcp-name", Some("=?base64?Z3LDtsOfZQ==?=")),
        ("mcp-param-plain", Some("x y")),
        ("mcp-param-padded", Some("=?base64?IHBhZGRlZCA=?=")),
        ("mcp-param-nested", Some("-7")),
        ("mcp-param-flag", Some("false")),
        ("mcp-param-null", None),
    ] {
        assert_eq!(sent.header(name), value, "{name}");
    }
}

#[test]
fn an_integer_is_spelled_in_decimal() {
    let tool = tool_with(json!({"n": annotated("integer", "N")})).unwrap();
    let long = "123456789012345678901234567890";
    for (written, spelled) in [("42.0", "42"), ("4.2e1", "42"), (long, long)] {
        let arguments = format!(r#"{{"n":{written}}}"#).parse().unwrap();
        assert_eq!(
            tool.mirrored_headers(&arguments)[0].1.as_ref().unwrap(),
            spelled
        );
    }
}

#[test]
fn a_tool_with_an_invalid_annotation_is_withheld() {
    let string = |header| annotated("string", header);
    for (properties, rule) in [
        (json!({"a": string("")}), "is not a header name"),
        (json!({"a": string("My Region")}), "is not a header name"),
        (json!({"a": string("Région")}), "is not a header name"),
        (json!({"a": string("A\tB")}), "is not a header name"),
        (json!({"a": annotated("number", "A")}), "integer or boolean"),
        (json!({"a": annotated("null", "A")}), "integer or boolean"),
        (
            json!({"a": string("Ab"), "b": string("aB")}),
            "is used twice",
        ),
        (json!({"a": {"items": string("A")}}), "alone lead to"),
        (json!({"a": {"oneOf": [string("A")]}}), "alone lead to"),
        (
            json!({"a": {"$defs": {"d": {"properties": {"b": string("A")}}}}}),
            "alone lead to",
        ),
    ] {
        let reason = tool_with(properties).unwrap_err();
        assert!(reason.ends_with(rule), "{reason}");
    }
}

#[test]
fn a_property_or_default_that_looks_like_an_annotation_is_none() {
    let properties = json!({"x-mcp-header": {"default": {"x-mcp-header": ""}}});
    let headers = tool_with(properties)
        .unwrap()
        .mirrored_headers(&json!({}).into());
    assert_eq!(headers, []);
}

proptest! {
    #[test]
    fn any_text_survives_a_header(text in r"(=\?base64\?)?(\PC|[ \t\r\n]){0,8}(\?=)?") {
        prop_assert_eq!(mirror::decode(&mirror::encode(&text)), Some(text));
    }
}
