//! Changing a connected server's headers, arguments or environment, and where headers may go.

use mcpkeep::{Code, ListKind};
use mcpkeep_testkit::{TestServer, Tool};

use super::scene::*;
use crate::world::spec;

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
    process.replace(NAME, scene.spec.clone()).await.unwrap();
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

/// A server on plain HTTP, whose name resolves to this address.
async fn on_plain_http(address: &str) -> Scene {
    let mut scene = Scene::new(Shape::Http).await;
    scene.world.network.set_name("plain.test", &[address]);
    scene.server = TestServer::builder().in_memory("http://plain.test");
    scene.world.network.mount(&scene.server);
    scene.spec = spec(&scene.server);
    scene
}

#[tokio::test(start_paused = true)]
async fn a_header_or_a_key_in_the_url_goes_to_a_public_http_address_only_with_allow_http() {
    for in_url in [false, true] {
        let mut scene = on_plain_http("203.0.113.1").await;
        match in_url {
            true => scene.spec.url = Some(format!("{}?api_key=k", scene.server.url())),
            false => use_token(&mut scene, "t"),
        }
        let process = scene.world.open().await;

        let status = scene.add(&process).await;
        assert_eq!(standing(&status), ("failed", Some(Code::AddressBlocked)));
        assert!(scene.world.network.dialled().is_empty());

        scene.spec.allow_http = true;
        assert_ready(&scene.add(&process).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_header_is_not_sent_on_an_open_public_http_connection() {
    let mut scene = on_plain_http("203.0.113.1").await;
    let process = scene.ready().await;

    scene.spec = scene.spec.with_header("X-Key", "k");
    scene.add(&process).await;

    fails_with(Code::AddressBlocked, call(&process, "echo").await);
    let leaked = scene
        .server
        .requests_where(|it| it.header("x-key").is_some());
    assert!(leaked.is_empty());
}

#[tokio::test(start_paused = true)]
async fn headers_go_over_plain_http_to_this_machine_and_to_private_addresses() {
    for address in ["127.0.0.1", "10.1.2.3"] {
        let mut scene = on_plain_http(address).await;
        use_token(&mut scene, "t");
        assert_echoes(&*scene.ready().await).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_same_program_takes_new_arguments_and_keeps_its_tool_switches() {
    let mut scene = Scene::new(Shape::Child).await;
    let process = scene.ready().await;
    process.set_tool_enabled(NAME, "echo", false).await.unwrap();

    scene.spec.args.push("--verbose".into());
    assert_ready(&scene.add(&process).await);

    assert_eq!(scene.world.spawner.launches()[1].args, scene.spec.args);
    fails_with(Code::ToolDenied, call(&process, "echo").await);
}
