use serde_json::{Value, json};

use crate::home::Home;

#[tokio::test]
async fn the_key_changes_and_moves_and_the_sign_in_stays() {
    let (mut home, _server) = Home::with_protected_server().await;
    home.sign_in().await;
    let key_file = |home: &Home| std::fs::read_to_string(home.path("home/master.key")).ok();
    let state = async |home: &Home| {
        let status = home.start("--json status box").finish().await.json();
        status
            .get("state")
            .unwrap_or(&status["error"]["code"])
            .clone()
    };
    let first = key_file(&home).unwrap();

    home.run("rekey").await.exits(0);
    assert_eq!(state(&home).await, "ready");
    home.env.insert("MCPKEEP_MASTER_KEY", first);
    assert_eq!(state(&home).await, "master_key_wrong");
    home.env.remove("MCPKEEP_MASTER_KEY");

    home.env
        .extend([("NEW", "cd".repeat(32)), ("BAD", "xyz".into())]);
    home.run("rekey --new-key-env UNSET").await.exits(2);
    home.run("rekey --new-key-env BAD").await.exits(2);
    home.run("rekey --new-key-env NEW").await.exits(0);
    assert_eq!(
        (key_file(&home), state(&home).await),
        (None, "master_key_missing".into())
    );
    home.env.insert("MCPKEEP_MASTER_KEY", "cd".repeat(32));
    assert_eq!(state(&home).await, "ready");

    home.run("rekey").await.exits(2);
    home.run("rekey --to file").await.exits(0);
    home.env.remove("MCPKEEP_MASTER_KEY");
    home.run("rekey --json").await.exits(0);
    assert_eq!(state(&home).await, "ready");
    home.assert_transcript("rekey");
}

/// Version 0.1.0 refuses any format but 1, at each write. It would not know the new data key.
#[tokio::test]
async fn a_rekey_and_nothing_else_shuts_the_first_version_out() {
    let (home, _server) = Home::with_protected_server().await;
    home.sign_in().await;
    let format = || std::fs::read(home.path("home/mcpkeep.db")).unwrap()[63];
    assert_eq!(format(), 1);

    home.run("rekey").await.exits(0);
    home.run("disable box").await.exits(0);

    assert_eq!(format(), 2);
}

#[tokio::test]
async fn a_running_process_goes_on_when_the_key_leaves_its_file() {
    let (mut home, _server) = Home::with_protected_server().await;
    home.sign_in().await;
    let mut host = home.start("stdio");
    let mut ask = async |id: u32, method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        host.send(request).await;
        loop {
            let message: Value = serde_json::from_str(&host.prints().await).unwrap();
            if message["id"] == id {
                return message;
            }
        }
    };
    let client = json!({"name": "host", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    ask(1, "initialize", hello).await;

    home.env.insert("NEW", "cd".repeat(32));
    home.run("rekey --new-key-env NEW").await.exits(0);
    let call = json!({"name": "box_echo", "arguments": {"text": "still here"}});
    let reply = ask(2, "tools/call", call).await;
    assert_eq!(
        reply["result"]["content"][0]["text"], "still here",
        "{reply}"
    );
}
