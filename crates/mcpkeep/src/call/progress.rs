//! What a server reports while a call runs.

use mcpkeep_wire::{Json, Notification};

/// How far a call has come. For a task whose server reports no progress, this is its status.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Rises with each report.
    pub done: f64,
    /// What `done` will reach, if that is known.
    pub total: Option<f64>,
    /// The server's own words.
    pub message: Option<String>,
}

impl Progress {
    pub(super) fn of(Notification { method, params }: &Notification) -> Option<Self> {
        let number = |name| params.get(name)?.as_str().parse().ok();
        Some(Self {
            done: number("progress").filter(|_| method == "notifications/progress")?,
            total: number("total"),
            message: params.get("message").and_then(Json::lossy_string),
        })
    }
}
