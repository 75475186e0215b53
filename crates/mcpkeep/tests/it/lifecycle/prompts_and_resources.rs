//! Listing and reading prompts and resources.

use mcpkeep::{Code, Entry};
use serde_json::json;

use super::scene::*;

async fn scene(shape: Shape) -> Scene {
    Scene::with(shape, |server| {
        (server.prompt("greet", "Hello, {who}"))
            .resource("note://today", "Buy milk")
            .template("note://old/{id}")
    })
    .await
}

#[tokio::test(start_paused = true)]
async fn they_are_listed_without_connecting_and_read_on_demand() {
    for shape in Shape::ALL {
        let scene = scene(shape).await;
        scene.ready().await.manager.shutdown().await;
        let process = scene.world.open().await;

        let lists = [
            process.prompts().await.unwrap(),
            process.resources().await.unwrap(),
            process.resource_templates().await.unwrap(),
        ];
        let names = Vec::from_iter(lists.iter().flatten().map(Entry::name));
        assert_eq!(names, ["docs_greet", "note://today", "note://old/{id}"]);
        assert_eq!(process.status(NAME).await.unwrap().state.as_str(), "idle");

        let prompt = process
            .get_prompt(NAME, "greet", json!({"who": "Ada"}))
            .await;
        assert_eq!(prompt.unwrap().text(), "Hello, Ada");
        for (uri, text) in [("note://today", "Buy milk"), ("note://old/7", "7")] {
            assert_eq!(process.read_resource(NAME, uri).await.unwrap().text(), text);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_mistake_gets_the_servers_answer_and_a_next_step() {
    let scene = scene(Shape::Http).await;
    let process = scene.ready().await;

    let error = fails_with(Code::Rpc, process.get_prompt(NAME, "gret", json!({})).await);
    assert_eq!(error.hint(), Some("did you mean `greet`?"));
    let error = fails_with(Code::Rpc, process.read_resource(NAME, "x:y").await);
    assert!(error.hint().unwrap().contains("resources"));
    fails_with(
        Code::InvalidArguments,
        process.get_prompt(NAME, "greet", json!([])).await,
    );
    fails_with(
        Code::UnknownServer,
        process.read_resource("other", "x:y").await,
    );
}
