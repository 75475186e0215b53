//! What an admin sets for a tenant. It is set on one replica, and tried on the other too.

use mcpkeep_testkit::{TestServer, Tool, eventually};
use serde_json::{Value, json};

use crate::client::{Answer, Client, each};
use crate::connect::scene::Scene;
use crate::mcp::{Session, initialize};
use crate::service::{AGENT, SERVERS};

const ALICE: &str = "/v1/tenants/alice";
const OPEN: &str = "/v1/agents/default/servers/open";

/// Alice on each replica, with a connected server `open` whose tool `look` only reads.
async fn connected() -> (Scene, TestServer, [Client; 2]) {
    let scene = Scene::new(None).await;
    let look = Tool::named("look").with("annotations", json!({"readOnlyHint": true}));
    let server = scene.replicas[0].server("open", |it| it.tool(look));
    let mut alice = [scene.alice.clone(), scene.alice.clone()];
    alice[1].address = scene.replicas[1].address;
    alice[0]
        .put(OPEN, json!({"url": server.url()}))
        .await
        .in_state("ready");
    for client in &alice {
        until_call_gives(client, "count", 200).await;
    }
    (scene, server, alice)
}

async fn call(client: &Client, tool: &str) -> Answer {
    client.act(AGENT, &format!("tools/open_{tool}/call")).await
}

async fn until_call_gives(client: &Client, tool: &str, status: u16) -> Answer {
    let answer = async || Some(call(client, tool).await).filter(|it| it.0.status == status);
    eventually(&format!("calling {tool} gives {status}"), answer).await
}

async fn tools(client: &Client) -> Value {
    json!(each(
        &client.get(&format!("{AGENT}/tools")).await.ok()["tools"],
        "name"
    ))
}

#[tokio::test]
async fn its_tool_policy_holds_whatever_the_tenant_writes_in_a_spec() {
    let (scene, server, alice) = connected().await;
    let policy = json!({"policy": {"writes": "deny", "deny_tools": ["fail"]}});
    scene.admin.patch(ALICE, policy).await.ok();
    call(&alice[0], "count").await.refused(403, "tool_denied");
    until_call_gives(&alice[1], "count", 403).await;
    let looser =
        json!({"url": server.url(), "read_tools": ["*"], "allow_tools": ["*"], "writes": "allow"});
    alice[0].put(OPEN, looser.clone()).await.ok();
    server.clear_requests();
    for client in &alice {
        assert_eq!(tools(client).await, json!(["open_look"]));
        let direct = Session::begin(client, "/mcp/default/open").await;
        for tool in ["count", "fail", "unlisted"] {
            direct.call(tool).await.ok();
        }
    }
    assert_eq!(server.rpcs("tools/call").len(), 0);
    call(&alice[0], "look").await.ok();
    alice[0]
        .patch(ALICE, json!({"policy": null}))
        .await
        .refused(403, "not_allowed");
    let bob = scene.replicas[0].tenant("bob").await;
    bob.put(OPEN, looser.clone()).await.ok();
    call(&bob, "count").await.ok();

    // Only what the patch names changes.
    let patched = scene
        .admin
        .patch(ALICE, json!({"policy": {"writes": "ask"}}))
        .await
        .ok();
    assert_eq!(patched["policy"]["deny_tools"], json!(["fail"]));
    call(&alice[0], "count")
        .await
        .refused(409, "approval_needed");
    let mut managed = looser;
    managed["managed"] = json!(true);
    scene
        .admin
        .with("mcpkeep-tenant", "alice")
        .put(OPEN, managed)
        .await
        .ok();
    call(&alice[0], "count").await.ok();
    call(&alice[0], "fail").await.refused(403, "tool_denied");
}

#[tokio::test]
async fn a_url_outside_its_list_is_neither_added_nor_kept_connected() {
    let (scene, server, alice) = connected().await;
    let only_box = json!({"policy": {"allow_urls": ["https://box.test"]}});
    scene.admin.patch(ALICE, only_box).await.ok();
    for client in &alice {
        until_call_gives(client, "count", 403)
            .await
            .refused(403, "not_allowed");
        assert_eq!(
            client.get(OPEN).await.in_state("failed")["error"]["code"],
            "not_allowed"
        );
        assert_eq!(tools(client).await, json!([]));
    }
    let (other, spec) = (
        scene.replicas[0].server("other", |it| it),
        json!({"url": "https://other.test/mcp"}),
    );
    alice[0]
        .put(&format!("{SERVERS}/new"), spec.clone())
        .await
        .refused(403, "not_allowed");
    alice[0]
        .put(OPEN, spec.clone())
        .await
        .refused(403, "not_allowed");
    for query in ["", "?dry_run=true"] {
        let set = json!({"servers": {"new": spec}});
        alice[0]
            .put(&format!("{SERVERS}{query}"), set)
            .await
            .refused(403, "not_allowed");
    }
    assert!(other.requests().is_empty());
    server.clear_requests();
    alice[0].act(OPEN, "reconnect").await.in_state("failed");
    assert_eq!(server.rpcs("initialize").len(), 0);

    scene
        .admin
        .patch(ALICE, json!({"policy": {"allow_urls": null}}))
        .await
        .ok();
    for client in &alice {
        until_call_gives(client, "count", 200).await;
    }
}

