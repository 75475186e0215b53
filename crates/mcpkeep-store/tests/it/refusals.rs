use std::fs;

use mcpkeep_core::Code;
use mcpkeep_store::{Batch, Store};
use sqlx::Executor;

use crate::home::{Home, put};

async fn closed_store() -> Home {
    let home = Home::new();
    let store = home.open().await;
    put(&store, "a", Some(&[7; 50_000])).await;
    store.close().await;
    home
}

async fn assert_refused_untouched(home: &Home, code: Code) {
    let before = home.files();
    let error = home.try_open().await.unwrap_err();
    assert_eq!(error.code(), code, "{error}");
    assert!(error.message().contains("store.db") && error.hint().is_some());
    assert!(home.files() == before, "the files changed: {error}");
}

/// The files as a crash would leave them, while `statements` are in a journal.
async fn crashed_after(home: &Home, statements: &'static str) -> Home {
    let mut connection = home.connect().await;
    connection.execute(statements).await.unwrap();
    let crashed = Home::new();
    fs::create_dir(&crashed.path).unwrap();
    for (name, bytes) in home.files() {
        fs::write(crashed.path.join(name), bytes).unwrap();
    }
    assert_eq!(crashed.files().len(), 2);
    crashed
}

#[tokio::test]
async fn garbage_and_truncated_files_are_refused() {
    let home = closed_store().await;
    let whole = fs::read(home.database()).unwrap();
    let cut = [1, 50, 100, 4096, 5000, whole.len() - 4096, whole.len() - 1];
    let garbage = [b"hello\n".to_vec(), vec![0xa5; 8192], vec![0; 8192]];
    for bytes in cut.map(|end| whole[..end].to_vec()).iter().chain(&garbage) {
        fs::write(home.database(), bytes).unwrap();
        assert_refused_untouched(&home, Code::StoreCorrupt).await;
    }
}

#[tokio::test]
async fn an_emptied_file_beside_a_log_is_refused() {
    let home = crashed_after(&closed_store().await, "UPDATE counters SET head = 9").await;
    fs::write(home.database(), b"").unwrap();
    assert_refused_untouched(&home, Code::StoreCorrupt).await;
}

#[tokio::test]
async fn another_programs_database_is_refused() {
    for statements in [
        "CREATE TABLE records (x)",
        "PRAGMA user_version = 1",
        "PRAGMA application_id = 5; PRAGMA user_version = 99",
        "PRAGMA journal_mode = WAL; CREATE TABLE notes (x)",
    ] {
        let home = Home::new();
        home.sql(statements).await;
        assert_refused_untouched(&home, Code::StoreCorrupt).await;
    }
}

#[tokio::test]
async fn another_programs_journal_is_not_played_back() {
    for statements in [
        "PRAGMA journal_mode = WAL; CREATE TABLE notes (x)",
        "CREATE TABLE notes (x); PRAGMA cache_size = 1;
         BEGIN; INSERT INTO notes VALUES (zeroblob(500000))",
    ] {
        let home = crashed_after(&Home::new(), statements).await;
        assert_refused_untouched(&home, Code::StoreCorrupt).await;
    }
}

#[tokio::test]
async fn a_store_from_a_newer_version_is_refused() {
    let home = closed_store().await;
    let crashed = crashed_after(&home, "PRAGMA user_version = 999").await;
    assert_refused_untouched(&crashed, Code::StoreTooNew).await;

    let home = closed_store().await;
    home.sql("PRAGMA user_version = 999").await;
    assert_refused_untouched(&home, Code::StoreTooNew).await;
}

#[tokio::test]
async fn a_running_process_stops_writing_once_a_newer_one_migrates() {
    let home = Home::new();
    let store = home.open().await;
    home.sql("PRAGMA user_version = 999").await;
    let error = store.commit(Batch::new()).await.unwrap_err();
    assert_eq!(error.code(), Code::StoreTooNew);
}

#[tokio::test]
async fn a_read_only_file_or_folder_is_refused() {
    let home = closed_store().await;
    let folder = cfg!(unix).then(|| home.path.clone());
    for path in folder.into_iter().chain([home.database()]) {
        let writable = fs::metadata(&path).unwrap().permissions();
        let mut read_only = writable.clone();
        read_only.set_readonly(true);
        fs::set_permissions(&path, read_only).unwrap();
        assert_refused_untouched(&home, Code::StoreReadOnly).await;
        fs::set_permissions(&path, writable).unwrap();
    }
    assert_eq!(home.open().await.head().await.unwrap(), 1);
}

#[tokio::test]
async fn a_folder_in_place_of_the_file_is_refused() {
    let home = Home::new();
    fs::create_dir_all(home.database()).unwrap();
    assert_refused_untouched(&home, Code::StoreUnavailable).await;
}

#[cfg(unix)]
#[tokio::test]
async fn everything_that_we_make_or_adopt_is_private() {
    use std::os::unix::fs::PermissionsExt;

    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let (made, adopted) = (Home::new(), Home::new());
    fs::create_dir(&adopted.path).unwrap();
    fs::write(adopted.database(), b"").unwrap();
    for home in [&made, &adopted] {
        let store = home.open().await;
        crate::home::keep_token(&store, &home.source()).await;
        let files = fs::read_dir(&home.path).unwrap();
        let modes: Vec<_> = files.map(|file| mode(&file.unwrap().path())).collect();
        assert_eq!(modes, [0o600; 4]);
    }
    assert_eq!(mode(&made.path), 0o700);
}
