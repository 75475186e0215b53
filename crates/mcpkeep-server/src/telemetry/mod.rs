//! Metrics, the audit log and traces.
//!
//! [`Telemetry`] holds all three, and a [`CallRecorder`] reports one tool call to them, from the
//! record that goes into the library's call log.

mod audit;
mod collector;
mod metrics;
mod origin;
mod recorder;
#[allow(missing_docs, reason = "public only for fuzz tests")]
pub(crate) mod traceparent;
mod traces;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::observe::{Observation, Observer};
use mcpkeep::{Manager, Result};
use tokio::time::{sleep, timeout};

use self::audit::AuditLog;
use self::metrics::Metrics;
pub(crate) use self::origin::Origin;
pub(crate) use self::recorder::CallRecorder;
use self::traces::Traces;

/// How long to wait for the records of calls that the manager's shutdown has just ended.
const LAST_CALLS_TIMEOUT: Duration = Duration::from_secs(1);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// What a [`Telemetry`] does besides counting.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TelemetryOptions {
    /// A file that gains a line of JSON for each tool call.
    pub audit_log: Option<PathBuf>,
    /// Whether to export traces if the `OTEL_*` variables name a collector.
    pub traces_from_environment: bool,
}

/// A service's metrics, audit log and traces. The default only counts. Clones share everything.
///
/// Give it to `Endpoint::telemetry` for calls, and to
/// [`ManagerBuilder::observer`](mcpkeep::ManagerBuilder::observer) for refreshes and sign-ins.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Telemetry {{ audits: {}, traces: {} }}", _0.audit.is_some(), _0.traces.is_some())]
pub struct Telemetry(Arc<Sinks>);

#[derive(Default)]
struct Sinks {
    metrics: Metrics,
    audit: Option<AuditLog>,
    traces: Option<Traces>,
}

impl Telemetry {
    /// Checks the options and the variables, and opens the audit log. It connects to nothing yet.
    pub async fn start(options: TelemetryOptions) -> Result<Self> {
        let metrics = Metrics::default();
        let traces = match options.traces_from_environment {
            true => Traces::from_environment()?,
            false => None,
        };
        let open = |path| AuditLog::open(path, metrics.audit_dropped.clone());
        Ok(Self(Arc::new(Sinks {
            audit: options.audit_log.map(open).transpose()?,
            metrics,
            traces,
        })))
    }

    /// Has the audit log opened again by its name, after the file was moved away.
    pub fn reopen_audit_log(&self) {
        if let Some(audit) = &self.0.audit {
            audit.reopen();
        }
    }

    /// The metrics as OpenMetrics text.
    pub(crate) fn render_metrics(&self, manager: &Manager) -> String {
        self.0.metrics.render(manager)
    }

    /// Writes out and sends what is waiting, for a few seconds at most. Shut the manager down first.
    pub async fn shutdown(&self) {
        let sinks = &self.0;
        let last_calls = async {
            while sinks.metrics.in_flight.get() > 0 {
                sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = timeout(LAST_CALLS_TIMEOUT, last_calls).await;
        let audit = async {
            if let Some(audit) = &sinks.audit
                && timeout(FLUSH_TIMEOUT, audit.close()).await.is_err()
            {
                tracing::warn!("stopping with lines of the audit log unwritten");
            }
        };
        let traces = async {
            if let Some(traces) = &sinks.traces {
                traces.close(FLUSH_TIMEOUT).await;
            }
        };
        tokio::join!(audit, traces);
    }
}

impl Observer for Telemetry {
    fn observe(&self, observation: Observation) {
        self.0.metrics.count(observation, 1);
    }
}
