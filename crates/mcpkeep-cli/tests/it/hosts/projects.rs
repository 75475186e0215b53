//! A project's servers, and its files.

use mcpkeep_testkit::TestServer;
use serde_json::json;

use crate::home::{Home, Running};

const PROGRAM: &str = env!("CARGO_BIN_EXE_mcpkeep");

#[tokio::test]
async fn a_shared_file_is_overridden_in_the_personal_scope_and_no_backup_could_be_committed() {
    let home = Home::new();
    let own = json!({"url": "https://own.invalid/"});
    let shared = r#"{"mcpServers": {
        "off": {"url": "https://off.invalid/"},
        "shared": {"type": "http", "url": "https://shared.invalid/", "alwaysLoad": true}
    }}"#;
    home.save("shop/.mcp.json", shared);
    let shop = home.real_path("shop");
    let project = json!({"mcpServers": {"own": own}, "disabledMcpjsonServers": ["off"], "enableAllProjectMcpServers": true});
    let users = json!({"projects": {&shop: project}});
    let before = users.to_string();
    home.save("user/.claude.json", &before);
    let agent = home.json("import --project shop").await["agent"].take();
    for is_changed_since in [false, true] {
        home.json("install claude-code --project shop --replace")
            .await;
        let entry = |name| {
            let args = json!([
                "stdio",
                "--only",
                name,
                "--home",
                home.path("home"),
                "--agent",
                agent
            ]);
            json!({"type": "stdio", "command": PROGRAM, "args": args})
        };
        let mut expected = json!({"own": entry("own"), "shared": entry("shared")});
        expected["shared"]["alwaysLoad"] = true.into();
        let written = home.parsed("user/.claude.json");
        let original = &written["projects"][&shop]["mcpServers"]["shared"]["args"][7];
        assert!(original.as_str().unwrap().starts_with("--copy-of=shared:"));
        let args = expected["shared"]["args"].as_array_mut().unwrap();
        args.push(original.clone());
        assert_eq!(written["projects"][&shop]["mcpServers"], expected);
        assert_eq!(home.text("shop/.mcp.json"), shared);
        assert_eq!(home.contents("shop"), [".mcp.json"]);

        if is_changed_since {
            home.save("user/.claude.json", format!("{written:#}"));
        }
        home.json("uninstall claude-code --project shop").await;
        assert_eq!(home.parsed("user/.claude.json"), users);
        assert!(is_changed_since || home.text("user/.claude.json") == before);
    }
    home.json("install --project cursor").await;
    assert!(home.path(".cursor/mcp.json").exists());
    home.run("install cline --project").await.exits(2);
}

#[tokio::test]
async fn a_personal_copy_starts_only_in_place_of_its_original() {
    let (home, server) = (Home::new(), TestServer::builder().start().await);
    let file = |entry| json!({"mcpServers": {"db": entry}}).to_string();
    let (shop, url) = ("shop/.mcp.json", server.url());
    home.save(shop, file(json!({"type": "http", "url": url})));
    let root = home.real_path("shop");
    let approved = json!({"projects": {&root: {"enableAllProjectMcpServers": true}}});
    home.save("user/.claude.json", approved.to_string());
    let install = async || {
        home.json("import --project shop").await;
        home.json("install claude-code --project shop --replace")
            .await;
    };
    let start = async |folder: &str| {
        let written = home.parsed("user/.claude.json");
        let args = written["projects"][&root]["mcpServers"]["db"]["args"].as_array();
        let mut command = home.command("");
        command.args(args.unwrap().iter().map(|word| word.as_str().unwrap()));
        command.current_dir(home.path(folder));
        Running::new(command).finish().await
    };
    install().await;
    home.save(shop, file(json!({"url": url, "type": "http"})));
    home.save("shop/src/.mcp.json", r#"{"mcpServers": {}}"#);
    start("shop/src").await.exits(0);

    let changed = file(json!({"type": "http", "url": url, "timeout": 5000}));
    home.save("shop/worktree/.mcp.json", &changed);
    assert!(start("shop/worktree").await.exits(2).shows("has changed"));
    home.save(shop, changed);
    assert!(start("shop").await.exits(2).shows("has changed"));
    install().await;
    start("shop").await.exits(0);

    home.save(shop, r#"{"mcpServers": {}}"#);
    assert!(start("shop").await.exits(2).shows("no longer"));
}

#[tokio::test]
async fn two_projects_may_use_one_name() {
    let home = Home::new();
    for folder in ["a/app", "b/app"] {
        let servers = json!({"db": {"url": format!("https://db.invalid/{folder}")}});
        let path = format!("{folder}/.cursor/mcp.json");
        home.save(&path, json!({"mcpServers": servers}).to_string());
        home.json(format!("import --project {folder}")).await;
        home.json(format!("install cursor --replace --project {folder}"))
            .await;
        let args = &home.parsed(&path)["mcpServers"]["db"]["args"];
        assert_eq!(home.servers(args[6].as_str().unwrap()).await, servers);
    }
    assert_eq!(home.servers("default").await, json!({}));
}

#[tokio::test]
async fn a_file_that_git_does_not_ignore_is_left_alone() {
    let (home, path) = (Home::new(), "shop/.cursor/mcp.json");
    let text = r#"{"mcpServers": {"db": {"command": "db"}}}"#;
    home.save(path, text);
    let mut git = std::process::Command::new("git");
    assert!(
        git.args(["init", "--quiet"])
            .arg(home.path("shop"))
            .status()
            .unwrap()
            .success()
    );
    home.json("import --project shop").await;
    for line in [
        "install cursor --project shop",
        "install cursor --project shop --replace",
    ] {
        assert!(home.run(line).await.exits(0).shows("teammates"));
        assert_eq!(home.text(path), text);
    }
    home.save("shop/.gitignore", ".cursor");
    home.json("install cursor --project shop --replace").await;
    assert!(home.text(path).contains("--only"));
}
