//! What one process changes, another sees within a second.

use mcpkeep::{Code, KeyPlace, ListKind, Manager, ServerSpec};
use mcpkeep_testkit::{Reply, StoreCall, Tool, wait_until};

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn truthful_status_another_process_follows_each_change_within_a_second() {
    let scene = Scene::with(Shape::Child, |server| server).await;
    let (spawner, watcher) = (&scene.world.spawner, scene.watcher().await);
    let children = async |started, running| {
        let are = || (spawner.launches().len(), spawner.running()) == (started, running);
        within(SECOND, wait_until("the children", are)).await;
        within(SECOND, watcher.wait_settled(MINUTE)).await.unwrap();
    };

    let process = scene.ready().await;
    children(2, 2).await;
    assert_ready(&watcher.status(NAME).await.unwrap());

    process.disable(NAME).await.unwrap();
    children(2, 0).await;
    fails_with(Code::Disabled, call(&watcher, "echo").await);
    assert!(tool_names(&watcher).await.is_empty());

    process.enable(NAME).await.unwrap();
    children(4, 2).await;
    process.reconnect(NAME).await.unwrap();
    children(6, 2).await;
    assert_eq!(tool_names(&watcher).await, ["docs_echo"]);

    process.remove(NAME).await.unwrap();
    children(6, 0).await;
    assert!(watcher.statuses().await.unwrap().is_empty());
    fails_with(Code::UnknownServer, call(&watcher, "echo").await);
}

#[tokio::test(start_paused = true)]
async fn a_process_that_only_looks_follows_the_lists_and_starts_nothing() {
    let scene = Scene::with(Shape::Child, |server| server).await;
    let onlooker = scene.world.open().await;
    assert!(tool_names(&onlooker).await.is_empty());
    let sees = |tools| within(SECOND, list_becomes(&onlooker, ListKind::Tools, tools));

    let process = scene.ready().await;
    sees(&["docs_echo"]).await;
    scene.server.add_tool(Tool::count());
    sees(&["docs_count", "docs_echo"]).await;
    process.reconnect(NAME).await.unwrap();
    pass(MINUTE).await;

    assert_eq!(onlooker.status(NAME).await.unwrap().state.as_str(), "idle");
    assert_eq!(scene.world.spawner.launches().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_asking_in_one_process_revives_the_server_in_another() {
    let scene = Scene::new(Shape::Http).await;
    let fault = scene.server.intercept(|_| true).reply(Reply::status(403));
    let stuck = scene.world.open().await;
    assert_eq!(scene.add(&stuck).await.state.as_str(), "failed");
    fault.release();

    scene.world.open().await.enable(NAME).await.unwrap();

    within(SECOND, stuck.wait_for_state(NAME, "ready")).await;
}

#[tokio::test(start_paused = true)]
async fn an_add_elsewhere_leaves_a_ready_connection_alone() {
    let scene = Scene::new(Shape::Child).await;
    let process = scene.ready().await;
    let before = process.status(NAME).await.unwrap();

    let _elsewhere = scene.ready().await;
    pass(MINUTE).await;

    assert_eq!(process.status(NAME).await.unwrap(), before);
    assert_eq!(scene.world.spawner.launches().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn processes_that_are_listed_different_tools_do_not_fight_over_the_row() {
    let scene = Scene::with(Shape::Http, |server| server).await;
    let first = scene.ready().await;
    scene.server.set_tools_silently([Tool::count()]);
    let second = scene.watcher().await;
    pass(SECOND).await;
    let commits = || [&first, &second].map(|it| it.store.count(StoreCall::is_commit));
    let before = commits();

    pass(10 * MINUTE).await;

    assert_eq!(commits(), before);
    assert_eq!(tool_names(&first).await, ["docs_echo"]);
    assert_eq!(tool_names(&second).await, ["docs_count"]);
}

#[tokio::test(start_paused = true)]
async fn truthful_status_lists_stored_during_an_attempt_that_fails_are_still_taken() {
    let scene = Scene::with(Shape::Http, |server| server).await;
    scene.server.intercept_rpc("initialize").once().hold();
    let unlucky = scene.world.open().await;

    let (status, _lucky) = tokio::join!(scene.add(&unlucky), async {
        pass(5 * SECOND).await;
        scene.ready().await
    });

    assert_eq!((status.state.as_str(), status.tool_count), ("retrying", 1));
}

#[tokio::test]
async fn on_sqlite_the_very_next_list_shows_what_another_process_wrote() {
    let home = tempfile::TempDir::new().unwrap();
    let open = async || {
        let builder = Manager::builder().home(home.path());
        let manager = builder.master_key(KeyPlace::File).build().await.unwrap();
        manager.tenant("alice").unwrap().agent("support").unwrap()
    };
    let (writer, reader) = (open().await, open().await);

    for count in 0..20 {
        assert_eq!(reader.statuses().await.unwrap().len(), count);
        let spec = ServerSpec::in_process("never-started");
        writer.register(&format!("s{count}"), spec).await.unwrap();
    }
}
