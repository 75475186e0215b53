//! Recording one tool call in the call log, and from the same record in the metrics, the audit log
//! and the trace.

use mcpkeep::calls::CallRecord;
use mcpkeep::protocol::{self, Ending, Object};
use mcpkeep::{Agent, Result, ToolResult};
use opentelemetry_sdk::trace::Span;

use super::audit::line_of;
use super::{Origin, Sinks, Telemetry, traces};

/// If it is dropped before [`CallRecorder::end`], its call counts as cancelled.
#[derive(derive_more::Deref)]
pub(crate) struct CallRecorder<'a> {
    #[deref]
    logged: protocol::CallRecorder,
    sinks: &'a Sinks,
    span: Option<Box<Span>>,
}

impl<'a> CallRecorder<'a> {
    /// `params` are those of `tools/call`. Their `_meta` gains the trace that the server is to join.
    pub fn start(
        telemetry: &'a Telemetry,
        agent: &Agent,
        origin: &Origin,
        params: &mut Object,
    ) -> Self {
        let sinks = &*telemetry.0;
        sinks.metrics.in_flight.inc();
        origin.carry_trace(params);
        Self {
            logged: agent.gateway().record_call(origin.actor(), params),
            sinks,
            span: (sinks.traces.as_ref()).map(|traces| Box::new(traces.begin(params))),
        }
    }

    pub fn end(&mut self, ending: Ending<'_>) {
        (self.logged).end(ending, |call| report(self.sinks, &mut self.span, call));
    }

    pub fn end_with(&mut self, outcome: &Result<ToolResult>) {
        (self.logged).end_with(outcome, |call| report(self.sinks, &mut self.span, call));
    }
}

fn report(sinks: &Sinks, span: &mut Option<Box<Span>>, call: &mut CallRecord) {
    sinks.metrics.count_call(call);
    if let Some(span) = span {
        call.trace_id = traces::end(span, call).map(|id| id.to_string());
    }
    if let Some(audit) = &sinks.audit {
        audit.push(&line_of(call));
    }
}

impl Drop for CallRecorder<'_> {
    fn drop(&mut self) {
        self.end(Ending::Cancelled);
        // Last, since shutdown takes a count of zero to mean that every line is queued.
        self.sinks.metrics.in_flight.dec();
    }
}
