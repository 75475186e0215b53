//! A call's line in the audit log. It has no error text, since a server's may quote the arguments.

use jiff::fmt::temporal::DateTimePrinter;
use mcpkeep::calls::{CallRecord, Outcome};
use mcpkeep::{Code, Via};
use serde::Serialize;

const TO_THE_MILLISECOND: DateTimePrinter = DateTimePrinter::new().precision(Some(3));

#[derive(Serialize)]
struct Line<'a> {
    time: &'a str,
    via: Via,
    key: Option<&'a str>,
    tenant: &'a str,
    agent: &'a str,
    server: Option<&'a str>,
    tool: Option<&'a str>,
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<Code>,
    duration_ms: f64,
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    approved_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<&'a str>,
}

pub(in crate::telemetry) fn line_of(call: &CallRecord) -> Vec<u8> {
    let mut text = Vec::with_capacity(256);
    // Writing strings and numbers to memory cannot fail.
    let _ = serde_json::to_writer(
        &mut text,
        &Line {
            time: &TO_THE_MILLISECOND.timestamp_to_string(&call.at),
            via: call.via,
            key: call.caller.as_deref(),
            tenant: &call.tenant,
            agent: &call.agent,
            server: call.server.as_deref(),
            tool: Some(call.tool.as_str()).filter(|tool| !tool.is_empty()),
            outcome: call.outcome,
            code: call.code,
            duration_ms: call.duration_ms,
            id: &call.id,
            approved_by: call.approved_by.as_deref(),
            request_id: call.request_id.as_deref(),
            trace_id: call.trace_id.as_deref(),
        },
    );
    text.push(b'\n');
    text
}
