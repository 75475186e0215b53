//! Ready-made tools.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::{Call, Outcome, Tool};

impl Tool {
    /// Every ready-made tool.
    pub fn builtins() -> Vec<Self> {
        vec![
            Self::echo(),
            Self::count(),
            Self::gate(),
            Self::fail(),
            Self::mirror(),
            Self::progress(),
            Self::log(),
            Self::elicit(),
            Self::sample(),
            Self::roots(),
        ]
    }

    /// `echo {text}` answers with the text.
    pub fn echo() -> Self {
        Self::new(
            "echo",
            |call| async move { Outcome::text(call.text("text")) },
        )
        .description("Says the text back")
        .properties(json!({"text": {"type": "string"}}))
    }

    /// `count` answers `1`, then `2`, and so on.
    pub fn count() -> Self {
        let count = Arc::new(AtomicUsize::new(0));
        Self::new("count", move |_| {
            let now = count.fetch_add(1, SeqCst) + 1;
            async move { Outcome::text(now.to_string()) }
        })
        .description("Counts how often it has been called")
    }

    /// `gate` answers `opened` after [`open_gate`](super::TestServer::open_gate).
    pub fn gate() -> Self {
        Self::new("gate", |call| async move {
            call.wait_for_gate().await;
            Outcome::text("opened")
        })
        .description("Waits until the gate is opened")
    }

    /// `fail` answers `failed`, marked `isError`.
    pub fn fail() -> Self {
        Self::named("fail")
            .description("Always fails")
            .returns(Outcome::failure("failed"))
    }

    /// `mirror` answers with the exact text of its arguments as `structuredContent`.
    pub fn mirror() -> Self {
        Self::new("mirror", |call| async move {
            let arguments = call.request().raw(&["params", "arguments"]).unwrap_or("{}");
            let era = if call.is_stateless() {
                r#""resultType":"complete","#
            } else {
                ""
            };
            Outcome::Raw(format!(
                r#"{{{era}"content":[],"structuredContent":{arguments}}}"#
            ))
        })
        .description("Returns its arguments unchanged")
    }

    /// `progress {steps = 3, gate = false}` reports each step, waits for the gate if asked, and
    /// answers `done`.
    pub fn progress() -> Self {
        Self::new("progress", |call| async move {
            let steps = call.arguments()["steps"].as_u64().unwrap_or(3);
            for step in 1..=steps {
                call.progress(step, steps).await;
            }
            if call.arguments()["gate"] == true {
                call.wait_for_gate().await;
            }
            Outcome::text("done")
        })
        .description("Reports progress")
        .properties(json!({"steps": {"type": "integer"}, "gate": {"type": "boolean"}}))
    }

    /// `log {text}` logs the text at level `info`, and answers `logged`.
    pub fn log() -> Self {
        Self::new("log", |call| async move {
            call.log("info", call.text("text").into()).await;
            Outcome::text("logged")
        })
        .description("Sends a log message")
        .properties(json!({"text": {"type": "string"}}))
    }

    /// `elicit {url?}` asks for a `name` in a form, or sends a URL elicitation, and answers with
    /// the client's result as JSON text.
    pub fn elicit() -> Self {
        Self::new("elicit", |call| {
            let params = match call.arguments()["url"].as_str() {
                Some(url) if call.is_stateless() => {
                    json!({"mode": "url", "message": "Please visit", "url": url})
                }
                Some(url) => json!({
                    "mode": "url", "message": "Please visit", "url": url, "elicitationId": "visit",
                }),
                None => json!({
                    "message": "What is your name?",
                    "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}},
                }),
            };
            report(call, "elicitation/create", params)
        })
        .description("Asks the user a question")
        .properties(json!({"url": {"type": "string"}}))
    }

    /// `sample {text}` asks the client's model, and answers with its result as JSON text.
    pub fn sample() -> Self {
        Self::new("sample", |call| {
            let content = json!({"type": "text", "text": call.text("text")});
            let params =
                json!({"messages": [{"role": "user", "content": content}], "maxTokens": 16});
            report(call, "sampling/createMessage", params)
        })
        .description("Asks the client's model")
        .properties(json!({"text": {"type": "string"}}))
    }

    /// `roots` asks for the client's roots, and answers with its result as JSON text.
    pub fn roots() -> Self {
        Self::new("roots", |call| report(call, "roots/list", json!({})))
            .description("Lists the client's roots")
    }
}

async fn report(call: Call, method: &str, params: Value) -> Outcome {
    match call.ask(method, params).await {
        Ok(result) => Outcome::text(result.to_string()),
        Err(error) => Outcome::failure(error.to_string()),
    }
}
