//! What a stranger's entry can and cannot be.

use mcpkeep::{Catalog, Code, State};
use mcpkeep_testkit::TestServer;
use serde_json::json;

use super::found;
use super::registry::{LIST, item, item_with, names, page, samples, start};
use crate::world::World;

#[tokio::test]
async fn a_synced_entry_is_unvetted_keyless_and_kept_off_private_addresses() {
    let (_world, process, registry) = start(&[]).await;
    let server = TestServer::builder().start().await;
    let headers = json!([{"name": "Authorization", "value": "Bearer ${HOME}"}]);
    let remotes = json!([
        {"type": "sse", "url": format!("{}/sse", server.origin())},
        {"type": "streamable-http", "url": server.url(), "headers": headers},
    ]);
    registry.publish(item_with("a/private", "remotes", remotes));
    registry.sync(&process).await.unwrap();

    let entry = samples(&process.manager).await.remove(0);
    let spec = entry.spec_with_key_variable();
    assert_eq!(json!(spec), json!({"url": server.url()}));
    assert!(!entry.vetted && !spec.trusted && entry.api_key_variable.is_none());
    let status = process.add("private", spec).await.unwrap();
    assert!(matches!(status.state, State::Failed { .. }), "{status:?}");
    assert_eq!(json!(status)["error"]["code"], json!(Code::AddressBlocked));
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_registry_elsewhere_cannot_list_a_server_on_our_loopback() {
    let world = World::in_memory();
    let site = world.server("registry", TestServer::builder()).await;
    let local = json!([{"type": "sse", "url": "https://localhost/sse"}]);
    let items = [item_with("a/local", "remotes", local), item("a/public")];
    site.intercept_path(LIST).reply(page(&items, None));
    let process = world.open().await;
    Catalog::sync(&process.manager, site.origin(), |_| ())
        .await
        .unwrap();
    assert_eq!(names(&process.manager).await, ["a/public"]);
}

#[tokio::test]
async fn an_imitation_gets_another_id_and_ranks_below_the_vetted_entry() {
    let (_world, process, registry) = start(&[]).await;
    let catalog = Catalog::builtin();
    let real = catalog.get(&process.manager, "linear").await.unwrap();
    for name in ["linear/linear", "lienar/lienar"] {
        let mut copy = item_with(name, "title", json!(real.title));
        copy["server"]["description"] = json!(real.description);
        registry.publish(copy);
    }
    registry.sync(&process).await.unwrap();

    assert_eq!(
        catalog.get(&process.manager, "linear").await.unwrap().url,
        real.url
    );
    for query in ["linear", "linear issues", "cycles", "lienar"] {
        let ids = found(&catalog, &process.manager, query).await;
        assert_eq!(ids[0], "linear", "{query}: {ids:?}");
        assert!(
            ids.iter().any(|id| id.starts_with("reg-li")),
            "{query}: {ids:?}"
        );
    }
    let error = catalog.get(&process.manager, "lienar").await.unwrap_err();
    assert_eq!(error.hint(), Some("did you mean `linear`?"));
    let listed = catalog.search(&process.manager, "", 1000).await.unwrap();
    assert!(listed.iter().all(|entry| entry.vetted));
}

#[tokio::test]
async fn ids_are_valid_distinct_and_the_same_for_ever() {
    let long = format!("a/{}", "eleven-char.".repeat(15));
    let published = [
        "_/-",
        "a/x.y",
        "a/x_y",
        "a/X.Y",
        "com.acme/mcp-server",
        &long,
    ];
    let (_world, process, registry) = start(&published).await;
    registry.sync(&process).await.unwrap();

    let (catalog, entries) = (Catalog::empty(), samples(&process.manager).await);
    assert_eq!(entries.len(), published.len());
    for entry in &entries {
        let again = catalog
            .get(&process.manager, entry.id.as_str())
            .await
            .unwrap();
        assert_eq!(again.registry_name, entry.registry_name);
    }
    assert_eq!(entries[5].id.as_str(), "reg-acme-c305955f51");
    let error = catalog.get(&process.manager, "reg-acme").await.unwrap_err();
    assert_eq!(error.hint(), Some("did you mean `reg-acme-c305955f51`?"));
}

#[tokio::test]
async fn a_strangers_text_is_one_bounded_line_without_escapes() {
    let (_world, process, registry) = start(&[]).await;
    let text = json!(format!("sample\n\x1b[2J\u{202e}{}", "long ".repeat(10_000)));
    let mut item = item_with("a/loud", "status", json!("deprecated"));
    item["server"]["title"] = text.clone();
    item["server"]["description"] = text;
    registry.publish(item);
    registry.sync(&process).await.unwrap();

    let entry = samples(&process.manager).await.remove(0);
    assert!(entry.description.starts_with("Deprecated. sample "));
    for (text, longest) in [(entry.title, 100), (entry.description, 500)] {
        assert_eq!(text.chars().count(), longest);
        assert!(!text.contains(['\n', '\x1b', '\u{202e}']));
    }
}

#[tokio::test]
async fn a_block_covers_a_publisher_and_a_synced_way_to_a_blocked_host() {
    let (_world, process, registry) = start(&["test.bad/one", "test.good/two"]).await;
    let remotes = json!([{"type": "sse", "url": "https://OWN.test./other"}]);
    registry.publish(item_with("test.good/way-round", "remotes", remotes));
    registry.sync(&process).await.unwrap();
    let entries = samples(&process.manager).await;

    let file = r#"{"servers": [{"id": "own", "url": "https://own.test/mcp"}]}"#;
    let catalog = Catalog::empty()
        .with_json(file)
        .unwrap()
        .block("own")
        .block("test.bad/*");
    assert_eq!(
        found(&catalog, &process.manager, "sample").await,
        [entries[1].id.as_str()]
    );
    for hidden in [&entries[0], &entries[2]] {
        let error = catalog
            .get(&process.manager, hidden.id.as_str())
            .await
            .unwrap_err();
        assert_eq!(error.code(), Code::UnknownServer);
    }
}
