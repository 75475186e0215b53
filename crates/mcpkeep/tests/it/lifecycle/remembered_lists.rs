//! Which lists are kept without a connection, and when they go.

use mcpkeep::{Code, ListKind};
use mcpkeep_testkit::{TestIssuer, TestServer, Tool};

use super::scene::*;
use crate::world::spec;

async fn scene() -> Scene {
    Scene::with(Shape::Http, |server| server).await
}

#[tokio::test(start_paused = true)]
async fn all_four_lists_and_the_instructions_are_there_while_idle() {
    let scene = Scene::with(Shape::Http, |server| {
        let server = server.instructions("Be brief.").prompt("greet", "Hello");
        server.resource("note://a", "A").template("note://{id}")
    })
    .await;
    scene.ready().await.manager.shutdown().await;

    let offer = scene.world.open().await.offer(NAME).await.unwrap();

    let only = ListKind::ALL.map(|kind| offer.entries(kind)[0].name());
    assert_eq!(only, ["docs_echo", "docs_greet", "note://a", "note://{id}"]);
    let instructions = offer.info().unwrap().instructions.as_deref();
    assert_eq!(instructions, Some("Be brief."));
}

#[tokio::test(start_paused = true)]
async fn tools_stay_listed_while_retrying_and_while_a_sign_in_is_needed() {
    let scene = scene().await;
    let process = scene.ready().await;

    scene.server.stop().await;
    process.wait_for_state(NAME, "retrying").await;
    assert_eq!(tool_names(&process).await, ["docs_echo"]);

    let issuer = scene.world.issuer("login", TestIssuer::builder()).await;
    scene.server.reconfigure(|it| it.protected_by(&issuer));
    scene.server.start().await;
    within(MINUTE, process.wait_for_state(NAME, "needs_auth")).await;
    for process in [process, scene.world.open().await] {
        assert_eq!(tool_names(&process).await, ["docs_echo"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reconnect_never_shows_another_list_on_the_way() {
    let scene = Scene::new(Shape::Http).await;
    let (process, watcher) = (scene.ready().await, scene.watcher().await);
    let before = tool_names(&watcher).await;
    let listing = scene.server.intercept_rpc("tools/list").hold();

    let (status, ()) = tokio::join!(process.reconnect(NAME), async {
        listing.wait_for_hits(2).await;
        assert_eq!(tool_names(&process).await, before);
        assert_eq!(tool_names(&watcher).await, before);
        listing.release();
    });

    assert_ready(&status.unwrap());
}

#[tokio::test(start_paused = true)]
async fn tools_that_a_disable_dropped_do_not_return_without_a_listing() {
    let scene = scene().await;
    let process = scene.ready().await;
    process.disable(NAME).await.unwrap();
    scene.server.stop().await;

    let status = process.enable(NAME).await.unwrap();

    assert_eq!((status.state.as_str(), status.tool_count), ("retrying", 0));
}

#[tokio::test(start_paused = true)]
async fn a_changed_target_drops_the_tools_in_every_process() {
    let scene = scene().await;
    let (process, watcher) = (scene.ready().await, scene.watcher().await);
    let builder = TestServer::builder().tools([Tool::count()]);
    let heir = scene.world.server("heir", builder).await;
    heir.stop().await;

    let status = process.replace(NAME, spec(&heir)).await.unwrap();

    assert_eq!(standing(&status), ("retrying", Some(Code::Unreachable)));
    assert_eq!((status.tool_count, status.protocol_version), (0, None));
    within(SECOND, list_becomes(&watcher, ListKind::Tools, &[])).await;
    assert!(scene.world.rows("list").await.is_empty());
    heir.start().await;
    let listed = list_becomes(&watcher, ListKind::Tools, &["docs_count"]);
    within(MINUTE, listed).await;
}

#[tokio::test(start_paused = true)]
async fn agents_share_one_copy_which_goes_with_the_last_of_them() {
    let scene = scene().await;
    let process = scene.world.open().await;
    let agents = ["a", "b", "c"].map(|name| process.tenant.agent(name).unwrap());
    for agent in &agents {
        scene.add(agent).await;
    }

    for agent in &agents {
        assert_eq!(scene.world.rows("list").await.len(), 1);
        let restored = scene.world.open().await.tenant.agent(agent.name()).unwrap();
        assert_eq!(tool_names(&restored).await, ["docs_echo"]);
        agent.remove(NAME).await.unwrap();
    }

    assert!(scene.world.rows("list").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_list_that_changed_leaves_no_old_copy_and_a_new_order_is_no_change() {
    let scene = scene().await;
    let process = scene.ready().await;

    scene.server.set_tools([Tool::echo(), Tool::count()]);
    pass(5 * SECOND).await;
    let stored = scene.world.store.head().await.unwrap();
    scene.server.set_tools([Tool::count(), Tool::echo()]);
    pass(5 * SECOND).await;

    assert_eq!(scene.server.rpcs("tools/list").len(), 3);
    assert_eq!(scene.world.rows("list").await.len(), 1);
    assert_eq!(scene.world.store.head().await.unwrap(), stored);
    assert_eq!(tool_names(&process).await, ["docs_count", "docs_echo"]);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_list_counts_as_never_listed_and_the_next_connection_mends_it() {
    let scene = scene().await;
    scene.ready().await.manager.shutdown().await;
    let world = &scene.world;
    world.damage(world.rows("list").await.remove(0)).await;

    let process = world.open().await;
    let status = process.status(NAME).await.unwrap();
    assert_eq!((status.state.as_str(), status.tool_count), ("idle", 0));
    assert_echoes(&process).await;
    pass(SECOND).await;

    assert_eq!(tool_names(&*world.open().await).await, ["docs_echo"]);
}
