use mcpkeep_core::Code;
use mcpkeep_store::{Key, KeySource, MasterKey};

use crate::home::{Home, given, unlock};

#[tokio::test]
async fn a_secret_opens_only_in_its_own_record_of_its_own_store() {
    let (home, other_home, source) = (Home::new(), Home::new(), given());
    let cipher = unlock(&home.open().await, &source).await.unwrap();
    let other = unlock(&other_home.open().await, &source).await.unwrap();
    let key = Key::new("k", "t", "a", "n");
    let sealed = cipher.seal(&key, "{}", b"token");
    assert_eq!(cipher.unseal(&key, "{}", &sealed).unwrap(), b"token");
    assert_ne!(cipher.seal(&key, "{}", b"token"), sealed);
    assert_ne!(cipher.store_id(), other.store_id());

    let mut attempts = vec![other.unseal(&key, "{}", &sealed)];
    for [kind, tenant, agent, name, body] in [
        ["x", "t", "a", "n", "{}"],
        ["k", "x", "a", "n", "{}"],
        ["k", "t", "x", "n", "{}"],
        ["k", "t", "a", "x", "{}"],
        ["k", "t", "a", "n", "[]"],
        ["k", "ta", "", "n", "{}"],
    ] {
        attempts.push(cipher.unseal(&Key::new(kind, tenant, agent, name), body, &sealed));
    }
    for index in 0..sealed.len() {
        let mut altered = sealed.clone();
        altered[index] ^= 1;
        attempts.push(cipher.unseal(&key, "{}", &altered));
        attempts.push(cipher.unseal(&key, "{}", &sealed[..index]));
    }
    for attempt in attempts {
        assert_eq!(attempt.unwrap_err().code(), Code::UnreadableRecord);
    }
}

#[tokio::test]
async fn no_key_reaches_the_files_or_a_debug_output() {
    let home = Home::new();
    let source = KeySource::Given(MasterKey::parse(&"5a".repeat(32)).unwrap());
    let store = home.open().await;
    let cipher = crate::home::keep_token(&store, &source).await;
    for plain in [&[0x5a; 8], &b"5a5a5a5a"[..], b"the token"] {
        assert!(!home.holds(plain));
    }
    assert_eq!(format!("{source:?}"), "Given(MasterKey([redacted]))");
    let id = cipher.store_id();
    assert_eq!(
        format!("{cipher:?}"),
        format!("Cipher {{ store_id: {id:?}, .. }}")
    );
}
