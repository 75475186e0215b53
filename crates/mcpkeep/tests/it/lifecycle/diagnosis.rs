//! `diagnose` names the step that fails, and disturbs nothing.

use mcpkeep::{Agent, Code, Outcome};
use mcpkeep_testkit::{Reply, Request, StoreCall};

use super::scene::*;

/// Asserts that the walk ends at this step, with a fix that is not to run it again.
async fn assert_stops_at(agent: &Agent, step: &str, code: Code) {
    let mut steps = agent.diagnose(NAME).await.unwrap().steps;
    let last = steps.pop().unwrap();
    assert_eq!(
        (last.step, last.outcome),
        (step, Outcome::Failed),
        "{last:?}"
    );
    assert!(steps.iter().all(|it| it.outcome != Outcome::Failed));
    let error = last.error.unwrap();
    assert_eq!(error.code(), code, "{error}");
    assert!(!error.hint().unwrap().contains("doctor"), "{error:?}");
}

#[tokio::test(start_paused = true)]
async fn a_healthy_server_passes_on_a_connection_that_is_then_closed() {
    let remote = ["spec", "address", "token", "connect", "lists", "sign_in"];
    let local = ["spec", "command", "connect", "lists"];
    for (shape, wanted) in [(Shape::Http, &remote[..]), (Shape::Child, &local)] {
        let scene = Scene::new(shape).await;
        scene.ready().await.manager.shutdown().await;
        let process = scene.world.open().await;
        let commits = process.store.count(StoreCall::is_commit);

        let steps = process.diagnose(NAME).await.unwrap().steps;

        assert_eq!(steps.iter().map(|it| it.step).collect::<Vec<_>>(), wanted);
        assert!(steps.iter().all(|it| it.error.is_none()), "{steps:?}");
        assert_eq!(standing(&process.status(NAME).await.unwrap()).0, "idle");
        assert_eq!(scene.left_open(), 0);
        assert_eq!(process.store.count(StoreCall::is_commit), commits);
    }
}

#[tokio::test(start_paused = true)]
async fn each_fault_of_a_remote_server_is_found_at_its_own_step() {
    let scene = Scene::new(Shape::Http).await;
    let (process, server) = (scene.ready().await, &scene.server);

    server.intercept_rpc("tools/list").reply(Reply::status(500));
    assert_stops_at(&process, "lists", Code::ServerError).await;
    server.intercept(|_| true).reply(Reply::html(200, "<p>Hi"));
    assert_stops_at(&process, "connect", Code::NotMcp).await;
    server.stop().await;
    assert_stops_at(&process, "connect", Code::Unreachable).await;
    scene.world.network.set_name("docs.test", &[]);
    assert_stops_at(&process, "address", Code::Unreachable).await;
    process.disable(NAME).await.unwrap();
    assert_stops_at(&process, "spec", Code::Disabled).await;
}

#[tokio::test(start_paused = true)]
async fn each_fault_of_a_local_server_is_found_at_its_own_step() {
    let scene = Scene::new(Shape::Child).await;
    let (process, spawner) = (scene.ready().await, &scene.world.spawner);

    spawner.install_crashing(NAME, "no licence\n");
    assert_stops_at(&process, "connect", Code::ProcessExited).await;
    spawner.uninstall(NAME);
    assert_stops_at(&process, "command", Code::CommandNotFound).await;

    assert_echoes(&process).await;
}

#[tokio::test(start_paused = true)]
async fn an_address_that_is_out_of_reach_fails_at_its_own_step() {
    let mut scene = Scene::new(Shape::Http).await;
    scene.spec.trusted = false;
    let process = scene.ready().await;

    scene.world.network.set_name("docs.test", &["10.1.2.3"]);
    assert_stops_at(&process, "address", Code::AddressBlocked).await;
}

#[tokio::test(start_paused = true)]
async fn guessed_oauth_endpoints_never_pass() {
    let mut scene = Scene::new(Shape::Http).await;
    let is_mcp = |request: &Request| request.path == "/mcp";
    scene.server.intercept(is_mcp).reply(Reply::status(401));
    let process = scene.world.open().await;

    // Registering has shown that the default endpoints are not there.
    scene.add(&process).await;
    assert_stops_at(&process, "discovery", Code::OAuthUnavailable).await;

    // With a client of its own, nothing has tried them.
    scene.spec.oauth.client_id = Some("mine".into());
    scene.add(&process).await;
    let steps = process.diagnose(NAME).await.unwrap().steps;
    let discovery = steps.iter().find(|it| it.step == "discovery").unwrap();
    assert_eq!(discovery.outcome, Outcome::Skipped, "{discovery:?}");
}
