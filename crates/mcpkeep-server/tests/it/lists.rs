//! Lists come at once from what is remembered, and each real change is announced once.

use std::time::Duration;

use mcpkeep_testkit::{Request, TestServer, Tool, eventually};
use serde_json::json;

use crate::host::{Host, Way};
use crate::world::{World, command, every_pair, spec};

const TOOLS: &str = "notifications/tools/list_changed";
const PROMPTS: &str = "notifications/prompts/list_changed";
const RESOURCES: &str = "notifications/resources/list_changed";

fn offering(tools: &[&str]) -> mcpkeep_testkit::ServerBuilder {
    TestServer::builder().tools(tools.iter().map(|name| Tool::named(name)))
}

/// Adds a server, and returns while its first attempt waits for `server`.
async fn begin_adding(world: &World, name: &'static str, server: &TestServer) {
    let (agent, spec) = (world.agent.clone(), spec(server));
    tokio::spawn(async move { agent.add(name, spec).await });
    server.wait_for(|_| true).await;
}

/// Changes the prompts and waits to hear of it, so that whatever was due before has arrived.
async fn catch_up(host: &Host, server: &TestServer) {
    let heard = host.all(PROMPTS).len();
    server.add_prompt(&format!("marker-{heard}"), "");
    host.wait_for(PROMPTS, heard + 1).await;
}

#[tokio::test]
async fn a_list_is_complete_and_in_order_while_its_servers_hang() {
    let first = World::new().await;
    let servers = [
        first.start("b", offering(&["z", "y"])).await,
        first.start("a", offering(&["x"])).await,
    ];
    let _hanging = servers
        .each_ref()
        .map(|server| server.intercept(|_| true).hold());
    for way in Way::ALL {
        let tools = first.replica().await.host(way).await.tools().await;
        assert_eq!(
            tools,
            [
                "mcp_list_servers",
                "mcp_force_reconnect",
                "a_x",
                "b_y",
                "b_z"
            ]
        );
    }
}

#[tokio::test]
async fn the_first_list_waits_for_a_server_never_seen_and_does_not_announce_it_as_well() {
    let world = World::new().await;
    let server = offering(&["x"]).start().await;
    let slow = server.intercept(|_| true).hold();
    begin_adding(&world, "new", &server).await;
    let mut host = world.host(Way::STDIO).await;

    let list = host.begin("tools/list", json!({})).await;
    host.result("ping", json!({})).await;
    slow.release();
    assert_eq!(
        host.response(list).await["result"]["tools"][2]["name"],
        "new_x"
    );
    server.wait_for_listeners(1).await;
    catch_up(&host, &server).await;
    assert!(host.all(TOOLS).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_used_up_its_wait_delays_no_later_list() {
    const WAIT: Duration = Duration::from_secs(5);
    let world = World::with(|endpoint| endpoint.first_list_wait(WAIT)).await;
    let server = offering(&["x"]).build();
    let slow = server.intercept_rpc("tools/list").hold();
    world.spawner.install("slow", &server);
    let agent = world.agent.clone();
    tokio::spawn(async move { agent.add("slow", command("slow")).await });
    slow.wait_for_hits(1).await;
    let mut host = world.host(Way::STDIO).await;

    for waits in [true, false] {
        let began = tokio::time::Instant::now();
        assert_eq!(host.tools().await.len(), 2);
        assert_eq!(began.elapsed() >= WAIT, waits);
    }
    slow.release();
    host.wait_for(TOOLS, 1).await;
    assert_eq!(host.tools().await.len(), 3);
}

#[tokio::test]
async fn each_change_is_announced_once_and_under_its_own_kind() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let server = world.start("box", server).await;
        server.wait_for_listeners(1).await;
        let mut host = world.host(way).await;
        host.listen(&[]).await;

        server.add_tool(Tool::named("grown"));
        host.wait_for(TOOLS, 1).await;
        assert!(host.tools().await.contains(&"box_grown".to_owned()));
        server.add_template("note://{id}");
        host.wait_for(RESOURCES, 1).await;
        let _other = world.start("other", offering(&["x"])).await;
        host.wait_for(TOOLS, 2).await;
        world.agent.remove("other").await.unwrap();
        host.wait_for(TOOLS, 3).await;

        catch_up(&host, &server).await;
        assert_eq!(
            [TOOLS, RESOURCES, PROMPTS].map(|kind| host.all(kind).len()),
            [3, 1, 1]
        );
    }
}

#[tokio::test]
async fn an_outage_a_reconnect_and_a_false_alarm_announce_nothing() {
    for way in Way::ALL {
        let world = World::new().await;
        let marker = world.start("marker", offering(&[])).await;
        let server = world
            .start(
                "box",
                offering(&["x"]).prompt("p", "").resource("note://a", ""),
            )
            .await;
        let mut host = world.host(way).await;
        host.listen(&[]).await;
        marker.wait_for_listeners(1).await;

        server.stop().await;
        assert!(!world.agent.reconnect("box").await.unwrap().state.is_ready());
        catch_up(&host, &marker).await;
        server.start().await;
        assert!(world.agent.reconnect("box").await.unwrap().state.is_ready());
        let is_list = |request: &Request| request.is_rpc("tools/list");
        let before = server.requests_where(is_list).len();
        eventually("the false alarm is followed up", || async {
            server.notify(TOOLS, json!({}));
            (server.requests_where(is_list).len() > before).then_some(())
        })
        .await;

        catch_up(&host, &marker).await;
        assert_eq!(
            [TOOLS, RESOURCES, PROMPTS].map(|kind| host.all(kind).len()),
            [0, 0, 2]
        );
    }
}

#[tokio::test]
async fn a_listener_hears_only_the_kinds_that_it_named_under_its_own_id() {
    let world = World::new().await;
    let server = world.start("box", offering(&[])).await;
    server.wait_for_listeners(1).await;
    let mut host = world.host(Way::STATELESS_STDIO).await;
    let mut ids = Vec::new();
    for filter in ["toolsListChanged", "promptsListChanged"] {
        ids.push(
            host.begin(
                "subscriptions/listen",
                json!({"notifications": {filter: true}}),
            )
            .await,
        );
    }
    host.wait_for("notifications/subscriptions/acknowledged", 2)
        .await;
    server.add_tool(Tool::named("grown"));
    host.wait_for(TOOLS, 1).await;
    catch_up(&host, &server).await;

    for (kind, id) in [TOOLS, PROMPTS].into_iter().zip(ids) {
        let heard = host.all(kind);
        assert_eq!(heard.len(), 1);
        assert_eq!(
            heard[0]["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"],
            id
        );
    }
}
