//! A status stays true while someone watches, and keeps its last failure when nobody does.

use mcpkeep::{Agent, Code};
use mcpkeep_testkit::{Reply, Tool};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::scene::*;
use crate::oauth::scene as oauth;
use crate::world::Process;

async fn watch(agent: &Agent) -> AbortOnDropHandle<()> {
    let updates = agent.watch().await.unwrap();
    AbortOnDropHandle::new(tokio::spawn(updates.for_each(|_| async {})))
}

async fn standing_now(agent: &Agent) -> (&'static str, Option<Code>) {
    standing(&agent.status(NAME).await.unwrap())
}

async fn without_stream() -> Scene {
    Scene::with(Shape::Http, |it| {
        it.without_get_stream().tools(Tool::builtins())
    })
    .await
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_stopped_server_with_no_stream_is_noticed_only_while_watched() {
    let scene = without_stream().await;
    let process = scene.ready().await;
    pass(10 * MINUTE).await;
    assert!(scene.server.rpcs("ping").is_empty());

    let _watchers = [watch(&process).await, watch(&process).await];
    pass(10 * MINUTE).await;
    assert!((24..=31).contains(&scene.server.rpcs("ping").len()));
    assert_eq!(scene.handshakes(), 1);

    scene.server.stop().await;
    pass(30 * SECOND).await;
    assert_eq!(standing_now(&process).await.0, "retrying");
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_revoked_token_is_noticed_while_watched() {
    let scene = oauth::Scene::new().await;
    let process = scene.signed_in().await;
    let _watcher = watch(&process).await;

    scene.issuer.revoke_grants();
    pass(30 * SECOND).await;

    let status = process.status(NAME).await.unwrap();
    assert_eq!(standing(&status), ("needs_auth", Some(Code::GrantRevoked)));
    assert!(!status.signed_in);
}

#[tokio::test(start_paused = true)]
async fn being_watched_costs_no_connection_to_a_server_that_mishandles_pings() {
    let scene = without_stream().await;
    let process = scene.ready().await;
    scene.server.intercept_rpc("ping").reply(Reply::status(500));
    let _watcher = watch(&process).await;

    pass(5 * MINUTE).await;

    assert!(!scene.server.rpcs("ping").is_empty());
    assert_eq!(
        (standing_now(&process).await.0, scene.handshakes()),
        ("ready", 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_local_server_and_one_that_is_busy_with_a_call_are_left_alone() {
    for scene in [Scene::new(Shape::Child).await, without_stream().await] {
        let process = scene.ready().await;
        let call = match scene.spec.url {
            Some(_) => Some(scene.gated_call(&process).await),
            None => None,
        };
        let _watcher = watch(&process).await;

        pass(MINUTE).await;

        assert!(scene.server.rpcs("ping").is_empty());
        assert!(call.is_none_or(|call| !call.is_finished()));
    }
}

async fn down(scene: &Scene) -> Process {
    let process = scene.world.open_with(|it| it.idle_after(MINUTE)).await;
    scene.server.intercept(|_| true).reply(Reply::status(503));
    assert_eq!(standing(&scene.add(&process).await).0, "retrying");
    process
}

#[tokio::test(start_paused = true)]
async fn truthful_status_an_idle_server_keeps_its_last_failure_even_out_of_memory() {
    let scene = without_stream().await;
    let Process {
        tenant,
        agent,
        manager: _running,
        ..
    } = down(&scene).await;
    drop(agent);
    pass(30 * MINUTE).await;

    let agent = tenant.agent("default").unwrap();
    let shown = json!(agent.status(NAME).await.unwrap());
    assert_eq!(shown["state"], "idle");
    assert_eq!(shown["error"]["code"], "server_error");
    assert!(shown["checked_at"].is_string());

    scene.server.heal();
    assert_echoes(&agent).await;
    pass(5 * MINUTE).await;
    let status = agent.status(NAME).await.unwrap();
    assert_eq!((status.state.as_str(), status.last_error), ("idle", None));
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_server_that_is_down_is_retried_for_as_long_as_it_is_watched() {
    let scene = without_stream().await;
    let process = down(&scene).await;
    pass(5 * MINUTE).await;
    assert_eq!(standing_now(&process).await.0, "idle");

    let _watcher = watch(&process).await;
    for _ in 0..20 {
        pass(31 * SECOND).await;
        assert_eq!(
            standing_now(&process).await,
            ("retrying", Some(Code::ServerError))
        );
    }
    scene.server.heal();
    within(2 * MINUTE, process.wait_for_state(NAME, "ready")).await;
}
