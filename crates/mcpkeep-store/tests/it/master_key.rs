use std::fs;

use mcpkeep_core::Code;
use mcpkeep_store::{KeySource, MasterKey, Store};

use crate::home::{Home, assert_token_opens, given, keep_token, put, refusal, unlock};

const HEX: &str = "fbff3e000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c";

#[test]
fn a_key_is_read_however_it_was_written_down() {
    let base64 = "+/8+AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxw=";
    for text in [
        HEX.to_uppercase(),
        format!("\u{feff} {HEX}\u{a0}\r\n\r\n"),
        format!("{}\n{}\n", &HEX[..60], &HEX[60..]),
        base64.to_owned(),
        base64.replace('+', "-").replace('/', "_").replace('=', ""),
    ] {
        assert_eq!(MasterKey::parse(&text).unwrap().to_secret().expose(), HEX);
    }
}

#[test]
fn a_malformed_key_is_refused_without_being_shown() {
    for text in [
        "",
        "hunter2",
        &HEX[..62],
        &HEX[..32],
        &HEX.repeat(2),
        &HEX.replace('a', "é"),
    ] {
        let error = MasterKey::parse(text).unwrap_err();
        assert_eq!(error.code(), Code::MasterKeyWrong);
        assert!(text.is_empty() || !format!("{error:?}").contains(&text[..6]));
    }
}

#[tokio::test]
async fn a_key_file_that_is_already_there_is_used_in_any_encoding() {
    let home = Home::new();
    let store = home.open().await;
    fs::write(home.key_file(), HEX).unwrap();
    keep_token(&store, &home.source()).await;
    assert_token_opens(&store, &KeySource::Given(MasterKey::parse(HEX).unwrap())).await;

    for text in [format!("\u{feff}{HEX}\r\n"), HEX.to_owned()] {
        let wide = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
        for bytes in [
            text.clone().into_bytes(),
            wide(u16::to_le_bytes),
            wide(u16::to_be_bytes),
        ] {
            fs::write(home.key_file(), bytes).unwrap();
            assert_token_opens(&store, &home.source()).await;
        }
    }
}

#[tokio::test]
async fn a_new_store_gets_a_key_file_and_keeps_its_id() {
    let home = Home::new();
    let first = keep_token(&home.open().await, &home.source()).await;
    assert_eq!(home.key_files(), ["master.key"]);
    let store = home.open().await;
    assert_token_opens(&store, &home.source()).await;
    let second = unlock(&store, &home.key()).await.unwrap();
    assert_eq!(second.store_id(), first.store_id());
}

#[tokio::test]
async fn a_missing_or_wrong_key_is_an_error_that_changes_nothing() {
    let home = Home::new();
    let store = home.open().await;
    keep_token(&store, &given()).await;
    for (file, source, code) in [
        (None, home.source(), Code::MasterKeyMissing),
        (
            None,
            KeySource::keychain_for_home(&home.path),
            Code::MasterKeyMissing,
        ),
        (None, given(), Code::MasterKeyWrong),
        (Some(HEX), home.source(), Code::MasterKeyWrong),
        (Some(""), home.source(), Code::MasterKeyWrong),
    ] {
        if let Some(text) = file {
            fs::write(home.key_file(), text).unwrap();
        }
        let before = (home.key_files(), fs::read(home.key_file()).ok());
        let error = refusal(&store, &source).await;
        assert_eq!(error.code(), code, "{error}");
        for place in ["MCPKEEP_MASTER_KEY", "master.key", "keychain"] {
            assert!(error.hint().unwrap().contains(place), "{error:?}");
        }
        assert_eq!((home.key_files(), fs::read(home.key_file()).ok()), before);
        assert_eq!(store.head().await.unwrap(), 2);
    }
}

#[tokio::test]
async fn a_new_store_stays_unwritten_without_a_usable_key() {
    let home = Home::new();
    let store = home.open().await;
    let existing_only = KeySource::File {
        path: home.key_file(),
        create: false,
    };
    assert_eq!(
        refusal(&store, &existing_only).await.code(),
        Code::MasterKeyMissing
    );
    assert!(home.key_files().is_empty());

    fs::write(home.key_file(), "half a k").unwrap();
    assert_eq!(
        refusal(&store, &home.source()).await.code(),
        Code::MasterKeyWrong
    );
    assert_eq!(fs::read(home.key_file()).unwrap(), b"half a k");
    assert_eq!(store.head().await.unwrap(), 0);
}

#[tokio::test]
async fn records_without_a_keyring_are_a_corrupt_store() {
    let home = Home::new();
    let store = home.open().await;
    put(&store, "a", None).await;
    assert_eq!(
        refusal(&store, &home.source()).await.code(),
        Code::StoreCorrupt
    );
    assert!(home.key_files().is_empty());
}

#[tokio::test]
async fn a_damaged_or_newer_keyring_is_not_blamed_on_the_key() {
    for (statement, code) in [
        ("UPDATE records SET secret = x'0100'", Code::StoreCorrupt),
        ("UPDATE records SET body = '{'", Code::StoreCorrupt),
        (
            "UPDATE records SET body = json_set(body, '$.store_id', 'x')",
            Code::StoreCorrupt,
        ),
        (
            "UPDATE records SET body = '{\"format\": 3}'",
            Code::StoreTooNew,
        ),
    ] {
        let home = Home::new();
        let store = home.open().await;
        keep_token(&store, &home.source()).await;
        home.sql(statement).await;
        assert_eq!(refusal(&store, &home.source()).await.code(), code);
    }
}

#[cfg(not(feature = "keychain"))]
#[tokio::test]
async fn a_build_without_the_keychain_says_so_and_keeps_the_key_file() {
    let home = Home::new();
    let store = home.open().await;
    keep_token(&store, &home.source()).await;
    let keychain = KeySource::keychain_for_home(&home.path);
    let error = crate::home::rekey(&store, &home.source(), &keychain)
        .await
        .unwrap_err();
    assert!(error.hint().unwrap().contains("`keychain` feature"));
    assert_eq!(home.key_files(), ["master.key"]);
    assert_token_opens(&store, &home.source()).await;
}
