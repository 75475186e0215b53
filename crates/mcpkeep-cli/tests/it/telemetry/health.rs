use mcpkeep_testkit::eventually;
use rustix::process::Signal;
use serde_json::json;

use super::service::{Service, home_with_tools};

#[tokio::test]
async fn a_service_that_gives_notice_is_alive_and_serving_but_not_ready() {
    let (home, _server) = home_with_tools().await;
    let service = &Service::start(&home, "--drain-notice 3600").await;
    for path in ["/healthz", "/readyz"] {
        let probe = service.get(path, &[("origin", "http://other.test")]).await;
        assert_eq!((probe.status, &*probe.body), (200, "ok\n"));
    }

    service.running.signal(Signal::TERM);
    let refusal = eventually("the notice", || async {
        Some(service.get("/readyz", &[]).await).filter(|probe| probe.status != 200)
    })
    .await;
    assert_eq!((refusal.status, &*refusal.body), (503, "draining\n"));
    assert_eq!(service.get("/healthz", &[]).await.status, 200);
    assert_eq!(service.rest("box_echo", &[], json!({})).await.status, 200);
}
