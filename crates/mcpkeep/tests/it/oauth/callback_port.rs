//! The loopback port that sign-ins return to, on real sockets.

use mcpkeep::Link;
use mcpkeep_testkit::{Browser, Site, eventually, get, sign_in};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::scene::*;

fn port_of(link: &Link) -> u16 {
    let uri = parameter(link.url(), "redirect_uri").unwrap();
    Url::parse(&uri).unwrap().port().unwrap()
}

async fn visit_once_answered(url: &str) -> String {
    let visit = || async { Browser::default().try_visit("GET", url, &[], "").await.ok() };
    eventually("the callback port to be answered", visit)
        .await
        .body
}

#[tokio::test]
async fn live_links_are_answered_as_soon_as_they_are_shown() {
    let scene = Scene::on_disk().await;
    let (process, link) = scene.pending().await;
    let origin = format!("http://127.0.0.1:{}", port_of(&link));
    assert_eq!(get(&format!("{origin}/favicon.ico")).await.0, 404);
    assert_eq!(get(&format!("{origin}/oauth/callback")).await.0, 400);

    let callback = scene.approve(link.url()).await;
    let page = Browser::default().visit("GET", &callback, &[], "").await;
    assert!(page.body.contains("docs is ready"), "{page:?}");
    assert_eq!(page.header("cache-control"), Some("no-store"));
    assert_eq!(get(&callback).await.0, 409);
    echo(&process).await.unwrap();
}

#[tokio::test]
async fn live_links_stay_answered_when_the_port_passes_to_another_process() {
    let scene = Scene::on_disk().await;
    let (first, link) = scene.pending().await;
    let second = scene.world.open().await;
    assert_eq!(login(&second).await, link);
    first.manager.shutdown().await;

    let page = visit_once_answered(&scene.approve(link.url()).await).await;
    assert!(page.contains("docs is ready"), "{page}");
    assert!(second.status(NAME).await.unwrap().state.is_ready());
}

#[tokio::test]
async fn no_dead_ends_when_another_program_has_taken_the_port() {
    let scene = Scene::on_disk().await;
    let brief = scene.world.open_with(|b| b.answer_callbacks(false)).await;
    let old = link_of(&scene.add(&brief).await);
    let bind = || async { TcpListener::bind(("127.0.0.1", port_of(&old))).await.ok() };
    let (listener, stranger) = (eventually("the port", bind).await, Site::blank().await);
    let _serving = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stranger.serve_http(stream);
        }
    }));

    let process = scene.world.open().await;
    let new = process
        .wait_for_sign_in(NAME, &old)
        .await
        .unwrap()
        .link
        .unwrap();
    assert_ne!(port_of(&new), port_of(&old));
    assert_eq!(scene.issuer.counters().registrations, 2);
    assert_eq!(sign_in(new.url()).await.0, 200);
    echo(&process).await.unwrap();
}

#[tokio::test]
async fn a_configured_loopback_redirect_uri_is_answered_for_a_trusted_spec_only() {
    let mut scene = Scene::on_disk().await;
    let vacant = mcpkeep_testkit::TestServer::builder().stopped();
    let uri = format!("http://localhost:{}/back", vacant.address().port());
    scene.configure(serde_json::json!({"redirect_uri": uri}));
    let loopback = "127.0.0.0/8".parse().unwrap();
    let process = scene.world.open_with(|b| b.allow_private(loopback)).await;

    scene.spec.trusted = false;
    assert!(!link_of(&scene.add(&process).await).returns_to_loopback());
    assert!(
        Browser::default()
            .try_visit("GET", &uri, &[], "")
            .await
            .is_err()
    );
    process.remove(NAME).await.unwrap();

    scene.spec.trusted = true;
    let callback = scene
        .approve(link_of(&scene.add(&process).await).url())
        .await;
    assert!(callback.starts_with(&uri));
    assert!(
        visit_once_answered(&callback)
            .await
            .contains("docs is ready")
    );
}
