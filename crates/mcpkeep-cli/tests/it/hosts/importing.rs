use mcpkeep_testkit::{StdioServer, TestServer};
use serde_json::json;

use super::SAMPLES;
use crate::home::Home;

#[tokio::test]
async fn every_hosts_servers_are_found_translated_and_merged() {
    let home = Home::with_samples();
    let planned = home.json("import --dry-run").await;
    assert_eq!(home.servers("default").await, json!({}));
    assert!(!home.run("import").await.exits(0).shows("s3cr3t"));
    assert!(!home.run("export").await.exits(0).shows("s3cr3t"));
    home.assert_transcript("import");

    let again = home.json("import").await;
    let pairs = planned["entries"].as_array().unwrap().iter();
    for (first, second) in pairs.zip(again["entries"].as_array().unwrap()) {
        let outcome = if first["name"].is_null() {
            "skipped"
        } else {
            "already_present"
        };
        assert_eq!(
            (&second["name"], &second["outcome"]),
            (&first["name"], &json!(outcome))
        );
    }
    for sample in &SAMPLES {
        assert_eq!(home.text(sample.path), sample.text);
    }
}

#[tokio::test]
async fn importing_connects_nothing_and_its_servers_then_work_with_their_secrets() {
    let (mut home, remote) = (Home::new(), TestServer::builder().start().await);
    home.env.insert("TEAM", "blue".to_owned());
    let starts = home.path("starts");
    let local = StdioServer::new().starts_file(&starts).command().spec();
    let bridge = json!({
        "command": "npx",
        "args": ["mcp-remote", remote.url(), "--header", "X-Key:${KEY} ${TEAM}"],
        "env": {"KEY": "s3cr3t"},
    });
    let file = json!({"mcpServers": {"local": local, "remote": bridge}});
    home.save("user/.cursor/mcp.json", file.to_string());
    home.json("import").await;
    assert!(remote.requests().is_empty() && !starts.exists());

    let listed = home.json("list --wait 100").await;
    assert_eq!(
        [0, 1].map(|index| &listed["servers"][index]["state"]),
        ["ready"; 2]
    );
    assert_eq!(remote.requests()[0].header("x-key"), Some("s3cr3t blue"));
}

#[tokio::test]
async fn a_projects_servers_are_taken_only_when_it_is_named() {
    let home = Home::new();
    let local = json!({"command": "./run", "args": ["${workspaceFolder}/db"], "envFile": ".env"});
    home.save(
        "shop/.vscode/mcp.json",
        json!({"servers": {"db": local}}).to_string(),
    );
    home.save(
        "shop/.env",
        "# ours\r\nexport A=1 # one\rB=\"x\r\n$y\"\r\nC='#'\r\n",
    );
    home.save(
        "shop/.mcp.json",
        r#"{"shared": {"url": "https://shared.invalid/"}}"#,
    );
    let shop = home.real_path("shop");
    let project = json!({
        "mcpServers": {"own": {"url": "https://own.invalid/"}},
        "disabledMcpjsonServers": ["shared"],
    });
    home.save(
        "user/.claude.json",
        json!({"projects": {&shop: project}}).to_string(),
    );

    let mut in_shop = home.command("import");
    in_shop.current_dir(&shop);
    let unnamed = crate::home::Running::new(in_shop).finish().await.exits(0);
    assert!(unnamed.shows("import --project DIR"), "{unnamed:?}");
    assert_eq!(home.servers("default").await, json!({}));

    let report = home.json("import --project shop").await;
    assert_eq!(home.servers("default").await, json!({}));
    let servers = home.servers(report["agent"].as_str().unwrap()).await;
    let expected = json!({
        "db": {"command": "./run", "args": [format!("{shop}/db")], "cwd": shop, "inherit_env": true, "env": {"A": "1", "B": "x\n$y", "C": "#"}},
        "own": {"url": "https://own.invalid/"},
        "shared": {"url": "https://shared.invalid/", "disabled": true},
    });
    assert_eq!(servers, expected);
}

#[tokio::test]
async fn two_names_for_one_url_in_a_file_stay_two_accounts() {
    let (home, entry) = (Home::new(), json!({"url": "https://notes.invalid/mcp"}));
    let file = json!({"mcpServers": {"home": entry, "work": entry}});
    home.save("user/.cursor/mcp.json", file.to_string());
    home.save(
        "user/.claude.json",
        json!({"mcpServers": {"work": entry}}).to_string(),
    );
    home.json("import").await;
    assert_eq!(home.servers("default").await, file["mcpServers"]);
}

