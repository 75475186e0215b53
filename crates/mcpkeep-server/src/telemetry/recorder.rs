//! Recording one tool call in the metrics, the audit log and the trace.

use std::sync::OnceLock;

use mcpkeep::protocol::Object;
use mcpkeep::{Agent, Json};
use opentelemetry_sdk::trace::Span;
use tokio::time::Instant;

use super::audit::{Names, Record};
use super::outcome::{Ending, Outcome};
use super::{Origin, Sinks, Telemetry, traces};

/// Records its call when it is dropped. Unless [`CallRecorder::end`] was called, it counts as
/// cancelled.
pub(crate) struct CallRecorder<'a> {
    sinks: &'a Sinks,
    origin: &'a Origin,
    agent: &'a Agent,
    /// The tool, as the caller names it.
    called: Option<Json>,
    names: OnceLock<Names>,
    span: Option<Box<Span>>,
    began: Instant,
    ending: Ending,
}

impl<'a> CallRecorder<'a> {
    /// `params` are those of `tools/call`. Their `_meta` gains the trace that the server is to join.
    pub fn start(
        telemetry: &'a Telemetry,
        agent: &'a Agent,
        origin: &'a Origin,
        params: &mut Object,
    ) -> Self {
        let sinks = &*telemetry.0;
        sinks.metrics.in_flight.inc();
        origin.carry_trace(params);
        let traces = sinks.traces.as_ref();
        Self {
            sinks,
            origin,
            agent,
            called: params.get("name").cloned(),
            names: OnceLock::new(),
            span: traces.map(|traces| Box::new(traces.begin(params))),
            began: Instant::now(),
            ending: Outcome::Cancelled.into(),
        }
    }

    /// Says which server has the call, and that server's own name for the tool.
    pub fn set_target(&self, server: &str, tool: &str) {
        if self.wants_names() {
            self.names.get_or_init(|| self.names_with(server, tool));
        }
    }

    pub fn end(mut self, ending: Ending) {
        self.ending = ending;
    }

    fn wants_names(&self) -> bool {
        self.sinks.audit.is_some() || self.span.is_some()
    }

    fn names_with(&self, server: &str, tool: &str) -> Names {
        let key = self.origin.key.as_ref().map_or("", |key| key.id.as_str());
        let agent = self.agent;
        Names::new([key, agent.tenant_name(), agent.name(), server, tool])
    }
}

impl Drop for CallRecorder<'_> {
    fn drop(&mut self) {
        let (metrics, took) = (&self.sinks.metrics, self.began.elapsed());
        metrics.count_call(self.ending.outcome, took);
        if self.wants_names() {
            let names = self.names.take().unwrap_or_else(|| {
                let called = self.called.as_ref().and_then(Json::string);
                self.names_with("", called.as_deref().unwrap_or_default())
            });
            let mut record = Record {
                ended_at: self.agent.manager().now(),
                via: self.origin.via,
                names,
                ending: self.ending,
                took,
                trace: None,
            };
            if let Some(span) = &mut self.span {
                record.trace = traces::end(span, &record);
            }
            if let Some(audit) = &self.sinks.audit {
                audit.push(record);
            }
        }
        // Last, since shutdown takes a count of zero to mean that every record is queued.
        metrics.in_flight.dec();
    }
}
