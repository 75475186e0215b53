//! A server's questions reach the host that caused them, in that host's own way.

use mcpkeep::{
    ByteStream, Elicitation, ElicitationAnswer, ElicitationHandler, InProcessServer, ServerSpec,
    async_trait,
};
use mcpkeep_testkit::{TestServer, Tool, wait_until};
use serde_json::{Value, json};

use crate::host::{Host, Way, failure, text};
use crate::world::{Setup, World, both_eras, every_pair, toolbox};

pub fn everything() -> Value {
    json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {"listChanged": true}})
}

pub fn accept(name: &str) -> Value {
    json!({"action": "accept", "content": {"name": name}})
}

/// The answer that one of the testkit's asking tools received.
pub fn received(result: &Value) -> Value {
    serde_json::from_str(text(result)).unwrap()
}

#[tokio::test]
async fn forms_sampling_and_roots_are_answered_across_eras() {
    let sampled =
        json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "4"}});
    let cases = [
        ("box_elicit", "elicitation/create", accept("Ada")),
        ("box_sample", "sampling/createMessage", sampled),
        (
            "box_roots",
            "roots/list",
            json!({"roots": [{"uri": "file:///work"}]}),
        ),
    ];
    for (way, server) in every_pair() {
        let world = World::new().await;
        let _server = world.start("box", server).await;
        let mut host = world.host_with(way, everything()).await;
        for (tool, method, answer) in &cases {
            let asked = host.call_until_asked(tool, json!({})).await;
            assert_eq!(asked.question["method"], *method);
            assert_eq!(
                received(&host.conclude(&asked, answer.clone()).await),
                *answer
            );
        }
    }
}

#[tokio::test]
async fn a_visit_has_an_id_in_the_handshake_era_only() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let _server = world.start("box", server).await;
        let mut host = world.host_with(way, everything()).await;
        let asked = host
            .call_until_asked("box_elicit", json!({"url": "https://pay.test/1"}))
            .await;
        let params = &asked.question["params"];
        assert_eq!(params["url"], "https://pay.test/1");
        assert_eq!(params["elicitationId"].is_string(), !way.is_stateless());
        let answer = json!({"action": "accept"});
        assert_eq!(
            received(&host.conclude(&asked, answer.clone()).await),
            answer
        );
    }
}

#[tokio::test]
async fn two_hosts_each_get_their_own_question_and_answer() {
    for (way, server) in every_pair().filter(|(way, _)| way.is_http) {
        let world = World::new().await;
        let _server = world.start("box", server).await;
        let mut one = world.host_with(way, everything()).await;
        let mut other = world.host_with(way, everything()).await;
        let first = one
            .call_until_asked("box_elicit", json!({"url": "https://one.test"}))
            .await;
        let second = other
            .call_until_asked("box_elicit", json!({"url": "https://other.test"}))
            .await;
        assert_eq!(first.question["params"]["url"], "https://one.test");
        assert_eq!(second.question["params"]["url"], "https://other.test");

        if !way.is_stateless() {
            other.answer(&first.question, accept("not yours")).await;
        }
        assert_eq!(
            received(&other.conclude(&second, accept("other")).await),
            accept("other")
        );
        assert_eq!(
            received(&one.conclude(&first, accept("one")).await),
            accept("one")
        );
    }
}

#[tokio::test]
async fn the_end_of_a_visit_is_told_only_to_the_host_that_was_asked() {
    let world = World::new().await;
    let server = world.start("box", toolbox()).await;
    let mut hosts = [
        world.host_with(Way::HTTP, everything()).await,
        world.host(Way::HTTP).await,
    ];
    for host in &mut hosts {
        host.listen(&[]).await;
    }
    let asked = hosts[0]
        .call_until_asked("box_elicit", json!({"url": "https://pay.test"}))
        .await;
    hosts[0].conclude(&asked, json!({"action": "accept"})).await;

    let complete = "notifications/elicitation/complete";
    server.wait_for_listeners(2).await;
    server.notify(complete, json!({"elicitationId": "visit"}));
    server.notify(
        "notifications/message",
        json!({"level": "error", "data": "afterwards"}),
    );
    hosts[0].wait_for(complete, 1).await;
    hosts[1].wait_for("notifications/message", 1).await;
    assert!(hosts[1].all(complete).is_empty());
}

#[tokio::test]
async fn a_server_is_told_only_what_the_caller_can_answer() {
    let declared = json!({"sampling": {}, "tasks": {}, "extensions": {"io.example/ui": {}}});
    for (way, server) in every_pair() {
        let world = World::new().await;
        let tell = Tool::new("tell", |call| async move {
            mcpkeep_testkit::Outcome::text(call.client_capabilities().to_string())
        });
        let _server = world.start("box", server.tool(tell)).await;
        let mut host = world.host_with(way, declared.clone()).await;
        assert_eq!(
            received(&host.call("box_tell", json!({})).await),
            json!({"sampling": {}})
        );
    }
}

#[tokio::test]
async fn a_cancelled_calls_question_is_withdrawn() {
    let world = World::new().await;
    let _server = world.start("box", toolbox().stateless()).await;
    let mut host = world.host_with(Way::STDIO, everything()).await;
    let asked = host.call_until_asked("box_elicit", json!({})).await;
    host.cancel(asked.id).await;
    let withdrawal = host.wait_for("notifications/cancelled", 1).await;
    assert_eq!(withdrawal["params"]["requestId"], asked.question["id"]);
}

