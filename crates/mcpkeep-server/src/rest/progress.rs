//! A call's progress, and then its outcome, as server-sent events.

use std::convert::Infallible;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use mcpkeep::hint::Worded;
use mcpkeep::text::excerpt;
use mcpkeep::{Json, Progress, ToolResult};
use serde_json::json;
use tokio::sync::watch;

use crate::hints;

const MAX_MESSAGE_CHARS: usize = 500;

/// Runs `call` for as long as the reply is read. A slow reader gets only the latest report.
pub(super) fn stream(
    call: impl Future<Output = mcpkeep::Result<ToolResult>> + Send + 'static,
    reports: watch::Receiver<Option<Progress>>,
) -> Response {
    let reader = hints::current_reader();
    let next = move |running: Option<(_, watch::Receiver<Option<Progress>>)>| async move {
        let (mut call, mut reports) = running?;
        let outcome: mcpkeep::Result<ToolResult> = tokio::select! {
            biased;
            Ok(()) = reports.changed() => {
                let report = reports.borrow_and_update().as_ref().map(describe)?;
                return Some((event("progress", &report), Some((call, reports))));
            }
            outcome = &mut call => outcome,
        };
        let last = match outcome {
            Ok(result) => event("result", &Json::of(&result)),
            Err(error) => event("error", &json!({"error": error.worded(reader)}).into()),
        };
        Some((last, None))
    };
    let events = stream::unfold(Some((Box::pin(call), reports)), next);
    // Without this, nginx holds events back.
    let unbuffered = [("x-accel-buffering", "no")];
    (unbuffered, Sse::new(events).keep_alive(KeepAlive::new())).into_response()
}

fn describe(report: &Progress) -> Json {
    let message = (report.message.as_deref()).map(|text| excerpt(text, MAX_MESSAGE_CHARS));
    json!({"progress": report.done, "total": report.total, "message": message}).into()
}

fn event(name: &str, data: &Json) -> Result<Event, Infallible> {
    // In JSON, a line break can only be white space.
    let line = data.as_str().replace(['\r', '\n'], " ");
    Ok(Event::default().event(name).data(line))
}
