//! Calls from the log, and calls that wait for approval.

use mcpkeep::Json;
use mcpkeep::calls::{Approval, ApprovalHandler, CallRecord};
use mcpkeep::text::{excerpt, visible};

use super::{bold, indented, input, spinner, table};

const MAX_NAME_CHARS: usize = 200;

pub fn as_table(calls: &[CallRecord]) -> String {
    let heads = ["ID", "ENDED", "AGENT", "SERVER", "TOOL", "TOOK", "OUTCOME"];
    table(heads, calls.iter().map(cells))
}

pub fn line(call: &CallRecord) -> String {
    cells(call).join("  ")
}

fn cells(call: &CallRecord) -> [String; 7] {
    let error = call.error.as_deref().map(|error| excerpt(error, 200));
    [
        call.id.clone(),
        format!("{:.0}", call.at),
        excerpt(&call.agent, MAX_NAME_CHARS),
        call.server.clone().unwrap_or_else(|| "-".to_owned()),
        excerpt(&call.tool, MAX_NAME_CHARS),
        format!("{:.0} ms", call.duration_ms),
        error.map_or(call.outcome.to_string(), |it| {
            format!("{}: {it}", call.outcome)
        }),
    ]
}

pub fn describe(call: &CallRecord) -> String {
    let caller = call
        .caller
        .iter()
        .fold(call.via.to_string(), |via, id| format!("{via}:{id}"));
    let fields = [
        ("Agent", Some(call.agent.clone())),
        ("Server", call.server.clone()),
        ("Tool", Some(call.tool.clone())),
        ("Caller", Some(caller)),
        ("Request id", call.request_id.clone()),
        ("Ended", Some(format!("{:.3}", call.at))),
        ("Took", Some(format!("{:.1} ms", call.duration_ms))),
        ("Approved by", call.approved_by.clone()),
        ("Outcome", Some(call.outcome.to_string())),
        ("Error", call.error.clone()),
        (
            "Arguments",
            Some(
                call.arguments
                    .as_ref()
                    .map_or("none were kept".into(), content),
            ),
        ),
        ("Result", call.result.as_ref().map(content)),
    ];
    let line = |(label, value): (&str, Option<String>)| {
        Some(format!(
            "{}  {}\n",
            bold(format!("{label:<11}")),
            indented(&value?, 13)
        ))
    };
    fields.into_iter().filter_map(line).collect()
}

/// A string is the start of something that was too long to keep.
fn content(kept: &Json) -> String {
    kept.string()
        .map_or_else(|| kept.to_string(), |start| format!("{start}… (cut)"))
}

/// Nothing is cut or hidden, since the person approves exactly this.
pub fn describe_approval(approval: &Approval) -> String {
    let Approval { id, server, .. } = approval;
    let (agent, tool) = (visible(&approval.agent), bold(visible(&approval.tool)));
    let arguments = indented(&approval.arguments_text, 2);
    format!("{id}  agent {agent} calls {tool} on {server}\n  {arguments}\n")
}

/// Asks the person at this terminal.
pub struct AskAtTerminal;

#[mcpkeep::async_trait]
impl ApprovalHandler for AskAtTerminal {
    async fn decide(&self, approval: &Approval) -> Option<bool> {
        spinner::stop().await;
        Some(input::confirm(&format!("{}Allow this call?", describe_approval(approval))).await)
    }
}
