//! Following a registry that works.

use mcpkeep::{Catalog, Clock, Code};
use mcpkeep_testkit::StoreCall;
use serde_json::json;

use super::found;
use super::registry::{DAY, LIST, Registry, item, item_with, names, page, samples, start};

#[tokio::test]
async fn a_sync_follows_the_cursor_to_the_end_and_reports_each_page() {
    let (_world, process, registry) = start(&[]).await;
    (0..250).for_each(|number| registry.publish(item(&format!("test.a/s{number}"))));
    let mut reports = Vec::new();
    let synced = Catalog::sync(&process.manager, registry.site.origin(), |progress| {
        reports.push((progress.pages, progress.servers));
    });
    let synced = synced.await.unwrap();

    assert_eq!((synced.added, synced.total), (250, 250));
    assert_eq!(reports, [(1, 100), (2, 200), (3, 250)]);
    assert_eq!(names(&process.manager).await.len(), 250);
    for request in registry.site.requests() {
        assert_eq!(request.query("version").as_deref(), Some("latest"));
        assert_eq!(request.query("updated_since"), None);
    }
}

#[tokio::test]
async fn a_later_sync_reads_only_changes_and_another_process_sees_them() {
    let (world, process, registry) = start(&["a/kept", "a/moved", "a/deleted", "a/local"]).await;
    world.clock.advance(DAY);
    registry.sync(&process).await.unwrap();
    let (other, catalog) = (world.open().await, Catalog::empty());
    let deleted = found(&catalog, &other.manager, "a/deleted").await.remove(0);
    let moved = found(&catalog, &other.manager, "a/moved").await.remove(0);

    world.clock.advance(DAY);
    let remotes = json!([{"type": "sse", "url": "https://new.test/sse"}]);
    registry.publish(item_with("a/moved", "remotes", remotes));
    registry.publish(item_with("a/deleted", "status", json!("deleted")));
    registry.publish(item_with("a/local", "remotes", json!([])));
    registry.publish(item("a/new"));
    let mut read = 0;
    let synced = Catalog::sync(&process.manager, registry.site.origin(), |p| {
        read = p.servers
    });
    let synced = json!(synced.await.unwrap());

    assert_eq!(
        synced,
        json!({"added": 1, "updated": 1, "removed": 2, "skipped": 0, "total": 3})
    );
    assert_eq!(read, 4);
    assert_eq!(names(&other.manager).await, ["a/kept", "a/moved", "a/new"]);
    assert_eq!(found(&catalog, &other.manager, "sample").await.len(), 3);
    let moved = catalog.get(&other.manager, &moved).await.unwrap();
    assert_eq!(moved.url, "https://new.test/sse");
    let gone = catalog.get(&other.manager, &deleted).await.unwrap_err();
    assert_eq!(gone.code(), Code::UnknownServer);
}

#[tokio::test]
async fn an_unchanged_entry_is_not_written_again() {
    let (world, process, registry) = start(&["a/one"]).await;
    registry.sync(&process).await.unwrap();
    let before = world.rows("catalog_entry").await;
    let synced = registry.sync(&process).await.unwrap();
    assert_eq!((synced.added, synced.updated, synced.total), (0, 0, 1));
    assert_eq!(world.rows("catalog_entry").await, before);
}

#[tokio::test]
async fn changes_are_asked_for_by_the_registrys_clock_when_ours_is_ahead() {
    let (world, process, registry) = start(&[]).await;
    let behind = world.clock.now() - 3 * DAY;
    let date = behind.strftime("%a, %d %b %Y %T GMT").to_string();
    registry.site.heal();
    registry
        .site
        .intercept_path(LIST)
        .reply(page(&[], None).header("date", date));
    registry.sync(&process).await.unwrap();
    registry.sync(&process).await.unwrap();
    assert!((behind - DAY..behind).contains(&registry.last_since().unwrap()));
}

#[tokio::test]
async fn an_entry_that_vanished_without_a_mark_goes_within_a_week() {
    let (world, process, registry) = start(&["a/kept", "a/purged"]).await;
    registry.sync(&process).await.unwrap();
    registry.purge("a/purged");
    world.clock.advance(4 * DAY);
    assert_eq!(registry.sync(&process).await.unwrap().removed, 0);
    world.clock.advance(4 * DAY);
    assert_eq!(registry.sync(&process).await.unwrap().removed, 1);
    assert_eq!(names(&process.manager).await, ["a/kept"]);
}

#[tokio::test]
async fn another_registry_replaces_the_entries_and_a_server_in_both_keeps_its_id() {
    let (world, process, first) = start(&["a/both", "a/first"]).await;
    let second = Registry::scripted(&world).await;
    second.serve();
    second.publish(item("a/both"));
    second.publish(item("a/second"));
    world.clock.advance(DAY);
    first.sync(&process).await.unwrap();
    let id = samples(&process.manager).await[0].id.clone();

    let pasted = format!("{}{LIST}/", second.site.origin());
    Catalog::sync(&process.manager, &pasted, |_| ())
        .await
        .unwrap();
    assert_eq!(names(&process.manager).await, ["a/both", "a/second"]);
    assert_eq!(samples(&process.manager).await[0].id, id);
}

#[tokio::test]
async fn thousands_of_entries_are_searched_without_reading_them_again() {
    let (_world, process, registry) = start(&["test.needle/xylophone"]).await;
    (1..2_500).for_each(|n| registry.publish(item(&format!("test.owner{n}/server{n}"))));
    assert_eq!(registry.sync(&process).await.unwrap().total, 2_500);
    let catalog = Catalog::builtin();
    assert_eq!(found(&catalog, &process.manager, "sample").await.len(), 10);

    let scans = process
        .store
        .intercept(|call| matches!(call, StoreCall::Scan(_)) && call.reads("catalog_entry"))
        .fail();
    let id = found(&catalog.clone(), &process.manager, "xylophnoe")
        .await
        .remove(0);
    assert!(id.starts_with("reg-xylophone-"), "{id}");
    Catalog::empty().get(&process.manager, &id).await.unwrap();
    assert_eq!(scans.hits(), 0);
}
