//! A call's line in the audit log. It has no error text, since a server's may quote the arguments.

use jiff::fmt::temporal::DateTimePrinter;
use mcpkeep::calls::CallRecord;
use serde::Serialize;

const TO_THE_MILLISECOND: DateTimePrinter = DateTimePrinter::new().precision(Some(3));

/// Written a member at a time, since a derived `Serialize` would search each name for escapes.
struct Line(Vec<u8>);

impl Line {
    fn add(&mut self, name: &str, value: &impl Serialize) {
        for piece in [",\"", name, "\":"] {
            self.0.extend_from_slice(piece.as_bytes());
        }
        // Writing strings and numbers to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.0, value);
    }

    fn add_if_given(&mut self, name: &str, value: &Option<impl Serialize>) {
        if let Some(value) = value {
            self.add(name, value);
        }
    }
}

pub(in crate::telemetry) fn line_of(call: &CallRecord) -> Vec<u8> {
    let mut line = Line(Vec::with_capacity(256));
    line.0.extend_from_slice(br#"{"time":""#);
    let _ = TO_THE_MILLISECOND.print_timestamp(&call.at, &mut line.0);
    line.0.push(b'"');
    line.add("via", &call.via);
    line.add("key", &call.caller);
    line.add("tenant", &call.tenant);
    line.add("agent", &call.agent);
    line.add("server", &call.server);
    line.add("tool", &Some(&call.tool).filter(|tool| !tool.is_empty()));
    line.add("outcome", &call.outcome);
    line.add_if_given("code", &call.code);
    line.add("duration_ms", &call.duration_ms);
    line.add("id", &call.id);
    line.add_if_given("approved_by", &call.approved_by);
    line.add_if_given("request_id", &call.request_id);
    line.add_if_given("trace_id", &call.trace_id);
    line.0.extend_from_slice(b"}\n");
    line.0
}