#[tokio::test]
async fn mcpkeep_itself_is_never_imported() {
    let home = Home::new();
    let file = json!({
        "a": {"command": "/opt/bin/mcpkeep", "args": ["stdio", "--only", "x"]},
        "b": {"command": "cmd", "args": ["/c", "C:\\bin\\MCPKEEP.exe", "stdio"]},
        "c": {"type": "local", "command": ["sh", "-c", "exec mcpkeep stdio"]},
        "d": {"url": "http://127.0.0.1:7420/mcp/work"},
        "files": {"command": "files-server", "args": ["/src/mcpkeep"]},
    });
    home.save("all.json", file.to_string());
    home.json("import all.json").await;
    assert_eq!(
        home.servers("default").await,
        json!({"files": file["files"]})
    );
}

#[tokio::test]
async fn what_a_host_keeps_in_other_files_is_followed() {
    let mut home = Home::new();
    let codex = home.path("elsewhere").display().to_string();
    home.env.insert("CODEX_HOME", codex);
    home.save(
        "elsewhere/config.toml",
        "[mcp_servers.none]\ncommand = 'a'\nenabled_tools = []",
    );
    home.save(
        "user/.gemini/settings.json",
        r#"{"mcpServers": {"Off": {"command": "b"}}}"#,
    );
    home.save(
        "user/.gemini/mcp-server-enablement.json",
        r#"{"off": {"enabled": false}}"#,
    );
    home.save(
        "user/.config/Code/User/settings.json",
        r#"{"mcp": {"servers": {"older": {"command": "c"}}}}"#,
    );
    let devin = r#"{"mcpServers": {"read": {"command": "d", "env": {"M": "${file:~/mode.txt}"}}}}"#;
    home.save("user/.config/devin/mcp_config.json", devin);
    home.json("import").await;
    let mode = format!("${{file:{}}}", home.path("user/mode.txt").display());
    let expected = json!({
        "none": {"command": "a"},
        "off": {"command": "b", "inherit_env": true, "disabled": true},
        "older": {"command": "c", "inherit_env": true},
        "read": {"command": "d", "inherit_env": true, "env": {"M": mode}},
    });
    assert_eq!(home.servers("default").await, expected);
}

#[tokio::test]
async fn a_container_still_gets_the_variables_that_it_inherited() {
    let home = Home::new();
    let args = [
        "run",
        "-e",
        "INHERITED",
        "-e",
        "GIVEN",
        "-e",
        "INLINE=1",
        "image",
    ];
    let entry = json!({"command": "docker", "args": args, "env": {"GIVEN": "1"}});
    home.save("box.json", entry.to_string());
    home.json("import box.json").await;
    let env = json!({"GIVEN": "1", "INHERITED": "${INHERITED:-}"});
    assert_eq!(home.servers("default").await["box"]["env"], env);
}

#[tokio::test]
async fn a_command_line_that_begins_with_a_path_is_split_where_the_program_ends() {
    let home = Home::new();
    home.save("bin/run", "");
    home.save("bin/run fast", "");
    let run = home.path("bin/run").display().to_string();
    let file = json!({
        "line": {"command": format!("{run} serve notes")},
        "spaced": {"command": format!("{run} fast")},
        "absent": {"command": format!("{run}ner one")},
    });
    home.save("all.json", file.to_string());
    home.json("import all.json").await;
    let expected = json!({
        "line": {"command": run, "args": ["serve", "notes"]},
        "spaced": file["spaced"],
        "absent": file["absent"],
    });
    assert_eq!(home.servers("default").await, expected);
}

#[tokio::test]
async fn an_entry_that_sent_credentials_over_plain_http_may_go_on_and_says_so() {
    let home = Home::new();
    let keyed = |url: &str| json!({"url": url, "headers": {"X-Key": "k"}});
    let bridge = |url: &str| json!({"command": "npx", "args": ["mcp-remote", url, "--allow-http"]});
    let entries = [
        (keyed("http://a.invalid/mcp"), true),
        (keyed("HTTP://b.invalid:${PORT}/mcp"), true),
        (keyed("http://${HOST}/mcp"), true),
        (json!({"url": "http://c.invalid/mcp?api_key=k"}), true),
        (bridge("http://d.invalid/mcp"), true),
        (bridge("http://localhost:1/mcp"), false),
        (json!({"url": "http://e.invalid/mcp"}), false),
        (keyed("https://f.invalid/mcp"), false),
        (keyed("http://127.0.0.1:${PORT}/mcp"), false),
        (keyed("http://[::1]:1/mcp"), false),
        (
            json!({"url": "http://g.invalid/?key=k", "allow_http": false}),
            false,
        ),
    ];
    for (agent, (entry, is_set)) in entries.into_iter().enumerate() {
        home.save(
            "one.json",
            json!({"mcpServers": {"box": entry}}).to_string(),
        );
        let imported = home.run(format!("import one.json --agent {agent}")).await;
        assert_eq!(
            imported.exits(0).shows("`allow_http` is set"),
            is_set,
            "{entry}"
        );
        let stored = home.servers(&agent.to_string()).await;
        assert_eq!(stored["box"]["allow_http"] == true, is_set, "{entry}");
    }
}

