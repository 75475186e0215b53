//! Who shares a grant, and who never does.

use mcpkeep::Code;
use mcpkeep_testkit::TestServer;
use serde_json::json;

use super::scene::*;
use crate::world::{TIMEOUT, spec};

#[tokio::test(start_paused = true)]
async fn a_tenants_agents_share_one_sign_in_which_goes_with_the_last_of_them() {
    let scene = Scene::new().await;
    let (process, link) = scene.pending().await;
    let second = process.tenant.agent("second").unwrap();
    assert_eq!(
        link_of(&second.add(NAME, scene.spec.clone()).await.unwrap()),
        link
    );

    process.remove(NAME).await.unwrap();
    assert!(
        scene
            .complete(&process, link.url())
            .await
            .unwrap()
            .status
            .is_none()
    );
    echo(&second).await.unwrap();
    assert!(scene.add(&process).await.state.is_ready());

    second.remove(NAME).await.unwrap();
    echo(&process).await.unwrap();
    assert!(scene.issuer.grants()[0].alive);
    process.remove(NAME).await.unwrap();
    assert!(!scene.issuer.grants()[0].alive);
}

#[tokio::test(start_paused = true)]
async fn servers_of_one_label_share_a_sign_in_and_a_logout() {
    let mut scene = Scene::new().await;
    let process = scene.signed_in().await;
    scene.spec.account = Some(NAME.to_owned());
    assert!(
        process
            .add("alias", scene.spec.clone())
            .await
            .unwrap()
            .state
            .is_ready()
    );

    process.logout("alias").await.unwrap();
    let status = process.check(NAME, TIMEOUT).await.unwrap();
    assert_state(&status, "needs_auth", Code::SignedOut);
    assert_eq!(status.tool_count, 0);
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_for_another_tenant_label_url_or_setting() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    let twin = scene
        .world
        .server("twin", TestServer::builder().protected_by(&scene.issuer))
        .await;
    let (mut labelled, mut scoped) = (scene.spec.clone(), scene.spec.clone());
    labelled.account = Some("home".to_owned());
    scoped.oauth.scopes = vec!["read".to_owned()];
    scene.server.wait_for_listeners(1).await;
    scene.server.clear_requests();

    for (tenant, agent, name, spec) in [
        ("bob", "default", NAME, scene.spec.clone()),
        ("default", "default", "docs-work", scene.spec.clone()),
        ("default", "labelled", NAME, labelled),
        ("default", "scoped", NAME, scoped),
        ("default", "moved", NAME, spec(&twin)),
    ] {
        let agent = process
            .manager
            .tenant(tenant)
            .unwrap()
            .agent(agent)
            .unwrap();
        assert_state(
            &agent.add(name, spec).await.unwrap(),
            "needs_auth",
            Code::SignInRequired,
        );
    }
    let requests = [scene.server.requests(), twin.requests()].concat();
    assert!(requests.iter().all(|request| request.bearer().is_none()));
    echo(&process).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_when_a_variable_leads_one_spec_to_another_server() {
    let mut scene = Scene::new().await;
    let twin = scene
        .world
        .server("twin", TestServer::builder().protected_by(&scene.issuer))
        .await;
    scene.spec.url = Some("https://${HOST}/mcp".to_owned());
    let at = |host: &'static str| {
        scene
            .world
            .open_with(move |b| b.variables(move |_| Some(host.to_owned())))
    };
    let first = at("mcp.test").await;
    scene
        .sign_in(&first, link_of(&scene.add(&first).await).url())
        .await;

    echo(&*at("twin.test").await).await.unwrap_err();
    assert!(
        twin.requests()
            .iter()
            .all(|request| request.bearer().is_none())
    );
}

#[tokio::test(start_paused = true)]
async fn other_settings_cost_the_sign_in_only_when_the_server_is_replaced() {
    let mut scene = Scene::new().await;
    let process = scene.signed_in().await;
    process.disable(NAME).await.unwrap();
    assert!(process.enable(NAME).await.unwrap().state.is_ready());

    scene.configure(json!({"scopes": ["read"]}));
    let refused = process.add(NAME, scene.spec.clone()).await.unwrap_err();
    assert_eq!(refused.code(), Code::ServerExists);
    echo(&process).await.unwrap();
    link_of(&scene.add(&process).await);
    assert!(!scene.issuer.grants()[0].alive);
}
