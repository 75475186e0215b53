//! An agent's servers as a whole, and lists in pages.

use serde_json::{Value, json};

use crate::client::{Client, each};
use crate::service::{AGENT, BOX, SERVERS, Service};

#[tokio::test]
async fn a_reconcile_says_what_changed_and_can_wait_for_it() {
    let service = Service::start().await;
    let server = service.server("box", |it| it);
    let spec = json!({"url": server.url()});
    let (waiting, set) = (
        format!("{SERVERS}?wait=60"),
        json!({"servers": {"a": spec, "b": spec}}),
    );
    let first = service.put(&waiting, set.clone()).await.ok();
    assert_eq!(first["added"], json!(["a", "b"]));
    assert_eq!(each(&first["servers"], "state"), ["ready", "ready"]);
    let again = service.put(SERVERS, set).await.ok();
    assert_eq!(
        json!([again["added"], again["changed"], again["removed"]]),
        json!([[], [], []])
    );

    let set = json!({"mcpServers": {"a": {"url": server.url(), "deny_tools": ["fail"]}}});
    for (path, left) in [(format!("{SERVERS}?dry_run=true"), 2), (waiting, 1)] {
        let next = service.put(&path, set.clone()).await.ok();
        assert_eq!(
            json!([next["changed"], next["removed"]]),
            json!([["a"], ["b"]])
        );
        assert_eq!(
            each(&service.get(SERVERS).await.ok()["servers"], "name").len(),
            left
        );
    }
}

#[tokio::test]
async fn a_reconcile_leaves_a_manual_server_unless_it_prunes() {
    let service = Service::start().await;
    let server = service.add_box(|it| it).await;
    let clash = json!({"servers": {"box": {"url": server.url()}}});
    let error = service.put(SERVERS, clash).await;
    let error = error.refused(409, "server_exists");
    assert!(error["hint"].as_str().unwrap().contains("?prune=true"));
    service.put(SERVERS, json!({"servers": {}})).await.ok();
    service.get(BOX).await.ok();
    service
        .put(&format!("{SERVERS}?prune=true"), json!({"servers": {}}))
        .await
        .ok();
    service.get(BOX).await.is(404);
}

#[tokio::test]
async fn deleting_an_agent_detaches_all_its_servers() {
    let service = Service::start().await;
    let _server = service.add_box(|it| it).await;
    assert_eq!(
        each(&service.get("/v1/agents").await.ok()["agents"], "name"),
        ["default"]
    );
    for _ in 0..2 {
        service.delete(AGENT).await.is(204);
        assert_eq!(service.get("/v1/agents").await.ok()["agents"], json!([]));
    }
}

#[tokio::test]
async fn checking_an_agent_connects_all_that_are_switched_on() {
    let service = Service::start().await;
    let server = service.server("box", |it| it);
    let set = json!({"a": {"url": server.url()}, "b": {"url": server.url(), "disabled": true}});
    service.put(SERVERS, json!({"servers": set})).await.ok();
    let checked = service.act(AGENT, "check").await.ok();
    assert_eq!(each(&checked["servers"], "state"), ["ready", "disabled"]);
}

async fn pages(client: &Client, path: &str, list: &str, member: &str) -> Value {
    let (mut pages, mut after) = (Vec::new(), String::new());
    loop {
        let page = client.get(&format!("{path}?limit=2{after}")).await.ok();
        pages.push(json!(each(&page[list], member)));
        match page["next"].as_str() {
            Some(next) => after = format!("&after={next}"),
            None => return pages.into(),
        }
    }
}

#[tokio::test]
async fn lists_come_in_pages() {
    let service = Service::start().await;
    let server = service.add_box(|it| it).await;
    let off = json!({"url": server.url(), "disabled": true});
    for name in ["c", "a", "b"] {
        service
            .put(&format!("{SERVERS}/{name}"), off.clone())
            .await
            .ok();
        service
            .put(&format!("/v1/agents/{name}/servers/x"), off.clone())
            .await
            .ok();
        service.act("/v1", "keys").await.is(201);
    }
    let agents = pages(&service, "/v1/agents", "agents", "name").await;
    assert_eq!(agents, json!([["a", "b"], ["c", "default"]]));
    let servers = pages(&service, SERVERS, "servers", "name").await;
    assert_eq!(servers, json!([["a", "b"], ["box", "c"]]));
    let tools = pages(&service, &format!("{AGENT}/tools"), "tools", "name").await;
    assert_eq!(tools, json!([["box_count", "box_echo"], ["box_fail"]]));
    let keys = service.get("/v1/keys").await.ok();
    let ids = each(&keys["keys"], "id");
    assert_eq!(
        pages(&service, "/v1/keys", "keys", "id").await,
        json!([ids[..2], ids[2..]])
    );
}
