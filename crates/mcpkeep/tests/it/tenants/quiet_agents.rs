//! An agent that nobody uses holds no connection and no memory.

use std::time::Duration;

use mcpkeep_testkit::{StoreCall, TestServer, Tool, wait_until};
use serde_json::json;
use tokio::time::sleep;

use crate::oauth::scene::{NAME, Scene, echo};
use crate::world::{Process, TIMEOUT, World, spec};

const QUIET_SPELL: Duration = Duration::from_secs(120);

async fn connected() -> (World, TestServer, Process) {
    let world = World::in_memory();
    let server = TestServer::builder()
        .revision("2025-11-25")
        .tools(Tool::builtins());
    let server = world.server("mcp", server).await;
    let process = (world.open_with(|builder| builder.idle_after(QUIET_SPELL))).await;
    process.add(NAME, spec(&server)).await.unwrap();
    (world, server, process)
}

async fn state(process: &Process) -> &'static str {
    process.status(NAME).await.unwrap().state.as_str()
}

#[tokio::test(start_paused = true)]
async fn a_quiet_agent_goes_idle_keeps_its_tools_and_connects_on_the_next_call() {
    let (_world, server, process) = connected().await;
    assert!(process.wait_settled(TIMEOUT).await.unwrap());

    let idle = process.wait_for_state(NAME, "idle").await;
    wait_until("the MCP session to end", || server.sessions() == 0).await;
    assert_eq!(idle.tool_count, Tool::builtins().len());

    echo(&process).await.unwrap();
    assert_eq!(state(&process).await, "ready");
}

#[tokio::test(start_paused = true)]
async fn calls_listeners_and_a_call_in_flight_each_keep_an_agent_connected() {
    let (_world, server, process) = connected().await;
    for _ in 0..6 {
        sleep(QUIET_SPELL / 2).await;
        echo(&process).await.unwrap();
    }

    let listener = process.gateway().notifications();
    sleep(QUIET_SPELL * 3).await;
    drop(listener);

    let mut patient = spec(&server);
    patient.timeout = Some(QUIET_SPELL.as_secs_f64() * 10.0);
    process.add(NAME, patient).await.unwrap();
    let (result, ()) = tokio::join!(process.call_tool(NAME, "gate", json!({})), async {
        sleep(QUIET_SPELL * 3).await;
        server.open_gate();
    });
    result.unwrap();
    assert_eq!(state(&process).await, "ready");
    assert_eq!(server.rpcs("initialize").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_agent_stops_retrying_and_refreshing() {
    let scene = Scene::new().await;
    scene.signed_in().await.manager.shutdown().await;
    let process = scene
        .world
        .open_with(|builder| builder.idle_after(QUIET_SPELL));
    let process = process.await;
    let down = mcpkeep::ServerSpec::remote("https://down.test/mcp").trusted();
    process.add("down", down).await.unwrap();
    echo(&process).await.unwrap();

    process.wait_for_state("down", "idle").await;
    process.wait_for_state(NAME, "idle").await;
    sleep(Duration::from_secs(2 * 3600)).await;
    assert_eq!(scene.issuer.counters().refreshes, 0);
    echo(&process).await.unwrap();
    assert_eq!(scene.issuer.counters().refreshes, 1);
}

#[tokio::test(start_paused = true)]
async fn an_agent_is_read_on_first_use_and_again_only_after_it_has_left_memory() {
    let (world, _server, first) = connected().await;
    first.manager.shutdown().await;
    let Process {
        tenant,
        store,
        agent,
        ..
    } = (world.open_with(|builder| builder.idle_after(QUIET_SPELL))).await;
    let loads = || store.count(|call| matches!(call, StoreCall::Scan(_)) && call.reads("server"));
    sleep(QUIET_SPELL).await;
    assert_eq!(loads(), 0);

    echo(&agent).await.unwrap();
    sleep(QUIET_SPELL * 3).await;
    echo(&agent).await.unwrap();
    assert_eq!(loads(), 1, "a handle keeps it in memory");

    drop(agent);
    sleep(QUIET_SPELL * 3).await;
    echo(&tenant.agent("default").unwrap()).await.unwrap();
    assert_eq!(loads(), 2);
}

#[tokio::test(start_paused = true)]
async fn without_a_quiet_spell_a_connection_outlasts_every_handle() {
    let world = World::in_memory();
    let server = world.server("mcp", TestServer::builder()).await;
    let process = world.open().await;
    let agent = || process.tenant.agent("other").unwrap();
    agent().add(NAME, spec(&server)).await.unwrap();

    sleep(Duration::from_secs(3600)).await;
    assert!(agent().status(NAME).await.unwrap().state.is_ready());
}
