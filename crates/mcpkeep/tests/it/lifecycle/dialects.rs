//! Every transport and revision through the manager, and what is remembered of them.

use mcpkeep::{Code, Transport};
use mcpkeep_testkit::{HANDSHAKE_REVISIONS, Reply, STATELESS};

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn one_path_add_and_restore_reach_every_revision_on_every_transport() {
    let transports = [
        (Shape::Http, Transport::Http),
        (Shape::Child, Transport::Stdio),
        (Shape::Sse, Transport::Sse),
    ];
    for (shape, transport) in transports {
        let stateless = (shape != Shape::Sse).then_some(STATELESS);
        for revision in HANDSHAKE_REVISIONS.into_iter().chain(stateless) {
            let scene = Scene::with(shape, |server| server.revision(revision)).await;
            for process in [scene.ready().await, scene.world.open().await] {
                assert_echoes(&process).await;
                let status = process.status(NAME).await.unwrap();
                assert_ready(&status);
                let found = (status.transport, status.protocol_version, status.tool_count);
                assert_eq!(found, (transport, Some(revision), 1));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_goes_straight_to_the_era_that_worked() {
    for shape in [Shape::Http, Shape::Sse, Shape::Child] {
        let scene = Scene::new(shape).await;
        scene.ready().await.manager.shutdown().await;
        assert!(!scene.server.rpcs("server/discover").is_empty());
        scene.server.clear_requests();

        assert_echoes(&*scene.world.open().await).await;

        assert!(scene.server.rpcs("server/discover").is_empty());
        assert_eq!(scene.handshakes(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn convergence_a_remembered_era_that_is_wrong_is_replaced() {
    for shape in [Shape::Http, Shape::Child] {
        let scene = Scene::new(shape).await;
        scene.ready().await.manager.shutdown().await;
        for revision in [STATELESS, "2025-06-18"] {
            scene.server.set_revision(revision);
            assert_echoes(&*scene.world.open().await).await;

            let stored = scene.world.open().await.status(NAME).await.unwrap();
            assert_eq!(stored.protocol_version, Some(revision));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn at_most_once_a_call_follows_a_server_that_changed_era_under_it() {
    for (shape, revision) in [
        (Shape::Http, STATELESS),
        (Shape::StatelessHttp, "2025-11-25"),
    ] {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;
        scene.server.set_revision(revision);
        scene.server.forget_sessions(404);

        assert_eq!(call(&process, "count").await.unwrap().text(), "1");

        let status = process.status(NAME).await.unwrap();
        assert_eq!(status.protocol_version, Some(revision));
    }
}

#[tokio::test(start_paused = true)]
async fn a_404_is_final_for_a_new_server_and_passing_for_one_that_has_worked() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.world.open().await;
    let missing = scene.server.intercept(|_| true).reply(Reply::status(404));
    let status = scene.add(&process).await;
    assert_eq!(standing(&status), ("failed", Some(Code::NotMcp)));
    missing.release();
    assert_ready(&scene.add(&process).await);

    let deploying = scene.server.intercept(|_| true).reply(Reply::status(404));
    let status = process.reconnect(NAME).await.unwrap();
    assert_eq!(standing(&status), ("retrying", Some(Code::ServerError)));
    deploying.release();
    within(MINUTE, process.wait_for_state(NAME, "ready")).await;
}
