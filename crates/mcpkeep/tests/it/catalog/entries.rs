//! Finding entries, and the operator's say in which there are.

use mcpkeep::{Catalog, Code};
use mcpkeep_testkit::TestServer;
use serde_json::json;

use super::found;
use crate::world::World;

#[tokio::test]
async fn every_built_in_entry_is_a_described_and_trusted_https_server() {
    let world = World::in_memory();
    let process = world.open().await;
    let entries = Catalog::builtin()
        .search(&process.manager, " ", 1000)
        .await
        .unwrap();
    assert_eq!(entries.len(), 57);
    assert!(entries.is_sorted_by_key(|entry| &entry.id));
    for entry in entries {
        let spec = entry.spec();
        assert!(
            entry.vetted && spec.trusted && spec.headers.is_empty(),
            "{entry:?}"
        );
        assert!(entry.url.starts_with("https://"), "{entry:?}");
        assert!(
            !entry.description.is_empty() && !entry.tags.is_empty(),
            "{entry:?}"
        );
    }
    assert!(world.network.resolved().is_empty());
}

#[tokio::test]
async fn search_is_ranked_takes_several_words_and_forgives_a_typo() {
    let (process, catalog) = (World::in_memory().open().await, Catalog::builtin());
    for (query, first) in [
        ("linear", "linear"),
        ("Grafana Cloud", "grafana"),
        ("jira", "atlassian"),
        ("I need to send an SMS", "telnyx"),
        ("smart contract for ethereum", "openzeppelin-solidity"),
        ("refund a subscription", "stripe"),
        ("lienar", "linear"),
        ("cloudfare", "cloudflare"),
        ("confluance pages", "atlassian"),
        ("huggingface", "hugging-face"),
        ("atlas", "atlassian"),
    ] {
        let ids = found(&catalog, &process.manager, query).await;
        assert_eq!(
            ids.first().map(String::as_str),
            Some(first),
            "{query}: {ids:?}"
        );
    }
    assert!(
        found(&catalog, &process.manager, "xylophone")
            .await
            .is_empty()
    );
    assert_eq!(
        catalog
            .search(&process.manager, "docs", 2)
            .await
            .unwrap()
            .len(),
        2
    );
}

#[tokio::test]
async fn an_unknown_id_suggests_the_nearest_and_a_url_is_no_id() {
    let (process, catalog) = (World::in_memory().open().await, Catalog::builtin());
    let entry = catalog.get(&process.manager, "Hugging Face").await.unwrap();
    assert_eq!(entry.id.as_str(), "hugging-face");

    let error = catalog.get(&process.manager, "lienar").await.unwrap_err();
    assert_eq!(error.code(), Code::UnknownServer);
    assert_eq!(error.hint(), Some("did you mean `linear`?"));

    let error = catalog
        .get(&process.manager, "https://a.test/?key=SECRET")
        .await
        .unwrap_err();
    assert_eq!(error.code(), Code::UnknownServer);
    assert!(!error.message().contains("SECRET"));
}

#[tokio::test]
async fn block_wins_over_allow_and_a_hidden_entry_is_not_even_suggested() {
    let process = World::in_memory().open().await;
    let catalog = Catalog::builtin()
        .block("*-st*")
        .allow("OpenZeppelin-*")
        .allow("neon");
    assert_eq!(
        found(&catalog, &process.manager, "").await,
        ["neon", "openzeppelin-cairo", "openzeppelin-solidity"]
    );
    for hidden in ["openzeppelin-stellar", "linear"] {
        let error = catalog.get(&process.manager, hidden).await.unwrap_err();
        assert_eq!(error.code(), Code::UnknownServer);
        assert!(!error.hint().unwrap().contains(hidden));
        assert!(
            !found(&catalog, &process.manager, hidden)
                .await
                .contains(&hidden.into())
        );
    }
}

#[tokio::test]
async fn a_files_entry_replaces_a_built_in_one_in_that_catalog_alone() {
    let (process, builtin) = (World::in_memory().open().await, Catalog::builtin());
    assert!(
        found(&builtin, &process.manager, "xylophone")
            .await
            .is_empty()
    );
    let file =
        r#"{"servers": [{"id": "linear", "tags": ["xylophone"], "url": "https://own.test"}]}"#;
    let own = builtin.clone().with_json(file).unwrap();

    assert_eq!(found(&own, &process.manager, "xylophone").await, ["linear"]);
    assert_eq!(
        own.get(&process.manager, "linear").await.unwrap().url,
        "https://own.test/"
    );
    assert!(
        found(&builtin, &process.manager, "xylophone")
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn the_key_is_sent_only_by_the_spec_that_asks_for_it() {
    let world = World::in_memory();
    let server = world.server("acme", TestServer::builder()).await;
    let variables = |name: &str| (name == "ACME_KEY").then(|| "k-123".to_owned());
    let process = world
        .open_with(|builder| builder.variables(variables))
        .await;
    let entry = json!({"id": "acme", "url": server.url(), "api_key_variable": "ACME_KEY"});
    let catalog = Catalog::empty().with_json(&json!({"servers": [entry]}).to_string());
    let entry = catalog
        .unwrap()
        .get(&process.manager, "acme")
        .await
        .unwrap();

    process.add("bare", entry.spec()).await.unwrap();
    assert!(
        server
            .requests_where(|request| request.bearer().is_some())
            .is_empty()
    );
    process
        .add("keyed", entry.spec_with_key_variable())
        .await
        .unwrap();
    server
        .wait_for(|request| request.bearer() == Some("k-123"))
        .await;
}

#[tokio::test]
async fn a_header_that_reads_a_variable_counts_as_the_key_and_no_secret_is_shown() {
    let process = World::in_memory().open().await;
    let file = r#"{"servers": [{"id": "acme", "url": "https://acme.test/mcp?key=SECRET",
        "headers": {"X-Api-Key": "${env:ACME_KEY}", "X-Team": "SECRET"}, "deny_tools": ["drop"]}]}"#;
    let catalog = Catalog::empty().with_json(file).unwrap();
    let entry = catalog.get(&process.manager, "acme").await.unwrap();

    assert_eq!(entry.api_key_variable.as_deref(), Some("ACME_KEY"));
    assert!(entry.spec().headers.keys().eq(["X-Team"]));
    assert!(
        entry
            .spec_with_key_variable()
            .headers
            .keys()
            .eq(["X-Api-Key", "X-Team"])
    );
    assert_eq!(
        entry.spec().url.unwrap(),
        "https://acme.test/mcp?key=SECRET"
    );
    assert!(!entry.spec().allows_tool("drop"));
    let shown = format!("{entry:?} {catalog:?} {}", json!(entry));
    assert!(!shown.contains("SECRET"), "{shown}");
}
