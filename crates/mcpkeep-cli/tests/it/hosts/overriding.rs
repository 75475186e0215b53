//! Claude Code's personal copies, which override the entries of a project's `.mcp.json`.

use serde_json::{Value, json};

use crate::home::Home;

const INSTALL: &str = "install claude-code --project --replace";

fn project(settings: Value) -> Home {
    let home = Home::new();
    let servers = json!({"db": {"command": "db"}, "web": {"command": "web"}});
    home.save(".mcp.json", json!({"mcpServers": servers}).to_string());
    home.save("user/.claude.json", "{}");
    home.save("user/.claude/settings.json", settings.to_string());
    home
}

/// Imports and installs, expects `words` in the output, and gives the names that have a copy.
async fn copies(home: &Home, words: &str) -> Vec<String> {
    home.json("import --project").await;
    assert!(home.run(INSTALL).await.exits(0).shows(words), "{words}");
    let file = home.parsed("user/.claude.json");
    let projects = file["projects"].as_object().into_iter().flatten();
    let servers = projects.filter_map(|(_, project)| project["mcpServers"].as_object());
    servers.flat_map(|all| all.keys().cloned()).collect()
}

#[tokio::test]
async fn a_server_that_the_users_settings_disable_gets_no_copy() {
    let home =
        project(json!({"enableAllProjectMcpServers": true, "disabledMcpjsonServers": ["db"]}));
    assert_eq!(copies(&home, "switched off").await, ["web"]);
}

#[tokio::test]
async fn only_a_server_that_the_user_approved_gets_a_copy() {
    let home = project(json!({"enabledMcpjsonServers": ["db"]}));
    home.save(
        ".claude/settings.json",
        r#"{"enableAllProjectMcpServers": true}"#,
    );
    assert_eq!(copies(&home, "not approved").await, ["db"]);
    assert_eq!(copies(&home, "nothing to change").await, ["db"]);
}

#[tokio::test]
async fn installing_again_renews_a_copy_and_removes_it_if_there_are_worktrees() {
    let home = project(json!({"enabledMcpjsonServers": ["db"]}));
    assert_eq!(copies(&home, "Made db").await, ["db"]);
    home.save(
        ".mcp.json",
        r#"{"mcpServers": {"db": {"command": "newer"}}}"#,
    );
    assert_eq!(copies(&home, "Made db").await, ["db"]);
    assert!(home.text("user/.claude.json").contains("db-claude-code"));
    home.save(".git/worktrees/other/gitdir", "");
    assert_eq!(copies(&home, "worktrees").await, [""; 0]);
}

#[tokio::test]
async fn uninstall_names_the_option_for_a_project() {
    let home = project(json!({"enabledMcpjsonServers": ["db"]}));
    copies(&home, "Made db").await;
    assert!(
        home.run("uninstall claude-code")
            .await
            .exits(0)
            .shows("--project")
    );
    home.json("uninstall claude-code --project").await;
    assert!(
        !home
            .run("uninstall claude-code")
            .await
            .exits(0)
            .shows("--project")
    );
}

#[tokio::test]
async fn an_entry_that_has_changed_keeps_the_rules_of_its_server() {
    let home = project(json!({"enabledMcpjsonServers": ["db"]}));
    let entry = |command| json!({"mcpServers": {"db": {"command": command}}}).to_string();
    home.save(".mcp.json", entry("true"));
    let imported = home.json("import --project").await;
    let agent = format!("--agent {}", imported["agent"].as_str().unwrap());
    home.run(format!("{agent} add db --read-only --deny-tool db_drop"))
        .await;

    for (command, name) in [("newer", "db-claude-code"), ("newest", "db-2")] {
        home.save(".mcp.json", entry(command));
        assert!(
            home.run("import --project")
                .await
                .shows("keeps the tool rules")
        );
        let spec = home.json(format!("{agent} show {name}")).await;
        assert_eq!(
            (&spec["writes"], &spec["deny_tools"]),
            (&json!("deny"), &json!(["db_drop", "drop"]))
        );
    }
}
