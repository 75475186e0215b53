use mcpkeep_testkit::TestServer;
use serde_json::json;

use crate::home::Home;

async fn home() -> (Home, TestServer) {
    let server = (TestServer::builder().prompt("greet", "Hello, {who}"))
        .resource("note://today", "Buy milk\x1b[2J")
        .template("note://old/{id}");
    let server = server.start().await;
    (Home::with(&server).await, server)
}

#[tokio::test]
async fn a_prompt_is_listed_and_filled_in_with_text() {
    let (home, server) = home().await;
    assert!(home.run("prompts").await.exits(0).shows("greet"));
    assert_eq!(
        home.json("prompts box").await["prompts"][0]["name"],
        "box_greet"
    );

    for name in ["greet", "box_greet"] {
        let printed = home.run(format!("prompt box {name} who=7")).await.exits(0);
        assert_eq!(printed.stdout, "Hello, 7\n");
    }
    assert_eq!(
        server.rpcs("prompts/get")[0].params()["arguments"],
        json!({"who": "7"})
    );
    assert!(
        home.run("prompt box gret")
            .await
            .exits(1)
            .shows("did you mean `greet`?")
    );
}

#[tokio::test]
async fn a_resource_is_listed_and_read_safely_for_a_terminal() {
    let (home, server) = home().await;
    let listed = home.run("resources").await.exits(0);
    assert!(listed.shows("note://today") && listed.shows("note://old/{id}"));
    let listed = home.json("resources box").await;
    assert_eq!(listed["resources"][0]["server"], "box");
    assert_eq!(listed["templates"][0]["uriTemplate"], "note://old/{id}");

    let printed = home.run("read box note://today").await.exits(0).stdout;
    assert!(printed.starts_with("Buy milk") && !printed.contains('\x1b'));
    assert_eq!(
        home.json("read box note://old/7").await["contents"][0]["text"],
        "7"
    );

    let image = json!({"contents": [{"uri": "a:b", "mimeType": "image/png", "blob": "AAAA"}]});
    server.intercept_rpc("resources/read").result(image);
    let printed = home.run("read box a:b").await.exits(0).stdout;
    assert_eq!(printed, "[binary, a:b, image/png, 3 bytes]\n");
}

#[tokio::test]
async fn reading_from_a_server_that_needs_a_sign_in_gives_its_link() {
    let (home, server) = Home::with_protected_server().await;
    home.run(format!("add box {} --no-login", server.url()))
        .await;
    for line in ["read box a:b", "prompt box a"] {
        let refused = home.run(format!("--json {line}")).await.exits(3);
        assert!(refused.json()["error"]["auth_url"].is_string());
    }
}
