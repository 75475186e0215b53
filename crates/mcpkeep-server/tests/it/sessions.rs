//! MCP sessions over HTTP.

use std::time::Duration;

use mcpkeep_server::KeyScope;
use mcpkeep_testkit::{RunState, Tool};
use serde_json::json;

use crate::host::{Way, text};
use crate::questions::{accept, everything, received};
use crate::raw_http::Client;
use crate::world::{World, toolbox};

async fn ping(client: &Client) -> u16 {
    client
        .post(json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}))
        .await
        .status
}

#[tokio::test]
async fn another_process_takes_a_session_up_with_its_revision_and_capabilities() {
    let mut world = World::new().await;
    let _server = world.start("box", toolbox()).await;
    let mut host = world
        .host_with(Way::HTTP.speaking("2025-03-26"), everything())
        .await;
    let replica = world.replica().await;
    world.stop();
    world.stopped().await;

    host.client = host
        .client
        .at(replica.client.address)
        .without("mcp-protocol-version");
    let asked = host.call_until_asked("box_elicit", json!({})).await;
    assert_eq!(
        received(&host.conclude(&asked, accept("Ada")).await),
        accept("Ada")
    );
    let batch = json!([host.message("ping", json!({}))]);
    assert!(host.client.post(batch).await.json().await.is_array());
}

#[tokio::test]
async fn a_change_made_while_no_stream_was_open_is_announced_on_the_next() {
    let world = World::new().await;
    let mut host = world.host(Way::HTTP).await;
    let _server = world
        .start("box", toolbox().tools([Tool::named("x")]))
        .await;
    let replica = world.replica().await;
    host.client = host.client.at(replica.client.address);
    host.listen(&[]).await;
    host.wait_for("notifications/tools/list_changed", 1).await;
}

#[tokio::test]
async fn an_id_works_only_for_its_tenant_agent_and_route_and_expires() {
    let world = World::new().await;
    let _server = world.start("box", toolbox()).await;
    let client = world.host(Way::HTTP).await.client;
    let other = world
        .keys
        .create(KeyScope::Tenant {
            tenant: "other".into(),
        })
        .await
        .unwrap();
    let replica = world.replica().await;

    for client in [client.at(replica.client.address), client.clone()] {
        assert_eq!(ping(&client.key(other.key.expose())).await, 404);
        assert_eq!(ping(&client.path("/mcp/other")).await, 404);
        assert_eq!(ping(&client.path("/mcp/default/box")).await, 404);
        assert_eq!(ping(&client.path("/mcp/default")).await, 200);
    }
    assert_eq!(ping(&client.header("mcp-session-id", "made-up")).await, 404);
    assert_eq!(ping(&client.without("mcp-session-id")).await, 400);
    assert_eq!(
        ping(&client.header("mcp-protocol-version", "1999-01-01")).await,
        400
    );
    assert_eq!(client.without("mcp-session-id").status_of("GET").await, 405);

    world.clock.advance(Duration::from_secs(29 * 86_400));
    assert_eq!(ping(&client).await, 200);
    world.clock.advance(Duration::from_secs(2 * 86_400));
    assert_eq!(ping(&client).await, 404);
}

#[tokio::test]
async fn delete_ends_the_session_its_stream_and_its_calls() {
    let world = World::new().await;
    let (server, host, stream) = world.busy_session().await;

    assert_eq!(host.client.status_of("DELETE").await, 200);
    assert!(stream.rest().await.is_empty());
    server
        .wait_for_run(|run| run.state == RunState::Cancelled)
        .await;
    assert_eq!(ping(&host.client).await, 404);
}

#[tokio::test]
async fn a_new_stream_takes_the_place_of_the_old() {
    let world = World::new().await;
    let mut host = world.host(Way::HTTP).await;
    let old = host.client.send("GET", String::new()).await;
    host.listen(&[]).await;
    assert!(old.rest().await.is_empty());
    let _server = world.start("box", toolbox()).await;
    host.wait_for("notifications/tools/list_changed", 1).await;
}

#[tokio::test]
async fn a_lost_connection_does_not_cancel_a_call_in_a_session() {
    let world = World::new().await;
    let server = world.start("box", toolbox()).await;
    let mut host = world.host(Way::HTTP).await;
    let call =
        json!({"name": "box_progress", "arguments": {"gate": true}, "_meta": {"progressToken": 1}});
    drop(host.post("tools/call", call).await);

    assert_eq!(text(&host.call("box_count", json!({})).await), "1");
    server.open_gate();
    let run = server
        .wait_for_run(|run| run.tool == "progress" && run.state != RunState::Running)
        .await;
    assert_eq!(run.state, RunState::Finished);
}

#[tokio::test]
async fn an_idle_session_lets_go_of_its_subscriptions_and_still_works() {
    let world = World::new().await;
    let server = world.start("box", toolbox().resource("note://a", "")).await;
    let mut idle = world.host(Way::HTTP).await;
    idle.result("resources/subscribe", json!({"uri": "note://a"}))
        .await;

    world.clock.advance(Duration::from_secs(2 * 3600));
    world.host(Way::HTTP).await;
    server
        .wait_for(|request| request.is_rpc("resources/unsubscribe"))
        .await;
    assert_eq!(ping(&idle.client).await, 200);
}
