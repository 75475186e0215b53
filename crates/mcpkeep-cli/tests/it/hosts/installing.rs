use serde_json::json;

use super::{SAMPLES, sample};
use crate::home::Home;

const PROGRAM: &str = env!("CARGO_BIN_EXE_mcpkeep");

#[tokio::test]
async fn each_host_gets_an_entry_in_its_dialect_and_runs_what_was_imported_through_mcpkeep() {
    let mut shown = String::new();
    for sample in &SAMPLES {
        let (home, _) = Home::having_imported(sample.host).await;
        let line = format!("install {} --replace", sample.host);
        let dry = home.run(format!("{line} --dry-run")).await.exits(0);
        assert!(
            dry.stdout.starts_with("--- ") && !dry.shows("s3cr3t"),
            "{dry:?}"
        );
        assert_eq!(home.text(sample.path), sample.text);

        let said = home.run(&line).await.exits(0).stderr;
        let written = home.text(sample.path);
        assert_eq!(
            home.text(&format!("{}.mcpkeep-backup", sample.path)),
            sample.text
        );
        assert_eq!(home.json(&line).await["files"][0]["changed"], false);
        assert_eq!(home.text(sample.path), written);
        let scratch = home.path("").display().to_string();
        shown += &format!("==== {}\n{said}\n{written}\n", sample.host)
            .replace(PROGRAM, "[MCPKEEP]")
            .replace(&scratch, "[SCRATCH]/");
    }
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false, snapshot_path => "../snapshots" }, {
        insta::assert_snapshot!("installed_files", shown);
    });
}

#[tokio::test]
async fn an_entry_that_mcpkeep_cannot_stand_in_for_stays() {
    let (home, path) = (Home::new(), sample("cline").path);
    let entry = |name: &str| json!({"url": format!("https://{name}.invalid/")});
    let names = ["same", "moved", "filtered", "off"];
    let mut servers: serde_json::Value =
        names.map(|name| (name, entry(name))).into_iter().collect();
    home.save(path, json!({"mcpServers": servers}).to_string());
    home.json("import").await;
    home.json("disable off").await;
    servers["moved"] = entry("elsewhere");
    servers["filtered"]["deny_tools"] = json!(["delete"]);
    home.save(path, json!({"mcpServers": servers}).to_string());

    let report = home.json("install cline --replace").await;
    assert_eq!(report["files"][0]["removed"], json!(["same"]));
    assert_eq!(report["files"][0]["warnings"].as_array().unwrap().len(), 3);
    for name in &names[1..] {
        assert_eq!(home.parsed(path)["mcpServers"][name], servers[name]);
    }
}

#[tokio::test]
async fn the_variables_that_decide_how_mcpkeep_connects_are_forwarded() {
    let (mut home, path) = (Home::new(), sample("cursor").path);
    home.env.insert("MCPKEEP_ALLOW_PRIVATE", "127.0.0.1".into());
    home.env
        .insert("MCPKEEP_PUBLIC_URL", "https://keep.test".into());
    // The store is SQLite, so this is another program's.
    home.env.insert("PGPASSWORD", "s3cr3t".into());
    home.json("install cursor").await;
    let expected = json!({
        "MCPKEEP_ALLOW_PRIVATE": "${env:MCPKEEP_ALLOW_PRIVATE}",
        "MCPKEEP_PUBLIC_URL": "${env:MCPKEEP_PUBLIC_URL}",
    });
    assert_eq!(home.parsed(path)["mcpServers"]["mcpkeep"]["env"], expected);
}

#[tokio::test]
async fn installing_again_forwards_new_variables_and_keeps_what_the_user_added() {
    let (mut home, path) = (Home::new(), sample("cursor").path);
    let key = "ab".repeat(32);
    home.env.insert("MCPKEEP_MASTER_KEY", key.clone());
    let by_hand = json!({"command": "mcpkeep", "args": ["stdio", "--agent=old", "--tools", "search"], "env": {"A": "1"}});
    let before = json!({"mcpServers": {"mcpkeep": by_hand}}).to_string();
    home.save(path, &before);
    home.json("install cursor").await;
    home.save(
        "new.json",
        r#"{"command": "a", "args": ["${A}", "${B:-b}"]}"#,
    );
    home.json("import new.json").await;
    home.json("install cursor").await;

    let expected = json!({
        "command": PROGRAM,
        "args": ["stdio", "--home", home.path("home"), "--host", "cursor", "--tools", "search"],
        "env": {"A": "1", "B": "${env:B}", "MCPKEEP_MASTER_KEY": "${env:MCPKEEP_MASTER_KEY}"},
    });
    assert_eq!(home.parsed(path)["mcpServers"]["mcpkeep"], expected);
    assert!(
        home.run("install claude-desktop")
            .await
            .exits(0)
            .shows("A, B, MCPKEEP_MASTER_KEY")
    );
    assert!(!home.text(sample("claude-desktop").path).contains(&key));
    home.json("uninstall cursor").await;
    assert_eq!(home.text(path), before);
}

#[tokio::test]
async fn a_link_and_its_files_mode_are_kept_and_the_backup_is_private() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (home, zed) = (Home::new(), sample("zed"));
    let mode = |path: &str| home.path(path).metadata().unwrap().permissions().mode() & 0o777;
    let chmod = |mode| {
        let mode = std::fs::Permissions::from_mode(mode);
        std::fs::set_permissions(home.path("dotfiles/zed.json"), mode).unwrap();
    };
    home.save("dotfiles/zed.json", zed.text);
    std::fs::create_dir_all(home.path("user/.config/zed")).unwrap();
    symlink("../../../dotfiles/zed.json", home.path(zed.path)).unwrap();
    chmod(0o444);
    assert!(home.run("install zed").await.exits(2).shows("read-only"));

    chmod(0o640);
    home.json("install zed").await;
    assert!(home.path(zed.path).is_symlink() && home.text("dotfiles/zed.json").contains(PROGRAM));
    assert_eq!(mode("dotfiles/zed.json"), 0o640);
    assert_eq!(mode(&format!("{}.mcpkeep-backup", zed.path)), 0o600);
    assert_eq!(home.contents("dotfiles"), ["zed.json"]);
    home.json("uninstall zed").await;
    assert!(home.path(zed.path).is_symlink());
    assert_eq!(
        (home.text(zed.path).as_str(), mode(zed.path)),
        (zed.text, 0o640)
    );
}
