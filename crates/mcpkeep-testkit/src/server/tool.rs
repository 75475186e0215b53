//! Tools and what they return.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::Call;

type Handler = Arc<dyn Fn(Call) -> BoxFuture<'static, Outcome> + Send + Sync>;

/// A tool of a [`TestServer`](super::TestServer).
#[derive(Clone)]
#[must_use]
pub struct Tool {
    pub(super) name: String,
    pub(super) definition: String,
    pub(super) handler: Handler,
}

impl Tool {
    /// A tool that takes anything and answers with its own name.
    pub fn named(name: &str) -> Self {
        Self::raw(json!({"name": name, "inputSchema": {"type": "object"}}).to_string())
    }

    /// A tool that runs `handler`.
    pub fn new<F>(name: &str, handler: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        Self::named(name).handler(handler)
    }

    /// A tool that is listed as exactly this text, however malformed, and answers with its name.
    pub fn raw(definition: impl Into<String>) -> Self {
        let definition = definition.into();
        let parsed: Value = serde_json::from_str(&definition).unwrap_or_default();
        Self {
            name: parsed["name"].as_str().unwrap_or_default().to_owned(),
            definition,
            handler: Arc::new(|call| async move { Outcome::text(call.tool()) }.boxed()),
        }
    }

    /// The name by which it is called.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Replaces what the tool does.
    pub fn handler<F>(mut self, handler: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        self.handler = Arc::new(move |call| handler(call).boxed());
        self
    }

    /// Always answers with `outcome`.
    pub fn returns(self, outcome: Outcome) -> Self {
        self.handler(move |_| std::future::ready(outcome.clone()))
    }

    /// Sets the description.
    pub fn description(self, description: &str) -> Self {
        self.with("description", description.into())
    }

    /// Sets the input schema's properties.
    pub fn properties(self, properties: Value) -> Self {
        let schema = json!({"type": "object", "properties": properties});
        self.with("inputSchema", schema)
    }

    /// Sets any member of the definition, which is then no longer the exact text of a raw one.
    pub fn with(self, member: &str, value: Value) -> Self {
        let mut definition = self.parsed();
        definition[member] = value;
        Self {
            handler: self.handler,
            ..Self::raw(definition.to_string())
        }
    }

    pub(super) fn parsed(&self) -> Value {
        serde_json::from_str(&self.definition).unwrap_or_default()
    }
}

/// How a tool call ends.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// A result, to which the server adds what its era demands.
    Json(Value),
    /// A result that is sent as exactly this text, in either era.
    Raw(String),
    /// A JSON-RPC error.
    Error(i64, String),
}

impl Outcome {
    /// One block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Json(json!({"content": [{"type": "text", "text": text.into()}]}))
    }

    /// One block of text, marked `isError`.
    pub fn failure(text: impl Into<String>) -> Self {
        Self::Json(json!({"content": [{"type": "text", "text": text.into()}], "isError": true}))
    }

    /// [`Outcome::Raw`].
    pub fn raw(result: impl Into<String>) -> Self {
        Self::Raw(result.into())
    }
}
