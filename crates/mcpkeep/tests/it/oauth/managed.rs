//! A managed server's sign-in is usable only under a managed server's policy.

use mcpkeep::{Agent, Author, Code, ServerSpec};

use super::scene::*;
use crate::world::Process;

fn managed(scene: &Scene) -> ServerSpec {
    let mut spec = scene.spec.clone();
    (spec.managed, spec.deny_tools) = (true, vec!["count".into()]);
    spec
}

async fn signed_in_to_managed(scene: &Scene) -> Process {
    let process = scene.world.open().await;
    let status = process.add(NAME, managed(scene)).await.unwrap();
    scene.sign_in(&process, link_of(&status).url()).await;
    process
}

/// Another agent of the tenant, as a caller who is no admin has it.
fn tenants_own(process: &Process) -> Agent {
    let agent = process.tenant.agent("mine").unwrap();
    agent.on_behalf_of(Author::default())
}

/// Leaves the accounts as version 0.1.0 wrote them.
async fn forget_kinds(scene: &Scene) {
    let forget = |row: &mut serde_json::Value| drop(row.as_object_mut().unwrap().remove("managed"));
    scene.world.rewrite("account", forget).await;
}

#[tokio::test(start_paused = true)]
async fn a_tenants_own_server_gets_its_own_sign_in_under_the_same_name_or_label() {
    for is_old_store in [false, true] {
        let scene = Scene::new().await;
        let process = signed_in_to_managed(&scene).await;
        if is_old_store {
            forget_kinds(&scene).await;
        }
        let (own, mut relabelled) = (tenants_own(&process), scene.spec.clone());
        relabelled.account = Some(NAME.into());

        let same_name = own.add(NAME, scene.spec.clone()).await.unwrap();
        let same_label = own.add("other", relabelled).await.unwrap();

        for status in [&same_name, &same_label] {
            assert_state(status, "needs_auth", Code::SignInRequired);
        }
        scene.sign_in(&process, link_of(&same_name).url()).await;
        echo(&own).await.unwrap();
        own.logout(NAME).await.unwrap();
        echo(&process).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn managed_servers_share_their_sign_in_also_in_an_old_store() {
    let scene = Scene::new().await;
    signed_in_to_managed(&scene).await.manager.shutdown().await;
    forget_kinds(&scene).await;
    let process = scene.world.open().await;
    let next_thread = process.tenant.agent("next").unwrap();

    next_thread.add(NAME, managed(&scene)).await.unwrap();

    echo(&process).await.unwrap();
    echo(&next_thread).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_server_that_was_there_first_does_not_get_the_managed_ones_sign_in() {
    let scene = Scene::new().await;
    let process = scene.world.open().await;
    let own = tenants_own(&process);
    own.add(NAME, scene.spec.clone()).await.unwrap();

    let status = process.add(NAME, managed(&scene)).await.unwrap();
    scene.sign_in(&process, link_of(&status).url()).await;

    assert_eq!(echo(&own).await.unwrap_err().code(), Code::SignInRequired);
}

#[tokio::test(start_paused = true)]
async fn a_detached_managed_servers_sign_in_waits_for_a_managed_server() {
    for detached_by_old_version in [false, true] {
        let scene = Scene::new().await;
        let process = signed_in_to_managed(&scene).await;
        process.delete().await.unwrap();
        if detached_by_old_version {
            forget_kinds(&scene).await;
        }

        let own = tenants_own(&process).add(NAME, scene.spec.clone()).await;
        process.add(NAME, managed(&scene)).await.unwrap();

        assert_state(&own.unwrap(), "needs_auth", Code::SignInRequired);
        echo(&process).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn switching_managed_on_a_sign_ins_only_server_keeps_the_sign_in() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;

    process.add(NAME, managed(&scene)).await.unwrap();
    let own = tenants_own(&process).add(NAME, scene.spec.clone()).await;

    echo(&process).await.unwrap();
    assert_state(&own.unwrap(), "needs_auth", Code::SignInRequired);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_an_old_store_let_share_a_managed_sign_in_is_cut_off_from_it() {
    let scene = Scene::new().await;
    let first = scene.signed_in().await;
    let mut spec = scene.spec.clone();
    spec.timeout = Some(7.0);
    tenants_own(&first).add(NAME, spec).await.unwrap();
    first.manager.shutdown().await;
    forget_kinds(&scene).await;
    let manage_the_first = |row: &mut serde_json::Value| {
        row["spec"]["managed"] = row["spec"]["timeout"].is_null().into();
    };
    scene.world.rewrite("server", manage_the_first).await;
    let process = scene.world.open().await;
    let own = tenants_own(&process);

    let refused = echo(&own).await.unwrap_err();
    let added_again = own.add(NAME, scene.spec.clone()).await.unwrap();

    assert_eq!(refused.code(), Code::NotAllowed);
    assert_says(&refused, "<Edit docs>");
    assert_state(&added_again, "needs_auth", Code::SignInRequired);
    echo(&process).await.unwrap();
}
