//! Every route, tried with another tenant's key and with an agent key.

use std::collections::BTreeSet;

use mcpkeep_testkit::{TestIssuer, TestServer, Tool};
use serde_json::{Value, json};

use crate::client::{Answer, Client, each};
use crate::mcp::{Session, initialize};
use crate::service::{AGENT, BOX, SERVERS, Service};

/// In the victim's URL and tool, so that any reply which shows something of theirs has it.
const PRIVATE: &str = "confidential";
const MCP_PATHS: [&str; 3] = ["/mcp", "/mcp/default", "/mcp/default/box"];

async fn sign_in(service: &Service, tenant: &Client, server: &TestServer) {
    let status = tenant.put(BOX, json!({"url": server.url()})).await.ok();
    let callback = json!({"callback_url": service.approve(&status).await});
    tenant.post("/v1/oauth/complete", callback).await.ok();
}

/// The tenant `default`, signed in to `box`.
async fn victim() -> (Service, TestServer, TestIssuer) {
    let service = Service::start().await;
    let issuer = service.issuer(TestIssuer::builder());
    let tools = [Tool::count().description(PRIVATE)];
    let server = service.server(PRIVATE, |it| {
        it.tools(tools)
            .prompt("box", PRIVATE)
            .resource("note://a", PRIVATE)
            .protected_by(&issuer)
    });
    sign_in(&service, &service, &server).await;
    (service, server, issuer)
}

async fn all_that_is_theirs(service: &Service) -> [Value; 3] {
    let status = service.get(BOX).await.in_state("ready");
    let keys = json!(each(&service.get("/v1/keys").await.ok()["keys"], "id"));
    [
        status,
        keys,
        service.get(&format!("{AGENT}/notices")).await.ok(),
    ]
}

/// A body that the route would act on, so that no refusal is only for want of one.
fn body_for(method: &str, path: &str) -> String {
    let body = match (method, path.rsplit('/').next().unwrap()) {
        ("PUT", "servers") => json!({"servers": {}}),
        ("PUT", _) if path.contains("/tools/") => json!({"enabled": false}),
        ("PUT", _) => json!({"url": "https://other.test/mcp", "disabled": true}),
        ("POST", _) if path.contains("/approvals/") => json!({"allow": true}),
        ("PATCH", "box") => json!({"writes": "deny"}),
        ("POST", "token") => json!({"token": "other"}),
        ("POST", "read") => json!({"server": "box", "uri": "note://a"}),
        ("POST", "client") => json!({"client_id": "other"}),
        ("PATCH", _) if path.contains("/tenants/") => json!({"suspended": true}),
        ("POST", "webhooks") => json!({"url": "https://other.test/hook"}),
        ("POST", "tenants") => json!({"name": "other"}),
        _ => return String::new(),
    };
    body.to_string()
}

/// Each operation of the OpenAPI document, aimed at the victim's own names.
async fn try_every_route(service: &Service, intruder: &Client) -> Vec<(String, u16)> {
    let keys = service.get("/v1/keys").await.ok();
    let victims_key = format!("/v1/keys/{}", each(&keys["keys"], "id")[0]);
    let mut outcomes = Vec::new();
    for (method, path) in service.document.operations() {
        let path = (path.replace("/v1/keys/box", &victims_key))
            .replace("/v1/tenants/box", "/v1/tenants/default")
            .replace("/prompts/box/get", "/prompts/box_box/get")
            .replace("/tools/box/", "/tools/box_count/");
        let (status, reply) = if path == format!("{AGENT}/events") {
            let mut stream = intruder.open(&method, &path).await;
            let status: u16 = stream.line().await.unwrap()[9..12].parse().unwrap();
            (status, format!("{:?}", stream.event().await))
        } else {
            let Answer(page) = intruder
                .send(&method, &path, &body_for(&method, &path))
                .await;
            (page.status, page.body)
        };
        assert!(!reply.contains(PRIVATE), "{method} {path} showed {reply}");
        outcomes.push((format!("{method} {path}"), status));
    }
    assert!(outcomes.len() > 30);
    outcomes
}

