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
const READY: Answer = (StatusCode::OK, "ok\n");
const DRAINING: Answer = (StatusCode::SERVICE_UNAVAILABLE, "draining\n");
const NO_STORE: Answer = (
    StatusCode::SERVICE_UNAVAILABLE,
    "the store does not answer\n",
);
/// All replicas share the store. Taking them out together would stop the calls that still work.
const SERVING_FROM_MEMORY: Answer = (StatusCode::OK, "degraded: the store does not answer\n");
const NO_WRITES: Answer = (
    StatusCode::OK,
    "degraded: the store takes no writes; its disk may be full\n",
);
const STORE_TIMEOUT: Duration = Duration::from_secs(2);
/// Anyone may probe, so probes share an answer instead of each reading the store.
const CACHE_TTL: Duration = Duration::from_millis(500);

type Answer = (StatusCode, &'static str);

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

async fn ready(State((service, readiness)): State<(Arc<Service>, Arc<Readiness>)>) -> Answer {
    readiness.answer(&service.config.manager).await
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
    /// When the store was last asked, and what came of it.
    store: Mutex<Option<(Instant, Answer)>>,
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

    async fn answer(&self, manager: &Manager) -> Answer {
        if self.is_draining.load(Relaxed) {
            return DRAINING;
        }
        let mut last = self.store.lock().await;
        if let Some((_, answer)) = last.filter(|(at, _)| at.elapsed() < CACHE_TTL) {
            return answer;
        }
        let (reads, writes) = tokio::join!(
            timeout(STORE_TIMEOUT, manager.check_store()),
            timeout(STORE_TIMEOUT, manager.check_store_writes()),
        );
        let answer = match (reads, &writes) {
            (Ok(Ok(())), Ok(Ok(()))) => READY,
            (Ok(Ok(())), _) => NO_WRITES,
            _ if manager.count_states().is_empty() => NO_STORE,
            _ => SERVING_FROM_MEMORY,
        };
        let before = last.replace((Instant::now(), answer));
        // The cause may name a path, so it goes to the log and not to whoever probes.
        if let (NO_WRITES, Ok(Err(error))) = (answer, writes)
            && before.is_none_or(|(_, before)| before != answer)
        {
            tracing::warn!(%error, "the store takes no writes");
        }
        answer
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use mcpkeep::{KeyPlace, MasterKey, OsRandom, ServerSpec};
    use mcpkeep_testkit::{FaultyStore, MemoryNetwork, MemoryStore, StoreCall, TestClock};

    use super::*;

    async fn start() -> (Arc<FaultyStore>, Manager, impl AsyncFn() -> Answer) {
        let store = FaultyStore::new(MemoryStore::new(TestClock::new()));
        let manager = Manager::builder()
            .store(store.clone())
            .master_key(KeyPlace::Given(MasterKey::generate(&OsRandom)))
            .network(MemoryNetwork::new())
            .redirect_uri("https://keep.test/oauth/callback")
            .answer_callbacks(false);
        let (manager, readiness) = (manager.build().await.unwrap(), Readiness::default());
        let probed = manager.clone();
        let probe = async move || {
            sleep(CACHE_TTL).await;
            let all = join_all([(); 20].map(|()| readiness.answer(&probed)));
            let all = timeout(2 * STORE_TIMEOUT, all).await.unwrap();
            assert_eq!(all, [all[0]; 20]);
            all[0]
        };
        (store, manager, probe)
    }

    #[tokio::test(start_paused = true)]
    async fn readiness_follows_a_store_that_fails_hangs_and_recovers() {
        let (store, _manager, probe) = start().await;

        assert_eq!(probe().await, READY);
        store.intercept(|_| true).fail();
        assert_eq!(probe().await, NO_STORE);
        store.heal();
        store.intercept(|_| true).hold();
        assert_eq!(probe().await, NO_STORE);
        store.heal();
        assert_eq!(probe().await, READY);
    }

    #[tokio::test(start_paused = true)]
    async fn a_replica_with_servers_in_memory_stays_in_during_an_outage() {
        let (store, manager, probe) = start().await;
        let agent = manager.tenant("alice").unwrap().agent("chat").unwrap();
        let spec = ServerSpec::remote("https://docs.test/mcp");
        agent.add("docs", spec).await.unwrap();

        store.intercept(|_| true).fail();

        assert_eq!(probe().await, SERVING_FROM_MEMORY);
    }

    #[tokio::test(start_paused = true)]
    async fn a_store_that_refuses_all_writes_or_only_records_shows() {
        let (store, manager, probe) = start().await;
        store.intercept(|it| it.is_commit() || it.is_lease()).fail();
        assert_eq!(probe().await, NO_WRITES);

        store.heal();
        store.intercept(StoreCall::is_commit).fail();
        manager.add_tenant("alice").await.unwrap_err();
        assert_eq!(probe().await, NO_WRITES);

        store.heal();
        manager.add_tenant("alice").await.unwrap();
        assert_eq!(probe().await, READY);
    }
}
