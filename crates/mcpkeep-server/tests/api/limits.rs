//! One tenant's excess is refused with 429, and costs no other tenant anything.

use mcpkeep_server::HttpOptions;
use mcpkeep_testkit::Tool;
use serde_json::json;

use crate::client::Answer;
use crate::mcp::Session;
use crate::service::{AGENT, BOX, SERVERS, Service};

#[track_caller]
fn assert_told_to_wait(answer: &Answer, code: &str) {
    answer.refused(429, code);
    let seconds: u64 = answer.0.header("retry-after").unwrap().parse().unwrap();
    assert!(seconds >= 1);
}

#[tokio::test]
async fn a_tenant_past_its_request_rate_waits_on_every_route_and_with_every_key() {
    let slow = |options: &mut HttpOptions| options.limits.requests_per_second = Some(1);
    let service = Service::start_with(slow, |builder| builder).await;
    let (agent_key, bob) = (
        service.agent_key("default").await,
        service.tenant("bob").await,
    );
    let as_admin = service.admin().await.with("mcpkeep-tenant", "default");

    for (client, path) in [
        (&*service, SERVERS),
        (&as_admin, SERVERS),
        (&agent_key, "/mcp"),
    ] {
        let mut answers = Vec::new();
        while answers
            .last()
            .is_none_or(|last: &Answer| last.0.status != 429)
        {
            assert!(answers.len() < 500, "{path} was never limited");
            answers.push(client.visit("GET", path, "").await);
        }
        assert_told_to_wait(answers.last().unwrap(), "overloaded");
    }
    bob.get(SERVERS).await.ok();
}

#[tokio::test]
async fn calls_under_way_are_limited_over_rest_and_mcp_together() {
    let few = |options: &mut HttpOptions| options.limits.concurrent_calls = Some(2);
    let service = Service::start_with(few, |builder| builder).await;
    let server = service.add_box(|it| it.tool(Tool::gate())).await;
    let bob = service.tenant("bob").await;
    bob.put(BOX, json!({"url": server.url()})).await.ok();
    let session = Session::begin(&service, "/mcp").await;

    let over_rest = service.act(AGENT, "tools/box_gate/call");
    let (first, second, ()) = tokio::join!(over_rest, session.call("box_gate"), async {
        server.wait_for_runs("gate", 2).await;
        assert_told_to_wait(
            &service.act(AGENT, "tools/box_count/call").await,
            "overloaded",
        );
        let refused = session.call("box_count").await;
        assert!(refused.0.status == 429 && refused.0.header("retry-after").is_some());
        assert_eq!(server.run_count("count"), 0);
        let single = Session::begin(&service, "/mcp/default/box").await;
        for method in ["tasks/get", "example/anything"] {
            assert_eq!(single.request(method, json!({})).await.0.status, 429);
        }

        session.request("tools/list", json!({})).await.ok();
        bob.act(AGENT, "tools/box_count/call").await.ok();
        server.open_gate();
    });
    first.ok();
    second.ok();
    session.call("box_count").await.ok();
}

#[tokio::test]
async fn a_server_past_the_tenants_limit_is_not_stored() {
    let service = Service::start_with(|_| {}, |builder| builder.max_tenant_servers(1)).await;
    let server = service.add_box(|it| it).await;
    let another = "/v1/agents/other/servers/box";

    let refused = service.put(another, json!({"url": server.url()})).await;
    assert_told_to_wait(&refused, "limit_reached");
    service.get(another).await.is(404);
}

#[tokio::test]
async fn a_spec_that_is_too_large_to_keep_in_memory_is_refused_alone_and_in_a_set() {
    let service = Service::start().await;
    let server = service.add_box(|it| it).await;
    let names = Vec::from_iter((0..1000).map(|number| format!("{number:x<100}")));
    let spec = json!({"url": server.url(), "deny_tools": names});
    for (path, body) in [(SERVERS, json!({"servers": {"box": spec}})), (BOX, spec)] {
        let answer = service.put(path, body).await;
        let error = answer.refused(400, "invalid_spec");
        assert!(error["message"].to_string().contains("64 KiB"), "{error}");
    }
    service.get(BOX).await.in_state("ready");
}
