//! A server cannot steer us to an address more private than its own. No socket is involved.

use std::net::SocketAddr;

use mcpkeep::Code;
use mcpkeep_testkit::Request;
use serde_json::json;

use super::scene::*;

const PRIVATE: &str = "10.1.2.3";

fn dialled_private(scene: &Scene) -> bool {
    let is_private = |address: &SocketAddr| address.ip().to_string() == PRIVATE;
    scene.world.network.dialled().iter().any(is_private)
}

#[tokio::test(start_paused = true)]
async fn a_public_server_cannot_name_a_private_issuer_or_endpoint_even_when_trusted() {
    for field in ["issuer", "registration_endpoint", "token_endpoint"] {
        let scene = Scene::new().await;
        scene.world.network.set_name("inside.test", &[PRIVATE]);
        let inside = json!("https://inside.test");
        match field {
            "issuer" => scene
                .server
                .set_resource_metadata("authorization_servers", json!([inside])),
            _ => scene.issuer.set_metadata(field, inside),
        }
        let process = scene.world.open().await;
        let status = scene.add(&process).await;
        let error = match status.state.link() {
            Some(link) => scene.complete(&process, link.url()).await.unwrap_err(),
            None => status.state.error().unwrap().clone(),
        };
        let blocked = matches!(error.code(), Code::AddressBlocked | Code::UnsafeMetadata);
        assert!(blocked, "{field}: {error:?}");
        assert!(!dialled_private(&scene), "{field}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_issuer_whose_name_turns_private_gets_no_refresh_or_revocation() {
    let scene = Scene::new().await;
    scene.signed_in().await.kill();
    scene.world.network.set_name("login.test", &[PRIVATE]);
    scene.expire_token();

    let process = scene.world.open().await;
    assert_eq!(
        echo(&process).await.unwrap_err().code(),
        Code::AddressBlocked
    );
    assert!(process.status(NAME).await.unwrap().signed_in);
    assert!(
        process
            .remove(NAME)
            .await
            .unwrap()
            .cleanup_pending
            .is_some()
    );
    assert!(!dialled_private(&scene));
    assert_eq!(scene.issuer.requests_where(Request::is_refresh).len(), 0);
}
