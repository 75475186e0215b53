//! Listing and getting prompts.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::{Extension, Json};
use mcpkeep::{Entry, ListKind, PromptResult};
use mcpkeep_core::openapi;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use super::caller::{AgentPath, UsedAgent};
use super::input::{InPath, InQuery, decode, read_object};
use super::paging::ByName;
use super::{Api, Reply};
use crate::access::meter::Meter;

#[derive(Serialize, ToSchema)]
pub(super) struct PromptList {
    #[schema(value_type = Vec<openapi::Prompt>)]
    prompts: Vec<Entry>,
    /// The `after` for the next page, if there is one.
    #[schema(required)]
    next: Option<String>,
}

/// List the prompts of an agent's servers
///
/// It connects nothing: remembered prompts are listed too.
#[utoipa::path(get, path = "/v1/agents/{agent}/prompts", tag = "prompts", params(AgentPath, ByName),
    responses((status = 200, description = "MCP prompts under their exposed names", body = PromptList)))]
pub(super) async fn list_prompts(
    UsedAgent(agent, _): UsedAgent,
    InQuery(page): InQuery<ByName>,
) -> Reply<PromptList> {
    let (prompts, next) = page.cut(agent.prompts().await?, Entry::name);
    Ok(Json(PromptList { prompts, next }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct PromptPath {
    /// The prompt's exposed name.
    #[param(min_length = 1)]
    prompt: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetPrompt {
    /// They reach the server exactly as they are written. MCP has each value be a string.
    #[schema(value_type = Option<Object>)]
    arguments: Option<mcpkeep::Json>,
}

/// Get a prompt
///
/// It connects the server if need be. If a sign-in is needed, the error has an `auth_url`.
#[utoipa::path(post, path = "/v1/agents/{agent}/prompts/{prompt}/get", tag = "prompts",
    params(AgentPath, PromptPath), request_body = Option<GetPrompt>,
    responses((status = 200, description = "The server's own result", body = openapi::PromptResult)))]
pub(super) async fn get_prompt(
    State(api): State<Arc<Api>>,
    UsedAgent(agent, _): UsedAgent,
    Extension(meter): Extension<Meter>,
    InPath(PromptPath { prompt }): InPath<PromptPath>,
    request: Request,
) -> Reply<PromptResult> {
    let body = read_object(request, api.service.config.max_message_bytes).await?;
    let GetPrompt { arguments } = decode(&body)?;
    meter.begin_calls(1)?;
    let (server, prompt) = agent.gateway().resolve(ListKind::Prompts, &prompt).await?;
    let arguments = arguments.unwrap_or_else(|| json!({}).into());
    Ok(Json(agent.get_prompt(&server, &prompt, arguments).await?))
}
