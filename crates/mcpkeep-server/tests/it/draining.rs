//! Stopping in good order.

use std::time::Duration;

use mcpkeep_testkit::RunState;
use serde_json::json;
use tokio::net::TcpStream;

use crate::host::{Way, failure, text};
use crate::world::{Setup, World, toolbox};

#[tokio::test]
async fn streams_end_gracefully_at_once_and_calls_are_answered_first() {
    let mut world = World::new().await;
    let server = world.start("box", toolbox()).await;
    let (stream, listener) = world.open_streams().await;
    let mut host = world.host(Way::STATELESS_HTTP).await;
    let call = host.begin_call("box_gate", json!({})).await;
    server.wait_for_runs("gate", 1).await;
    let _idle = TcpStream::connect(world.client.address).await.unwrap();

    world.stop();
    assert!(stream.rest().await.is_empty());
    let last = listener.json().await;
    assert_eq!(last["result"]["resultType"], "complete");
    assert_eq!(
        last["result"]["_meta"]["io.modelcontextprotocol/subscriptionId"],
        last["id"]
    );

    server.open_gate();
    assert_eq!(text(&host.response(call).await["result"]), "opened");
    world.stopped().await;
}

#[tokio::test]
async fn a_call_that_outlasts_the_drain_is_told_that_its_outcome_is_unknown() {
    let mut setup = Setup::default();
    setup.http.drain = Duration::from_millis(1);
    let mut world = World::set_up(setup).await;
    let server = world.start("box", toolbox()).await;
    let mut host = world.host(Way::HTTP).await;
    let call = host.begin_call("box_gate", json!({})).await;
    server.wait_for_runs("gate", 1).await;

    world.stop();
    world.stopped().await;
    world.manager.shutdown().await;
    assert!(failure(&host.response(call).await["result"]).contains("may or may not have run"));
}

#[tokio::test(start_paused = true)]
async fn at_the_end_of_input_quick_requests_are_answered_and_slow_ones_cancelled() {
    let world = World::new().await;
    let server = world.run("box", toolbox().stateless()).await;
    let mut host = world.host(Way::STATELESS_STDIO).await;
    let listener = host
        .begin("subscriptions/listen", json!({"notifications": {}}))
        .await;
    host.begin_call("box_gate", json!({})).await;
    let quick = host.begin_call("box_count", json!({})).await;

    let cut = host.hang_up().await.unwrap_err();
    assert_eq!(cut.code(), mcpkeep::Code::OutcomeUnknown);
    assert_eq!(text(&host.response(quick).await["result"]), "1");
    assert_eq!(
        host.response(listener).await["result"]["resultType"],
        "complete"
    );
    server
        .wait_for_run(|run| run.state == RunState::Cancelled)
        .await;
}