#[tokio::test]
async fn no_route_lets_another_tenant_or_agent_see_or_change_anything() {
    let (service, server, issuer) = victim().await;
    let (bob, other_agent) = (
        service.tenant("bob").await,
        service.agent_key("other").await,
    );
    let before = all_that_is_theirs(&service).await;

    for (route, status) in try_every_route(&service, &bob).await {
        assert!(!route.contains("/v1/tenants") || status == 403, "{route}");
    }
    for intruder in [&bob.with("mcpkeep-tenant", "default"), &other_agent] {
        for (route, status) in try_every_route(&service, intruder).await {
            assert_eq!(status, 403, "{route}");
        }
    }

    assert_eq!(all_that_is_theirs(&service).await, before);
    assert_eq!(server.run_count("count"), 0);
    assert!(issuer.grants()[0].alive);
    assert!(service.get(SERVERS).await.0.body.contains(PRIVATE));
}

#[tokio::test]
async fn no_mcp_route_or_session_serves_another_tenant_or_agent() {
    let (service, server, _issuer) = victim().await;
    let (bob, other_agent) = (
        service.tenant("bob").await,
        service.agent_key("other").await,
    );
    for path in MCP_PATHS {
        let own = Session::begin(&service, path).await;
        let tool = if path.ends_with("box") {
            "count"
        } else {
            "box_count"
        };
        for intruder in [&bob, &bob.with("mcpkeep-tenant", "default"), &other_agent] {
            let stolen = Session::resume(intruder, path, &own.id);
            let listener = stolen.client.with("accept", "text/event-stream");
            for answer in [
                stolen.call(tool).await,
                listener.visit("GET", path, "").await,
                listener.visit("DELETE", path, "").await,
            ] {
                assert!(
                    matches!(answer.0.status, 403 | 404),
                    "{path}: {:?}",
                    answer.0
                );
            }
            if initialize(intruder, path).await.0.status == 200 {
                let fresh = Session::begin(intruder, path).await;
                let listed = fresh.request("tools/list", json!({})).await;
                assert!(!listed.0.body.contains(PRIVATE), "{path}");
                assert!(fresh.call(tool).await.ok()["error"].is_object(), "{path}");
            }
        }
        let listed = own.request("tools/list", json!({})).await;
        assert!(listed.0.body.contains(PRIVATE));
    }
    assert_eq!(server.run_count("count"), 0);
}

#[tokio::test]
async fn two_tenants_at_one_url_share_no_token_session_or_tool_list() {
    let service = Service::start().await;
    let issuer = service.issuer(TestIssuer::builder());
    let server = service.server("box", |it| it.revision("2025-11-25").protected_by(&issuer));
    let bob = service.tenant("bob").await;
    server.set_tools_silently([Tool::count(), Tool::echo().description(PRIVATE)]);
    sign_in(&service, &service, &server).await;
    server.set_tools_silently([Tool::count()]);

    let waiting = bob.put(BOX, json!({"url": server.url()})).await;
    assert_eq!(waiting.in_state("needs_auth")["tool_count"], 0);
    let bobs_callback = json!({"callback_url": service.approve(&waiting.ok()).await});
    let crossed = service
        .post("/v1/oauth/complete", bobs_callback.clone())
        .await;
    crossed.refused(400, "invalid_callback");
    bob.post("/v1/oauth/complete", bobs_callback).await.ok();

    let tools = format!("{AGENT}/tools");
    assert!(service.get(&tools).await.0.body.contains(PRIVATE));
    assert_eq!(
        each(&bob.get(&tools).await.ok()["tools"], "name"),
        ["box_count"]
    );
    for tenant in [&*service, &bob] {
        tenant.act(AGENT, "tools/box_count/call").await.ok();
    }
    let calls = server.rpcs("tools/call");
    for header in ["authorization", "mcp-session-id"] {
        let values = BTreeSet::from_iter(calls.iter().filter_map(|call| call.header(header)));
        assert_eq!(values.len(), 2, "{header}");
    }
}
