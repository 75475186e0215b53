//! The life of one server.

use std::time::Duration;

use mcpkeep::Catalog;
use mcpkeep_server::HttpOptions;
use mcpkeep_testkit::{Reply, Request, eventually};
use serde_json::json;

use crate::client::{each, secret};
use crate::service::{AGENT, BOX, SERVERS, Service};

#[tokio::test]
async fn a_server_is_added_switched_and_removed() {
    let service = Service::start().await;
    let _server = service.add_box(|it| it).await;
    let status = service.get(BOX).await.in_state("ready");
    assert_eq!(status, json!(service.agent().status("box").await.unwrap()));
    assert_eq!(status["tool_count"], 3);

    service.act(BOX, "disable").await.in_state("disabled");
    service.act(BOX, "reconnect").await.refused(409, "disabled");
    service.act(BOX, "enable").await.in_state("ready");
    service.act(BOX, "reconnect").await.in_state("ready");
    assert_eq!(service.delete(BOX).await.ok()["name"], "box");
    service.get(BOX).await.refused(404, "unknown_server");
    service
        .act(BOX, "enable")
        .await
        .refused(404, "unknown_server");
}

#[tokio::test]
async fn a_check_finds_an_outage_and_its_end() {
    let service = Service::start().await;
    let server = service.add_box(|it| it).await;
    server
        .intercept(|_: &Request| true)
        .reply(Reply::status(503));
    let status = service.act(BOX, "check").await.in_state("retrying");
    assert_eq!(status["error"]["code"], "server_error");
    server.heal();
    service.act(BOX, "reconnect").await.in_state("ready");
}

#[tokio::test]
async fn a_slow_server_is_reported_as_connecting_and_goes_on() {
    let hasty = |options: &mut HttpOptions| options.attempt_wait = Duration::from_millis(200);
    let service = Service::start_with(hasty, |builder| builder).await;
    let server = service.server("box", |it| it);
    let held = service.network.hold(service.network.mount(&server));
    // On a busy machine even storing it may take longer than that wait.
    eventually("a reply while it connects", || async {
        let status = service
            .put(BOX, json!({"url": server.url()}))
            .await
            .0
            .json();
        (status["state"] == "connecting").then_some(())
    })
    .await;
    held.release();
    eventually("the attempt's end", || async {
        (service.get(BOX).await.ok()["state"] == "ready").then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_put_keeps_nothing_of_the_old_spec() {
    let service = Service::start().await;
    let server = service.server("box", |it| it);
    let spec = json!({"url": server.url(), "headers": {"X-Key": secret("header")}});
    service.put(BOX, spec).await.in_state("ready");
    service
        .put(BOX, json!({"url": server.url()}))
        .await
        .in_state("ready");
    service.act(AGENT, "tools/box_count/call").await.ok();
    assert_eq!(
        server.requests()[0].header("x-key"),
        Some(&*secret("header"))
    );
    assert_eq!(server.rpcs("tools/call")[0].header("x-key"), None);
}

#[tokio::test]
async fn if_none_match_never_replaces_a_server() {
    let service = Service::start().await;
    let (server, adding) = (
        service.server("box", |it| it),
        service.with("if-none-match", "*"),
    );
    let spec = json!({"url": server.url(), "deny_tools": ["fail"]});
    adding.put(BOX, spec).await.in_state("ready");
    for other in [
        json!({"url": "https://other.test/mcp"}),
        json!({"url": server.url(), "deny_tools": ["echo"]}),
    ] {
        let error = adding
            .put(&format!("{SERVERS}/Box"), other)
            .await
            .refused(409, "server_exists");
        assert_eq!(error["field"], "name");
    }
    service.act(BOX, "disable").await.ok();
    adding
        .put(BOX, json!({"url": server.url()}))
        .await
        .in_state("ready");
    assert_eq!(
        service.agent().spec("box").await.unwrap().deny_tools,
        ["fail"]
    );
}

#[tokio::test]
async fn a_server_is_found_in_the_catalog_and_added_by_its_id() {
    let entries = json!({"servers": [
        {"id": "box", "title": "Box", "description": "Keeps parcels", "url": "https://box.test/mcp"},
        {"id": "sky", "title": "Sky", "description": "Forecasts rain", "url": "https://sky.test/mcp"},
    ]});
    let catalog = Catalog::empty().with_json(&entries.to_string()).unwrap();
    let service = Service::start_with(|options| options.catalog = catalog, |it| it).await;
    let _server = service.server("box", |it| it);
    assert_eq!(
        each(&service.get("/v1/catalog").await.ok()["servers"], "id"),
        ["box", "sky"]
    );
    let found = service.get("/v1/catalog?query=parcels").await.ok();
    assert_eq!(each(&found["servers"], "id"), ["box"]);

    service
        .put(BOX, json!({"catalog": "box"}))
        .await
        .in_state("ready");
    let error = service
        .put(BOX, json!({"catalog": "nope"}))
        .await
        .refused(404, "unknown_server");
    assert_eq!(error["field"], "catalog");
}

/// The client fails on any reply that holds a secret.
#[tokio::test]
async fn secrets_stay_put_on_every_route() {
    let service = Service::start_with(|_| {}, |builder| builder.allow_commands(true)).await;
    let server = service.server("box", |it| it);
    service.spawner.install("local", &server);
    let remote = |url: String| {
        json!({
            "url": format!("{url}?key={}", secret("query")),
            "headers": {"X-Key": secret("header")},
            "oauth": {"client_id": "mine", "client_secret": secret("client")},
        })
    };
    let local = json!({"command": "local", "args": [secret("arg")], "env": {"KEY": secret("env")}});
    for (spec, state) in [
        (remote(server.url()), "ready"),
        (remote("https://nowhere.test/mcp".into()), "retrying"),
        (local, "ready"),
    ] {
        service.put(BOX, spec).await.in_state(state);
        let mut operations = service.document.operations();
        operations.sort_by_key(|(method, _)| method == "DELETE");
        for (method, path) in operations {
            match path == format!("{AGENT}/events") {
                true => {
                    _ = service
                        .open(&method, &path)
                        .await
                        .until("snapshot", |_| true)
                        .await
                }
                false => _ = service.send(&method, &path, "").await,
            }
        }
    }
}
