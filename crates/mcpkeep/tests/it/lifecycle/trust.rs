//! What a spec may do depends on its author, in whichever process it connects.

use mcpkeep::{Code, ManagerBuilder, ServerSpec};
use mcpkeep_testkit::TestServer;

use super::scene::*;
use crate::world::World;

fn with_variables(builder: ManagerBuilder) -> ManagerBuilder {
    builder.variables(|name| Some(format!("value of {name}")))
}

/// A server that the in-memory network puts at this address.
async fn server_at(world: &World, address: &str) -> TestServer {
    world.network.set_name("inner.test", &[address]);
    world.server("inner", TestServer::builder()).await
}

#[tokio::test(start_paused = true)]
async fn an_untrusted_command_needs_the_permission_of_each_process() {
    let mut scene = Scene::new(Shape::Child).await;
    scene.spec.trusted = false;
    let strict = scene.world.open().await;
    fails_with(Code::NotTrusted, strict.add(NAME, scene.spec.clone()).await);
    assert!(scene.world.rows("server").await.is_empty());

    let lenient = scene.world.open_with(|it| it.allow_commands(true)).await;
    assert_ready(&scene.add(&lenient).await);

    fails_with(Code::NotTrusted, call(&strict, "echo").await);
    let status = strict.reconnect(NAME).await.unwrap();
    assert_eq!(standing(&status), ("failed", Some(Code::NotTrusted)));
    assert_eq!(strict.diagnose(NAME).await.unwrap().steps.len(), 1);
    lenient.manager.shutdown().await;
    assert_eq!(scene.world.spawner.running(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_untrusted_spec_never_dials_a_private_address() {
    for address in ["127.0.0.1", "10.1.2.3", "192.168.0.9", "fd00::1"] {
        let world = World::in_memory();
        let server = server_at(&world, address).await;
        let (process, spec) = (world.open().await, ServerSpec::remote(server.url()));

        let status = process.add(NAME, spec.clone()).await.unwrap();

        assert_eq!(standing(&status), ("failed", Some(Code::AddressBlocked)));
        assert!(world.network.dialled().is_empty());
        assert_ready(&process.add(NAME, spec.trusted()).await.unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_private_range_is_allowed_only_in_the_process_that_allows_it() {
    let world = World::in_memory();
    let server = server_at(&world, "10.1.2.3").await;
    let allowing = |range: &'static str| {
        world.open_with(move |builder| builder.allow_private(range.parse().unwrap()))
    };
    let (lenient, strict) = (allowing("10.1.0.0/16").await, allowing("10.2.0.0/16").await);

    let added = lenient.add(NAME, ServerSpec::remote(server.url())).await;

    assert_ready(&added.unwrap());
    fails_with(Code::AddressBlocked, call(&strict, "echo").await);
}

#[tokio::test(start_paused = true)]
async fn a_spec_that_loses_its_trust_loses_its_private_connection() {
    let world = World::in_memory();
    let server = server_at(&world, "10.1.2.3").await;
    let (process, spec) = (world.open().await, ServerSpec::remote(server.url()));
    assert_ready(&process.add(NAME, spec.clone().trusted()).await.unwrap());

    let status = process.add(NAME, spec).await.unwrap();

    assert_eq!(standing(&status), ("failed", Some(Code::AddressBlocked)));
    fails_with(Code::AddressBlocked, call(&process, "echo").await);
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_variables_are_expanded_for_a_trusted_spec_alone() {
    for (trusted, wanted) in [(true, "value of KEY"), (false, "${KEY}")] {
        let mut scene = Scene::new(Shape::Http).await;
        scene.spec = scene.spec.with_header("X-Key", "${KEY}");
        scene.spec.trusted = trusted;
        let mut local = install(&scene.world, "local", &scene.server).with_env("K", "${KEY}");
        local.trusted = trusted;
        let allowing = |builder| with_variables(builder).allow_commands(true);
        let author = scene.world.open_with(allowing).await;
        scene.add(&author).await;
        author.add("local", local).await.unwrap();

        let restored = scene.world.open_with(allowing).await;
        restored.check_all(MINUTE).await.unwrap();

        let posts = scene.server.requests_where(|it| it.method == "POST");
        assert!(posts.len() > 2 && posts.iter().all(|it| it.header("x-key") == Some(wanted)));
        assert_eq!(scene.world.spawner.launches()[1].env["K"].expose(), wanted);
        assert!(!scene.world.unsealed().await.contains("value of"));
    }
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_our_own_variables_are_never_expanded() {
    let mut scene = Scene::new(Shape::Http).await;
    scene.spec = scene.spec.with_header("X-Key", "${MCPKEEP_MASTER_KEY}");

    let status = scene
        .add(&*scene.world.open_with(with_variables).await)
        .await;

    assert_eq!(standing(&status), ("failed", Some(Code::VariableUnset)));
    assert!(scene.server.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_unset_variable_is_named_and_fails_only_the_process_that_lacks_it() {
    let mut scene = Scene::new(Shape::Child).await;
    scene.spec = scene.spec.with_env("TOKEN", "${DOCS_TOKEN}");
    let lacking = scene.world.open_with(|it| it.variables(|_| None)).await;

    let status = scene.add(&lacking).await;

    assert_eq!(standing(&status), ("failed", Some(Code::VariableUnset)));
    let error = status.state.error().unwrap();
    assert!(error.message().contains("DOCS_TOKEN"));
    assert!(scene.world.spawner.launches().is_empty());
    assert_echoes(&*scene.world.open_with(with_variables).await).await;
}
