//! Tasks in both forms: those that a host follows, and those that we run for it.

use std::pin::pin;

use futures_util::FutureExt;
use mcpkeep::{Code, Progress};
use mcpkeep_testkit::{Outcome, Tool, wait_until};
use serde_json::{Value, json};

use crate::host::{Host, Way, text};
use crate::questions::{accept, everything};
use crate::task_server::{Form, OWN_ID, RELATED, TaskServer, done, working};
use crate::world::World;

fn every_pair() -> impl Iterator<Item = (Way, Form)> {
    let ways = Way::ALL.into_iter();
    ways.flat_map(|way| Form::BOTH.map(|form| (way, form)))
}

fn watched_job() -> Value {
    json!({"name": "box_job", "_meta": {"progressToken": "mine"}})
}

#[tokio::test]
async fn a_host_follows_a_task_under_a_sealed_id() {
    for way in Way::ALL {
        for (only, tool) in [(None, "box_job"), (Some("box"), "job")] {
            let world = World::new().await;
            let other = TaskServer::start(&world, "other", Form::of(way)).await;
            let server = TaskServer::start(&world, "box", Form::of(way)).await;
            let mut host = Host::with_tasks(&world, way, only).await;

            let task = host.start_task(tool).await;
            assert!(!task.to_string().contains(OWN_ID));
            let status = host.result("tasks/get", task.clone()).await;
            assert_eq!(status["taskId"], task["taskId"]);
            assert_eq!(status["statusMessage"], "digging");

            server.finish();
            if way.is_stateless() {
                let status = host.result("tasks/get", task.clone()).await;
                assert_eq!(status["result"], done());
            } else {
                let result = host.result("tasks/result", task.clone()).await;
                assert_eq!((text(&result), &result["_meta"][RELATED]), ("dug", &task));
            }
            host.result("tasks/cancel", task).await;
            assert_eq!(server.ids("tasks/cancel"), [OWN_ID]);
            assert!(other.ids("tasks/get").is_empty());
        }
    }
}

#[tokio::test]
async fn an_id_is_refused_from_another_agent_or_route_and_so_is_the_servers_own() {
    let (world, way) = (World::new().await, Way::STATELESS_HTTP);
    let server = TaskServer::start(&world, "box", Form::Extension).await;
    let mut host = Host::with_tasks(&world, way, None).await;
    let task = host.start_task("box_job").await;

    let tenant = world.manager.tenant("default").unwrap();
    let (agent, spec) = (tenant.agent("second").unwrap(), crate::world::spec(&server));
    agent.add("box", spec).await.unwrap();
    let own = json!({"taskId": OWN_ID});
    assert_eq!(host.error("tasks/get", own).await["code"], -32602);
    for path in ["/mcp/second", "/mcp/default/box"] {
        host.client = host.client.path(path);
        assert_eq!(host.error("tasks/get", task.clone()).await["code"], -32602);
    }
    assert!(server.ids("tasks/get").is_empty());
}

#[tokio::test]
async fn a_host_lists_and_hears_of_its_own_tasks_only() {
    let world = World::new().await;
    let server = TaskServer::start(&world, "box", Form::Core).await;
    let mut owner = Host::with_tasks(&world, Way::HTTP, Some("box")).await;
    let mut stranger = Host::with_tasks(&world, Way::HTTP, Some("box")).await;
    owner.listen(&[]).await;
    stranger.listen(&[]).await;
    let task = owner.start_task("job").await;

    let id = task["taskId"].as_str().unwrap();
    assert_eq!(owner.listed("tasks/list", "taskId").await, [id]);
    assert!(stranger.listed("tasks/list", "taskId").await.is_empty());

    // A server that ignores the case of keys could take the second id.
    owner
        .error("tasks/result", json!({"taskId": id, "TaskId": "task-2"}))
        .await;
    assert!(server.ids("tasks/result").is_empty());

    server.notify("notifications/tasks/status", working());
    server.notify("notifications/example", json!({}));
    let status = owner.wait_for("notifications/tasks/status", 1).await;
    assert_eq!(status["params"]["taskId"], id);
    stranger.wait_for("notifications/example", 1).await;
    assert!(stranger.all("notifications/tasks/status").is_empty());
}

#[tokio::test]
async fn a_request_can_belong_only_to_a_task_whose_id_the_host_was_given() {
    let world = World::new().await;
    let server = TaskServer::start(&world, "box", Form::Core).await;
    let mut host = Host::with_tasks(&world, Way::STDIO, Some("box")).await;
    let (task, own) = (host.start_task("job").await, json!({"taskId": OWN_ID}));

    for (sent, seen) in [(&task, &own), (&own, &Value::Null)] {
        let params = json!({"name": "echo", "_meta": {RELATED: sent}});
        host.result("tools/call", params).await;
        let run = server.runs().pop().unwrap();
        assert_eq!(run.request.params()["_meta"][RELATED], *seen);
    }
}

