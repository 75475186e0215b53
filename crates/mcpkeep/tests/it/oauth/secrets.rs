//! Where tokens, codes and headers go, and where they do not.

use mcpkeep_testkit::{Reply, Request, SECRET_MARKER, TestServer};
use serde_json::json;

use super::scene::*;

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
