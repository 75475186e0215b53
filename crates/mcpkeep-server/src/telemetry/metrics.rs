//! The Prometheus metrics. Label values are `&'static str`, so no outside name can become one.
//! Every series exists from the start, so that a rate includes its first event.

use std::sync::atomic::Ordering::Relaxed;

use mcpkeep::Manager;
use mcpkeep::calls::{CallRecord, Outcome};
use mcpkeep::observe::{Observation, RefreshOutcome, SignInMethod, SignInStep};
use mcpkeep_wire::Resource;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

const STATES: [&str; 7] = [
    "idle",
    "connecting",
    "ready",
    "needs_auth",
    "retrying",
    "failed",
    "disabled",
];

const DURATION_BUCKETS: [f64; 15] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0,
];

type By<M, const LABELS: usize = 1> = Family<[(&'static str, &'static str); LABELS], M>;

pub(super) struct Metrics {
    pub in_flight: Gauge,
    pub audit_dropped: Counter,
    call_log_dropped: Counter,
    /// Indexed by [`Outcome`], to save each call a lookup by label.
    calls: [Histogram; Outcome::ALL.len()],
    servers: By<Gauge>,
    tasks: Gauge,
    buffered: By<Gauge>,
    files: Gauge,
    refreshes: By<Counter>,
    sign_ins: By<Counter, 2>,
    registry: Registry,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("mcpkeep");
        let to = &mut registry;
        let build: By<Gauge> = register(to, "build_info", "The version that is running");
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        build.get_or_create(&version).set(1);
        let calls = Family::<[(&str, String); 1], Histogram>::new_with_constructor(|| {
            Histogram::new(DURATION_BUCKETS)
        });
        to.register(
            "call_duration_seconds",
            "Tool calls that have ended",
            calls.clone(),
        );
        let metrics = Self {
            calls: Outcome::ALL.map(|it| calls.get_or_create_owned(&[("outcome", it.to_string())])),
            servers: register(to, "servers", "Servers in this process's memory"),
            tasks: register(to, "tasks", "Asynchronous tasks alive"),
            buffered: register(to, "buffered_bytes", "Messages and lists that tenants hold"),
            files: register(to, "tenant_files", "Open files that tenants hold"),
            in_flight: register(to, "calls_in_flight", "Tool calls under way"),
            refreshes: register(to, "refreshes", "Requests to providers to renew a token"),
            sign_ins: register(to, "sign_ins", "Sign-ins that started, finished or failed"),
            call_log_dropped: register(to, "call_log_dropped", "Calls that the call log lacks"),
            audit_dropped: register(to, "audit_dropped", "Calls that the audit log lacks"),
            registry,
        };
        for outcome in RefreshOutcome::ALL {
            metrics.count(Observation::Refresh(*outcome), 0);
        }
        for method in SignInMethod::ALL {
            for step in SignInStep::ALL {
                metrics.count(Observation::SignIn(*method, *step), 0);
            }
        }
        metrics
    }
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn count_call(&self, call: &CallRecord) {
        self.calls[call.outcome as usize].observe(call.duration_ms / 1e3);
    }

    pub fn count(&self, observation: Observation, times: u64) {
        if let Observation::Refresh(outcome) = observation {
            let labels = [("outcome", outcome.as_str())];
            self.refreshes.get_or_create(&labels).inc_by(times);
        } else if let Observation::SignIn(method, step) = observation {
            let labels = [("method", method.as_str()), ("step", step.as_str())];
            self.sign_ins.get_or_create(&labels).inc_by(times);
        }
    }

    /// OpenMetrics text.
    pub fn render(&self, manager: &Manager) -> String {
        let counts = manager.count_states();
        for state in STATES {
            let count = counts.get(state).copied().unwrap_or_default();
            let gauge = self.servers.get_or_create_owned(&[("state", state)]);
            gauge.set(count as i64);
        }
        let used = |resource| manager.budget().used(resource) as i64;
        for (kind, resource) in [
            ("requests", Resource::Requests),
            ("replies", Resource::Replies),
            ("lists", Resource::Lists),
        ] {
            let gauge = self.buffered.get_or_create_owned(&[("kind", kind)]);
            gauge.set(used(resource));
        }
        self.files.set(used(Resource::Files));
        (self.call_log_dropped.inner()).store(manager.dropped_calls(), Relaxed);
        let runtime = tokio::runtime::Handle::current().metrics();
        self.tasks.set(runtime.num_alive_tasks() as i64);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}
