//! A stateless host's retries: sealed state, and calls that wait for it.

use std::time::Duration;

use mcpkeep_testkit::{Outcome, RunState, Tool};
use serde_json::json;

use crate::host::{Way, failure, text};
use crate::questions::{accept, everything, received};
use crate::world::{World, both_eras, spec, toolbox};

pub const UNKNOWN: &str = "may or may not have run";

#[tokio::test]
async fn state_opens_only_for_the_request_agent_and_tenant_that_it_was_issued_to() {
    for server in both_eras() {
        let world = World::new().await;
        let server = world.start("box", server).await;
        for (tenant, agent) in [("default", "other"), ("other", "default")] {
            let agent = world.manager.tenant(tenant).unwrap().agent(agent).unwrap();
            agent.add("box", spec(&server)).await.unwrap();
        }
        let mut host = world.host_with(Way::STATELESS_HTTP, everything()).await;
        let asked = host
            .call_until_asked("box_elicit", json!({"a": 1, "b": 2}))
            .await;
        let retry = asked.retry_with(accept("Ada"));

        let tampered = format!("{}A", retry["requestState"].as_str().unwrap());
        for (member, value) in [
            ("requestState", json!(tampered)),
            ("requestState", json!(7)),
            ("name", json!("box_count")),
            ("arguments", json!({"a": 1, "b": 3})),
        ] {
            let mut changed = retry.clone();
            changed[member] = value;
            assert_eq!(
                host.error("tools/call", changed).await["code"],
                -32602,
                "{member}"
            );
        }
        let own = host.client.clone();
        let tenant = "other".to_owned();
        let key = world
            .keys
            .create(mcpkeep_server::KeyScope::Tenant { tenant })
            .await
            .unwrap();
        for elsewhere in [own.path("/mcp/other"), own.key(key.key.expose())] {
            host.client = elsewhere;
            assert_eq!(
                host.error("tools/call", retry.clone()).await["code"],
                -32602
            );
        }
        assert_eq!(server.runs().len(), 1);

        host.client = own;
        let message = host.message("tools/call", retry);
        let reordered = message
            .to_string()
            .replace(r#""a":1,"b":2"#, r#""b":2,"a":1"#);
        assert_ne!(reordered, message.to_string());
        let id = host.begin_as(&message, reordered).await;
        assert_eq!(received(&host.response(id).await["result"]), accept("Ada"));
    }
}

#[tokio::test]
async fn any_replica_continues_a_stateless_servers_call_until_the_state_expires() {
    let world = World::new().await;
    let _server = world.start("box", toolbox().stateless()).await;
    let mut first = world.host_with(Way::STATELESS_HTTP, everything()).await;
    let asked = first.call_until_asked("box_elicit", json!({})).await;

    let replica = world.replica().await;
    let mut second = replica.host_with(Way::STATELESS_HTTP, everything()).await;
    assert_eq!(
        received(&second.conclude(&asked, accept("Ada")).await),
        accept("Ada")
    );

    world.clock.advance(Duration::from_secs(601));
    let error = second
        .error("tools/call", asked.retry_with(accept("Ada")))
        .await;
    assert_eq!(error["code"], -32602);
}

#[tokio::test]
async fn a_parked_call_runs_once_however_its_answer_is_repeated_or_stripped_of_its_state() {
    let world = World::new().await;
    let server = world.start("box", toolbox()).await;
    let mut host = world.host_with(Way::STATELESS_HTTP, everything()).await;
    let asked = host.call_until_asked("box_elicit", json!({})).await;

    let mut stateless = asked.retry_with(accept("Ada"));
    stateless.as_object_mut().unwrap().remove("requestState");
    assert_eq!(host.error("tools/call", stateless).await["code"], -32602);

    assert_eq!(
        received(&host.conclude(&asked, accept("Ada")).await),
        accept("Ada")
    );
    assert!(failure(&host.conclude(&asked, accept("Ada")).await).contains(UNKNOWN));
    assert_eq!(server.run_count("elicit"), 1);
}

#[tokio::test]
async fn a_parked_call_lapses_and_is_cancelled() {
    let world = World::with(|endpoint| endpoint.input_wait(Duration::from_millis(1))).await;
    let stubborn = Tool::new("stubborn", |call| async move {
        let _ = call.ask("roots/list", json!({})).await;
        std::future::pending().await
    });
    let server = world.start("box", toolbox().tool(stubborn)).await;
    let mut host = world.host_with(Way::STATELESS_STDIO, everything()).await;
    let asked = host.call_until_asked("box_stubborn", json!({})).await;
    server
        .wait_for_run(|run| run.state == RunState::Cancelled)
        .await;
    assert!(failure(&host.conclude(&asked, json!({"roots": []})).await).contains(UNKNOWN));
    assert_eq!(server.run_count("stubborn"), 1);
}

#[tokio::test]
async fn beyond_the_limit_a_question_is_refused_and_no_parked_call_is_lost() {
    let world = World::with(|endpoint| endpoint.max_suspended_calls(1)).await;
    let _server = world.start("box", toolbox()).await;
    let mut host = world.host_with(Way::STATELESS_HTTP, everything()).await;
    for name in ["Ada", "Grace"] {
        let asked = host.call_until_asked("box_elicit", json!({})).await;
        assert!(failure(&host.call("box_elicit", json!({})).await).contains("nobody can answer"));
        assert_eq!(
            received(&host.conclude(&asked, accept(name)).await),
            accept(name)
        );
    }
}

#[tokio::test]
async fn a_tenant_at_its_limit_of_parked_calls_leaves_others_theirs() {
    let world = World::with(|endpoint| endpoint.max_suspended_calls(1)).await;
    let server = world.start("box", toolbox()).await;
    let mut greedy = world.host_with(Way::STATELESS_HTTP, everything()).await;
    greedy.call_until_asked("box_elicit", json!({})).await;
    assert!(failure(&greedy.call("box_elicit", json!({})).await).contains("nobody can answer"));

    let tenant = world.manager.tenant("other").unwrap();
    let agent = tenant.agent("default").unwrap();
    agent.add("box", spec(&server)).await.unwrap();
    let tenant = tenant.name().to_owned();
    let key = world
        .keys
        .create(mcpkeep_server::KeyScope::Tenant { tenant });
    let mut other = world.host_with(Way::STATELESS_HTTP, everything()).await;
    other.client = other.client.key(key.await.unwrap().key.expose());
    let asked = other.call_until_asked("box_elicit", json!({})).await;
    let result = other.conclude(&asked, accept("Ada")).await;
    assert_eq!(received(&result), accept("Ada"));
}

#[tokio::test]
async fn a_retry_without_the_answer_is_asked_again_and_progress_follows_the_latest_request() {
    let world = World::new().await;
    let patient = Tool::new("patient", |call| async move {
        call.ask("roots/list", json!({})).await.unwrap();
        call.progress(1, 1).await;
        Outcome::text("done")
    });
    let server = world.start("box", toolbox().tool(patient)).await;
    let mut host = world.host_with(Way::STATELESS_STDIO, everything()).await;
    let mut call = json!({"name": "box_patient", "_meta": {"progressToken": "first"}});
    for _ in 0..2 {
        let asked = host.result("tools/call", call.clone()).await;
        assert_eq!(
            asked["inputRequests"]["mcpkeep-question"]["method"],
            "roots/list"
        );
        call["requestState"] = asked["requestState"].clone();
    }
    call["inputResponses"] = json!({"mcpkeep-question": {"roots": []}});
    call["_meta"]["progressToken"] = "last".into();
    assert_eq!(text(&host.result("tools/call", call).await), "done");
    assert_eq!(
        host.all("notifications/progress")[0]["params"]["progressToken"],
        "last"
    );
    assert_eq!(server.run_count("patient"), 1);
}

#[tokio::test]
async fn a_demand_for_a_visit_takes_the_form_of_the_hosts_era() {
    let world = World::new().await;
    let server = world.start("box", toolbox()).await;
    let visit =
        json!({"mode": "url", "url": "https://pay.test", "message": "Pay", "elicitationId": "1"});
    let mut data = json!({"elicitations": [visit]});
    let demand =
        server
            .intercept_rpc("tools/call")
            .error_with(200, -32042, "pay first", data.clone());
    let call = json!({"name": "box_count"});

    let error = world
        .host(Way::HTTP)
        .await
        .error("tools/call", call.clone())
        .await;
    data["elicitations"][0]["message"] = "box: Pay".into();
    assert_eq!((&error["code"], &error["data"]), (&json!(-32042), &data));
    let mut unable = world.host(Way::STATELESS_HTTP).await;
    assert_eq!(
        unable.post("tools/call", call).await.refusal().await,
        (400, json!(-32021))
    );

    let mut host = world.host_with(Way::STATELESS_HTTP, everything()).await;
    let asked = host.call_until_asked("box_count", json!({})).await;
    assert_eq!(
        asked.question["params"],
        json!({"mode": "url", "url": "https://pay.test", "message": "box: Pay"})
    );
    demand.release();
    assert!(
        failure(&host.conclude(&asked, json!({"action": "decline"})).await).contains("declined")
    );
    assert_eq!(
        text(&host.conclude(&asked, json!({"action": "accept"})).await),
        "1"
    );
    assert_eq!(
        server.runs()[0].request.params().get("inputResponses"),
        None
    );
}
