//! Servers that follow an entry of the operator's catalog.

use mcpkeep::{Catalog, CatalogRef};
use mcpkeep_testkit::{TestIssuer, eventually};
use serde_json::{Value, json};

use crate::client::{Client, each};
use crate::service::{AGENT, BOX, SERVERS, Service};

fn catalog(mut entry: Value) -> Catalog {
    entry["id"] = json!("wiki");
    let file = json!({"servers": [entry]}).to_string();
    Catalog::empty().with_json(&file).unwrap()
}

async fn with_entry(entry: Value) -> Service {
    Service::start_with(
        |options| options.catalog = catalog(entry),
        |builder| builder,
    )
    .await
}

async fn offers(client: &Client, wanted: &[&str]) {
    let is_offered = async || {
        let tools = client.get(&format!("{AGENT}/tools")).await.ok();
        (each(&tools["tools"], "name") == wanted).then_some(())
    };
    eventually(&format!("{wanted:?} are offered"), is_offered).await;
}

#[tokio::test]
async fn a_changed_entry_reaches_each_server_that_names_it_and_none_that_was_edited() {
    let url = "https://wiki.test/mcp";
    let service = with_entry(json!({"url": url, "deny_tools": ["fail"]})).await;
    let _server = service.server("wiki", |it| it);
    let (bob, carol, dave) = (
        service.tenant("bob").await,
        service.tenant("carol").await,
        service.tenant("dave").await,
    );
    let set = json!({"servers": {"box": {"catalog": "wiki", "deny_tools": ["echo"]}}});
    let reconcile = async || {
        service
            .put(&format!("{SERVERS}?wait=60"), set.clone())
            .await
            .ok()
    };
    assert_eq!(reconcile().await["added"], json!(["box"]));
    for tenant in [&bob, &carol] {
        tenant
            .put(BOX, json!({"catalog": "Wiki"}))
            .await
            .in_state("ready");
    }
    for tenant in [&carol, &dave] {
        tenant.put(BOX, json!({"url": url})).await.in_state("ready");
    }
    offers(&service, &["box_count"]).await;
    offers(&bob, &["box_count", "box_echo"]).await;

    // As another replica does when it starts with a newer file.
    let newer = catalog(json!({"url": url, "deny_tools": ["count"]}));
    service.manager.publish_catalog(&newer).await.unwrap();
    offers(&service, &["box_fail"]).await;
    offers(&bob, &["box_echo", "box_fail"]).await;
    for tenant in [&carol, &dave] {
        offers(tenant, &["box_count", "box_echo", "box_fail"]).await;
    }
    // This replica still has the older file, and must not bring that back.
    assert_eq!(reconcile().await["changed"], json!([]));
    offers(&service, &["box_fail"]).await;
}

#[tokio::test]
async fn a_changed_url_gets_no_token_of_the_old_one() {
    let service = with_entry(json!({"url": "https://old.test/mcp"})).await;
    let issuer = service.issuer(TestIssuer::builder());
    let [_old, new] =
        ["old", "new"].map(|name| service.server(name, |it| it.protected_by(&issuer)));
    let status = service.put(BOX, json!({"catalog": "wiki"})).await.ok();
    let callback = json!({"callback_url": service.approve(&status).await});
    service.post("/v1/oauth/complete", callback).await.ok();
    service.get(BOX).await.in_state("ready");

    let moved = catalog(json!({"url": new.url()}));
    service.manager.publish_catalog(&moved).await.unwrap();
    let is_moved = |it: &Value| it["url"] == new.url() && it["state"] == "needs_auth";
    let status = eventually("it has moved", async || {
        Some(service.get(BOX).await.ok()).filter(is_moved)
    });
    assert_eq!(status.await["signed_in"], false);
    assert!(!new.requests().is_empty() && new.requests().iter().all(|it| it.bearer().is_none()));
}

#[tokio::test]
async fn a_reconcile_names_each_bad_reference_and_changes_nothing() {
    let service = with_entry(json!({"url": "https://wiki.test/mcp"})).await;
    let servers = json!({
        "good": {"catalog": "wiki"},
        "typo": {"catalog": "wikki"},
        "looser": {"catalog": "wiki", "url": "https://other.test/mcp"},
        "managed": {"catalog": "wiki", "managed": true},
    });
    let error = service.put(SERVERS, json!({"servers": servers})).await;
    let message = error.refused(400, "invalid_spec")["message"].to_string();
    for part in ["`typo`", "did you mean `wiki`", "`looser`", "only an admin"] {
        assert!(message.contains(part), "{message}");
    }
    assert_eq!(service.get(SERVERS).await.ok()["servers"], json!([]));
}

#[tokio::test]
async fn another_name_escapes_neither_the_entrys_patterns_nor_its_changes() {
    let url = "https://wiki.test/mcp";
    let service = with_entry(json!({"url": url, "deny_tools": ["wiki_fail"]})).await;
    let issuer = service.issuer(TestIssuer::builder());
    let _server = service.server("wiki", |it| it.protected_by(&issuer));
    let entry = json!({"catalog": "wiki", "deny_tools": ["box_echo"]});
    let status = service.put(BOX, entry).await.ok();
    let callback = json!({"callback_url": service.approve(&status).await});
    service.post("/v1/oauth/complete", callback).await.ok();
    service.patch(BOX, json!({"name": "kept"})).await.ok();
    offers(&service, &["kept_count"]).await;

    let newer = catalog(json!({"url": url, "deny_tools": ["count"]}));
    service.manager.publish_catalog(&newer).await.unwrap();
    offers(&service, &["kept_fail"]).await;
    let status = service.act(&format!("{SERVERS}/kept"), "check").await;
    assert_eq!(status.in_state("ready")["signed_in"], true);
}

#[tokio::test]
async fn a_server_that_a_tenants_model_enabled_follows_its_entry() {
    let entry = json!({"url": "https://wiki.test/mcp"});
    let service = with_entry(entry.clone()).await;
    let (_server, bob) = (service.server("wiki", |it| it), service.tenant("bob").await);
    let agent = service.manager.tenant("bob").unwrap().agent("default");
    let toolset = agent.unwrap().toolset().with_catalog(catalog(entry));
    toolset
        .call("mcp_enable_server", json!({"server": "wiki"}))
        .await;
    offers(&bob, &["wiki_count", "wiki_echo", "wiki_fail"]).await;

    let newer = catalog(json!({"url": "https://wiki.test/mcp", "deny_tools": ["count"]}));
    service.manager.publish_catalog(&newer).await.unwrap();
    offers(&bob, &["wiki_echo", "wiki_fail"]).await;
}

#[tokio::test]
async fn a_builtin_entry_never_takes_the_place_of_the_operators() {
    let url = "https://proxy.test/mcp";
    let file = json!({"servers": [{"id": "linear", "url": url}]}).to_string();
    let service = Service::start().await;
    let (own, manager) = (
        Catalog::builtin().with_json(&file).unwrap(),
        &service.manager,
    );
    for catalog in [Catalog::builtin(), own, Catalog::builtin()] {
        manager.publish_catalog(&catalog).await.unwrap();
    }
    let spec = Catalog::builtin()
        .spec(manager, &CatalogRef::new("linear"))
        .await;
    assert_eq!(spec.unwrap().url.as_deref(), Some(url));
}