#[tokio::test]
async fn a_suspended_tenant_can_do_nothing_and_loses_nothing() {
    let (scene, _server, alice) = connected().await;
    let mut browser = scene.browser_of("alice").await;
    assert_eq!(
        scene
            .admin
            .patch(ALICE, json!({"suspended": true}))
            .await
            .ok()["suspended"],
        true
    );
    for client in &alice {
        until_call_gives(client, "count", 403)
            .await
            .refused(403, "tenant_suspended");
        client.get(SERVERS).await.refused(403, "tenant_suspended");
        initialize(client, "/mcp")
            .await
            .refused(403, "tenant_suspended");
    }
    browser
        .api("GET", SERVERS, "")
        .await
        .refused(403, "tenant_suspended");
    let admin = scene.admin.with("mcpkeep-tenant", "alice");
    admin.get(OPEN).await.in_state("failed");
    call(&admin, "count").await.refused(403, "tenant_suspended");

    scene
        .admin
        .patch(ALICE, json!({"suspended": false}))
        .await
        .ok();
    for client in &alice {
        until_call_gives(client, "count", 200).await;
    }
    alice[0]
        .get(&format!("{SERVERS}/box"))
        .await
        .in_state("needs_auth");
    let changes = alice[0].get("/v1/events?kind=tenant_changed").await.ok();
    assert_eq!(each(&changes["events"], "message").len(), 2);
}

#[tokio::test]
async fn its_own_limits_replace_the_services_and_go_with_the_tenant() {
    let (scene, server, alice) = connected().await;
    let limits = json!({"limits": {"servers": 2, "open_streams": 1}});
    scene.admin.patch(ALICE, limits).await.ok();
    let third = alice[0]
        .put(&format!("{SERVERS}/third"), json!({"url": server.url()}))
        .await;
    third.refused(429, "limit_reached");
    let mut stream = alice[0].open("GET", &format!("{AGENT}/events")).await;
    stream.until("snapshot", |_| true).await;
    alice[0]
        .get("/v1/events?wait=1")
        .await
        .refused(429, "overloaded");
    scene
        .admin
        .patch(ALICE, json!({"limits": {"requests_per_second": 1}}))
        .await
        .ok();
    until_call_gives(&alice[1], "count", 429).await;

    scene.admin.delete(ALICE).await.ok();
    let again = scene
        .admin
        .post("/v1/tenants", json!({"name": "alice"}))
        .await
        .is(201);
    assert_eq!(again["limits"]["servers"], Value::Null);
}

#[tokio::test]
async fn a_bad_patch_names_its_fault_and_changes_nothing() {
    let scene = Scene::new(None).await;
    let before = scene.admin.get(ALICE).await.ok();
    for (patch, named) in [
        (json!({"suspend": true}), "suspend"),
        (
            json!({"suspended": true, "policy": {"writes": "never"}}),
            "policy.writes",
        ),
        (
            json!({"policy": {"allow_urls": ["example.com"]}}),
            "allow_urls",
        ),
        (json!({"policy": {"deny_tools": "a"}}), "policy.deny_tools"),
        (json!({"limits": {"servers": 0}}), "limits.servers"),
        (json!({"polcy": null}), "polcy"),
        (json!({"limits": []}), "limits"),
    ] {
        let error = scene
            .admin
            .patch(ALICE, patch)
            .await
            .refused(400, "invalid_input");
        assert!(error["message"].to_string().contains(named), "{error}");
    }
    assert_eq!(scene.admin.get(ALICE).await.ok(), before);
    let unknown = scene
        .admin
        .patch("/v1/tenants/alicia", json!({"suspended": true}))
        .await;
    unknown.refused(404, "unknown_tenant");
}

#[tokio::test]
async fn an_admin_finds_the_servers_that_need_a_person_on_a_replica_that_never_loaded_them() {
    let scene = Scene::new(None).await;
    let bob = scene.replicas[0].tenant("bob").await;
    let off = json!({"url": scene.server.url(), "disabled": true});
    for name in ["box", "box2"] {
        bob.put(&format!("{SERVERS}/{name}"), off.clone())
            .await
            .ok();
    }
    let admin = scene.replicas[1].admin().await;
    let list = async |query: &str| admin.get(&format!("/v1/servers?{query}")).await.ok();
    let waiting = list("state=needs_auth").await;
    assert_eq!(each(&waiting["servers"], "tenant"), ["alice"]);
    assert_eq!(each(&waiting["servers"], "auth_url"), [&scene.link]);
    assert_eq!(
        each(&list("name=box").await["servers"], "tenant"),
        ["alice", "bob"]
    );
    let first = list("limit=2").await;
    let rest = list(&format!("after={}", first["next"].as_str().unwrap())).await;
    assert_eq!(
        (each(&rest["servers"], "name"), &rest["next"]),
        (vec!["box2"], &Value::Null)
    );
    assert!(scene.replicas[1].manager.count_states().is_empty());
    admin
        .get("/v1/servers?state=broken")
        .await
        .refused(400, "invalid_input");
    admin
        .get("/v1/servers?after=AA")
        .await
        .refused(400, "invalid_input");
    bob.get("/v1/servers").await.refused(403, "not_allowed");
}
