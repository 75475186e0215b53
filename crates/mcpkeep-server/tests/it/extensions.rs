//! What we do not know passes both ways on a route to one server, and tool policy still holds.

use mcpkeep_testkit::{Outcome, Tool, wait_until};
use serde_json::{Value, json};

use crate::host::{Host, Way, text};
use crate::questions::{everything, received};
use crate::world::{World, every_pair, spec, toolbox};

const NEW_KEY: &str = "io.modelcontextprotocol/new";

fn declared() -> Value {
    json!({"experimental": {"x": {}}, "extensions": {"io.example/new": {"level": 2}}})
}

fn capabilities() -> Tool {
    Tool::new("capabilities", |call| async move {
        Outcome::text(call.client_capabilities().to_string())
    })
}

#[tokio::test]
async fn a_server_learns_a_hosts_extensions_only_on_its_own_route() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let _server = world.start("box", server.tool(capabilities())).await;
        let mut single = Host::connect(&world, way, Some("box"), declared()).await;
        assert_eq!(
            received(&single.call("capabilities", json!({})).await),
            declared()
        );
        let mut combined = world.host_with(way, declared()).await;
        assert_eq!(
            received(&combined.call("box_capabilities", json!({})).await),
            json!({})
        );
    }
}

#[tokio::test]
async fn an_unknown_request_and_notification_reach_the_server() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let server = world.start("box", server).await;
        let answering = server.intercept_rpc("example/ask");
        answering
            .result_with(|request| json!({"got": request.params()["q"], "_meta": {NEW_KEY: 1}}));
        let mut host = Host::connect(&world, way, Some("box"), declared()).await;

        let result = host.result("example/ask", json!({"q": [7]})).await;
        assert_eq!(
            (&result["got"], &result["_meta"][NEW_KEY]),
            (&json!([7]), &json!(1))
        );
        assert_eq!(host.error("example/none", json!({})).await["code"], -32601);
        host.notify("notifications/example", json!({"n": 1})).await;
        wait_until("the notification", || {
            server.rpcs("notifications/example").len() == 1
        })
        .await;
        assert_eq!(server.rpcs("notifications/example")[0].params()["n"], 1);

        let mut combined = world.host_with(way, declared()).await;
        assert_eq!(
            combined.error("example/ask", json!({})).await["code"],
            -32601
        );
        assert_eq!(server.rpcs("example/ask").len(), 1);
    }
}

#[tokio::test]
async fn a_servers_unknown_notification_and_request_reach_the_host() {
    let chatty = Tool::new("chatty", |call| async move {
        call.notify("notifications/example", json!({"n": 2})).await;
        let answer = call.ask("example/confirm", json!({"q": 3})).await;
        Outcome::text(answer.unwrap().to_string())
    });
    for (way, server) in every_pair() {
        let world = World::new().await;
        let _server = world.start("box", server.tool(chatty.clone())).await;
        let mut host = Host::connect(&world, way, Some("box"), declared()).await;

        let asked = host.call_until_asked("chatty", json!({})).await;
        assert_eq!(asked.question["method"], "example/confirm");
        assert_eq!(asked.question["params"]["q"], 3);
        assert_eq!(host.all("notifications/example")[0]["params"]["n"], 2);
        let result = host.conclude(&asked, json!({"sure": true})).await;
        assert_eq!(received(&result), json!({"sure": true}));
    }
}

#[tokio::test]
async fn an_unknown_key_of_the_protocols_own_passes_in_meta_on_every_route() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let server = world.start("box", server).await;
        for (only, tool) in [(None, "box_count"), (Some("box"), "count")] {
            let mut host = Host::connect(&world, way, only, json!({})).await;
            host.result(
                "tools/call",
                json!({"name": tool, "_meta": {NEW_KEY: tool}}),
            )
            .await;
            let run = server.runs().pop().unwrap();
            assert_eq!(run.request.params()["_meta"][NEW_KEY], tool);
        }
    }
}

#[tokio::test]
async fn no_unknown_message_gets_round_tool_policy() {
    for way in Way::ALL {
        let (world, server) = (World::new().await, toolbox().start().await);
        let mut spec = spec(&server);
        spec.deny_tools = vec!["count".into()];
        world.agent.add("box", spec).await.unwrap();
        let mut host = Host::connect(&world, way, Some("box"), declared()).await;

        let call = json!({"name": "count"});
        for method in ["Tools/Call", "tools/call/batch", "tools/get", "tools.call"] {
            let error = host.error(method, call.clone()).await;
            assert_eq!(error["data"]["code"], "tool_denied", "{error}");
            host.notify(method, call.clone()).await;
        }
        host.error("TOOLS/LIST", json!({})).await;
        host.notify("tools/call", call).await;
        host.notify("notifications/last", json!({})).await;
        wait_until("the last message", || {
            server.rpcs("notifications/last").len() == 1
        })
        .await;
        assert!(
            server
                .requests_where(|it| it.params()["name"] == "count")
                .is_empty()
        );
        assert!(server.rpcs("TOOLS/LIST").is_empty());
    }
}

#[tokio::test]
async fn a_question_names_its_server_only_where_the_host_sees_several() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let _server = world.start("box", server).await;
        for (only, tool, message) in [
            (None, "box_elicit", "box: What is your name?"),
            (Some("box"), "elicit", "What is your name?"),
        ] {
            let mut host = Host::connect(&world, way, only, everything()).await;
            let asked = host.call_until_asked(tool, json!({})).await;
            assert_eq!(asked.question["params"]["message"], message);
        }
    }
}

#[tokio::test]
async fn a_server_of_both_eras_is_spoken_to_in_each_hosts_own() {
    let era = Tool::new("era", |call| async move {
        Outcome::text(call.is_stateless().to_string())
    });
    let world = World::new().await;
    let _server = world.start("box", toolbox().both_eras().tool(era)).await;
    for way in Way::ALL {
        let result = world.host(way).await.call("box_era", json!({})).await;
        assert_eq!(text(&result), way.is_stateless().to_string());
    }
}
