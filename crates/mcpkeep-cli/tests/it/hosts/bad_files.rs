use serde_json::json;

use super::{sample, utf16};
use crate::home::Home;

#[tokio::test]
async fn a_file_as_people_save_it_gives_the_same_servers() {
    let home = Home::new();
    let clean = r#"{"url": "https://a.invalid/mcp", "transport": "http", "timeout": 30.0}"#;
    let typed =
        |kind| format!("{{\"URL\": ' https://a.invalid/mcp', type: \"{kind}\", timeout: '30',}}");
    let wrapped =
        |entry: &str| format!("// mine\n{{\n\"mcpServers\": {{\"Web\": {entry},}},\n}}\n");
    let toml = "[mcp_servers.web]\nurl = 'https://a.invalid/mcp'\ntransport = 'http'\ntool_timeout_sec = 30\n";
    let files = [
        wrapped(clean).replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{}", wrapped(&typed("Streamable_HTTP"))).into_bytes(),
        utf16(&wrapped(&typed("streamableHttp"))),
        clean.into(),
        format!("{{\"web\": {clean}}}").into_bytes(),
        format!("\"web\": {clean},").into_bytes(),
        utf16(&toml.replace('\n', "\r\n")),
    ];
    let expected = json!({"web": serde_json::from_str::<serde_json::Value>(clean).unwrap()});
    for (agent, bytes) in files.iter().enumerate() {
        home.save("web.txt", bytes);
        home.json(format!("import web.txt --agent {agent}")).await;
        assert_eq!(home.servers(&agent.to_string()).await, expected, "{agent}");
        let applied = home.json("apply web.txt --dry-run").await;
        assert_eq!(applied["added"], json!(["web"]), "{agent}");
    }
}

#[tokio::test]
async fn a_padded_tool_name_and_a_port_with_a_point_mean_the_plain_ones() {
    let home = Home::new();
    let text = r#"{"url": "https://a.invalid/mcp", "includeTools": [" read (path)"],
        "disabledTools": [" purge "], "oauth": {"callbackPort": 8123.0}}"#;
    home.save("web.json", text);
    home.json("import web.json").await;
    let expected = json!({
        "url": "https://a.invalid/mcp",
        "allow_tools": ["read"],
        "deny_tools": ["purge"],
        "oauth": {"redirect_uri": "http://localhost:8123/callback"},
    });
    assert_eq!(home.servers("default").await["web"], expected);
}

#[tokio::test]
async fn a_bad_entry_or_file_is_named_and_does_not_stop_the_others() {
    let home = Home::new();
    let text = r#"{"theme": 1, "theme": 2, "mcpServers": {
        "both": {"url": "https://a.invalid", "command": "a"},
        "good": {"command": "a", "colour": "red"},
        "header": {"url": "https://a.invalid", "headers": "s3cr3t"},
        "helper": {"url": "https://a.invalid", "headersHelper": "print-token"},
        "missing": {"command": "a", "envFile": "absent.env"},
        "nothing": null,
        "picked": {"command": "a", "args": ["${command:pickFile}"]},
        "socket": {"type": "ws", "url": "wss://a.invalid"},
        "twice": {"command": "a"},
        "twice": {"command": "b"}
    }}"#;
    home.save("user/.cursor/mcp.json", text);
    home.save(
        "user/.claude.json",
        "{\n  \"key\": \"s3cr3t\"\n  \"mcpServers\": {}\n}",
    );
    home.save("user/.codex/config.toml", "a = 1\nkey = s3cr3t\n");
    home.save(
        "user/.gemini/settings.json",
        r#"{"mcpServers": {}, "mcpServers": {}}"#,
    );
    home.save("user/.codeium/windsurf/mcp_config.json", "");
    assert!(!home.run("import").await.exits(2).shows("s3cr3t"));
    home.run("import --from zed").await.exits(2);
    home.run("import --from cline --project").await.exits(2);
    home.pipe(b"", "import -").await.exits(2);
    home.pipe(br#"{"mcpServers": []}"#, "import -")
        .await
        .exits(2);
    home.assert_transcript("bad_imports");
    assert_eq!(
        home.servers("default").await,
        json!({"good": {"command": "a", "inherit_env": true}})
    );
}

#[tokio::test]
async fn a_file_that_cannot_be_understood_is_never_written() {
    let home = Home::new();
    for (host, text) in [
        ("cursor", "{\"mcpServers\": {\n"),
        ("cursor", "[]"),
        ("cursor", r#"{"mcpServers": "none"}"#),
        (
            "cursor",
            r#"{"mcpServers": {"mcpkeep": {"command": "other"}}}"#,
        ),
        ("codex", "[mcp_servers\n"),
        ("codex", "mcp_servers = 1\n"),
    ] {
        let path = sample(host).path;
        home.save(path, text);
        home.run(format!("install {host} --replace")).await.exits(2);
        assert_eq!(home.text(path), text);
        assert_eq!(home.contents(home.path(path).parent().unwrap()).len(), 1);
    }
    home.assert_transcript("bad_installs");
}

#[tokio::test]
async fn a_character_that_only_looks_right_is_named() {
    let home = Home::new();
    for (host, text, expected) in [
        ("cursor", "{“mcpServers”: {}}", "column 2: a curly quote"),
        ("codex", "model =\u{a0}'a'", "column 8: a no-break space"),
    ] {
        let line = format!("import - --from {host}");
        let refused = home.pipe(text.as_bytes(), line).await.exits(2);
        assert!(refused.shows(expected), "{refused:#?}");
    }
}

#[tokio::test]
async fn a_file_over_64_mib_is_refused() {
    let (home, path) = (Home::new(), sample("claude-code").path);
    home.save(path, "{}");
    let file = std::fs::File::options().write(true).open(home.path(path));
    file.unwrap().set_len((64 << 20) + 1).unwrap();
    for line in ["import", "install claude-code", "apply user/.claude.json"] {
        assert!(home.run(line).await.exits(2).shows("larger than 64 MiB"));
    }
}
