//! `/healthz`, `/readyz` and `/metrics`.
//!
//! They skip the `Host` check, since a probe may call us by any name. The first two reveal nothing,
//! and `/metrics` needs a key, which a web page does not have.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use mcpkeep::Manager;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::access::auth::key_in;
use crate::access::key::KeyScope;
use crate::mcp::Service;
use crate::problem::Problem;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const STORE_TIMEOUT: Duration = Duration::from_secs(2);
/// Anyone may probe, so probes share an answer instead of each reading the store.
const CACHE_TTL: Duration = Duration::from_millis(500);

pub(crate) fn routes(service: Arc<Service>, readiness: Arc<Readiness>) -> Router {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route(
            "/readyz",
            get(ready).with_state((service.clone(), readiness)),
        )
        .route("/metrics", get(metrics))
        .with_state(service)
}

async fn ready(
    State((service, readiness)): State<(Arc<Service>, Arc<Readiness>)>,
) -> (StatusCode, &'static str) {
    match readiness.why_not_ready(&service.config.manager).await {
        None => (StatusCode::OK, "ok\n"),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason),
    }
}

async fn metrics(
    State(service): State<Arc<Service>>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let config = &service.config;
    if key_in(&service.keys, &headers).await?.scope != KeyScope::Admin {
        return Err(Problem::forbidden(
            "the metrics are of all tenants, so they need an admin key",
            "ask whoever runs mcpkeep for one",
        ));
    }
    let text = config.telemetry.render_metrics(&config.manager);
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

/// Whether a load balancer should send this replica more requests.
#[derive(Default)]
pub(crate) struct Readiness {
    is_draining: AtomicBool,
    /// When the store was last asked, and whether it answered.
    store: Mutex<Option<(Instant, bool)>>,
}

impl Readiness {
    /// Returns `notice` after `stop`. In between, the service works but reports that it is not
    /// ready.
    pub async fn give_notice(&self, stop: impl Future<Output = ()>, notice: Duration) {
        stop.await;
        self.is_draining.store(true, Relaxed);
        tracing::info!("draining");
        if !notice.is_zero() {
            sleep(notice).await;
        }
    }

    async fn why_not_ready(&self, manager: &Manager) -> Option<&'static str> {
        if self.is_draining.load(Relaxed) {
            return Some("draining\n");
        }
        let mut last = self.store.lock().await;
        let answers = match *last {
            Some((at, answered)) if at.elapsed() < CACHE_TTL => answered,
            _ => {
                let answered = matches!(
                    timeout(STORE_TIMEOUT, manager.check_store()).await,
                    Ok(Ok(()))
                );
                *last = Some((Instant::now(), answered));
                answered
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
            sleep(CACHE_TTL).await;
            let all = join_all([(); 20].map(|()| readiness.why_not_ready(&manager)));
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
