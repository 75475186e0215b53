//! A stateless host's retry, for a call that is parked on another replica.

use std::time::Duration;

use mcpkeep_testkit::{Outcome, Run, RunState, StoreCall, TestServer, Tool, wait_until};
use serde_json::{Value, json};

use crate::host::{Asked, Host, Way, failure, text};
use crate::questions::{accept, everything, received};
use crate::rounds::UNKNOWN;
use crate::world::{World, toolbox};

fn no_roots() -> Value {
    json!({"roots": []})
}

/// Asks, reports progress, and answers with `size` bytes once the gate is open.
fn patient() -> Tool {
    Tool::new("patient", |call| async move {
        if call.ask("roots/list", json!({})).await.is_ok() {
            call.progress(1, 2).await;
        }
        call.wait_for_gate().await;
        call.progress(2, 2).await;
        Outcome::text("x".repeat(call.arguments()["size"].as_u64().unwrap() as usize))
    })
}

/// A call of [`patient`] that is parked on `holder`, and a host on the other replica.
struct Scene {
    holder: World,
    server: TestServer,
    first: Host,
    asked: Asked,
    second: Host,
    _replica: World,
}

impl Scene {
    async fn new(way: Way, size: usize) -> Self {
        let holder = World::new().await;
        let server = holder.run("box", toolbox().tool(patient())).await;
        let mut first = holder.host_with(way, everything()).await;
        let call = json!({"size": size});
        let asked = first.call_until_asked("box_patient", call).await;
        let replica = holder.replica().await;
        replica.spawner.install("box", &server);
        Self {
            second: replica.host_with(way, everything()).await,
            _replica: replica,
            holder,
            server,
            first,
            asked,
        }
    }

    /// Returns once the holder has the answer, which it shows by its first report.
    async fn retry(&mut self) -> u64 {
        let store = self.holder.store.clone();
        let posted = move || store.count(|call| call.writes("mail"));
        let (before, retry) = (posted(), self.asked.retry_with(no_roots()));
        let id = self.second.begin("tools/call", retry).await;
        wait_until("a report", || posted() >= before + 2).await;
        id
    }

    async fn assert_ran_once_and_was_cancelled(&self) {
        let is_cancelled = |run: &Run| run.state == RunState::Cancelled;
        self.server.wait_for_run(is_cancelled).await;
        assert_eq!(self.server.run_count("patient"), 1);
    }
}

#[tokio::test]
async fn each_round_may_come_to_another_replica_and_the_call_runs_once() {
    let world = World::new().await;
    let twice = Tool::new("twice", |call| async move {
        let first = call.ask("roots/list", json!({})).await.unwrap();
        let second = call.ask("roots/list", json!({})).await.unwrap();
        call.progress(1, 1).await;
        Outcome::text(json!([first, second]).to_string())
    });
    let server = world.start("box", toolbox().tool(twice)).await;
    let replicas = [world.replica().await, world.replica().await];
    let mut host = world.host_with(Way::STATELESS_HTTP, everything()).await;
    let mut call = json!({"name": "box_twice", "_meta": {"progressToken": "first"}});
    let mut result = host.result("tools/call", call.clone()).await;

    let answers = ["file:///1", "file:///2"].map(|uri| json!({"roots": [{"uri": uri}]}));
    for (replica, answer) in replicas.iter().zip(&answers) {
        call["requestState"] = result["requestState"].take();
        call["inputResponses"] = json!({"mcpkeep-question": answer});
        call["_meta"]["progressToken"] = "later".into();
        let host = host.turn_to(replica);
        result = host.result("tools/call", call.clone()).await;
    }
    assert_eq!(received(&result), json!(answers));
    let progress = host.all("notifications/progress");
    assert_eq!(progress.len(), 1);
    assert_eq!(progress[0]["params"]["progressToken"], "later");
    assert_eq!(server.run_count("twice"), 1);
}

