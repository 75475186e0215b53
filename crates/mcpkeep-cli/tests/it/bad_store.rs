use std::fs;

use mcpkeep_testkit::TestServer;

use crate::home::Home;

/// Where SQLite's header keeps `user_version`.
const SCHEMA_VERSION: std::ops::Range<usize> = 60..64;

async fn signed_in() -> (Home, TestServer) {
    let (home, server) = Home::with_protected_server().await;
    home.sign_in().await;
    (home, server)
}

async fn assert_refused_untouched(home: &Home, server: &TestServer, code: &str, exit: i32) {
    let before = home.stored();
    home.run("list").await.exits(exit);
    for line in [
        &format!("add new {}", server.url()),
        "remove box",
        "rekey --to file",
    ] {
        let refused = home
            .start(format!("--json {line}"))
            .finish()
            .await
            .exits(exit);
        assert_eq!(refused.json()["error"]["code"], code, "{line}");
    }
    assert!(home.stored() == before, "the store or its key changed");
}

async fn assert_still_signed_in(home: &Home, snapshot: &str) {
    assert_eq!(home.json("status box").await["state"], "ready");
    home.assert_transcript(snapshot);
}

#[tokio::test]
async fn a_wrong_or_missing_master_key_is_refused() {
    let (mut home, server) = signed_in().await;
    for key in ["ab".repeat(32), "short".to_owned()] {
        home.env.insert("MCPKEEP_MASTER_KEY", key);
        assert_refused_untouched(&home, &server, "master_key_wrong", 2).await;
    }
    home.env.remove("MCPKEEP_MASTER_KEY");

    fs::rename(home.path("home/master.key"), home.path("aside")).unwrap();
    assert_refused_untouched(&home, &server, "master_key_missing", 2).await;
    fs::rename(home.path("aside"), home.path("home/master.key")).unwrap();
    assert_still_signed_in(&home, "wrong_key").await;
}

#[cfg(unix)]
#[tokio::test]
async fn a_key_file_that_other_accounts_can_read_is_made_private_with_a_warning() {
    use std::os::unix::fs::PermissionsExt;
    let home = Home::new();
    home.json("tenant add bob").await;
    for (folder, file, is_exposed) in [
        (0o755, 0o600, false),
        (0o700, 0o644, false),
        (0o755, 0o644, true),
    ] {
        for (path, mode) in [("home", folder), ("home/master.key", file)] {
            fs::set_permissions(home.path(path), fs::Permissions::from_mode(mode)).unwrap();
        }
        let listed = home.run("list").await.exits(0);
        assert_eq!(listed.shows("mcpkeep rekey"), is_exposed, "{listed:?}");
        let key = fs::metadata(home.path("home/master.key")).unwrap();
        let expected = if is_exposed { 0o640 } else { file };
        assert_eq!(key.permissions().mode() & 0o777, expected);
    }
}

#[tokio::test]
async fn a_corrupt_or_newer_store_is_refused() {
    let (home, server) = signed_in().await;
    let database = home.path("home/mcpkeep.db");
    let whole = fs::read(&database).unwrap();
    let mut newer = whole.clone();
    newer[SCHEMA_VERSION].copy_from_slice(&999_u32.to_be_bytes());
    for (bytes, code) in [
        (&b"notes\n"[..], "store_corrupt"),
        (&whole[..5000], "store_corrupt"),
        (&newer, "store_too_new"),
    ] {
        fs::write(&database, bytes).unwrap();
        assert_refused_untouched(&home, &server, code, 1).await;
    }
    fs::write(&database, whole).unwrap();
    assert_still_signed_in(&home, "corrupt_store").await;
}

#[tokio::test]
async fn a_read_only_store_is_refused() {
    let (home, server) = signed_in().await;
    let database = home.path("home/mcpkeep.db");
    let writable = fs::metadata(&database).unwrap().permissions();
    let mut read_only = writable.clone();
    read_only.set_readonly(true);
    fs::set_permissions(&database, read_only).unwrap();

    assert_refused_untouched(&home, &server, "store_read_only", 1).await;
    fs::set_permissions(&database, writable).unwrap();
    assert_still_signed_in(&home, "read_only_store").await;
}
