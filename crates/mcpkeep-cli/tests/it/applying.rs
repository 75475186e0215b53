use mcpkeep_testkit::{TestIssuer, TestServer};
use serde_json::{Value, json};

use crate::home::Home;

fn write(home: &Home, servers: Value) {
    let text = format!("// Ours.\n{}", json!({"mcpServers": servers}));
    std::fs::write(home.path("set.json"), text).unwrap();
}

#[tokio::test]
async fn a_file_attaches_changes_and_detaches_only_its_own_servers() {
    let (open, issuer) = (
        TestServer::builder().start().await,
        TestIssuer::builder().start().await,
    );
    let protected = TestServer::builder().protected_by(&issuer).start().await;
    let home = Home::with(&open).await;
    write(
        &home,
        json!({"open": {"url": open.url()}, "shut": {"url": protected.url()}}),
    );
    home.run("apply set.json --dry-run").await.exits(0);
    assert!(protected.requests().is_empty());
    home.run("apply set.json --wait 100").await.exits(0);
    home.run("apply set.json").await.exits(0);

    write(
        &home,
        json!({"open": {"url": open.url(), "deny_tools": ["*"]}}),
    );
    home.run("apply set.json --wait 100").await.exits(0);
    home.run("remove open").await.exits(0);
    home.pipe(br#"{"mcpServers": {}}"#, "apply - --prune --json")
        .await
        .exits(0);
    home.assert_transcript("apply");
}

#[tokio::test]
async fn a_bad_file_changes_nothing() {
    let server = TestServer::builder().start().await;
    let home = Home::with(&server).await;
    let good = json!({"url": server.url()});
    home.run("apply absent.json --prune").await.exits(2);
    home.pipe(b"{}", "apply - --prune").await.exits(2);
    write(
        &home,
        json!({
            "good": good,
            "Good": good,
            "odd": {"url": server.url(), "headers": "s3cr3t"},
            "typo": {"url": server.url(), "deny_tool": ["*"]},
        }),
    );
    assert!(
        !home
            .run("apply set.json --prune")
            .await
            .exits(2)
            .shows("s3cr3t")
    );
    write(&home, json!({"box": {"url": server.url(), "timeout": 5}}));
    home.run("apply set.json").await.exits(2);
    home.assert_transcript("bad_sets");

    let servers = &home.json("list").await["servers"];
    assert_eq!(
        (servers.as_array().unwrap().len(), &servers[0]["source"]),
        (1, &json!("manual"))
    );
}

#[tokio::test]
async fn a_missing_command_fails_its_own_server_and_not_the_set() {
    let (home, server) = (Home::new(), TestServer::builder().start().await);
    write(
        &home,
        json!({"good": {"url": server.url()}, "local": {"command": "no-such-program"}}),
    );
    let servers = &home.json("apply set.json --wait 100").await["servers"];
    assert_eq!(servers[0]["state"], "ready");
    assert_eq!(servers[1]["error"]["code"], "command_not_found");
}
