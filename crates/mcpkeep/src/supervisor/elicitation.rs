//! Questions that a server asks the person, answered by the embedding program.

use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::ServerName;
use mcpkeep_wire::{Capabilities, Json, Object, ServerRequest};
use serde_json::json;

use super::Supervisor;

pub(crate) const METHOD: &str = "elicitation/create";
pub(crate) const MAX_OPEN: usize = 16;
pub(crate) const ANSWER_TIMEOUT: Duration = Duration::from_secs(600);

/// Puts a server's question to the person.
///
/// It gets the questions of [`Agent::call`](crate::Agent::call), and those that no caller of an MCP
/// endpoint can answer. Without one, servers are told that they cannot ask.
#[async_trait]
pub trait ElicitationHandler: Send + Sync + 'static {
    /// After ten minutes the question counts as cancelled.
    async fn elicit(&self, question: Elicitation) -> ElicitationAnswer;
}

/// A server's question. Its text is the server's own, so escape it before showing it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Elicitation {
    /// Whom to ask.
    pub tenant: String,
    /// The agent that the server belongs to.
    pub agent: String,
    /// Who asks.
    pub server: ServerName,
    /// What it wants, and why.
    pub message: String,
    /// For a form: the JSON Schema of the answer.
    pub schema: Option<Json>,
    /// For a URL elicitation: the page to open, once the person agrees.
    pub url: Option<String>,
}

/// What the person said.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum ElicitationAnswer {
    /// Yes, with a form's content. Fields that are left out get the schema's defaults.
    Accept(Option<Json>),
    /// No.
    Decline,
    /// Neither: they closed the question.
    Cancel,
}

/// What a handler lets us declare.
pub(crate) fn capabilities() -> Capabilities {
    Capabilities::relayable(&json!({"elicitation": {"form": {}, "url": {}}}).into())
}

/// The work of having the handler answer. `None`, which refuses the request, if there is no handler
/// or the request is no elicitation.
pub(crate) fn answer(
    from: &Supervisor,
    request: ServerRequest,
) -> Option<impl Future<Output = ()> + use<>> {
    let handler = from.services.settings.elicitation.clone();
    let handler = handler.filter(|_| request.method == METHOD)?;
    let schema = request.params.get("requestedSchema").cloned();
    let question = Elicitation {
        tenant: from.agent.tenant.clone(),
        agent: from.agent.name.clone(),
        server: from.name.clone(),
        message: request.params.string("message").unwrap_or_default(),
        schema: schema.clone(),
        url: request.params.string("url"),
    };
    Some(async move {
        let mut result = Object::new();
        let action = match tokio::time::timeout(ANSWER_TIMEOUT, handler.elicit(question)).await {
            Ok(ElicitationAnswer::Accept(content)) => {
                if let Some(schema) = &schema {
                    result.set("content", with_defaults(content.as_ref(), schema));
                }
                "accept"
            }
            Ok(ElicitationAnswer::Decline) => "decline",
            Ok(ElicitationAnswer::Cancel) | Err(_) => "cancel",
        };
        result.set("action", json!(action).into());
        request.answer(Ok(result.to_json()));
    })
}

fn with_defaults(content: Option<&Json>, schema: &Json) -> Json {
    let mut content = content
        .and_then(|content| Object::parse(content).ok())
        .unwrap_or_default();
    let properties = Object::parse(schema)
        .ok()
        .and_then(|schema| schema.object("properties"))
        .unwrap_or_default();
    for (name, property) in properties.iter() {
        let default = Object::parse(property)
            .ok()
            .and_then(|mut property| property.remove("default"));
        if let Some(default) = default.filter(|_| content.get(name).is_none()) {
            content.set(name, default);
        }
    }
    content.to_json()
}
