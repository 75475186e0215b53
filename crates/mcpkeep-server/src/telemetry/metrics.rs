//! The metrics. A label's value is a `&'static str`, so no name from outside can become one, and
//! every series is there from the start, so that a rate sees its first event.

use std::time::Duration;

use mcpkeep::{Manager, Observation, RefreshOutcome, SignInMethod, SignInStep};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::durations::Durations;
use super::outcome::Outcome;

const STATES: [&str; 7] = [
    "idle",
    "connecting",
    "ready",
    "needs_auth",
    "retrying",
    "failed",
    "disabled",
];

type By<M, const LABELS: usize = 1> = Family<[(&'static str, &'static str); LABELS], M>;

pub(super) struct Metrics {
    pub in_flight: Gauge,
    pub audit_dropped: Counter,
    /// By [`Outcome`], so that a call looks no label up.
    calls: [Durations; Outcome::NAMES.len()],
    servers: By<Gauge>,
    tasks: Gauge,
    refreshes: By<Counter>,
    sign_ins: By<Counter, 2>,
    registry: Registry,
}

impl Default for Metrics {
    fn default() -> Self {
        let calls = By::<Durations>::default();
        let mut metrics = Self {
            in_flight: Gauge::default(),
            audit_dropped: Counter::default(),
            calls: Outcome::NAMES.map(|name| calls.get_or_create_owned(&[("outcome", name)])),
            servers: Family::default(),
            tasks: Gauge::default(),
            refreshes: Family::default(),
            sign_ins: Family::default(),
            registry: Registry::with_prefix("mcpkeep"),
        };
        for outcome in RefreshOutcome::ALL {
            metrics.refreshes_with(*outcome);
        }
        for method in SignInMethod::ALL {
            for step in SignInStep::ALL {
                metrics.sign_ins_with(*method, *step);
            }
        }
        metrics.register(calls);
        metrics
    }
}

impl Metrics {
    fn register(&mut self, calls: By<Durations>) {
        let registry = &mut self.registry;
        let build = By::<Gauge>::default();
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        build.get_or_create(&version).set(1);
        registry.register("build_info", "The version that is running", build);
        registry.register(
            "servers",
            "Servers in this process's memory",
            self.servers.clone(),
        );
        registry.register("tasks", "Asynchronous tasks alive", self.tasks.clone());
        registry.register("call_duration_seconds", "Tool calls that have ended", calls);
        registry.register(
            "calls_in_flight",
            "Tool calls under way",
            self.in_flight.clone(),
        );
        registry.register(
            "refreshes",
            "Requests to providers to renew a token",
            self.refreshes.clone(),
        );
        registry.register(
            "sign_ins",
            "Sign-ins that started, finished or failed",
            self.sign_ins.clone(),
        );
        registry.register(
            "audit_dropped",
            "Calls that the audit log lacks",
            self.audit_dropped.clone(),
        );
    }

    fn refreshes_with(&self, outcome: RefreshOutcome) -> Counter {
        let labels = [("outcome", outcome.as_str())];
        self.refreshes.get_or_create_owned(&labels)
    }

    fn sign_ins_with(&self, method: SignInMethod, step: SignInStep) -> Counter {
        let labels = [("method", method.as_str()), ("step", step.as_str())];
        self.sign_ins.get_or_create_owned(&labels)
    }

    pub fn count_call(&self, outcome: Outcome, took: Duration) {
        self.calls[outcome as usize].observe(took);
    }

    pub fn count(&self, observation: Observation) {
        let counter = match observation {
            Observation::Refresh(outcome) => self.refreshes_with(outcome),
            Observation::SignIn(method, step) => self.sign_ins_with(method, step),
            _ => return,
        };
        counter.inc();
    }

    /// OpenMetrics text.
    pub fn render(&self, manager: &Manager) -> String {
        let counts = manager.count_states();
        for state in STATES {
            let count = counts.get(state).copied().unwrap_or_default();
            let gauge = self.servers.get_or_create_owned(&[("state", state)]);
            gauge.set(count as i64);
        }
        let runtime = tokio::runtime::Handle::current().metrics();
        self.tasks.set(runtime.num_alive_tasks() as i64);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}
