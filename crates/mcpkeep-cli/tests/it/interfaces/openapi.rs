//! The OpenAPI document and the model's own tools, without their prose.

use serde_json::{Value, json};

use super::assert_snapshot;
use crate::home::Home;
use crate::telemetry::service::{Service, new_key};

const PROSE: [&str; 5] = ["description", "summary", "title", "example", "examples"];

/// A member of `properties` stays, whatever its name.
fn drop_prose(value: &mut Value, holds_properties: bool) {
    match value {
        Value::Object(members) => {
            members.retain(|name, _| holds_properties || !PROSE.contains(&name.as_str()));
            for (name, member) in members {
                drop_prose(member, !holds_properties && name == "properties");
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| drop_prose(item, false)),
        _ => {}
    }
}

/// A line for each value that is `levels` deep or ends sooner, so that a diff says where it is.
fn lines(path: &str, value: &Value, levels: usize) -> String {
    match value
        .as_object()
        .filter(|all| levels > 0 && !all.is_empty())
    {
        Some(members) => (members.iter())
            .map(|(name, member)| lines(&format!("{path} {name}"), member, levels - 1))
            .collect(),
        None => format!("{} = {value}\n", path.trim_start()),
    }
}

#[tokio::test]
async fn the_openapi_document_is_as_recorded() {
    let home = Home::new();
    let service = Service::start(&home, "").await;
    let mut document = service.get("/openapi.json", &[]).await.json();
    assert_eq!(
        document["info"]["version"].take(),
        env!("CARGO_PKG_VERSION")
    );
    assert_eq!(document["servers"][0]["url"].take(), service.url);
    drop_prose(&mut document, false);
    document.sort_all_objects();
    assert_snapshot("openapi", &lines("", &document, 5));
    service.stop().await;
}

#[tokio::test]
async fn the_models_own_tools_are_as_recorded() {
    let home = Home::new();
    let (_, key) = new_key(&home, "").await;
    let service = Service::start(&home, "--catalog --tools search").await;
    let headers = [("authorization", &*key)];
    let toolset = service.get("/v1/agents/default/toolset", &headers).await;
    let mut by_name = json!({});
    for tool in toolset.json()["tools"].as_array().unwrap() {
        by_name[tool["name"].as_str().unwrap()] = tool["inputSchema"].clone();
    }
    drop_prose(&mut by_name, false);
    by_name.sort_all_objects();
    assert_snapshot("own_tools", &lines("", &by_name, 1));
    service.stop().await;
}