#[tokio::test]
async fn an_answer_that_cannot_be_read_ends_the_question() {
    for way in [Way::STDIO, Way::HTTP] {
        let world = World::new().await;
        let _server = world.start("box", toolbox()).await;
        let mut host = world.host_with(way, everything()).await;
        let asked = host.call_until_asked("box_elicit", json!({})).await;
        host.send(json!({"jsonrpc": "2.0", "id": asked.question["id"]}))
            .await;
        assert_eq!(host.response(asked.id).await["result"]["isError"], true);
    }
}

#[tokio::test]
async fn the_only_host_is_asked_outside_calls_once_it_is_initialized() {
    let first = World::new().await;
    let server = first.run("box", toolbox()).await;
    first.manager.shutdown().await;

    let world = first.replica().await;
    world.spawner.install("box", &server);
    let mut host = Host::silent(&world, Way::STDIO, None, everything());
    host.initialize().await;
    world
        .agent
        .wait_settled(crate::world::TIMEOUT)
        .await
        .unwrap();
    let roots = json!({"roots": [{"uri": "file:///work"}]});
    let (answer, ()) = tokio::join!(server.ask("roots/list", json!({})), async {
        host.result("ping", json!({})).await;
        assert!(host.all("roots/list").is_empty());
        host.notify("notifications/initialized", json!({})).await;
        let question = host.wait_for("roots/list", 1).await;
        host.answer(&question, roots.clone()).await;
    });
    assert_eq!(answer, Ok(roots));

    let changed = "notifications/roots/list_changed";
    host.notify(changed, json!({})).await;
    wait_until("the server hears of it", || server.rpcs(changed).len() == 1).await;
    let call = host.begin_call("box_count", json!({})).await;
    let question = host.wait_for("roots/list", 2).await;
    host.answer(&question, json!({"roots": []})).await;
    assert_eq!(text(&host.response(call).await["result"]), "1");
    assert_eq!(
        world.spawner.launches().len(),
        1,
        "one child serves lists and calls"
    );
}

#[tokio::test]
async fn a_server_of_both_eras_is_spoken_to_in_that_of_the_only_host() {
    let first = World::new().await;
    let server = first.run("box", toolbox().both_eras()).await;
    let revision = async |world: &World| world.agent.status("box").await.unwrap().protocol_version;
    assert_eq!(revision(&first).await, Some("2026-07-28"));
    first.manager.shutdown().await;

    let world = first.replica().await;
    world.spawner.install("box", &server);
    let mut host = world.host_with(Way::STDIO, everything()).await;
    host.call("box_count", json!({})).await;

    assert_eq!(revision(&world).await, Some("2025-11-25"));
}

#[tokio::test]
async fn one_child_serves_the_lists_and_calls_of_the_first_host_over_http() {
    let first = World::new().await;
    let server = first.run("box", toolbox()).await;
    let session = first.host_with(Way::HTTP, everything()).await.client;
    first.manager.shutdown().await;

    for (way, is_taken_up) in [
        (Way::HTTP, false),
        (Way::HTTP, true),
        (Way::STATELESS_HTTP, false),
    ] {
        let world = first.replica().await;
        world.spawner.install("box", &server);
        let mut host = match is_taken_up {
            false => world.host_with(way, everything()).await,
            true => {
                let mut host = Host::silent(&world, way, None, everything());
                host.client = session.at(world.client.address);
                host
            }
        };
        host.tools().await;
        host.call("box_count", json!({})).await;
        assert_eq!(world.spawner.launches().len(), 1, "{way:?} {is_taken_up}");
        world.manager.shutdown().await;
    }
}

#[tokio::test]
async fn a_question_that_could_be_for_either_of_two_hosts_reaches_neither() {
    for way in [Way::HTTP, Way::STATELESS_HTTP] {
        let world = World::new().await;
        let server = world.run("box", toolbox()).await;
        let mut one = world.host_with(way, everything()).await;
        let mut other = world.host_with(way, everything()).await;
        let waiting = other.begin_call("box_gate", json!({})).await;
        server.wait_for_runs("gate", 1).await;

        failure(&one.call("box_elicit", json!({})).await);
        server.open_gate();
        assert_eq!(text(&other.response(waiting).await["result"]), "opened");
        for host in [&one, &other] {
            assert!(host.all("elicitation/create").is_empty());
        }

        let asked = one.call_until_asked("box_elicit", json!({})).await;
        let result = one.conclude(&asked, accept("Ada")).await;
        assert_eq!(received(&result), accept("Ada"));
    }
}

struct Inside(TestServer);

#[async_trait]
impl InProcessServer for Inside {
    async fn connect(&self) -> std::io::Result<Box<dyn ByteStream>> {
        Ok(Box::new(self.0.connect_stream()))
    }
}

struct Operator;

#[async_trait]
impl ElicitationHandler for Operator {
    async fn elicit(&self, question: Elicitation) -> ElicitationAnswer {
        ElicitationAnswer::Accept(Some(json!({"name": question.server}).into()))
    }
}

#[tokio::test]
async fn the_librarys_handler_answers_an_in_process_server_when_the_host_cannot() {
    for server in both_eras() {
        let inside = Inside(server.build());
        let manager = Box::new(|builder: mcpkeep::ManagerBuilder| {
            builder
                .elicitation_handler(Operator)
                .in_process_server("inside", inside)
        });
        let world = World::set_up(Setup {
            manager,
            ..Setup::default()
        })
        .await;
        world
            .agent
            .add("box", ServerSpec::in_process("inside").trusted())
            .await
            .unwrap();
        for way in Way::ALL {
            let result = world.host(way).await.call("box_elicit", json!({})).await;
            assert_eq!(received(&result), accept("box"));
        }
    }
}
