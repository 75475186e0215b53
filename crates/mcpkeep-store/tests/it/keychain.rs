use std::fs;
use std::sync::Once;

use keyring_core::{Entry, mock};
use mcpkeep_core::Code;
use mcpkeep_store::{KeySource, MasterKey, Store};

use crate::home::{Home, assert_token_opens, keep_token, refusal, rekey, unlock};
use crate::rekey::{CUTS, Cut, home_with_token, interrupt};

fn keychain(home: &Home) -> KeySource {
    static MOCK: Once = Once::new();
    MOCK.call_once(|| keyring_core::set_default_store(mock::Store::new().unwrap()));
    KeySource::keychain_for_home(&home.path)
}

fn entry(home: &Home) -> Entry {
    let name = fs::read_to_string(home.path.join("master.keychain")).unwrap();
    Entry::new("mcpkeep", name.trim()).unwrap()
}

async fn home_in_keychain() -> (Home, impl Store) {
    let home = Home::new();
    let store = home.open().await;
    keep_token(&store, &keychain(&home)).await;
    (home, store)
}

#[tokio::test]
async fn a_new_store_can_keep_its_key_there_and_nowhere_else() {
    let (home, store) = home_in_keychain().await;
    assert_eq!(home.key_files(), ["master.keychain"]);
    assert!(matches!(home.source(), KeySource::Keychain { .. }));
    assert_token_opens(&store, &home.source()).await;

    let kept = entry(&home).get_password().unwrap();
    assert!(!home.holds(kept.as_bytes()));
    assert_token_opens(&store, &KeySource::Given(MasterKey::parse(&kept).unwrap())).await;
}

#[tokio::test]
async fn the_key_moves_in_and_out_and_leaves_nothing_behind() {
    let (home, store) = home_with_token().await;
    let file = home.source();
    rekey(&store, &file, &keychain(&home)).await.unwrap();
    assert_eq!(home.key_files(), ["master.keychain"]);
    assert_token_opens(&store, &file).await;

    for (to, left) in [(keychain(&home), "master.keychain"), (file, "master.key")] {
        let old = entry(&home);
        rekey(&store, &home.source(), &to).await.unwrap();
        assert!(matches!(
            old.get_password(),
            Err(keyring_core::Error::NoEntry)
        ));
        assert_eq!(home.key_files(), [left]);
        assert_token_opens(&store, &home.source()).await;
    }
}

#[tokio::test]
async fn an_interrupted_move_opens_from_wherever_the_key_is() {
    for cut in CUTS {
        let moved = cut != Cut::BeforeCommit;
        let (home, store) = home_with_token().await;
        interrupt(&home, cut, &home.source(), &keychain(&home)).await;
        assert_token_opens(&store, &home.source()).await;
        assert_eq!(matches!(home.source(), KeySource::Keychain { .. }), moved);
        assert_eq!(home.key_file().exists(), !moved);

        let (home, store) = home_in_keychain().await;
        let old = entry(&home);
        interrupt(
            &home,
            cut,
            &home.source(),
            &KeySource::file_for_home(&home.path),
        )
        .await;
        assert_token_opens(&store, &home.source()).await;
        assert_eq!(matches!(home.source(), KeySource::File { .. }), moved);
        assert_eq!(old.get_password().is_err(), moved);
    }
}

#[tokio::test]
async fn a_marker_that_outlived_its_entry_goes_with_the_rest_of_the_move() {
    let (home, store) = home_in_keychain().await;
    let file = KeySource::file_for_home(&home.path);
    interrupt(&home, Cut::AtCompaction, &home.source(), &file).await;
    entry(&home).delete_credential().unwrap();
    assert_token_opens(&store, &home.source()).await;
    assert_eq!(home.key_files(), ["master.key"]);
}

#[tokio::test]
async fn a_locked_keychain_or_a_lost_entry_never_makes_a_new_key() {
    let (home, store) = home_in_keychain().await;
    let entry = entry(&home);
    let locked = keyring_core::Error::NoStorageAccess("locked".into());
    entry
        .as_any()
        .downcast_ref::<mock::Cred>()
        .unwrap()
        .set_error(locked);
    let error = rekey(&store, &home.source(), &home.source())
        .await
        .unwrap_err();
    assert!(error.message().contains("locked"), "{error}");
    assert!(unlock(&store, &home.source()).await.is_ok());

    entry.delete_credential().unwrap();
    assert_eq!(
        refusal(&store, &home.source()).await.code(),
        Code::MasterKeyMissing
    );
    assert!(entry.get_password().is_err());
    assert_eq!(home.key_files(), ["master.keychain"]);
}
