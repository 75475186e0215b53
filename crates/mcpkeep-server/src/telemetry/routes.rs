//! `/healthz`, `/readyz` and `/metrics`.
//!
//! They stand outside the `Host` check: a probe may call us by any name and learns nothing, and a
//! web page has no key.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use mcpkeep::{KeyScope, Manager};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::endpoint::Service;
use crate::http::auth::key_in;
use crate::http::problem::Problem;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const STORE_TIMEOUT: Duration = Duration::from_secs(2);
/// Anyone may probe, so probes share an answer instead of each reading the store.
const ANSWER_LIFE: Duration = Duration::from_millis(500);

pub(crate) fn routes(service: Arc<Service>) -> Router {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(service)
}

async fn ready(State(service): State<Arc<Service>>) -> (StatusCode, &'static str) {
    match service.readiness.obstacle(&service.endpoint.manager).await {
        None => (StatusCode::OK, "ok\n"),
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, obstacle),
    }
}

async fn metrics(
    State(service): State<Arc<Service>>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let endpoint = &service.endpoint;
    if key_in(&endpoint.manager, &headers).await?.scope != KeyScope::Admin {
        return Err(Problem::forbidden(
            "the metrics are of all tenants, so they need an admin key",
            "make one with `mcpkeep key create --admin`",
        ));
    }
    let text = endpoint.telemetry.0.metrics.render(&endpoint.manager);
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

/// Whether a load balancer should send us more.
#[derive(Default)]
pub(crate) struct Readiness {
    is_draining: AtomicBool,
    /// When the store was last asked, and whether it answered.
    store: Mutex<Option<(Instant, bool)>>,
}

impl Readiness {
    /// Ends `notice` after `stop`. In between we serve, and say that we are not ready.
    pub async fn give_notice(&self, stop: impl Future<Output = ()>, notice: Duration) {
        stop.await;
        self.is_draining.store(true, Relaxed);
        tracing::info!("draining");
        if !notice.is_zero() {
            sleep(notice).await;
        }
    }

    async fn obstacle(&self, manager: &Manager) -> Option<&'static str> {
        if self.is_draining.load(Relaxed) {
            return Some("draining\n");
        }
        let mut last = self.store.lock().await;
        let answers = match *last {
            Some((at, answered)) if at.elapsed() < ANSWER_LIFE => answered,
            _ => {
                let answer = timeout(STORE_TIMEOUT, manager.check_store()).await;
                last.insert((Instant::now(), matches!(answer, Ok(Ok(())))))
                    .1
            }
        };
        (!answers).then_some("the store does not answer\n")
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use mcpkeep::{KeyPlace, MasterKey, OsRandom};
    use mcpkeep_testkit::{FaultyStore, MemoryNetwork, MemoryStore, TestClock};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn readiness_follows_a_store_that_fails_hangs_and_recovers() {
        let store = FaultyStore::new(MemoryStore::new(TestClock::new()));
        let manager = Manager::builder()
            .store(store.clone())
            .master_key(KeyPlace::Given(MasterKey::generate(&OsRandom)))
            .network(MemoryNetwork::new())
            .redirect_uri("https://keep.test/oauth/callback")
            .answer_callbacks(false);
        let (manager, readiness) = (manager.build().await.unwrap(), Readiness::default());
        let probes = async || {
            sleep(ANSWER_LIFE).await;
            let all = join_all([(); 20].map(|()| readiness.obstacle(&manager)));
            timeout(2 * STORE_TIMEOUT, all).await.unwrap()
        };
        let down = [Some("the store does not answer\n"); 20];

        assert_eq!(probes().await, [None; 20]);
        let _failing = store.intercept(|_| true).fail();
        assert_eq!(probes().await, down);
        store.heal();
        let _hanging = store.intercept(|_| true).hold();
        assert_eq!(probes().await, down);
        store.heal();
        assert_eq!(probes().await, [None; 20]);
    }
}
