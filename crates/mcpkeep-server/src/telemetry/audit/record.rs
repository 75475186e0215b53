//! What is kept of a call, and the line that it becomes.

use std::time::Duration;

use mcpkeep::{Code, Timestamp};
use opentelemetry::trace::TraceId;
use serde::Serialize;

use crate::telemetry::{Ending, Via};

/// A caller can send a tool name of any length, so names are cut. No real one is longer.
const MAX_NAME_BYTES: usize = 256;

/// Key id, tenant, agent, server and tool, in one allocation. One that is not known is empty.
pub(in crate::telemetry) struct Names {
    text: Box<str>,
    lengths: [u16; 5],
}

impl Names {
    pub fn new(names: [&str; 5]) -> Self {
        let names = names.map(|name| &name[..name.floor_char_boundary(MAX_NAME_BYTES)]);
        Self {
            text: names.concat().into(),
            lengths: names.map(|name| name.len() as u16),
        }
    }

    pub fn split(&self) -> [Option<&str>; 5] {
        let mut rest = &*self.text;
        self.lengths.map(|length| {
            let (name, after) = rest.split_at(length.into());
            rest = after;
            Some(name).filter(|name| !name.is_empty())
        })
    }
}

pub(in crate::telemetry) struct Record {
    pub ended_at: Timestamp,
    pub via: Via,
    pub names: Names,
    pub ending: Ending,
    pub took: Duration,
    pub trace: Option<TraceId>,
}

#[derive(Serialize)]
struct Line<'a> {
    time: std::fmt::Arguments<'a>,
    via: &'a str,
    key: Option<&'a str>,
    tenant: Option<&'a str>,
    agent: Option<&'a str>,
    server: Option<&'a str>,
    tool: Option<&'a str>,
    outcome: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'a str>,
    duration_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<String>,
}

impl Record {
    pub(super) fn write_line(&self, text: &mut Vec<u8>) {
        let [key, tenant, agent, server, tool] = self.names.split();
        // Writing strings and numbers to memory cannot fail.
        let _ = serde_json::to_writer(
            &mut *text,
            &Line {
                time: format_args!("{:.3}", self.ended_at),
                via: self.via.as_str(),
                key,
                tenant,
                agent,
                server,
                tool,
                outcome: self.ending.outcome.as_str(),
                code: self.ending.code.map(Code::as_str),
                duration_ms: self.took.as_micros() as f64 / 1e3,
                trace_id: self.trace.map(|id| id.to_string()),
            },
        );
        text.push(b'\n');
    }
}