#[tokio::test]
async fn a_filter_is_stored_only_from_a_file_that_no_host_enforces() {
    let home = Home::new();
    let text = "[mcp_servers.none]\ncommand = 'a'\nenabled_tools = []\ntool_timeout_sec = 5";
    for (file, expected) in [
        ("user/.codex/config.toml", json!({"command": "a"})),
        (
            "copy.toml",
            json!({"command": "a", "deny_tools": ["*"], "timeout": 5.0}),
        ),
    ] {
        home.save(file, text);
        home.json(format!("import {file} --agent {file}")).await;
        assert_eq!(home.servers(file).await["none"], expected);
    }
}

#[tokio::test]
async fn a_text_that_its_host_takes_literally_stays_literal() {
    let home = Home::new();
    let entry = json!({"command": "a", "args": ["${cmd:id} ${file:/a} ${x}"]});
    let escaped = "${:-$}{cmd:id} ${:-$}{file:/a}";
    for (host, expected) in [
        ("claude-desktop", format!("{escaped} ${{:-$}}{{x}}")),
        ("vscode", format!("{escaped} ${{:-$}}{{x}}")),
        // opencode's own `{file:…}` is expanded whatever comes before it.
        (
            "opencode",
            "${:-$}{cmd:id} ${:-$}${file:/a} ${:-$}{x}".to_owned(),
        ),
        ("claude-code", format!("{escaped} ${{x}}")),
    ] {
        home.save("a.json", entry.to_string());
        home.json(format!("import a.json --from {host} --agent {host}"))
            .await;
        let spec = home.json(format!("show a --reveal --agent {host}")).await;
        assert_eq!(spec["args"], json!([expected]), "{host}");
    }
}

#[tokio::test]
async fn a_misspelt_restriction_skips_its_entry() {
    let home = Home::new();
    let keys = [
        "deny_tool",
        "exludeTools",
        "blockedTools",
        "disable",
        "enabeld",
        "colour",
    ];
    let entry = |key: &str| json!({"command": "a", "args": [key], key: ["purge"]});
    home.save(
        "all.json",
        serde_json::Value::from_iter(keys.map(|key| (key, entry(key)))).to_string(),
    );
    assert!(
        home.run("import all.json")
            .await
            .exits(0)
            .shows("`deny_tool` is not understood")
    );
    let expected = json!({"colour": {"command": "a", "args": ["colour"]}});
    assert_eq!(home.servers("default").await, expected);
}

#[tokio::test]
async fn each_of_a_hosts_files_and_forms_is_read() {
    let mut home = Home::new();
    home.env
        .insert("LOCALAPPDATA", home.path("local").display().to_string());
    let remote = |name: &str| json!({name: {"url": format!("https://{name}.invalid/")}});
    let nested = json!({"cline": {"transport": {"type": "streamableHttp", "url": "https://cline.invalid/"}}});
    let store = "local/Packages/Claude_abc/LocalCache/Roaming/Claude/claude_desktop_config.json";
    for (path, section, servers) in [
        (super::sample("cline").path, "mcpServers", nested),
        (
            "user/.copilot/mcp-config.json",
            "mcpServers",
            remote("copilot"),
        ),
        (store, "mcpServers", remote("store")),
        ("shop/.mcp.json", "mcpServers", remote("vscode")),
        ("shop/.zed/settings.json", "context_servers", remote("zed")),
    ] {
        home.save(path, json!({section: servers}).to_string());
    }
    home.json("import --agent a").await;
    for host in ["vscode", "zed"] {
        home.json(format!("import --agent a --project shop --from {host}"))
            .await;
    }
    let servers = home.servers("a").await;
    let names = Vec::from_iter(servers.as_object().unwrap().keys());
    assert_eq!(names, ["cline", "copilot", "store", "vscode", "zed"]);
}
