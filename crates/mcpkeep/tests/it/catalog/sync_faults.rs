//! Syncs that go wrong.

use std::time::Duration;

use mcpkeep::{Catalog, Code};
use mcpkeep_testkit::{Reply, Request, TestServer};
use serde_json::json;

use super::registry::{DAY, LIST, Registry, item, item_with, names, page, start};
use crate::world::World;

fn is_first_page(request: &Request) -> bool {
    request.query("cursor").is_none()
}

#[tokio::test]
async fn a_bad_item_is_skipped_and_its_neighbours_are_kept() {
    let (_world, process, registry) = start(&[]).await;
    let remote = |url: &str| json!([{"type": "streamable-http", "url": url}]);
    let bad = [
        json!(null),
        json!({"server": {"name": 3}}),
        json!({"server": {"name": "a/package", "packages": [{"identifier": "sample"}]}}),
        item("linear"),
        item("a/l\u{456}near"),
        item_with("a/old", "isLatest", json!(false)),
        item_with("a/deleted", "status", json!("deleted")),
        item_with(
            "a/command",
            "remotes",
            json!([{"type": "stdio", "url": "https://a.test"}]),
        ),
        item_with("a/template", "remotes", remote("https://{tenant}.test/mcp")),
        item_with("a/variable", "remotes", remote("https://a.test/${HOME}")),
        item_with("a/plain", "remotes", remote("http://a.test/mcp")),
        item_with("a/file", "remotes", remote("file:///mcp")),
        item_with(
            "a/long",
            "remotes",
            remote(&format!("https://a.test/{}", "x".repeat(600))),
        ),
        item_with("a/first", "isLatest", json!(false)),
        item_with("a/surrogate", "title", json!("LONE")),
    ];
    let items = [&[item("a/first")], &bad[..], &[item("a/last")]].concat();
    let body = json!({"servers": items})
        .to_string()
        .replace("LONE", r"\ud800");
    registry.site.heal();
    registry
        .site
        .intercept_path(LIST)
        .reply(Reply::text(200, body));

    assert_eq!(registry.sync(&process).await.unwrap().skipped, bad.len());
    assert_eq!(names(&process.manager).await, ["a/first", "a/last"]);
}

#[tokio::test]
async fn a_cursor_that_comes_round_again_ends_the_sync_and_removes_nothing() {
    let (world, process, registry) = start(&["a/old"]).await;
    registry.sync(&process).await.unwrap();
    let circling = Registry::scripted(&world).await;
    circling.site.intercept_path(LIST).reply_with(|request| {
        let next = match request.query("cursor").as_deref() {
            Some("x &+") => "y",
            _ => "x &+",
        };
        page(&[item("a/new")], Some(next))
    });

    let error = circling.sync(&process).await.unwrap_err();
    assert!(error.message().contains("circle"), "{error}");
    assert_eq!(circling.site.requests().len(), 3);
    assert_eq!(names(&process.manager).await, ["a/new", "a/old"]);
}

#[tokio::test]
async fn a_cancelled_sync_keeps_its_pages_and_the_next_misses_nothing() {
    let (world, process, registry) = start(&["a/one", "a/two"]).await;
    world.clock.advance(DAY);
    registry.site.heal();
    registry
        .site
        .intercept(is_first_page)
        .reply(page(&[item("a/one")], Some("a/one")));
    let stalled = registry.site.intercept_path(LIST).hold();
    tokio::select! {
        outcome = registry.sync(&process) => panic!("it ended: {outcome:?}"),
        () = stalled.wait_for_hits(1) => {}
    }
    assert_eq!(names(&process.manager).await, ["a/one"]);

    registry.site.heal();
    registry.serve();
    registry.sync(&world.open().await).await.unwrap();
    assert_eq!(names(&process.manager).await, ["a/one", "a/two"]);
}

#[tokio::test]
async fn an_overtaken_sync_cannot_bring_back_what_a_later_one_saw_deleted() {
    let (world, process, registry) = start(&["a/kept"]).await;
    registry.site.heal();
    let stale = page(&[item("a/deleted")], None);
    registry.site.intercept_path(LIST).once().reply(stale);
    registry.serve();
    let writing = process
        .store
        .intercept(|call| call.writes("catalog_entry"))
        .hold();
    let overtake = async {
        writing.wait_for_hits(1).await;
        registry.sync(&world.open().await).await.unwrap();
        writing.release();
    };
    let (overtaken, ()) = tokio::join!(registry.sync(&process), overtake);

    assert!(overtaken.unwrap_err().message().contains("taken over"));
    assert_eq!(names(&process.manager).await, ["a/kept"]);
}

#[tokio::test]
async fn a_damaged_entry_spoils_no_search_and_the_next_sync_mends_it() {
    let (world, process, registry) = start(&["a/one", "a/two"]).await;
    world.clock.advance(DAY);
    registry.sync(&process).await.unwrap();
    world
        .damage(world.rows("catalog_entry").await.remove(0))
        .await;
    assert_eq!(names(&process.manager).await, ["a/two"]);
    registry.sync(&process).await.unwrap();
    assert_eq!(names(&process.manager).await, ["a/one", "a/two"]);
}

#[tokio::test(start_paused = true)]
async fn a_passing_fault_is_retried_no_sooner_than_the_registry_asks() {
    let world = World::in_memory();
    let site = world.server("registry", TestServer::builder()).await;
    let process = world.open().await;
    site.intercept_path(LIST)
        .once()
        .reply(Reply::status(429).header("retry-after", "30"));
    site.intercept_path(LIST).once().drop_connection();
    site.intercept_path(LIST)
        .reply(page(&[item("a/one")], Some("")));

    let started = tokio::time::Instant::now();
    let synced = Catalog::sync(&process.manager, site.origin(), |_| ()).await;
    assert_eq!(synced.unwrap().total, 1);
    assert!(started.elapsed() >= Duration::from_secs(30));
}

#[tokio::test(start_paused = true)]
async fn a_registry_that_is_broken_or_endless_is_given_up_on_by_name() {
    let world = World::in_memory();
    let site = world.server("registry", TestServer::builder()).await;
    let process = world.open().await;
    let filler = " ".repeat(1 << 16);
    for (reply, code) in [
        (Reply::status(404), Code::NotMcp),
        (Reply::status(401), Code::Forbidden),
        (Reply::status(503), Code::ServerError),
        (
            Reply::status(429).header("retry-after", "3600"),
            Code::RateLimited,
        ),
        (Reply::html(200, "<html>"), Code::NotMcp),
        (Reply::json(200, json!({"error": "down"})), Code::NotMcp),
        (page(&[], Some(&filler)), Code::NotMcp),
        (Reply::text(200, "{").then_stall(), Code::Timeout),
        (
            Reply::text(200, "{").then_endless(&filler),
            Code::MessageTooLarge,
        ),
    ] {
        site.heal();
        site.intercept_path(LIST).reply(reply);
        let error = Catalog::sync(&process.manager, site.origin(), |_| ())
            .await
            .unwrap_err();
        assert_eq!(error.code(), code, "{error}");
        assert!(
            error
                .message()
                .contains("https://registry.test/v0.1/servers"),
            "{error}"
        );
    }

    site.heal();
    site.intercept_path(LIST).reply_with(|request| {
        let number = request
            .query("cursor")
            .map_or(0, |n| n.parse::<u32>().unwrap());
        page(&[], Some(&(number + 1).to_string()))
    });
    let error = Catalog::sync(&process.manager, site.origin(), |_| ())
        .await
        .unwrap_err();
    assert!(error.message().contains("over 5000 pages"), "{error}");
}
