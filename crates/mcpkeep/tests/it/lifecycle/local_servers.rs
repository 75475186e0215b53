//! Lazy servers, servers' logs, and a caller that has its own deadline.

use mcpkeep::protocol::{Caller, Capabilities, Object, Step};
use mcpkeep::{Code, Json, State};
use serde_json::json;

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn a_lazy_server_runs_only_to_learn_its_lists_until_it_is_called() {
    let mut scene = Scene::new(Shape::Child).await;
    scene.spec.lazy = true;
    let (spawner, process) = (&scene.world.spawner, scene.watcher().await);

    process
        .reconcile([(NAME, scene.spec.clone())])
        .await
        .unwrap();
    pass(MINUTE).await;
    let (other, launches) = (scene.watcher().await, spawner.launches().len());
    pass(MINUTE).await;

    assert!(tool_names(&other).await.contains(&"docs_echo".to_owned()));
    assert_eq!(process.status(NAME).await.unwrap().state, State::Idle);
    assert_eq!(
        (spawner.running(), launches, spawner.launches().len()),
        (0, 1, 1)
    );
    assert_echoes(&other).await;
    pass(MINUTE).await;
    assert_eq!(spawner.running(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_log_is_bounded_written_seldom_and_goes_with_its_server() {
    let scene = Scene::new(Shape::Child).await;
    let (process, reader) = (scene.ready().await, scene.world.open().await);
    let commits = || process.store.count(mcpkeep_testkit::StoreCall::is_commit);
    pass(MINUTE).await;
    let before = commits();

    for number in 0..1000 {
        let message = json!({"level": "info", "data": format!("line {number}")});
        scene.server.notify("notifications/message", message);
        pass(SECOND / 100).await;
    }
    pass(MINUTE).await;

    let lines = reader.logs(NAME, 0).await.unwrap();
    assert_eq!((lines.len(), &*lines[499].text), (500, "line 999"));
    assert_eq!(
        reader.logs(NAME, lines[498].id).await.unwrap(),
        lines[499..]
    );
    assert!(commits() - before <= 11);
    process.remove(NAME).await.unwrap();
    assert!(scene.world.rows("server-log").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_caller_with_its_own_deadline_is_cut_short_only_by_the_specs() {
    for (timeout, expected) in [(None, None), (Some(60.0), Some(Code::OutcomeUnknown))] {
        let mut scene = Scene::new(Shape::Child).await;
        scene.spec.timeout = timeout;
        let (process, mut caller) = (scene.ready().await, Caller::new(Capabilities::none()));
        caller.has_own_deadline = true;
        let params = Object::new().with("name", Json::of("gate"));
        let mut relay = process
            .relay(NAME, "tools/call", params, &caller)
            .await
            .unwrap();

        let (step, ()) = tokio::join!(relay.next(), async {
            pass(180 * MINUTE).await;
            scene.server.open_gate();
        });

        assert_eq!(matches!(step, Ok(Step::Reply(Ok(_)))), expected.is_none());
        assert_eq!(step.err().map(|error| error.code()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn an_untrusted_spec_inherits_nothing_even_where_it_may_run_a_command() {
    let mut scene = Scene::new(Shape::Child).await;
    (scene.spec.trusted, scene.spec.inherit_env) = (false, true);
    let process = scene
        .world
        .open_with(|builder| builder.allow_commands(true))
        .await;

    fails_with(
        Code::NotTrusted,
        process.add(NAME, scene.spec.clone()).await,
    );
}