#[tokio::test]
async fn a_stateless_host_subscribes_to_a_task_by_its_sealed_id() {
    let world = World::new().await;
    let server = TaskServer::start(&world, "box", Form::Extension).await;
    let mut host = Host::with_tasks(&world, Way::STATELESS_HTTP, None).await;
    let id = host.start_task("box_job").await["taskId"].take();

    let wanted = json!({"notifications": {"taskIds": [id, "made-up"]}});
    host.begin("subscriptions/listen", wanted).await;
    let agreed = host
        .wait_for("notifications/subscriptions/acknowledged", 1)
        .await;
    assert_eq!(agreed["params"]["notifications"], json!({"taskIds": [id]}));
    let asked = server.rpcs("subscriptions/listen").pop().unwrap();
    assert_eq!(
        asked.params()["notifications"],
        json!({"taskIds": [OWN_ID]})
    );

    server.notify("notifications/tasks", working());
    let status = host.wait_for("notifications/tasks", 1).await;
    assert_eq!(status["params"]["taskId"], id);
}

#[tokio::test]
async fn the_task_of_a_tool_that_is_switched_off_can_only_be_cancelled() {
    for way in Way::ALL {
        let world = World::new().await;
        let server = TaskServer::start(&world, "box", Form::of(way)).await;
        let mut host = Host::with_tasks(&world, way, None).await;
        let task = host.start_task("box_job").await;
        let switching = world.agent.set_tool_enabled("box", "job", false);
        switching.await.unwrap();

        for method in ["tasks/get", "tasks/update"] {
            let error = host.error(method, task.clone()).await;
            assert_eq!(error["data"]["code"], "tool_denied", "{error}");
            assert!(server.ids(method).is_empty());
        }
        host.error("tools/call", json!({"name": "box_job", "task": {}}))
            .await;
        assert_eq!(server.run_count("job"), 1);
        host.result("tasks/cancel", task).await;
    }
}

#[tokio::test]
async fn an_id_past_the_limit_is_not_kept() {
    let world = World::new().await;
    let created = Outcome::Json(json!({"task": {"taskId": "x".repeat(2000)}}));
    let server = Form::Core
        .builder()
        .tool(Tool::named("job").returns(created));
    let _server = world.start("box", server).await;
    let mut host = Host::with_tasks(&world, Way::STDIO, None).await;

    let error = host
        .error("tools/call", json!({"name": "box_job", "task": {}}))
        .await;
    assert_eq!(error["data"]["code"], "outcome_unknown");
    assert!(host.listed("tasks/list", "taskId").await.is_empty());
}

