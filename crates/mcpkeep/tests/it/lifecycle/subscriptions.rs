//! Resource updates keep coming for as long as somebody follows them.

use mcpkeep::Agent;
use mcpkeep::protocol::Subscription;
use mcpkeep_testkit::Reply;

use super::scene::*;

const URI: &str = "note://a";

async fn scene(shape: Shape) -> Scene {
    Scene::with(shape, |server| server.resource(URI, "first")).await
}

async fn follow(agent: &Agent) -> Subscription {
    agent.gateway().subscribe(NAME, URI).await.unwrap().unwrap()
}

/// How many times the agent hears of one update, once things are quiet.
async fn updates_heard(scene: &Scene, agent: &Agent) -> usize {
    pass(MINUTE).await;
    let (mut notifications, mut heard) = (agent.gateway().notifications(), 0);
    scene.server.set_resource(URI, "changed");
    while let Ok(next) = tokio::time::timeout(SECOND, notifications.next()).await {
        let (server, notification) = next.unwrap();
        assert_eq!(server.as_str(), NAME);
        assert_eq!(notification.method, "notifications/resources/updated");
        assert_eq!(notification.params.string("uri").as_deref(), Some(URI));
        heard += 1;
    }
    heard
}

#[tokio::test(start_paused = true)]
async fn a_subscription_outlives_a_reconnect_a_restart_and_a_disable() {
    for shape in Shape::ALL {
        let scene = scene(shape).await;
        let process = scene.ready().await;
        let _following = follow(&process).await;
        assert_eq!(updates_heard(&scene, &process).await, 1);

        process.reconnect(NAME).await.unwrap();
        assert_eq!(updates_heard(&scene, &process).await, 1);
        scene.server.restart().await;
        assert_eq!(updates_heard(&scene, &process).await, 1);
        process.disable(NAME).await.unwrap();
        process.enable(NAME).await.unwrap();
        assert_eq!(updates_heard(&scene, &process).await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn updates_end_with_the_last_follower() {
    for shape in Shape::ALL {
        let scene = scene(shape).await;
        let process = scene.ready().await;
        let (first, second) = tokio::join!(follow(&process), follow(&process));

        drop(first);
        assert_eq!(updates_heard(&scene, &process).await, 1);
        drop(second);
        assert_eq!(updates_heard(&scene, &process).await, 0);
        process.reconnect(NAME).await.unwrap();
        assert_eq!(updates_heard(&scene, &process).await, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_follower_who_comes_just_as_the_last_one_leaves_gets_updates() {
    for shape in Shape::ALL {
        let scene = scene(shape).await;
        let process = scene.ready().await;

        drop(follow(&process).await);
        let _following = follow(&process).await;

        assert_eq!(updates_heard(&scene, &process).await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn convergence_a_subscription_that_could_not_be_restored_is_tried_again() {
    let scene = scene(Shape::Http).await;
    let process = scene.ready().await;
    let _following = follow(&process).await;
    let restoring = scene.server.intercept_rpc("resources/subscribe");
    let fault = restoring.once().reply(Reply::status(500));

    process.reconnect(NAME).await.unwrap();

    assert_eq!(updates_heard(&scene, &process).await, 1);
    assert_eq!(fault.hits(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_refused_subscription_is_the_servers_own_error_and_is_not_restored() {
    let scene = scene(Shape::Http).await;
    let process = scene.ready().await;
    let subscribing = scene.server.intercept_rpc("resources/subscribe");
    subscribing.once().error(-32002, "no such note");

    let refusal = process
        .gateway()
        .subscribe(NAME, URI)
        .await
        .unwrap()
        .unwrap_err();
    process.reconnect(NAME).await.unwrap();

    assert_eq!((refusal.code, &*refusal.message), (-32002, "no such note"));
    assert_eq!(updates_heard(&scene, &process).await, 0);
}
