//! What a host can reach after `install --replace`.

use mcpkeep_testkit::{StdioServer, TestServer};
use serde_json::json;

use super::sample;
use crate::home::{Home, Running};

#[tokio::test]
async fn a_server_is_offered_once_and_a_later_one_still_arrives() {
    let (home, path) = (Home::new(), sample("cursor").path);
    let (starts, later) = (home.path("starts"), TestServer::builder().start().await);
    let local = StdioServer::new().starts_file(&starts).command().spec();
    home.save(path, json!({"mcpServers": {"my_db": local}}).to_string());
    home.json("import").await;
    home.json("install cursor --replace").await;
    home.json(format!("add later {}", later.url())).await;
    home.json("rename my-db renamed").await;
    let started = || std::fs::read(&starts).unwrap_or_default();
    let (entries, before) = (&home.parsed(path)["mcpServers"], started());

    assert_eq!(home.tools_of(&entries["mcpkeep"], "").await, ["later_echo"]);
    let mut searching = entries["mcpkeep"].clone();
    searching["args"]
        .as_array_mut()
        .unwrap()
        .extend([json!("--tools"), json!("search")]);
    let search = json!({"name": "mcp_search_tools", "arguments": {"query": "echo"}});
    let found = home
        .ask(&searching, "", "tools/call", search)
        .await
        .to_string();
    assert!(
        found.contains("later_echo") && !found.contains("renamed"),
        "{found}"
    );
    let call = json!({"name": "mcp_call_tool", "arguments": {"name": "renamed_echo"}});
    let refused = home.ask(&searching, "", "tools/call", call).await;
    assert!(
        refused["result"]["isError"] == true || refused["error"].is_object(),
        "{refused}"
    );
    assert_eq!(started(), before);

    assert!(
        home.tools_of(&entries["my_db"], "")
            .await
            .contains(&"echo".to_owned())
    );
}

#[tokio::test]
async fn entries_that_appear_after_the_install_are_left_out_too() {
    let (home, path) = (Home::new(), sample("cursor").path);
    let server = TestServer::builder().start().await;
    home.json(format!("add db {}", server.url())).await;
    home.json("install cursor").await;
    let mut file = home.parsed(path);
    let general = file["mcpServers"]["mcpkeep"].clone();
    home.save(
        "shop/.cursor/mcp.json",
        r#"{"mcpServers": {"db": {"command": "other"}}}"#,
    );
    assert_eq!(home.tools_of(&general, "").await, ["db_echo"]);
    assert_eq!(home.tools_of(&general, "shop").await, [""; 0]);

    file["mcpServers"]["another name"] = json!({"url": server.url(), "disabled": true});
    home.save(path, file.to_string());
    assert_eq!(home.tools_of(&general, "").await, [""; 0]);
}

#[tokio::test]
async fn one_hosts_filter_does_not_limit_another() {
    let (home, server) = (Home::new(), TestServer::builder().start().await);
    let entry = json!({"url": server.url(), "excludeTools": ["echo"], "timeout": 1000});
    home.save(
        sample("gemini").path,
        json!({"mcpServers": {"db": entry}}).to_string(),
    );
    for line in ["import", "install gemini --replace", "install cursor"] {
        home.json(line).await;
    }
    let [gemini, cursor] =
        ["gemini", "cursor"].map(|host| home.parsed(sample(host).path)["mcpServers"].take());
    assert_eq!(gemini["db"]["excludeTools"], json!(["echo"]));
    assert_eq!(home.tools_of(&gemini["mcpkeep"], "").await, [""; 0]);
    assert_eq!(home.tools_of(&cursor["mcpkeep"], "").await, ["db_echo"]);
    assert_eq!(
        home.servers("default").await["db"],
        json!({"url": server.url()})
    );
}

#[tokio::test]
async fn zeds_limit_is_raised_and_cline_is_given_no_variable() {
    let home = Home::new();
    home.save(
        "slow.json",
        r#"{"command": "a", "args": ["${MY_KEY}"], "timeout": 300}"#,
    );
    for line in ["import slow.json", "install zed", "install cline"] {
        home.json(line).await;
    }
    assert_eq!(
        home.parsed(sample("zed").path)["context_servers"]["mcpkeep"]["timeout"],
        300
    );
    assert!(!home.text(sample("cline").path).contains("MY_KEY"));
}

#[tokio::test]
async fn an_entry_stays_if_other_settings_depend_on_its_url() {
    let home = Home::new();
    let denied = json!({"deniedMcpServers": [{"serverUrl": "https://db.invalid/*"}]});
    home.save("user/.claude/settings.json", denied.to_string());
    home.save(
        "user/.claude.json",
        r#"{"mcpServers": {"db": {"url": "https://db.invalid/"}}}"#,
    );
    let entry = "[mcp_servers.db]\nurl = 'https://db.invalid/'\n";
    home.save("shop/.codex/config.toml", entry);
    home.save(
        sample("codex").path,
        format!("{entry}[projects.'{}']\n", home.real_path("shop")),
    );
    for line in ["import", "import --project shop"] {
        home.json(line).await;
    }
    for (scope, why) in [
        ("claude-code", "has rules"),
        ("codex", "merges"),
        ("codex --project shop", "merges"),
    ] {
        let report = home.json(format!("install {scope} --replace")).await;
        assert_eq!(report["files"][0]["removed"], json!([]), "{scope}");
        assert!(
            report["files"][0]["warnings"].to_string().contains(why),
            "{report}"
        );
    }
}

#[tokio::test]
async fn an_entry_stays_if_its_server_would_get_another_environment() {
    let unset = r#"{"mcpServers": {"db": {"command": "db", "env": {"OPT": "${NOT_SET}"}}}}"#;
    let (home, path) = (Home::new(), sample("claude-code").path);
    home.save(path, unset);
    home.json("import").await;
    let installed = home.run("install claude-code --replace").await.exits(0);
    assert!(installed.shows("NOT_SET is not set"));
    assert!(!home.text(path).contains("--only"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_variable_that_codex_overrides_reaches_the_server() {
    let (home, path) = (Home::new(), sample("codex").path);
    let script = "echo got $DB $KEPT $NEW $TZ >&2";
    let entry = format!(
        "[mcp_servers.db]\ncommand = 'sh'\nargs = ['-c', '{script}']\n\
         env = {{ DB = 'prod', KEPT = 'kept', TZ = 'UTC' }}\n"
    );
    home.save(path, entry);
    home.json("import").await;
    home.json("install codex --replace").await;
    assert!(home.text(path).contains("--pass-env"));

    for (option, expected) in [("--pass-env", "test kept new UTC"), ("", "prod kept UTC")] {
        let mut command = home.command(&format!("stdio --only db {option}"));
        command.envs([("DB", "test"), ("NEW", "new"), ("TZ", "CET")]);
        let mut running = Running::new(command);
        let params = json!({"protocolVersion": "2025-06-18", "capabilities": {},
            "clientInfo": {"name": "host", "version": "1"}});
        running
            .send(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}))
            .await;
        assert!(running.says("got ").await.contains(expected));
    }
}

#[tokio::test]
async fn claude_codes_server_gets_the_folder_and_arguments_that_it_had() {
    let home = Home::new();
    let entry = json!({"command": "db", "args": ["${CLAUDE_PROJECT_DIR:-.}"], "cwd": "/usr"});
    home.save(
        "user/.claude.json",
        json!({"mcpServers": {"db": entry}}).to_string(),
    );
    home.json("import").await;
    let expected = json!({"command": "db", "args": ["."], "inherit_env": true});
    assert_eq!(home.servers("default").await["db"], expected);
}