#[tokio::test]
async fn a_host_that_knows_no_tasks_gets_the_result() {
    for (way, form) in every_pair() {
        let world = World::new().await;
        let server = TaskServer::start(&world, "box", form).await;
        server.finish();
        let mut host = world.host(way).await;

        // An SDK refuses to make a plain call of a tool that requires a task.
        let listed = host.result("tools/list", json!({})).await;
        assert!(!listed.to_string().contains(r#""taskSupport":"required""#));
        let result = host.call("box_job", json!({})).await;
        assert_eq!(text(&result), "dug");
        assert!(!result.to_string().contains(OWN_ID), "{result}");
        assert_eq!(server.run_count("job"), 1);
        assert!(server.ids("tasks/cancel").is_empty());
    }
}

#[tokio::test]
async fn a_task_that_we_run_reports_its_status_as_progress_and_is_cancelled_with_its_call() {
    for (way, form) in every_pair() {
        let world = World::new().await;
        let server = TaskServer::start(&world, "box", form).await;
        let mut host = world.host(way).await;

        let id = host.begin("tools/call", watched_job()).await;
        let first = host.wait_for("notifications/progress", 1).await["params"].take();
        let second = host.wait_for("notifications/progress", 2).await["params"].take();
        assert_eq!(
            (&first["progressToken"], &first["message"]),
            (&json!("mine"), &json!("digging"))
        );
        assert!(first["progress"].as_f64() < second["progress"].as_f64());

        host.cancel(id).await;
        wait_until("tasks/cancel", || server.ids("tasks/cancel") == [OWN_ID]).await;
    }
}

#[tokio::test]
async fn a_task_that_we_run_has_its_question_answered_once() {
    for way in Way::ALL {
        let world = World::new().await;
        let server = TaskServer::start(&world, "box", Form::Extension).await;
        let params = json!({"message": "Who?", "requestedSchema": {"type": "object"}});
        let question = json!({"method": "elicitation/create", "params": params});
        server.set(json!({"status": "input_required", "inputRequests": {"who": question}}));
        let mut host = world.host_with(way, everything()).await;

        let asked = host.call_until_asked("box_job", json!({})).await;
        assert_eq!(asked.question["params"]["message"], "box: Who?");
        let polls = server.ids("tasks/get").len();
        let (result, ()) = tokio::join!(host.conclude(&asked, accept("Ada")), async {
            wait_until("more polls", || server.ids("tasks/get").len() > polls + 2).await;
            server.finish();
        });
        assert_eq!(text(&result), "dug");
        let [update] = &server.rpcs("tasks/update")[..] else {
            panic!("the answer was not sent exactly once");
        };
        assert_eq!(
            update.params()["inputResponses"],
            json!({"who": accept("Ada")})
        );
    }
}

#[tokio::test]
async fn a_task_that_we_run_passes_on_its_error() {
    let world = World::new().await;
    let server = TaskServer::start(&world, "box", Form::Extension).await;
    let error = json!({"code": -32050, "message": "hit a rock"});
    server.set(json!({"status": "failed", "error": error}));
    let mut host = world.host(Way::STDIO).await;
    assert_eq!(host.error("tools/call", watched_job()).await, error);
}

#[tokio::test]
async fn the_library_runs_a_task_with_progress_and_cancels_it_when_dropped() {
    for form in Form::BOTH {
        let world = World::new().await;
        let server = TaskServer::run(&world, form).await;
        let (report, mut reports) = tokio::sync::mpsc::unbounded_channel();
        let on_progress = |progress: Progress| report.send(progress.message).unwrap();
        tokio::select! {
            result = world.agent.call_tool_with_progress("box", "job", json!({}), on_progress) => panic!("{result:?}"),
            message = reports.recv() => assert_eq!(message.flatten().unwrap(), "digging"),
        }
        wait_until("tasks/cancel", || server.ids("tasks/cancel") == [OWN_ID]).await;

        server.finish();
        let result = world.agent.call("box_job", json!({})).await;
        assert_eq!(result.unwrap().text(), "dug");
    }
}

#[tokio::test]
async fn a_task_that_we_run_ends_with_its_connection_and_not_at_its_next_poll() {
    for form in Form::BOTH {
        let world = World::new().await;
        let server = TaskServer::run(&world, form).await;
        server.set(json!({"pollIntervalMs": 3_600_000}));
        let (report, mut reports) = tokio::sync::mpsc::unbounded_channel();
        let on_progress = |progress: Progress| report.send(progress).unwrap();
        let agent = &world.agent;
        let mut call = pin!(agent.call_tool_with_progress("box", "job", json!({}), on_progress));
        tokio::select! {
            result = &mut call => panic!("{result:?}"),
            _first_status = reports.recv() => {}
        }
        world.manager.shutdown().await;
        let result = call.now_or_never().expect("it is over at once");
        assert_eq!(result.unwrap_err().code(), Code::OutcomeUnknown);
    }
}

#[tokio::test]
async fn a_request_for_a_task_that_is_held_gets_an_error_that_its_host_can_read() {
    let world = World::new().await;
    let server = TaskServer::start(&world, "box", Form::Core).await;
    let mut asking = crate::world::spec(&server);
    asking.writes = mcpkeep::Writes::Ask;
    world.agent.add("box", asking).await.unwrap();
    let mut host = Host::with_tasks(&world, Way::HTTP, Some("box")).await;

    let params = json!({"name": "job", "task": {}});
    let held = host.error("tools/call", params).await;
    let id = held["data"]["approval_id"].as_str().unwrap();
    assert!(held["message"].as_str().unwrap().contains(id));
    world.manager.calls().decide(id, true).await.unwrap();
    host.start_task("job").await;
}

#[tokio::test]
async fn a_task_that_fails_with_no_result_gives_its_reason() {
    let world = World::new().await;
    let server = world.start("box", Form::Core.builder()).await;
    let failed = json!({"taskId": OWN_ID, "status": "failed", "statusMessage": "disk full"});
    server.intercept_rpc("tasks/get").result(failed);
    server
        .intercept_rpc("tasks/result")
        .error(-32603, "no result stored");
    let error = world.agent.call("box_job", json!({})).await.unwrap_err();
    assert!(
        error.message().contains("disk full (no result stored)"),
        "{error}"
    );
}
