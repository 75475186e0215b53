//! Removing a tenant revokes and erases all that it had, and nothing of another's.

use mcpkeep::{Agent, Code};
use mcpkeep_server::{KeyScope, NewKey};
use mcpkeep_testkit::{StoreCall, eventually};

use crate::oauth::scene::{NAME, Scene, echo, link_of};
use crate::world::{Process, World};

const KINDS: [&str; 8] = [
    "tenant", "server", "account", "grant", "agent", "usage", "event", "notice",
];

/// A tenant with a key, a grant in use and a grant that is kept for a detached server.
async fn settle_in(scene: &Scene, process: &Process, name: &str) -> (Agent, NewKey) {
    let tenant = process.manager.tenant(name).unwrap();
    let agent = tenant.agent("support").unwrap();
    for server in ["detached", NAME] {
        let desired = [(server.to_owned(), scene.spec.clone())];
        agent.reconcile(desired).await.unwrap();
        let link = link_of(&agent.enable(server).await.unwrap());
        let callback = scene.approve(link.url()).await;
        tenant.complete_sign_in(&callback).await.unwrap();
    }
    let tenant = name.to_owned();
    let key = process.keys.create(KeyScope::Tenant { tenant });
    (agent, key.await.unwrap())
}

async fn kinds_left(world: &World, tenant: &str) -> Vec<&'static str> {
    let mut left = Vec::new();
    for kind in KINDS {
        let rows = world.rows(kind).await;
        left.extend(
            rows.iter()
                .any(|row| row.key.tenant == tenant)
                .then_some(kind),
        );
    }
    left
}

async fn wait_until_erased(scene: &Scene, tenant: &str) {
    let is_erased = || async { (kinds_left(&scene.world, tenant).await.is_empty()).then_some(()) };
    eventually("the tenant to be erased", is_erased).await;
}

fn grants_alive(scene: &Scene) -> usize {
    let grants = scene.issuer.grants();
    grants.iter().filter(|grant| grant.alive).count()
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_for_a_whole_tenant_and_its_neighbour_is_untouched() {
    let scene = Scene::new().await;
    let (here, there) = (scene.world.open().await, scene.world.open().await);
    let (alice, alices_key) = settle_in(&scene, &there, "alice").await;
    let (bob, bobs_key) = settle_in(&scene, &there, "bob").await;
    let in_use = there.keys.authenticate(alices_key.key.expose()).await;
    let pending = alice.add("pending", scene.spec.clone()).await.unwrap();
    let late_callback = scene.approve(link_of(&pending).url()).await;
    let before = here.manager.find_tenant("alice").await.unwrap().unwrap();

    let removed = here.manager.remove_tenant("alice").await.unwrap();
    assert_eq!((removed.revocations_pending, grants_alive(&scene)), (0, 2));
    assert_eq!(kinds_left(&scene.world, "alice").await, [""; 0]);
    assert_eq!(here.keys.list(None).await.unwrap().len(), 1);

    in_use.unwrap().unwrap().revoked().await;
    assert!(here.manager.complete_sign_in(&late_callback).await.is_err());
    assert_eq!(echo(&alice).await.unwrap_err().code(), Code::UnknownServer);
    assert_eq!(kinds_left(&scene.world, "alice").await, [""; 0]);
    echo(&bob).await.unwrap();
    let bobs = there.keys.authenticate(bobs_key.key.expose()).await;
    assert!(bobs.unwrap().is_some());

    let heir = here.manager.add_tenant("alice").await.unwrap();
    assert_ne!(heir.id, before.id);
}

#[tokio::test(start_paused = true)]
async fn a_removal_cut_short_at_any_write_is_finished_by_another_process() {
    for writes_made in 1.. {
        let scene = Scene::new().await;
        let (first, second) = (scene.world.open().await, scene.world.open().await);
        settle_in(&scene, &second, "alice").await;
        let commits = first.store.intercept(StoreCall::is_commit);
        commits.skip(writes_made).fail();

        let outcome = first.manager.remove_tenant("alice").await;
        first.kill();
        wait_until_erased(&scene, "alice").await;
        assert_eq!(grants_alive(&scene), 0, "after {writes_made} writes");
        assert!(scene.world.rows("api-key").await.is_empty());
        assert!(scene.world.rows("list").await.is_empty());
        if outcome.is_ok() {
            assert!(writes_made > 4, "only {writes_made} writes");
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_added_to_a_tenant_while_it_is_being_removed() {
    let scene = Scene::new().await;
    let (first, second) = (scene.world.open().await, scene.world.open().await);
    let (alice, _) = settle_in(&scene, &second, "alice").await;
    first.store.intercept(StoreCall::is_commit).skip(1).fail();
    first.manager.remove_tenant("alice").await.unwrap_err();

    let refused = alice.add("more", scene.spec.clone()).await.unwrap_err();
    assert_eq!(refused.code(), Code::NotReady);
    let tenant = "alice".to_owned();
    let key = second.keys.create(KeyScope::Tenant { tenant });
    assert_eq!(key.await.unwrap_err().code(), Code::NotReady);
    assert_eq!(second.manager.tenants(None, 10).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn grants_of_a_removed_tenant_are_revoked_once_the_issuer_is_back() {
    let scene = Scene::new().await;
    let process = scene.world.open().await;
    settle_in(&scene, &process, "alice").await;
    scene.issuer.stop().await;

    let removed = process.manager.remove_tenant("alice").await.unwrap();
    assert_eq!(removed.revocations_pending, 2);
    assert_eq!(
        kinds_left(&scene.world, "alice").await,
        ["account", "grant"]
    );

    scene.issuer.start().await;
    wait_until_erased(&scene, "alice").await;
    assert_eq!(grants_alive(&scene), 0);
}

#[tokio::test(start_paused = true)]
async fn removing_an_unknown_tenant_says_so() {
    let manager = World::in_memory().open().await.manager;
    let error = manager.remove_tenant("nobody").await.unwrap_err();
    assert_eq!(error.code(), Code::UnknownTenant);
}
