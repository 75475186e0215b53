use serde_json::json;

use super::{SAMPLES, sample, utf16};
use crate::home::Home;

#[tokio::test]
async fn uninstall_restores_each_hosts_file_byte_for_byte() {
    let home = Home::with_samples();
    home.json("import").await;
    for sample in &SAMPLES {
        let (host, file) = (sample.host, home.path(sample.path));
        let neighbours = home.contents(file.parent().unwrap());
        home.json(format!("install {host}")).await;
        home.json(format!("install {host} --replace")).await;
        let installed = home.text(sample.path);
        let dry = home
            .run(format!("uninstall {host} --dry-run"))
            .await
            .exits(0);
        assert!(
            dry.stdout.starts_with("--- ") && !dry.shows("s3cr3t"),
            "{dry:?}"
        );
        assert_eq!(home.text(sample.path), installed);
        home.json(format!("uninstall {host}")).await;
        assert_eq!(home.text(sample.path), sample.text);
        assert_eq!(home.contents(file.parent().unwrap()), neighbours);
    }
}

#[tokio::test]
async fn after_another_program_has_written_the_file_only_our_edits_are_undone() {
    let home = Home::with_samples();
    home.json("import").await;
    for sample in &SAMPLES {
        home.json(format!("install {} --replace", sample.host))
            .await;
        let with_more = |text: &str| match sample.host {
            "codex" => format!("later = 1\n{text}"),
            _ => text.replacen('{', "{\"later\": 1,", 1),
        };
        home.save(sample.path, with_more(&home.text(sample.path)));
        home.json(format!("uninstall {}", sample.host)).await;
        let mut texts = [home.text(sample.path), with_more(sample.text)];
        // A file of one line has been spread over several.
        if sample.host == "windsurf" {
            texts = texts.map(|text| text.replace([' ', '\n'], ""));
        }
        assert_eq!(texts[0], texts[1]);
    }
}

#[tokio::test]
async fn a_second_install_does_not_lose_what_the_host_wrote_since_the_first() {
    let (home, path) = (Home::new(), sample("claude-code").path);
    home.save(path, r#"{"starts": 1}"#);
    home.json("install claude-code").await;
    home.save(
        path,
        home.text(path).replace(r#""starts": 1"#, r#""starts": 2"#),
    );
    home.json("install claude-code --agent other").await;
    home.json("uninstall claude-code").await;
    assert_eq!(home.parsed(path), json!({"starts": 2}));
}

#[tokio::test]
async fn an_entry_whose_name_is_taken_again_is_left_in_the_backup() {
    let (home, cursor) = Home::having_imported("cursor").await;
    home.json("install cursor --replace").await;
    let mut file = home.parsed(cursor.path);
    file["mcpServers"]["docs"] = json!({"command": "newer"});
    home.save(cursor.path, file.to_string());
    let report = home.json("uninstall cursor").await;
    assert_eq!(report["files"][0]["restored"], json!(["crm"]));
    assert_eq!(
        home.parsed(cursor.path)["mcpServers"]["docs"],
        json!({"command": "newer"})
    );
    assert_eq!(
        home.text(report["files"][0]["backup"].as_str().unwrap()),
        cursor.text
    );
}

#[tokio::test]
async fn a_file_that_install_made_goes_again_with_its_folders() {
    let home = Home::new();
    home.save("user/other", "");
    for sample in &SAMPLES {
        home.json(format!("install {}", sample.host)).await;
        assert!(home.text(sample.path).contains("stdio"), "{}", sample.host);
        home.json(format!("uninstall {}", sample.host)).await;
        assert_eq!(home.contents("user"), ["other"], "{}", sample.host);
    }
    assert!(
        home.run("uninstall zed")
            .await
            .exits(0)
            .shows("nothing to change")
    );
}

#[tokio::test]
async fn a_files_encoding_and_line_ends_are_kept() {
    for host in ["codex", "zed"] {
        let (home, sample) = Home::having_imported(host).await;
        let install = format!("install {host} --replace");
        home.json(&install).await;
        let plain = home.text(sample.path);
        home.json(format!("uninstall {host}")).await;
        let forms: [fn(&str) -> Vec<u8>; 3] = [
            |text| utf16(&text.replace('\n', "\r\n")),
            |text| format!("\u{feff}{text}").into_bytes(),
            |text| {
                text.replacen('\n', "\r\n", 2)
                    .replacen("\r\n", "\n", 1)
                    .into_bytes()
            },
        ];
        for form in forms {
            let bytes = || std::fs::read(home.path(sample.path)).unwrap();
            home.save(sample.path, form(sample.text));
            home.json(&install).await;
            assert_eq!(bytes(), form(&plain), "{host}");
            home.json(format!("uninstall {host}")).await;
            assert_eq!(bytes(), form(sample.text), "{host}");
        }
    }
}

#[tokio::test]
async fn a_comment_beside_an_entry_survives() {
    let (home, path) = (Home::new(), sample("cursor").path);
    let text = "{\"mcpServers\": {\n  \"a\": {\"command\": \"a\"} // ask Ana\n}}";
    home.save(path, text);
    home.json("import").await;
    home.json("install cursor --replace").await;
    home.save(path, home.text(path) + "\n");
    home.json("uninstall cursor").await;
    assert_eq!(home.text(path), format!("{text}\n"));
}

#[tokio::test]
async fn what_the_user_forbade_or_deleted_since_the_install_stays_so() {
    let (home, codex) = Home::having_imported("codex").await;
    home.json("install codex --replace").await;
    let mut file: toml_edit::DocumentMut = home.text(codex.path).parse().unwrap();
    let servers = file["mcp_servers"].as_table_mut().unwrap();
    servers["repo"]["enabled"] = toml_edit::value(false);
    servers.remove("mail");
    let asks = "[mcp_servers.repo.tools.read]\napproval_mode = 'prompt'\n";
    home.save(codex.path, format!("{file}\n{asks}"));
    home.json("uninstall codex").await;

    let text = home.text(codex.path);
    let file: toml_edit::DocumentMut = text.parse().unwrap();
    let repo = &file["mcp_servers"]["repo"];
    assert_eq!(repo["url"].as_str(), Some("https://repo.invalid/mcp"));
    assert_eq!(repo["enabled"].as_bool(), Some(false));
    assert!(
        text.contains(asks) && !text.contains("mail") && !text.contains("mcpkeep"),
        "{text}"
    );
}
