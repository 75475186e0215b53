//! One OpenTelemetry span for each tool call, between the caller's and the server's.

use std::collections::HashMap;
use std::time::Duration;

use mcpkeep::calls::{CallRecord, Outcome};
use mcpkeep::protocol::Object;
use mcpkeep::{Json, Result};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanKind, Status, TraceId, Tracer, TracerProvider};
use opentelemetry::{Context, Key, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span};

use super::collector;
use super::origin::{PARENT, STATE};
use super::traceparent::is_traceparent;
use crate::compat::TOOLS_CALL;

pub(super) struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Traces {
    /// `None` unless the variables name a collector.
    pub fn from_environment() -> Result<Option<Self>> {
        let Some(exporter) = collector::exporter()? else {
            return Ok(None);
        };
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
            .with_resource(resource())
            .build();
        let tracer = provider.tracer("mcpkeep");
        Ok(Some(Self { provider, tracer }))
    }

    /// Starts a child of the span in the request's `_meta`, and makes it the server's parent span.
    pub fn begin(&self, params: &mut Object) -> Span {
        let mut meta = params.object("_meta").unwrap_or_default();
        if !meta
            .string(PARENT)
            .is_some_and(|text| is_traceparent(&text))
        {
            // A `tracestate` is invalid without a `traceparent`.
            meta.retain(|name, _| name != PARENT && name != STATE);
        }
        let member = |name: &str| Some((name.to_owned(), meta.string(name)?));
        let carried: HashMap<_, _> = [PARENT, STATE].into_iter().filter_map(member).collect();
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &carried);
        let span = self
            .tracer
            .span_builder(TOOLS_CALL)
            .with_kind(SpanKind::Server)
            .start_with_context(&self.tracer, &parent);
        let ours = span.span_context();
        let (trace, id, flags) = (ours.trace_id(), ours.span_id(), ours.trace_flags());
        meta.set(PARENT, Json::of(&format!("00-{trace}-{id}-{flags:02x}")));
        params.set("_meta", meta.into());
        span
    }

    /// Sends the spans that are waiting.
    pub async fn close(&self, deadline: Duration) {
        let provider = self.provider.clone();
        let closing = tokio::task::spawn_blocking(move || provider.shutdown_with_timeout(deadline));
        if !matches!(closing.await, Ok(Ok(()))) {
            tracing::warn!("stopping with spans unsent");
        }
    }
}

/// Ends a call's span, and returns its trace if that is sampled.
pub(super) fn end(span: &mut Span, call: &CallRecord) -> Option<TraceId> {
    if !span.is_recording() {
        return None;
    }
    let (server, tool) = (
        call.server.as_deref(),
        Some(&*call.tool).filter(|it| !it.is_empty()),
    );
    let (via, outcome) = (call.via.to_string(), call.outcome.to_string());
    let code = call.code.map_or(outcome.as_str(), |code| code.as_str());
    let is_failure = !matches!(
        call.outcome,
        Outcome::Ok | Outcome::InputRequired | Outcome::ApprovalNeeded | Outcome::Cancelled
    );
    let attributes = [
        ("mcp.method.name", Some(TOOLS_CALL)),
        ("gen_ai.operation.name", Some("execute_tool")),
        ("gen_ai.tool.name", tool),
        ("mcpkeep.via", Some(&*via)),
        ("mcpkeep.key", call.caller.as_deref()),
        ("mcpkeep.tenant", Some(&call.tenant)),
        ("mcpkeep.agent", Some(&call.agent)),
        ("mcpkeep.server", server),
        ("mcpkeep.outcome", Some(outcome.as_str())),
        ("error.type", is_failure.then_some(code)),
    ];
    let known =
        |(name, value): (&'static str, Option<&str>)| Some(KeyValue::new(name, value?.to_owned()));
    span.set_attributes(attributes.into_iter().filter_map(known));
    if let (Some(_), Some(tool)) = (server, tool) {
        span.update_name(format!("{TOOLS_CALL} {tool}"));
    }
    if is_failure {
        span.set_status(Status::error(code.to_owned()));
    }
    span.end();
    Some(span.span_context().trace_id())
}

/// What the variables say of this service, with our name if they give none.
fn resource() -> Resource {
    let given = Resource::builder().build().get(&Key::new("service.name"));
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    let resource = Resource::builder().with_attribute(version);
    match given.is_some_and(|name| !name.as_str().starts_with("unknown_service")) {
        true => resource.build(),
        false => resource.with_service_name("mcpkeep").build(),
    }
}
