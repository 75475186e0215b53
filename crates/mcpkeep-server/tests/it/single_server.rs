//! One server under its own names.

use mcpkeep::{Code, State};
use mcpkeep_testkit::{TestIssuer, Tool};
use serde_json::json;

use crate::host::{Host, Way, text};
use crate::world::{World, every_pair, toolbox};

#[tokio::test]
async fn the_host_sees_the_servers_own_names_capabilities_and_instructions() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let declared = json!({"tools": {}, "prompts": {}, "extensions": {"io.example/ui": {}}});
        let server = server
            .name("Own")
            .instructions("Be brief.")
            .capabilities(declared);
        let _box = world
            .start("box", server.tools([Tool::named("a.b")]).prompt("p", "P"))
            .await;
        let _other = world.start("other", toolbox()).await;
        let mut host = Host::connect(&world, way, Some("box"), json!({})).await;

        let introduction = &host.introduction;
        let changing = json!({"listChanged": true});
        assert_eq!(
            introduction["capabilities"],
            json!({"tools": changing, "prompts": changing, "extensions": {"io.example/ui": {}}})
        );
        assert_eq!(introduction["instructions"], "Be brief.");
        let identity = match way.is_stateless() {
            true => &introduction["_meta"]["io.modelcontextprotocol/serverInfo"],
            false => &introduction["serverInfo"],
        };
        assert_eq!(identity["name"], "Own");

        assert_eq!(host.tools().await, ["a.b"]);
        assert_eq!(text(&host.call("a.b", json!({})).await), "a.b");
        host.result("prompts/get", json!({"name": "p"})).await;
        for tool in ["mcp_list_servers", "other_count"] {
            assert_eq!(
                host.error("tools/call", json!({"name": tool})).await["code"],
                -32602
            );
        }
        assert_eq!(host.error("tasks/list", json!({})).await["code"], -32601);
    }
}

#[tokio::test]
async fn no_other_server_is_connected() {
    let first = World::new().await;
    let _servers = [
        first.start("box", toolbox()).await,
        first.start("other", toolbox()).await,
    ];
    for way in Way::ALL {
        let world = first.replica().await;
        let mut host = Host::connect(&world, way, Some("box"), json!({})).await;
        host.listen(&[]).await;
        host.tools().await;
        assert_ne!(world.agent.status("box").await.unwrap().state, State::Idle);
        assert_eq!(
            world.agent.status("other").await.unwrap().state,
            State::Idle
        );
    }
}

#[tokio::test]
async fn a_server_that_needs_sign_in_says_so_in_its_instructions() {
    let world = World::new().await;
    let issuer = TestIssuer::builder().start().await;
    let server = toolbox().protected_by(&issuer).start().await;
    world.add("box", &server).await;
    let mut host = Host::connect(&world, Way::STDIO, Some("box"), json!({})).await;
    assert!(
        host.introduction["instructions"]
            .as_str()
            .unwrap()
            .contains("ask the user to sign in to box")
    );
    assert!(host.tools().await.is_empty());
}

#[tokio::test]
async fn an_unknown_server_is_an_error_before_anything_is_served() {
    let world = World::new().await;
    assert_eq!(
        world
            .client
            .path("/mcp/default/none")
            .post("{}")
            .await
            .status,
        404
    );
    let (input, output) = (tokio::io::empty(), tokio::io::sink());
    let serving = world
        .endpoint
        .serve_stream(world.agent.clone(), Some("none"), input, output);
    assert_eq!(serving.await.unwrap_err().code(), Code::UnknownServer);
}

#[tokio::test]
async fn a_servers_announcement_passes_even_if_the_cached_list_is_the_same() {
    const CHANGED: &str = "notifications/tools/list_changed";
    for (way, server) in every_pair() {
        let world = World::new().await;
        let server = world.start("box", server).await;
        let mut combined = world.host(way).await;
        let mut single = Host::connect(&world, way, Some("box"), json!({})).await;
        combined.listen(&[]).await;
        single.listen(&[]).await;
        single.tools().await;

        server.notify(CHANGED, json!({}));
        single.wait_for(CHANGED, 1).await;
        server.add_prompt("last", "");
        combined
            .wait_for("notifications/prompts/list_changed", 1)
            .await;
        assert!(combined.all(CHANGED).is_empty());
    }
}

#[tokio::test]
async fn an_unlisted_tool_can_be_called_unless_the_server_has_a_rule() {
    let world = World::new().await;
    let server = world.start("box", toolbox()).await;
    let calling = server.intercept_rpc("tools/call");
    calling.result(json!({"content": [{"type": "text", "text": "ran"}]}));
    let mut host = Host::connect(&world, Way::STATELESS_HTTP, Some("box"), json!({})).await;
    assert_eq!(text(&host.call("hidden", json!({})).await), "ran");

    let mut restricted = crate::world::spec(&server);
    restricted.deny_tools = vec!["count".into()];
    world.agent.add("box", restricted).await.unwrap();
    host.error("tools/call", json!({"name": "COUNT"})).await;
    assert_eq!(server.rpcs("tools/call").len(), 1);
}

#[tokio::test]
async fn the_first_list_is_the_servers_answer_and_not_the_cached_one() {
    let first = World::new().await;
    let server = first.start("box", toolbox()).await;
    server.set_tools_silently([Tool::named("new")]);
    let world = first.replica().await;
    let mut host = Host::connect(&world, Way::STATELESS_HTTP, Some("box"), json!({})).await;
    assert_eq!(host.tools().await, ["new"]);
}
