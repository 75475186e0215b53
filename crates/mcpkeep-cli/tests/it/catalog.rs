use mcpkeep_testkit::{Reply, Site, TestServer};
use serde_json::{Value, json};

use crate::home::Home;

/// The built-in entries are real servers, so the catalog here admits none of them.
fn with_catalog(server: &TestServer) -> Home {
    let mut home = Home::new();
    let entries = json!({"servers": [
        {"id": "acme-notes", "title": "Notes", "description": "Keeps zebra notes.", "url": server.url()},
        {"id": "acme-keyed", "title": "Keyed", "description": "Feeds a zebra.", "url": server.url(), "api_key_variable": "ACME_KEY"},
    ]});
    std::fs::write(home.path("catalog.json"), entries.to_string()).unwrap();
    home.env.extend([
        ("MCPKEEP_CATALOG_FILE", "catalog.json".into()),
        ("MCPKEEP_CATALOG_ALLOW", "acme-*,reg-*".into()),
    ]);
    home
}

#[tokio::test]
async fn an_entry_is_found_and_added_by_its_id() {
    let server = TestServer::builder().start().await;
    let home = with_catalog(&server);
    home.run("add acme-ntoes").await.exits(2);
    home.run("add acme-notes --catalog-block '*notes'")
        .await
        .exits(2);
    home.run("add acme-keyed").await.exits(2);
    home.run("add acme-notes").await.exits(0);
    home.run("search zebra notes").await.exits(0);
    home.run("search notes --json").await.exits(0);
    home.run("search giraffe").await.exits(0);
    home.assert_transcript("catalog");
}

#[tokio::test]
async fn only_the_default_tenant_gets_a_key_from_the_environment() {
    let server = TestServer::builder().bearer_token("the-key").start().await;
    let mut home = with_catalog(&server);
    assert_eq!(
        home.json("add acme-keyed --agent own -H 'authorization: Bearer the-key'")
            .await["state"],
        "ready"
    );

    home.env.insert("ACME_KEY", "the-key".into());
    assert_eq!(home.json("add acme-keyed").await["state"], "ready");
    assert_eq!(
        home.json("add acme-keyed --tenant guest").await["state"],
        "needs_auth"
    );
}

#[tokio::test]
async fn a_synced_entry_is_marked_and_not_trusted() {
    let (server, registry) = (TestServer::builder().start().await, Site::blank().await);
    let remotes = json!([{"type": "streamable-http", "url": server.url()}]);
    let page = json!({"servers": [{"server": {"name": "com.example/okapi", "description": "Okapi \u{1b}[2J facts", "remotes": remotes}}]});
    registry
        .intercept_path("/v0.1/servers")
        .reply(Reply::json(200, page));
    let home = with_catalog(&server);
    home.run(format!("catalog sync --registry {}", registry.origin()))
        .await
        .exits(0);
    home.run("search okapi").await.exits(0);
    home.assert_transcript("catalog_sync");

    let id = home.json("search okapi").await["servers"][0]["id"].clone();
    assert!(
        home.run(format!("add {id} --json"))
            .await
            .shows("address_blocked")
    );
    assert!(server.requests().is_empty());
    assert_eq!(
        home.json(format!("add {id} --allow-private 127.0.0.1"))
            .await["state"],
        "ready"
    );
}

/// The names of the tools that `stdio` lists with these options.
async fn offered(home: &Home, options: &str) -> Vec<String> {
    let mut stdio = home.start(format!("stdio {options}"));
    let client = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    stdio
        .send(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client}))
        .await;
    stdio.prints().await;
    stdio
        .send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
        .await;
    stdio
        .send(json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}))
        .await;
    loop {
        let message: Value = serde_json::from_str(&stdio.prints().await).unwrap();
        if message["id"] == 2 {
            let tools = message["result"]["tools"].as_array().unwrap().iter();
            return tools
                .map(|tool| tool["name"].as_str().unwrap().to_owned())
                .collect();
        }
    }
}

#[tokio::test]
async fn stdio_offers_the_tools_that_its_options_ask_for() {
    let server = TestServer::builder().start().await;
    let home = Home::with(&server).await;
    std::fs::write(home.path("empty.json"), r#"{"servers": []}"#).unwrap();
    for (options, expected) in [
        ("", [true, false, false]),
        ("--tools search", [false, true, false]),
        ("--catalog", [true, true, true]),
        ("--catalog-file empty.json", [true, true, true]),
    ] {
        let names = offered(&home, options).await;
        let has = ["box_echo", "mcp_search_tools", "mcp_enable_server"]
            .map(|tool| names.iter().any(|name| name == tool));
        assert_eq!(has, expected, "{options}: {names:?}");
    }
}

#[tokio::test]
async fn a_catalog_file_that_cannot_be_read_stops_stdio_and_serve_from_starting() {
    let home = Home::new();
    for command in ["stdio", "serve --listen 127.0.0.1:0"] {
        let refused = home
            .run(format!("{command} --catalog-file absent.json"))
            .await;
        assert!(refused.exits(2).shows("absent.json"));
    }
}
