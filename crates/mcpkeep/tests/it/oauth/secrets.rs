//! Where tokens, codes and headers go, and where they do not.

use mcpkeep::Code;
use mcpkeep_testkit::{Client, Reply, Request, SECRET_MARKER, TestIssuer, TestServer};
use serde_json::json;

use super::scene::*;
use crate::world::spec;

#[tokio::test]
async fn secrets_stay_put_encrypted_in_the_files_and_out_of_every_view() {
    let mut scene = Scene::on_disk().await;
    scene
        .issuer
        .reconfigure(|issuer| issuer.impose_client_secret("client_secret_post"));
    scene.spec = scene
        .spec
        .with_header("X-Key", format!("{SECRET_MARKER}-header"));
    let process = scene.signed_in().await;
    assert!(scene.world.unsealed().await.contains(SECRET_MARKER));
    scene
        .issuer
        .intercept(Request::is_refresh)
        .reply_with(|request| {
            Reply::json(
                400,
                json!({"error": "invalid_grant", "error_description": request.body}),
            )
        });
    scene.issuer.expire_access_tokens();

    let error = echo(&process).await.unwrap_err();
    let (status, spec) = (process.status(NAME).await, process.spec(NAME).await);
    let mut shown = format!("{error:?} {status:?} {spec:?} {:?}", process.manager);
    assert!(shown.contains("invalid_grant"));
    process.manager.shutdown().await;
    for file in std::fs::read_dir(scene.world.folder()).unwrap() {
        shown += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    assert!(!shown.contains(SECRET_MARKER));
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_since_static_headers_go_to_the_server_and_refresh_tokens_to_the_issuer() {
    let mut scene = Scene::new().await;
    scene.spec = scene.spec.with_header("X-Key", "hunter2");
    let process = scene.signed_in().await;
    scene.issuer.expire_access_tokens();
    echo(&process).await.unwrap();
    let refresh = scene.issuer.grants()[0].refresh_token.clone().unwrap();
    process.remove(NAME).await.unwrap();

    let has_key = |request: &Request| request.header("x-key").is_some();
    assert!(scene.server.requests().iter().all(has_key));
    assert!(!scene.issuer.requests().iter().any(has_key));
    assert!(format!("{:?}", scene.issuer.requests()).contains(&refresh));
    assert!(!format!("{:?}", scene.server.requests()).contains(&refresh));
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_when_the_issuer_redirects_or_its_metadata_changes() {
    let scene = Scene::new().await;
    let bystander = scene.world.server("bystander", TestServer::builder()).await;
    let process = scene.signed_in().await;
    for field in ["token_endpoint", "revocation_endpoint"] {
        scene.issuer.set_metadata(field, json!(bystander.url()));
    }
    let redirect = Reply::redirect(307, bystander.url());
    let redirects = scene.issuer.intercept(Request::is_refresh).reply(redirect);
    scene.expire_token();
    echo(&process).await.unwrap_err();
    redirects.release();

    echo(&process).await.unwrap();
    process.remove(NAME).await.unwrap();
    assert!(!scene.issuer.grants()[0].alive);
    assert_eq!(bystander.requests().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_no_token_goes_to_a_public_http_address_without_allow_http() {
    let mut scene = Scene::new().await;
    let server = TestServer::builder().protected_by(&scene.issuer);
    scene.server = server.in_memory("http://plain.test");
    scene.world.network.mount(&scene.server);
    scene.spec = spec(&scene.server);
    let has_token = |request: &Request| request.header("authorization").is_some();

    let process = scene.world.open().await;
    assert_state(&scene.add(&process).await, "failed", Code::AddressBlocked);
    assert_eq!(scene.issuer.requests().len(), 0);
    let _ = process.set_token(NAME, "pasted").await;
    assert_eq!(
        echo(&process).await.unwrap_err().code(),
        Code::AddressBlocked
    );
    assert_eq!(scene.server.requests_where(has_token).len(), 0);
    process.remove(NAME).await.unwrap();
    process.manager.shutdown().await;

    scene.spec.allow_http = true;
    scene.signed_in().await.manager.shutdown().await;
    scene.server.clear_requests();

    // A sign-in that is already stored waits, unused, for the option.
    let process = scene.world.open().await;
    scene.spec.allow_http = false;
    assert_state(&scene.add(&process).await, "failed", Code::AddressBlocked);
    assert_eq!(scene.server.requests_where(has_token).len(), 0);
    scene.spec.allow_http = true;
    assert!(scene.add(&process).await.state.is_ready());
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_when_metadata_repeats_the_urls_path() {
    let scene = Scene::with_server(TestServer::builder().path("/s/hush-7d1f/mcp")).await;
    let other = json!("https://other.test/hush-7d1f");
    scene.server.set_resource_metadata("resource", other);
    let process = scene.world.open().await;

    let status = scene.add(&process).await;

    let shown = format!("{status:?} {:?}", process.diagnose(NAME).await);
    assert!(
        shown.contains("other.test") && !shown.contains("7d1f"),
        "{shown}"
    );
}

#[tokio::test(start_paused = true)]
async fn adding_a_scope_keeps_a_persons_client_and_another_provider_does_not_get_it() {
    let issuer = TestIssuer::builder().without_registration();
    let mut scene = Scene::with_issuer(issuer.client(Client::confidential("mine", "hush"))).await;
    let process = scene.world.open().await;
    scene.add(&process).await;
    let given = process.set_client(NAME, "mine", Some("hush".into()));
    given.await.unwrap();

    scene.configure(json!({"scopes": ["read"]}));
    let status = process.add(NAME, scene.spec.clone()).await.unwrap();
    assert!(link_of(&status).url().contains("client_id=mine"));

    scene.configure(json!({"issuer": "https://other.test"}));
    process.add(NAME, scene.spec.clone()).await.unwrap();
    assert!(!scene.world.unsealed().await.contains("hush"));
}
