//! Approvals, the call log, and events that say who did something.

use mcpkeep_testkit::eventually;
use serde_json::{Value, json};

use crate::client::{Client, each};
use crate::service::{AGENT, BOX, Service};

async fn logged(client: &Client, query: &str, count: usize) -> Value {
    eventually("the calls in the log", || async {
        let calls = client.get(&format!("/v1/calls{query}")).await.ok()["calls"].take();
        Some(calls).filter(|calls| calls.as_array().unwrap().len() == count)
    })
    .await
}

#[tokio::test]
async fn a_held_call_gets_409_and_only_its_tenant_can_decide_it_or_read_it() {
    let service = Service::start().await;
    let server = service.server("box", |it| it);
    service
        .put(BOX, json!({"url": server.url(), "writes": "ask"}))
        .await
        .ok();
    let (bob, agent) = (
        service.tenant("bob").await,
        service.agent_key("default").await,
    );
    let (agent, route) = (
        agent.with("x-request-id", "turn 7"),
        format!("{AGENT}/tools/box_echo/call"),
    );
    let call = || agent.post(&route, json!({"arguments": {"text": "hi"}}));

    let error = call().await.refused(409, "approval_needed");
    let (id, yes) = (
        error["approval_id"].as_str().unwrap(),
        json!({"allow": true}),
    );
    let decide = format!("/v1/approvals/{id}");
    agent
        .post(&decide, yes.clone())
        .await
        .refused(403, "not_allowed");
    bob.post(&decide, yes.clone())
        .await
        .refused(404, "unknown_approval");
    service
        .post(&decide, json!({}))
        .await
        .refused(400, "invalid_input");
    assert_eq!(
        bob.get("/v1/approvals").await.ok(),
        json!({"approvals": []})
    );
    let waiting = service.admin().await.get("/v1/approvals").await.ok();
    assert_eq!(each(&waiting["approvals"], "id"), [id]);
    assert_eq!(waiting["approvals"][0]["arguments"], json!({"text": "hi"}));
    let decided = service.post(&decide, yes).await.ok();
    call().await.ok();
    let next = call().await.refused(409, "approval_needed");
    let decide = format!("/v1/approvals/{}", next["approval_id"].as_str().unwrap());
    service.post(&decide, json!({"allow": false})).await.ok();
    call().await.refused(403, "approval_denied");
    assert_eq!(server.run_count("echo"), 1);

    let calls = logged(
        &service,
        "?request_id=turn%207&server=box&tool=e*&agent=default",
        4,
    )
    .await;
    let outcomes = ["denied", "approval_needed", "ok", "approval_needed"];
    assert_eq!(each(&calls, "outcome"), outcomes);
    assert_eq!(calls[2]["approved_by"], decided["decided_by"]);
    assert_eq!(
        logged(&service.admin().await, "?outcome=ok", 1).await[0],
        calls[2]
    );
    let one = format!("/v1/calls/{}", calls[2]["id"].as_str().unwrap());
    assert_eq!(
        service.get(&one).await.ok()["arguments"],
        json!({"text": "hi"})
    );
    bob.get(&one).await.refused(404, "unknown_call");
    logged(&bob, "", 0).await;
    for query in ["after=nonsense", "outcome=fine", "limit=0"] {
        let answer = service.get(&format!("/v1/calls?{query}")).await;
        answer.refused(400, "invalid_input");
    }
}

#[tokio::test]
async fn changes_of_keys_tools_and_tenants_say_who_made_them() {
    let service = Service::start().await;
    service.add_box(|it| it).await;
    service.tenant("bob").await;
    let admin = service.admin().await;
    let by = format!("rest:{}", {
        let keys = service.keys.list(None).await.unwrap();
        keys.into_iter()
            .find(|key| key.scope.tenant().is_none())
            .unwrap()
            .id
    });
    let as_default = admin.with("mcpkeep-tenant", "default");

    let key = as_default.post("/v1/keys", json!({})).await.is(201);
    let path = format!("/v1/keys/{}", key["id"].as_str().unwrap());
    assert_eq!(as_default.delete(&path).await.0.status, 204);
    for _ in 0..2 {
        let off = json!({"enabled": false});
        as_default.put(&format!("{BOX}/tools/echo"), off).await.ok();
    }
    admin.delete("/v1/tenants/bob").await.ok();

    let kinds = async |reader: &Client| {
        let mut events = reader.get("/v1/events").await.ok()["events"].take();
        events.as_array_mut().unwrap().retain(|it| it["by"] == by);
        each(&events, "kind").join(" ")
    };
    let own = "key_created key_revoked tool_switched";
    assert_eq!(kinds(&service).await, own);
    assert_eq!(kinds(&admin).await, format!("{own} tenant_removed"));
    let removals = admin.get("/v1/events?kind=tenant_removed").await.ok();
    assert_eq!(removals["events"][0]["removed_tenant"], "bob");
}
