//! Listing and reading prompts and resources.

use serde_json::json;

use crate::client::each;
use crate::service::{AGENT, SERVERS, Service};

#[tokio::test]
async fn a_prompt_is_listed_and_filled_in_under_its_exposed_name() {
    let service = Service::start().await;
    let _server = service
        .add_box(|it| it.prompt("greet", "Hello, {who}"))
        .await;
    let agent = service.agent_key("default").await;

    let listed = agent.get(&format!("{AGENT}/prompts")).await.ok();
    assert_eq!(each(&listed["prompts"], "name"), ["box_greet"]);
    let path = format!("{AGENT}/prompts/box_greet/get");
    let prompt = agent
        .post(&path, json!({"arguments": {"who": "Ada"}}))
        .await;
    assert_eq!(prompt.ok()["messages"][0]["content"]["text"], "Hello, Ada");

    let bad = agent.post(&path, json!({"arguments": []})).await;
    bad.refused(400, "invalid_arguments");
    let unknown = agent.act(AGENT, "prompts/box_gret/get").await;
    unknown.refused(404, "unknown_tool");
}

#[tokio::test]
async fn resources_with_one_uri_are_told_apart_by_their_server() {
    let service = Service::start().await;
    let _first = service
        .add_box(|it| it.resource("note://a", "first").template("old://{id}"))
        .await;
    let second = service.server("other", |it| it.resource("note://a", "second"));
    let spec = json!({"url": second.url()});
    service.put(&format!("{SERVERS}/other"), spec).await.ok();

    let mut query = "limit=1".to_owned();
    for (server, text) in [("box", "first"), ("other", "second")] {
        let page = service
            .get(&format!("{AGENT}/resources?{query}"))
            .await
            .ok();
        assert_eq!(each(&page["resources"], "server"), [server]);
        assert_eq!(page["next"].is_null(), server == "other");
        query = format!(
            "limit=1&after={}",
            page["next"].as_str().unwrap_or_default()
        );

        let wanted = json!({"server": server, "uri": page["resources"][0]["uri"]});
        let read = service
            .post(&format!("{AGENT}/resources/read"), wanted)
            .await;
        assert_eq!(read.ok()["contents"][0]["text"], text);
    }
    let templates = service.get(&format!("{AGENT}/resources/templates")).await;
    assert_eq!(
        each(&templates.ok()["templates"], "uriTemplate"),
        ["old://{id}"]
    );
}