#[tokio::test(start_paused = true)]
async fn at_most_once_when_two_replicas_get_the_same_retry() {
    let world = World::new().await;
    let server = world.run("box", toolbox()).await;
    let mut host = world.host_with(Way::STATELESS_STDIO, everything()).await;
    let asked = host.call_until_asked("box_elicit", json!({})).await;
    let replicas = [world.replica().await, world.replica().await];
    let way = Way::STATELESS_STDIO;
    let mut one = replicas[0].host_with(way, everything()).await;
    let mut other = replicas[1].host_with(way, everything()).await;

    let mut results: [Value; 2] = tokio::join!(
        one.conclude(&asked, accept("Ada")),
        other.conclude(&asked, accept("Ada"))
    )
    .into();
    results.sort_by_key(|result| result["isError"] == true);
    assert_eq!(received(&results[0]), accept("Ada"));
    assert!(failure(&results[1]).contains(UNKNOWN));
    assert_eq!(server.run_count("elicit"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_silent_call_outlasts_the_wait_for_its_holder_and_a_lost_acknowledgement() {
    let mut scene = Scene::new(Way::STATELESS_STDIO, 2).await;
    let id = scene.retry().await;
    tokio::time::sleep(Duration::from_secs(40)).await;
    let writes_mail = |call: &StoreCall| call.writes("mail");
    let store = &scene.holder.store;
    let _in_doubt = store.intercept(writes_mail).times(2).fail_after();
    scene.server.open_gate();
    assert_eq!(text(&scene.second.response(id).await["result"]), "xx");
}

#[tokio::test(start_paused = true)]
async fn at_most_once_when_the_holder_is_gone_before_the_retry() {
    let mut scene = Scene::new(Way::STATELESS_STDIO, 1).await;
    scene.first.hang_up().await.unwrap();
    let result = scene.second.conclude(&scene.asked, no_roots()).await;
    assert!(failure(&result).contains(UNKNOWN));
    scene.assert_ran_once_and_was_cancelled().await;
}

#[tokio::test(start_paused = true)]
async fn at_most_once_when_the_holder_is_cut_off_after_the_retry() {
    let mut scene = Scene::new(Way::STATELESS_STDIO, 1).await;
    let id = scene.retry().await;
    let _outage = scene.holder.store.intercept(StoreCall::is_commit).fail();
    assert!(failure(&scene.second.response(id).await["result"]).contains(UNKNOWN));
    scene.assert_ran_once_and_was_cancelled().await;
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_cannot_be_stored_can_be_made_again() {
    let mut scene = Scene::new(Way::STATELESS_STDIO, 1).await;
    scene.server.open_gate();
    let outage = scene.holder.store.intercept(StoreCall::is_commit).fail();
    let result = scene.second.conclude(&scene.asked, no_roots()).await;
    assert!(failure(&result).contains(UNKNOWN));
    outage.release();
    let result = scene.second.conclude(&scene.asked, no_roots()).await;
    assert_eq!(text(&result), "x");
}

#[tokio::test(start_paused = true)]
async fn cancelling_the_retry_cancels_the_call() {
    let mut scene = Scene::new(Way::STATELESS_STDIO, 1).await;
    let id = scene.retry().await;
    let began = tokio::time::Instant::now();
    scene.second.cancel(id).await;
    scene.assert_ran_once_and_was_cancelled().await;
    // On the paused clock, so this says only that it was not the call's own deadline.
    assert!(began.elapsed() < Duration::from_secs(10));
}

#[tokio::test(start_paused = true)]
async fn a_result_too_large_to_pass_on_is_reported_as_such() {
    let mut scene = Scene::new(Way::STATELESS_STDIO, 8 << 20).await;
    scene.server.open_gate();
    let result = scene.second.conclude(&scene.asked, no_roots()).await;
    assert!(failure(&result).contains("between replicas"));
    assert!(failure(&result).contains(UNKNOWN));
}

#[tokio::test]
async fn a_holder_that_is_stopping_finishes_the_call_first() {
    let mut scene = Scene::new(Way::STATELESS_HTTP, 1).await;
    let id = scene.retry().await;
    scene.holder.stop();
    let stopping = tokio::time::timeout(Duration::from_millis(100), scene.holder.stopped());
    assert!(stopping.await.is_err());
    scene.server.open_gate();
    scene.holder.stopped().await;
    scene.holder.manager.shutdown().await;
    assert_eq!(text(&scene.second.response(id).await["result"]), "x");
}
