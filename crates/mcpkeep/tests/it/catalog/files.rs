//! Catalog files, good and bad, as editors save them.

use mcpkeep::Catalog;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::world::World;

#[tokio::test]
async fn a_file_saved_on_windows_with_comments_gives_its_entries() {
    let entry = r#"{"id": "cafe", "title": "Café", "url": "https://a.test"}"#;
    let text = format!("\u{feff}// ours\r\n{{servers: [{entry},]}}");
    let file = NamedTempFile::new().unwrap();
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(&file, bytes).unwrap();

    let process = World::in_memory().open().await;
    let catalog = Catalog::empty().with_file(file.path()).unwrap();
    assert_eq!(
        catalog.get(&process.manager, "cafe").await.unwrap().title,
        "Café"
    );
}

#[test]
fn a_huge_or_missing_file_is_refused_by_name() {
    let file = NamedTempFile::new().unwrap();
    file.as_file().set_len(17 << 20).unwrap();
    let error = Catalog::empty().with_file(file.path()).unwrap_err();
    assert!(error.message().ends_with("larger than 16 MiB"), "{error}");

    let error = Catalog::empty()
        .with_file(&file.path().with_extension("gone"))
        .unwrap_err();
    assert!(error.message().contains(".gone: cannot read it"), "{error}");
}

#[test]
fn the_error_names_each_bad_entry_and_no_secret() {
    let url = "https://a.test";
    let cases = [
        (json!({"id": "a", "command": "npx"}), "cannot run a command"),
        (json!({"id": "b"}), "it has no `url`"),
        (json!({"url": url}), "it has no `id`"),
        (json!({"id": "Good", "url": url}), "the same id"),
        (
            json!({"id": "reg-c", "url": url}),
            "kept for synced entries",
        ),
        (json!({"id": "mcp", "url": url}), "cannot name a server"),
        (json!({"id": "d", "url": "a.test?key=SECRET"}), "no scheme"),
        (
            json!({"id": "e", "url": url, "titel": "E"}),
            "did you mean `title`?",
        ),
        (
            json!({"id": "f", "url": url, "headers": "SECRET"}),
            "`headers` must be an object",
        ),
        (
            json!({"id": "g", "url": url, "tags": "SECRET"}),
            "`tags` must be a list",
        ),
        (
            json!({"id": "h", "url": url, "api_key_variable": "sk-SECRET"}),
            "name of a variable",
        ),
        (
            json!({"id": "i", "url": url, "headers": {"authorization": "SECRET"}}),
            "leave out",
        ),
        (
            json!({"id": "j", "url": url, "timeout": "30"}),
            "without quotes",
        ),
        (json!("SECRET"), "not an object"),
    ];
    let mut servers = vec![json!({"id": "good", "url": url, "description": null})];
    servers.extend(cases.iter().map(|(entry, _)| entry.clone()));
    let error = Catalog::empty()
        .with_json(&json!({"servers": servers}).to_string())
        .unwrap_err();

    let faults: Vec<&str> = error.message().split("; ").collect();
    assert_eq!(faults.len(), cases.len(), "{error}");
    for ((number, fault), (_, expected)) in (2..).zip(&faults).zip(&cases) {
        assert!(fault.starts_with(&format!("entry {number}")), "{fault}");
        assert!(
            fault.contains(expected) && !fault.contains("SECRET"),
            "{fault}"
        );
    }
    assert!(faults[0].starts_with("entry 2 (`a`): "));
}

#[test]
fn a_file_of_another_shape_is_told_the_right_one() {
    for text in [
        "[]",
        "3",
        r#"{"mcpServers": {}}"#,
        r#"{"servers": {"a": {}}}"#,
    ] {
        let error = Catalog::empty().with_json(text).unwrap_err();
        assert!(
            error.hint().unwrap().contains(r#"{"servers": [{"id""#),
            "{text}"
        );
    }
}
