//! A host that version 0.1.0 set up. The three files in `samples/0.1.0` were written by it.

use mcpkeep_testkit::StdioServer;
use serde_json::json;

use super::sample;
use crate::home::Home;

const BEFORE: &str = include_str!("samples/0.1.0/mcp.json.mcpkeep-backup");
const INSTALLED: &str = include_str!("samples/0.1.0/mcp.json");
const RECORD: &str = include_str!("samples/0.1.0/mcp.json.mcpkeep-undo");

#[tokio::test]
async fn installing_again_brings_the_entries_back_and_can_still_be_undone() {
    for installs in [false, true] {
        let (home, path) = (Home::new(), sample("cursor").path);
        home.save(path, BEFORE);
        home.json("import").await;
        home.save(path, INSTALLED);
        home.save(format!("{path}.mcpkeep-backup"), BEFORE);
        home.save(format!("{path}.mcpkeep-undo"), RECORD);
        if installs {
            let report = home.json("install cursor").await;
            assert_eq!(report["files"][0]["removed"], json!(["my_db"]));
            let entries = &home.parsed(path)["mcpServers"];
            assert_eq!(entries["my_db"]["disabledTools"], json!(["purge"]));
            assert!(entries["my_db"].to_string().contains(r#""--only","my-db""#));
            assert!(
                entries["mcpkeep"]
                    .to_string()
                    .contains(r#""--except","my-db""#)
            );
        }
        home.json("uninstall cursor").await;
        assert_eq!(home.text(path), BEFORE);
    }
}

#[tokio::test]
async fn a_server_that_was_stored_without_its_hosts_environment_gets_it() {
    let home = Home::new();
    let file = json!({"mcpServers": {"db": StdioServer::new().command().spec()}}).to_string();
    home.save("copy.json", &file);
    home.json("import copy.json").await;
    home.save(sample("cursor").path, file);
    assert_eq!(
        home.json("install cursor --replace").await["files"][0]["removed"],
        json!(["db"])
    );
    assert_eq!(home.servers("default").await["db"]["inherit_env"], true);
}

#[tokio::test]
async fn a_hosts_filter_that_was_stored_is_pointed_out() {
    let home = Home::new();
    let file = "[mcp_servers.db]\ncommand = 'db'\ndisabled_tools = ['purge']\n";
    home.save("copy.toml", file);
    home.json("import copy.toml").await;
    home.save(sample("codex").path, file);
    let finished = home.run("install codex --replace").await.exits(0);
    assert!(finished.shows("`mcpkeep edit db`"));
}
