//! API keys, and values sealed for a client to hold.

use mcpkeep::Code;
use mcpkeep_server::KeyScope;
use mcpkeep_testkit::StoreCall;

use super::scene::{SECOND, fails_with, pass, within};
use crate::world::World;

fn scopes() -> [KeyScope; 3] {
    let (tenant, agent) = ("alice".to_owned(), "support".to_owned());
    let whole = KeyScope::Tenant {
        tenant: tenant.clone(),
    };
    [KeyScope::Admin, whole, KeyScope::Agent { tenant, agent }]
}

#[tokio::test(start_paused = true)]
async fn a_key_works_in_any_process_and_only_its_first_use_reads_the_store() {
    let world = World::in_memory();
    let (maker, checker) = (world.open().await, world.open().await);

    for scope in scopes() {
        let made = maker.keys.create(scope.clone()).await.unwrap();
        pass(SECOND).await;
        let reads = || checker.store.count(|call| call.reads("api-key"));
        let mut reads_so_far = vec![reads()];
        for _use in 0..3 {
            let key = checker.keys.authenticate(made.key.expose()).await;
            let key = key.unwrap().unwrap();
            assert_eq!((&key.id, &key.scope), (&made.id, &scope));
            reads_so_far.push(reads());
        }
        let has_read = [0, 1, 2].map(|turn| reads_so_far[turn + 1] > reads_so_far[turn]);
        assert_eq!(has_read, [true, false, false]);
    }

    let listed = checker.keys.list(None).await.unwrap();
    let listed: Vec<_> = listed.into_iter().map(|key| key.scope).collect();
    assert_eq!(listed, scopes());
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_a_key_is_shown_once_and_nothing_like_it_passes() {
    let world = World::in_memory();
    let keys = world.open().await.keys;
    let made = keys.create(KeyScope::Admin).await.unwrap();
    let key = made.key.expose();
    let (public, secret) = key.rsplit_once('_').unwrap();

    let (listed, rows) = (keys.list(None).await, world.rows("api-key").await);
    assert!(!format!("{made:?} {listed:?} {rows:?}").contains(secret));
    let (longer, bare) = (format!("{key}0"), format!("{public}_"));
    for near in [
        "",
        &made.id,
        &key[..key.len() - 1],
        &longer,
        &bare,
        "mk_é_é",
    ] {
        assert!(keys.authenticate(near).await.unwrap().is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn a_revoked_key_ends_in_every_process_even_after_an_outage() {
    let world = World::in_memory();
    let (maker, checker) = (world.open().await, world.open().await);
    let create = async || maker.keys.create(KeyScope::Admin).await.unwrap();
    let (revoked, kept) = (create().await, create().await);
    let check = |key| checker.keys.authenticate(key);
    let in_use = check(revoked.key.expose()).await.unwrap().unwrap();
    let outage = checker.store.intercept(StoreCall::is_read).fail();

    maker.keys.revoke(&revoked.id).await.unwrap();
    pass(5 * SECOND).await;
    outage.release();

    within(SECOND, in_use.revoked()).await;
    assert!(check(revoked.key.expose()).await.unwrap().is_none());
    assert!(check(kept.key.expose()).await.unwrap().is_some());
    let again = maker.keys.revoke(revoked.key.expose()).await;
    let error = fails_with(Code::InvalidInput, again);
    assert!(!error.message().contains(revoked.key.expose()));
}

#[tokio::test(start_paused = true)]
async fn a_sealed_value_opens_only_on_its_store_for_its_purpose_and_unchanged() {
    let world = World::in_memory();
    let sealed = world.open().await.manager.db().seal("session", b"alice");
    let (replica, stranger) = (world.open().await, World::in_memory().open().await);
    let (replica, stranger) = (replica.manager.db(), stranger.manager.db());

    assert_eq!(replica.unseal("session", &sealed).unwrap(), b"alice");
    assert_eq!(replica.unseal("state", &sealed), None);
    assert_eq!(stranger.unseal("session", &sealed), None);
    for place in 0..sealed.len() {
        let mut altered = sealed.clone();
        altered[place] ^= 1;
        assert_eq!(replica.unseal("session", &altered), None);
        assert_eq!(replica.unseal("session", &sealed[..place]), None);
    }
}
