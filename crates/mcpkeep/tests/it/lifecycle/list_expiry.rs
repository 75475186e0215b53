//! A list that may have changed unannounced is fetched again when it is next needed.

use mcpkeep::Agent;
use mcpkeep_testkit::{ServerBuilder, Tool};
use serde_json::json;

use super::scene::*;

async fn tools(agent: &Agent) -> Vec<String> {
    let tools = agent.tools().await.unwrap();
    tools.iter().map(|tool| tool.name().to_owned()).collect()
}

fn without_announcements(server: ServerBuilder) -> ServerBuilder {
    server.capabilities(json!({"tools": {}}))
}

#[tokio::test(start_paused = true)]
async fn a_server_that_announces_no_changes_is_listed_again_on_demand() {
    let without_stream: fn(_) -> _ = ServerBuilder::without_get_stream;
    let silent = Shape::ALL.map(|shape| (shape, without_announcements as fn(_) -> _));
    for (shape, adjust) in silent.into_iter().chain([(Shape::Http, without_stream)]) {
        let scene = Scene::with(shape, adjust).await;
        let process = scene.ready().await;
        scene.server.set_tools_silently([Tool::count()]);
        pass(2 * SECOND).await;

        assert_eq!(scene.server.rpcs("tools/list").len(), 1);
        assert_eq!(tools(&process).await, ["docs_count"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_is_used_for_exactly_its_ttl() {
    for shape in Shape::ALL {
        let scene = Scene::with(shape, |server| server).await;
        let list =
            json!({"tools": [{"name": "old", "inputSchema": {"type": "object"}}], "ttlMs": 10_000});
        scene.server.intercept_rpc("tools/list").once().result(list);
        let process = scene.ready().await;

        pass(5 * SECOND).await;
        assert_eq!(tools(&process).await, ["docs_old"]);
        pass(6 * SECOND).await;
        assert_eq!(tools(&process).await, ["docs_echo"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_whose_changes_are_announced_is_not_fetched_again() {
    for shape in Shape::ALL {
        let scene = Scene::with(shape, |server| server).await;
        let process = scene.ready().await;
        pass(10 * SECOND).await;
        assert_eq!(tools(&process).await, ["docs_echo"]);
        assert_eq!(scene.server.rpcs("tools/list").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_expired_list_is_still_used_while_its_server_hangs() {
    let scene = Scene::with(Shape::Http, without_announcements).await;
    let process = scene.ready().await;
    scene.server.intercept_rpc("tools/list").hold();
    pass(2 * SECOND).await;
    assert_eq!(within(2 * SECOND, tools(&process)).await, ["docs_echo"]);
}
