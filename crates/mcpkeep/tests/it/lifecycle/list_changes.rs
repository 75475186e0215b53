//! Following a connected server's lists.

use mcpkeep::{Code, ListKind};
use mcpkeep_testkit::{Reply, Tool};
use serde_json::json;

use super::scene::*;

const BOTH_TOOLS: &[&str] = &["docs_count", "docs_echo"];

#[tokio::test(start_paused = true)]
async fn each_of_the_four_lists_follows_the_servers_announcements() {
    for shape in Shape::ALL {
        let scene = Scene::with(shape, |server| server.page_size(1)).await;
        let (process, server) = (scene.ready().await, &scene.server);
        let becomes = |kind, wanted| within(SECOND, list_becomes(&process, kind, wanted));

        server.add_tool(Tool::count());
        becomes(ListKind::Tools, BOTH_TOOLS).await;
        server.add_prompt("greet", "Hello");
        becomes(ListKind::Prompts, &["docs_greet"]).await;
        server.set_resource("note://a", "A");
        becomes(ListKind::Resources, &["note://a"]).await;
        server.add_template("note://{id}");
        becomes(ListKind::Templates, &["note://{id}"]).await;
        server.set_tools([]);
        becomes(ListKind::Tools, &[]).await;

        assert_eq!(names(&process, ListKind::Prompts).await, ["docs_greet"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_announced_during_a_listing_is_not_lost() {
    let scene = Scene::with(Shape::Http, |server| server).await;
    let stale = scene.server.intercept_rpc("tools/list").hold_reply();

    let (process, ()) = tokio::join!(scene.ready(), async {
        stale.wait_for_hits(1).await;
        scene.server.add_tool(Tool::count());
        pass(SECOND).await;
        stale.release();
    });

    within(SECOND, list_becomes(&process, ListKind::Tools, BOTH_TOOLS)).await;
}

#[tokio::test(start_paused = true)]
async fn a_change_made_while_the_stream_was_down_is_found_when_it_reopens() {
    for shape in Shape::ALL {
        let scene = Scene::with(shape, |server| server).await;
        let process = scene.ready().await;

        let tools = [Tool::echo(), Tool::count()];
        scene.server.set_tools_silently(tools);
        scene.server.drop_streams();

        within(MINUTE, list_becomes(&process, ListKind::Tools, BOTH_TOOLS)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_empty_announcements_costs_few_listings_and_no_signal() {
    let scene = Scene::new(Shape::Child).await;
    let process = scene.ready().await;
    pass(SECOND).await;
    let mut changes = process.gateway().changes();

    for _ in 0..1000 {
        let method = ListKind::Tools.changed_method();
        scene.server.notify(method, json!({}));
        pass(SECOND / 100).await;
    }

    assert!((2..=110).contains(&scene.server.rpcs("tools/list").len()));
    assert!(tokio::time::timeout(MINUTE, changes.next()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_was_never_announced_can_be_called_by_either_name() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.ready().await;

    scene.server.set_tools_silently([Tool::named("one")]);
    assert_eq!(call(&process, "one").await.unwrap().text(), "one");
    scene.server.set_tools_silently([Tool::named("two")]);
    let result = process.call("docs_two", json!({})).await;
    assert_eq!(result.unwrap().text(), "two");
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_tool_is_not_called_unknown_when_its_server_cannot_be_asked() {
    let scene = Scene::with(Shape::Http, |server| server.without_get_stream()).await;
    let process = scene.ready().await;
    scene.server.add_tool(Tool::count());
    scene.server.stop().await;
    pass(SECOND).await;

    fails_with(Code::Unreachable, call(&process, "count").await);
}

#[tokio::test(start_paused = true)]
async fn convergence_a_listing_that_fails_keeps_the_old_list_and_is_tried_again() {
    let scene = Scene::with(Shape::Http, |server| server).await;
    let process = scene.ready().await;
    let listings = scene.server.intercept_rpc("tools/list");
    let outage = listings.reply(Reply::status(500));

    scene.server.add_tool(Tool::count());
    pass(5 * MINUTE).await;

    assert!((2..20).contains(&outage.hits()), "{}", outage.hits());
    assert_eq!(tool_names(&process).await, ["docs_echo"]);
    outage.release();
    let listed = list_becomes(&process, ListKind::Tools, BOTH_TOOLS);
    within(6 * MINUTE, listed).await;
}

#[tokio::test(start_paused = true)]
async fn convergence_slow_prompts_follow_the_tools() {
    let scene = Scene::with(Shape::Http, |server| server.prompt("greet", "Hello")).await;
    let slow = scene.server.intercept_rpc("prompts/list").hold();

    let process = within(10 * SECOND, scene.ready()).await;
    assert_echoes(&process).await;
    slow.release();

    let listed = list_becomes(&process, ListKind::Prompts, &["docs_greet"]);
    within(MINUTE, listed).await;
    assert!(process.status(NAME).await.unwrap().withheld.is_empty());
}

#[tokio::test(start_paused = true)]
async fn convergence_a_list_that_fails_or_hangs_does_not_hold_up_the_tools() {
    for hangs in [false, true] {
        let scene = Scene::with(Shape::Http, |server| server).await;
        let prompts = scene.server.intercept_rpc("prompts/list");
        let fault = match hangs {
            true => prompts.hold(),
            false => prompts.reply(Reply::status(500)),
        };
        let process = scene.ready().await;
        within(10 * MINUTE, fault.wait_for_hits(9)).await;

        scene.server.add_tool(Tool::count());

        within(SECOND, list_becomes(&process, ListKind::Tools, BOTH_TOOLS)).await;
    }
}
