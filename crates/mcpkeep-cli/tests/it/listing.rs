use mcpkeep_testkit::{Reply, StdioServer, TestServer, Tool};
use serde_json::json;

use crate::home::{Home, local};

#[tokio::test]
async fn list_says_why_each_server_is_not_ready() {
    let (home, _protected) = Home::with_protected_server().await;
    let odd = Tool::raw(r#"{"name": "odd\u001b[2J", "inputSchema": 5}"#);
    let good = TestServer::builder().tool(odd).start().await;
    let (busy, shut) = (
        TestServer::builder().start().await,
        TestServer::builder().start().await,
    );
    busy.intercept(|_| true)
        .reply(Reply::text(503, "back \u{1b}[5msoon"));
    shut.intercept(|_| true)
        .reply(Reply::text(403, "members only"));
    for (name, server) in [
        ("good", &good),
        ("busy", &busy),
        ("shut", &shut),
        ("off", &good),
    ] {
        home.json(format!("add {name} {}?key=secret", server.url()))
            .await;
    }
    home.json("disable off").await;

    // A server that is retrying may be between attempts or in one, so it is looked at alone.
    home.run("status busy --wait 100").await.exits(0);
    home.json("remove busy").await;
    home.run("list --wait 100").await.exits(0);
    home.run("status good --no-connect").await.exits(0);
    home.assert_transcript("list");
}

#[tokio::test]
async fn no_connect_contacts_nothing() {
    let server = TestServer::builder().start().await;
    let home = Home::with(&server).await;
    let before = server.connections();

    assert_eq!(
        home.json("list --no-connect").await["servers"][0]["state"],
        "idle"
    );
    assert_eq!(home.json("status box --no-connect").await["tool_count"], 1);
    assert_eq!(
        home.json("tools box --no-connect").await["tools"][0]["name"],
        "box_echo"
    );
    assert_eq!(server.connections(), before);
}

#[tokio::test]
async fn the_wait_is_bounded_for_a_child_that_is_still_starting() {
    let home = Home::new();
    std::fs::write(home.path("go"), "").unwrap();
    home.json(format!(
        "add slow {}",
        local(&StdioServer::new().waits_for(home.path("go")))
    ))
    .await;
    std::fs::remove_file(home.path("go")).unwrap();

    assert_eq!(
        home.json("list --wait 0.2").await["servers"][0]["state"],
        "connecting"
    );
    assert_eq!(
        home.json("status slow --wait 0").await["state"],
        "connecting"
    );
}

#[tokio::test]
async fn tools_are_listed_searched_and_remembered() {
    let create = Tool::named("issues.create").description("Opens an ISSUE\n\u{1b}[1min a team");
    let server = TestServer::builder()
        .tool(create.properties(json!({"title": {"type": "string"}})))
        .start()
        .await;
    let home = Home::with(&server).await;
    for line in [
        "tools",
        "tools box",
        "tools --search 'open issues'",
        "tools --search 'zebra'",
        "tools --search says --json",
    ] {
        home.run(line).await.exits(0);
    }
    home.assert_transcript("tools");

    server.stop().await;
    let remembered = home.run("tools box --json").await.exits(0);
    assert_eq!(remembered.json()["tools"].as_array().unwrap().len(), 2);
    assert!(
        remembered.stderr.contains("shown as remembered"),
        "{remembered:#?}"
    );
}

#[tokio::test]
async fn tools_of_one_server_fails_when_there_is_nothing_to_show() {
    let (home, _protected) = Home::with_protected_server().await;
    let down = TestServer::builder().stopped();
    home.json(format!("add down {}", down.url())).await;

    assert_eq!(
        home.run("tools box --json").await.exits(3).json()["error"]["auth_url"],
        home.link().await
    );
    assert_eq!(
        home.run("tools down --json").await.exits(4).json()["error"]["code"],
        "unreachable"
    );
    assert_eq!(home.json("tools").await, json!({"tools": []}));
}
