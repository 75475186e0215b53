//! `calls` and `approvals`, and the options of `add` that lead to them.

use mcpkeep_testkit::{TestServer, Tool};
use serde_json::json;

use crate::home::Home;

async fn home_with(options: &str) -> (Home, TestServer) {
    let tools = [Tool::echo(), Tool::count()];
    let (home, server) = (
        Home::new(),
        TestServer::builder().tools(tools).start().await,
    );
    home.json(format!("add box {} {options}", server.url()))
        .await;
    (home, server)
}

#[tokio::test]
async fn a_read_only_server_stays_so_through_add_export_and_import() {
    let (home, server) = home_with("--read-only --read-tool count --ask-tool typo").await;
    let status = home.json(format!("add box {}", server.url())).await;
    assert_eq!(status["tool_count"], 1);
    assert_eq!(
        status["warnings"],
        json!(["`typo` in `ask_tools` matches no tool"])
    );
    let (other, exported) = (Home::new(), home.run("export").await.exits(0).stdout);
    std::fs::write(other.path("set.json"), exported).unwrap();
    other.run("import set.json").await.exits(0);

    assert_eq!(other.json("show box").await, home.json("show box").await);
    assert!(
        other
            .run("call box echo text=hi")
            .await
            .exits(2)
            .shows("read-only")
    );
    other.run("call box count").await.exits(0);
    assert_eq!(server.run_count("echo"), 0);
}

#[tokio::test]
async fn a_script_waits_for_a_decision_and_the_log_says_who_made_it() {
    let (home, server) = home_with("--ask-writes").await;
    let call = "call box echo text=a\u{202e}b --request-id turn-7";
    assert!(home.run(call).await.exits(2).shows("mcpkeep approvals"));
    assert!(
        home.run("approvals")
            .await
            .exits(0)
            .shows(r#""text": "a\u{202e}b""#)
    );
    let id = home.json("approvals").await["approvals"][0]["id"].take();
    home.run("approvals allow 0").await.exits(2);
    let allowed = home
        .json(format!("approvals allow {}", id.as_str().unwrap()))
        .await;
    home.run(call).await.exits(0);

    assert_eq!(server.run_count("echo"), 1);
    let calls = home
        .json("calls --server box --tool e* --request-id turn-7")
        .await["calls"]
        .take();
    assert_eq!(
        [&calls[0]["outcome"], &calls[1]["outcome"]],
        ["ok", "approval_needed"]
    );
    assert_eq!(
        (&calls[0]["via"], &calls[0]["approved_by"]),
        (&json!("cli"), &allowed["decided_by"])
    );
    let one = format!("calls {}", calls[0]["id"].as_str().unwrap());
    assert_eq!(home.json(&one).await["arguments"], allowed["arguments"]);
    let shown = home.run(&one).await.exits(0);
    assert!(shown.shows("turn-7") && !shown.shows("\u{202e}"));
    home.run("calls nonsense").await.exits(2);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_person_at_a_terminal_is_asked_there() {
    let (home, server) = home_with("--ask-tool echo").await;
    let refused = home
        .at_terminal("n\n", "call box echo text=hi")
        .await
        .exits(2);
    assert!(refused.shows(r#""text": "hi""#) && refused.shows("denied"));
    assert_eq!(server.run_count("echo"), 0);
    home.at_terminal("y\n", "call box echo text=hi")
        .await
        .exits(0);
    assert_eq!(server.run_count("echo"), 1);
    assert_eq!(home.json("approvals").await, json!({"approvals": []}));
}

#[tokio::test]
async fn following_prints_each_call_once_also_one_that_never_connected() {
    let (home, _server) = home_with("").await;
    home.run("call box count").await.exits(0);
    let mut following = home.start("calls --follow");
    assert!(following.prints().await.contains("count"));
    home.run("call box echo text=hi").await.exits(0);
    assert!(following.prints().await.contains("echo"));
    home.json("disable box").await;
    home.run("call box count").await;
    assert!(following.prints().await.contains("denied"));
}

#[tokio::test]
async fn contents_and_the_whole_log_can_be_switched_off() {
    let (home, _server) = home_with("").await;
    let newest = async || {
        let id = home.json("calls").await["calls"][0]["id"].take();
        home.json(format!("calls {}", id.as_str().unwrap())).await
    };
    for options in ["--call-log summary", "--public-url https://mcp.example.com"] {
        home.run(format!("call box echo text=private {options}"))
            .await
            .exits(0);
        assert!(!newest().await.to_string().contains("private"));
    }
    home.json("calls --keep summary").await;
    home.run("call box echo text=private").await.exits(0);
    let last = newest().await;
    assert!(!last.to_string().contains("private"));

    home.run("call box count --call-log off").await.exits(0);
    home.json("calls --keep off").await;
    home.run("call box count").await.exits(0);
    assert_eq!(newest().await, last);
}

#[tokio::test]
async fn a_rekey_keeps_the_log_and_leaves_an_event_of_the_store() {
    let (home, _server) = home_with("").await;
    home.json("call box count").await;
    home.json("rekey").await;
    assert_eq!(home.json("calls").await["calls"][0]["tool"], "count");
    let events = home.json("events --all").await;
    let event = events["events"].as_array().unwrap().last().unwrap();
    assert_eq!(event["kind"], "rekeyed");
    assert!(event["by"].as_str().unwrap().starts_with("cli"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_call_is_logged_when_its_terminal_closes() {
    let endless = Tool::new("endless", |_| std::future::pending());
    let (home, server) = (
        Home::new(),
        TestServer::builder().tool(endless).start().await,
    );
    home.json(format!("add box {}", server.url())).await;
    let calling = home.start("call box endless");
    mcpkeep_testkit::wait_until("the call", || server.run_count("endless") == 1).await;

    calling.signal(rustix::process::Signal::HUP);
    calling.finish().await;

    let calls = home.json("calls --tool box_endless").await;
    assert_eq!(calls["calls"][0]["outcome"], "cancelled");
}

#[tokio::test]
async fn a_rule_is_added_to_a_server_that_has_a_catalog_entrys_name() {
    let (home, server) = home_with("").await;
    let listed = json!({"id": "box", "url": format!("{}/other", server.url())});
    std::fs::write(
        home.path("catalog.json"),
        json!({"servers": [listed]}).to_string(),
    )
    .unwrap();
    home.json("add box --read-only --catalog-file catalog.json")
        .await;
    let spec = home.json("show box").await;
    assert_eq!([&spec["url"], &spec["writes"]], [&server.url(), "deny"]);
}
