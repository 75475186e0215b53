//! One MCP session whose messages come to different replicas.

use mcpkeep_testkit::{RunState, StoreCall, eventually, wait_until};
use serde_json::json;

use crate::host::{Host, Way, text};
use crate::questions::{accept, everything, received};
use crate::world::{World, both_eras, toolbox};

async fn ping(host: &mut Host) -> u16 {
    host.post("ping", json!({})).await.status
}

/// Whether a call's message at level `info` reaches the host.
async fn hears_info(host: &mut Host) -> bool {
    let call = json!({"name": "box_log", "arguments": {"text": "hello"}});
    let messages = host.post("tools/call", call).await.rest().await;
    assert_eq!(text(&messages.last().unwrap()["result"]), "logged");
    messages.len() > 1
}

#[tokio::test]
async fn an_answer_reaches_the_replica_that_asked_and_only_from_its_own_session() {
    let cases = [
        ("elicit", accept("Ada")),
        ("roots", json!({"roots": [{"uri": "file:///work"}]})),
        (
            "sample",
            json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "4"}}),
        ),
    ];
    for server in both_eras() {
        let world = World::new().await;
        let _server = world.start("box", server).await;
        let replica = world.replica().await;
        let mut host = world.host_with(Way::HTTP, everything()).await;
        let mut stranger = replica.host_with(Way::HTTP, everything()).await;
        for (tool, answer) in &cases {
            let (host, tool) = (host.turn_to(&world), format!("box_{tool}"));
            let asked = host.call_until_asked(&tool, json!({})).await;
            stranger.answer(&asked.question, accept("not yours")).await;
            let result = host.turn_to(&replica).conclude(&asked, answer.clone());
            assert_eq!(received(&result.await), *answer);
        }
    }
}

#[tokio::test]
async fn an_answer_too_large_to_pass_on_is_refused_and_its_server_is_told() {
    let world = World::new().await;
    let _server = world.start("box", toolbox()).await;
    let replica = world.replica().await;
    let mut host = world.host_with(Way::HTTP, everything()).await;
    let asked = host.call_until_asked("box_elicit", json!({})).await;

    let result = accept(&"x".repeat(8 << 20));
    let answer = json!({"jsonrpc": "2.0", "id": asked.question["id"], "result": result});
    assert_eq!(host.turn_to(&replica).client.post(answer).await.status, 413);
    let response = host.response_text(asked.id).await;
    assert!(response.contains("between replicas"), "{response}");
}

#[tokio::test]
async fn a_cancellation_reaches_its_call_and_no_other_sessions() {
    let world = World::new().await;
    let server = world.start("box", toolbox()).await;
    let replica = world.replica().await;
    let (mut host, mut other) = (world.host(Way::HTTP).await, world.host(Way::HTTP).await);
    let id = host.begin_call("box_gate", json!({})).await;
    assert_eq!(other.begin_call("box_gate", json!({})).await, id);
    server.wait_for_runs("gate", 2).await;

    host.turn_to(&replica).cancel(id).await;
    server
        .wait_for_run(|run| run.state == RunState::Cancelled)
        .await;
    server.open_gate();
    assert_eq!(text(&other.response(id).await["result"]), "opened");
    assert!(host.heard(|message| message["id"] == id).is_empty());
}

#[tokio::test]
async fn delete_ends_the_session_on_replicas_that_have_it_and_on_those_that_never_did() {
    let world = World::new().await;
    let (server, mut host, stream) = world.busy_session().await;

    let replica = world.replica().await;
    assert_eq!(host.turn_to(&replica).client.status_of("DELETE").await, 200);
    assert!(stream.rest().await.is_empty());
    server
        .wait_for_run(|run| run.state == RunState::Cancelled)
        .await;
    for replica in [&replica, &world, &world.replica().await] {
        assert_eq!(ping(host.turn_to(replica)).await, 404);
    }
}

#[tokio::test]
async fn the_log_level_holds_on_every_replica() {
    let world = World::new().await;
    let _server = world.start("box", toolbox().stateless()).await;
    let mut host = world.host(Way::HTTP).await;
    assert!(hears_info(&mut host).await);

    let (replica, level) = (world.replica().await, json!({"level": "error"}));
    host.turn_to(&replica)
        .result("logging/setLevel", level)
        .await;
    let late = world.replica().await;
    assert!(!hears_info(host.turn_to(&late)).await);
    let call = host.message("tools/call", json!({"name": "box_log"}));
    let client = &host.turn_to(&world).client;
    let is_quiet = || async { (client.post(&call).await.rest().await.len() == 1).then_some(()) };
    eventually("the first replica to follow", is_quiet).await;
}

#[tokio::test]
async fn subscriptions_follow_the_stream_which_is_on_one_replica_at_a_time() {
    let world = World::new().await;
    let notes = toolbox().resource("note://a", "").resource("note://b", "");
    let server = world.start("box", notes).await;
    let replica = world.replica().await;
    let mut host = world.host(Way::HTTP).await;
    let old = host.client.send("GET", String::new()).await;
    let announced = || world.store.count(|call| call.writes("mail")) == 1;
    wait_until("the stream to be announced", announced).await;
    let uri = |uri: &str| json!({"uri": uri});
    host.result("resources/subscribe", uri("note://a")).await;

    host.turn_to(&replica).listen(&[]).await;
    assert!(old.rest().await.is_empty());
    host.turn_to(&world);
    host.result("resources/subscribe", uri("note://b")).await;
    for uri in ["note://a", "note://b"] {
        let is_heard = || {
            server.set_resource(uri, "changed");
            !host.heard(|heard| heard["params"]["uri"] == uri).is_empty()
        };
        wait_until("an update", is_heard).await;
    }

    host.result("resources/unsubscribe", uri("note://a")).await;
    let both_let_go = || server.rpcs("resources/unsubscribe").len() == 2;
    wait_until("both replicas to unsubscribe", both_let_go).await;
}

#[tokio::test]
async fn a_change_of_roots_reaches_the_servers_of_every_replica() {
    let world = World::new().await;
    let server = world.start("box", toolbox()).await;
    let replica = world.replica().await;
    let mut host = world.host_with(Way::HTTP, everything()).await;
    for replica in [&world, &replica] {
        host.turn_to(replica).call("box_count", json!({})).await;
    }
    let changed = "notifications/roots/list_changed";
    host.notify(changed, json!({})).await;
    wait_until("both to pass it on", || server.rpcs(changed).len() == 2).await;
}

#[tokio::test]
async fn without_the_store_calls_go_on_anywhere_and_what_must_be_shared_is_refused() {
    let world = World::new().await;
    let _server = world.start("box", toolbox().stateless()).await;
    let replica = world.replica().await;
    let mut host = world.host_with(Way::HTTP, everything()).await;
    let mut earlier = world.host(Way::HTTP).await;
    earlier.turn_to(&replica).call("box_count", json!({})).await;
    let asked = host.call_until_asked("box_elicit", json!({})).await;

    let outage = world.store.intercept(|_: &StoreCall| true).fail();
    let host = host.turn_to(&replica);
    let level = json!({"level": "error"});
    let refusal = host.error("logging/setLevel", level).await;
    assert_eq!(refusal["data"]["code"], "store_unavailable");
    assert_eq!(host.client.status_of("DELETE").await, 503);
    let answer = json!({"jsonrpc": "2.0", "id": asked.question["id"], "result": accept("Bo")});
    assert_eq!(host.client.post(answer).await.status, 503);
    assert!(hears_info(host).await);

    outage.release();
    let result = host.conclude(&asked, accept("Ada")).await;
    assert_eq!(received(&result), accept("Ada"));
}
