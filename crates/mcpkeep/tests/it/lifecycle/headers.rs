//! Changing the headers or environment of a server that is connected.

use mcpkeep::{Code, ListKind};
use mcpkeep_testkit::Tool;

use super::scene::*;

fn use_token(scene: &mut Scene, token: &str) {
    let spec = scene.spec.clone();
    scene.spec = spec.with_header("Authorization", format!("Bearer {token}"));
}

#[tokio::test(start_paused = true)]
async fn the_very_next_call_carries_a_rotated_credential() {
    for shape in Shape::REMOTE {
        let mut scene = Scene::with(shape, |server| server.bearer_token("old")).await;
        use_token(&mut scene, "old");
        let process = scene.ready().await;
        scene.server.reconfigure(|it| it.bearer_token("new"));

        use_token(&mut scene, "new");
        assert_ready(&scene.add(&process).await);

        assert_echoes(&process).await;
        assert_eq!(scene.server.rpcs("tools/call").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn new_headers_keep_the_session_and_its_call_and_list_again_in_every_process() {
    let mut scene = Scene::with(Shape::Http, |server| server.tools([Tool::gate()])).await;
    scene.spec = scene
        .spec
        .with_header("X-Team", "a")
        .with_header("X-Old", "1");
    let (process, watcher) = (scene.ready().await, scene.watcher().await);
    let in_flight = scene.gated_call(&watcher).await;
    scene.server.set_tools_silently([Tool::echo()]);

    scene.spec.headers.clear();
    scene.spec = scene.spec.with_header("X-Team", "b");
    scene.add(&process).await;

    let listed = list_becomes(&watcher, ListKind::Tools, &["docs_echo"]);
    within(SECOND, listed).await;
    assert_echoes(&watcher).await;
    let sent = scene.server.runs().pop().unwrap().request;
    let headers = (sent.header("x-team"), sent.header("x-old"));
    assert_eq!((headers, scene.handshakes()), ((Some("b"), None), 2));
    scene.server.open_gate();
    assert_eq!(in_flight.await.unwrap().unwrap().text(), "opened");
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_a_rejected_credential_is_named_and_the_right_one_mends_it() {
    let mut scene = Scene::with(Shape::Http, |server| server.bearer_token("right")).await;
    use_token(&mut scene, "right");
    let (process, watcher) = (scene.ready().await, scene.watcher().await);

    use_token(&mut scene, "wrong");
    scene.add(&process).await;
    let status = within(SECOND, watcher.wait_for_state(NAME, "failed")).await;
    assert_eq!(standing(&status).1, Some(Code::CredentialRejected));

    use_token(&mut scene, "right");
    assert_ready(&scene.add(&process).await);
    within(SECOND, watcher.wait_for_state(NAME, "ready")).await;
}

#[tokio::test(start_paused = true)]
async fn a_changed_environment_replaces_the_child() {
    let mut scene = Scene::new(Shape::Child).await;
    let process = scene.ready().await;

    scene.spec = scene.spec.with_env("LEVEL", "debug");
    assert_ready(&scene.add(&process).await);

    let spawner = &scene.world.spawner;
    assert_eq!(spawner.launches()[1].env["LEVEL"].expose(), "debug");
    assert_eq!(spawner.running(), 1);
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_server_found_down_while_listing_again_is_not_ready() {
    let mut scene = Scene::with(Shape::Http, |server| server.without_get_stream()).await;
    let process = scene.ready().await;
    scene.server.stop().await;

    scene.spec = scene.spec.with_header("X-Team", "b");
    scene.add(&process).await;

    within(MINUTE, process.wait_for_state(NAME, "retrying")).await;
}
