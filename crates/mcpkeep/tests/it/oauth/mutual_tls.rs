//! A server and a provider that both demand a client certificate.

use mcpkeep::{Code, ServerSpec};
use mcpkeep_testkit::client_certificate_pem;

use super::scene::*;

async fn scene() -> Scene {
    let scene = Scene::new().await;
    scene.server.require_client_certificate();
    scene.issuer.require_client_certificate();
    scene
}

#[tokio::test(start_paused = true)]
async fn the_certificate_serves_the_sign_in_the_refresh_and_the_revocation() {
    let mut scene = scene().await;
    scene.spec.client_cert = Some(client_certificate_pem().into());
    let process = scene.signed_in().await;
    scene.expire_token();
    echo(&process).await.unwrap();

    let bare = ServerSpec::remote(scene.server.url()).trusted();
    let error = assert_state(
        &process.add("bare", bare).await.unwrap(),
        "retrying",
        Code::Tls,
    );
    assert_says(&error, "<client_cert>");

    process.remove(NAME).await.unwrap();
    assert_eq!(scene.issuer.counters().refreshes, 1);
    assert!(!scene.issuer.grants()[0].alive);
}

#[tokio::test]
async fn only_a_trusted_spec_may_name_a_file_and_its_key_is_not_copied_to_the_store() {
    let (mut scene, folder) = (scene().await, tempfile::tempdir().unwrap());
    let file = folder.path().join("client.pem");
    std::fs::write(&file, client_certificate_pem()).unwrap();
    scene.spec.client_cert = Some(file.to_str().unwrap().into());
    let process = scene.signed_in().await;
    assert!(!scene.world.unsealed().await.contains("PRIVATE KEY"));

    scene.spec.trusted = false;
    let refused = process.add("theirs", scene.spec.clone()).await.unwrap_err();
    assert_eq!(refused.code(), Code::NotTrusted);
}
