//! A server's cookies go back to it, and to nobody else.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mcpkeep::Code;
use mcpkeep_testkit::{Reply, Request};

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn a_jar_belongs_to_one_server_of_one_agent() {
    let scene = Scene::new(Shape::Http).await;
    // A balancer that gives each new client a cookie, and serves only those that bring one.
    let (clients, url) = (AtomicUsize::new(0), scene.server.url());
    let is_new = |request: &Request| request.header("cookie").is_none();
    scene.server.intercept(is_new).reply_with(move |_| {
        let cookie = format!("client={}", clients.fetch_add(1, SeqCst));
        Reply::redirect(307, &url).header("set-cookie", cookie)
    });
    let process = scene.world.open().await;
    let other_agent = process.tenant.agent("other").unwrap();
    let other_tenant = process
        .manager
        .tenant("bob")
        .unwrap()
        .agent("default")
        .unwrap();
    let users = [
        (&process.agent, NAME),
        (&process.agent, "twin"),
        (&other_agent, NAME),
        (&other_tenant, NAME),
    ];
    for (agent, name) in users {
        assert_ready(&agent.add(name, scene.spec.clone()).await.unwrap());
    }

    for (agent, name) in users {
        agent
            .call_tool(name, "count", serde_json::json!({}))
            .await
            .unwrap();
    }

    let calls = scene.server.rpcs("tools/call");
    let cookies = Vec::from_iter(calls.iter().filter_map(|call| call.header("cookie")));
    assert_eq!(cookies, ["client=0", "client=1", "client=2", "client=3"]);
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_a_cookie_that_the_server_echoes_is_hidden() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.ready().await;
    let echo =
        Reply::text(403, "bad session s3cret-c00kie").header("set-cookie", "sid=s3cret-c00kie");
    scene.server.intercept_rpc("tools/call").reply(echo);

    let error = fails_with(Code::Forbidden, call(&process, "count").await);

    assert!(error.message().contains("bad session") && !error.message().contains("s3cret"));
}
