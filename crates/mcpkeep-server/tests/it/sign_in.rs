//! A call that needs sign-in gives the link, and works once it is used.

use std::time::Duration;

use mcpkeep_testkit::{TestIssuer, TestServer, get, sign_in};
use serde_json::{Value, json};

use crate::host::{Way, failure, text};
use crate::questions::everything;
use crate::world::{World, toolbox};

/// A server named `box` that waits for sign-in, and its link.
pub async fn protected(world: &World) -> (TestServer, String) {
    let issuer = TestIssuer::builder().start().await;
    let server = toolbox().protected_by(&issuer).start().await;
    let link = world
        .add("box", &server)
        .await
        .state
        .link()
        .unwrap()
        .url()
        .to_owned();
    (server, link)
}

fn link_in(result: &Value, link: &str) -> bool {
    result["content"][0]["text"]
        .as_str()
        .unwrap()
        .contains(link)
}

#[tokio::test]
async fn the_link_comes_as_text_and_the_same_call_works_after_our_callback() {
    for way in Way::ALL {
        let world = World::new().await;
        let (server, link) = protected(&world).await;
        let mut host = world.host_with(way, json!({"elicitation": {}})).await;
        host.listen(&[]).await;
        assert!(failure(&host.call("box_count", json!({})).await).contains(&link));
        let error = host
            .error("prompts/get", json!({"name": "box_greet"}))
            .await;
        assert_eq!(error["data"]["auth_url"], link);

        let (status, page) = sign_in(&link).await;
        assert!(status == 200 && page.contains("Connected"), "{page}");
        host.wait_for("notifications/tools/list_changed", 1).await;
        assert_eq!(text(&host.call("box_count", json!({})).await), "1");
        assert_eq!(server.run_count("count"), 1);
    }
}

#[tokio::test]
async fn a_host_that_can_open_urls_is_asked_and_the_call_runs_if_sign_in_is_over_by_its_answer() {
    for way in Way::ALL {
        let world = World::new().await;
        let (_server, link) = protected(&world).await;
        let mut host = world.host_with(way, everything()).await;
        for action in ["decline", "accept"] {
            let asked = host.call_until_asked("box_count", json!({})).await;
            assert_eq!(asked.question["params"]["url"], link);
            let result = host.conclude(&asked, json!({"action": action})).await;
            assert!(failure(&result).contains(&link));
        }
        let asked = host.call_until_asked("box_count", json!({})).await;
        sign_in(&link).await;
        assert_eq!(
            text(&host.conclude(&asked, json!({"action": "accept"})).await),
            "1"
        );
    }
}

#[tokio::test]
async fn a_host_that_never_answers_gets_the_link_as_text() {
    let world = World::with(|endpoint| endpoint.sign_in_wait(Duration::from_millis(1))).await;
    let (_server, link) = protected(&world).await;
    let mut host = world.host_with(Way::STDIO, everything()).await;
    assert!(failure(&host.call("box_count", json!({})).await).contains(&link));
    host.wait_for("notifications/cancelled", 1).await;
}

#[tokio::test]
async fn reconnecting_gives_the_link_in_both_ways() {
    for way in Way::ALL {
        let world = World::new().await;
        let (_server, link) = protected(&world).await;
        let reconnect = json!({"server": "box"});
        let plain = world
            .host(way)
            .await
            .call("mcp_force_reconnect", reconnect.clone())
            .await;
        assert!(link_in(&plain, &link), "{plain}");

        let mut host = world.host_with(way, everything()).await;
        let asked = host
            .call_until_asked("mcp_force_reconnect", reconnect)
            .await;
        sign_in(asked.question["params"]["url"].as_str().unwrap()).await;
        let result = host.conclude(&asked, json!({"action": "accept"})).await;
        assert_eq!(result["structuredContent"]["outcome"], "connected");
    }
}

#[tokio::test]
async fn our_own_tools_know_the_servers_of_the_moment() {
    let world = World::new().await;
    let mut host = world.host(Way::HTTP).await;
    let reconnect = json!({"server": "later"});
    assert!(failure(&host.call("mcp_force_reconnect", reconnect.clone()).await).contains("later"));
    let _server = world.start("later", toolbox()).await;
    assert!(text(&host.call("mcp_list_servers", json!({})).await).contains("later"));
    assert!(text(&host.call("mcp_force_reconnect", reconnect).await).contains("is connected"));
}

#[tokio::test]
async fn a_forged_callback_or_a_probe_of_the_real_one_changes_nothing() {
    let world = World::new().await;
    let (_server, link) = protected(&world).await;
    let origin = format!("http://{}", world.client.address);
    assert_eq!(
        get(&format!("{origin}/oauth/callback?state=x&code=y"))
            .await
            .0,
        400
    );
    let callback = mcpkeep_testkit::approve(&link).await;
    let probe = world.client.path(callback.strip_prefix(&origin).unwrap());
    assert_eq!(probe.status_of("HEAD").await, 405);

    let page = probe
        .without("authorization")
        .send("GET", String::new())
        .await;
    assert_eq!(
        (page.status, page.header("cache-control")),
        (200, Some("no-store"))
    );
    assert_eq!(
        page.header("content-type"),
        Some("text/html; charset=utf-8")
    );
}
