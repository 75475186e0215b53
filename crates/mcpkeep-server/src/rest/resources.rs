//! Listing and reading resources.

use axum::{Extension, Json};
use mcpkeep::{Entry, ResourceResult};
use mcpkeep_core::openapi;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Reply;
use super::caller::{AgentPath, UsedAgent};
use super::input::{InBody, InQuery};
use super::paging::ByName;
use crate::access::meter::Meter;

#[derive(Serialize, ToSchema)]
pub(super) struct ResourceList {
    #[schema(value_type = Vec<openapi::Resource>)]
    resources: Vec<mcpkeep::Json>,
    /// The `after` for the next page, if there is one.
    #[schema(required)]
    next: Option<String>,
}

/// List the resources of an agent's servers
///
/// It connects nothing: remembered resources are listed too.
#[utoipa::path(get, path = "/v1/agents/{agent}/resources", tag = "resources",
    params(AgentPath, ByName),
    responses((status = 200, description = "MCP resources, each with its server", body = ResourceList)))]
pub(super) async fn list_resources(
    UsedAgent(agent, _): UsedAgent,
    InQuery(page): InQuery<ByName>,
) -> Reply<ResourceList> {
    let (resources, next) = cut(&page, agent.resources().await?);
    Ok(Json(ResourceList { resources, next }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct ResourceTemplateList {
    #[schema(value_type = Vec<openapi::Resource>)]
    templates: Vec<mcpkeep::Json>,
    /// The `after` for the next page, if there is one.
    #[schema(required)]
    next: Option<String>,
}

/// List the resource templates of an agent's servers
///
/// It connects nothing: remembered templates are listed too.
#[utoipa::path(get, path = "/v1/agents/{agent}/resources/templates", tag = "resources",
    params(AgentPath, ByName),
    responses((status = 200, description = "MCP resource templates, each with its server", body = ResourceTemplateList)))]
pub(super) async fn list_resource_templates(
    UsedAgent(agent, _): UsedAgent,
    InQuery(page): InQuery<ByName>,
) -> Reply<ResourceTemplateList> {
    let (templates, next) = cut(&page, agent.resource_templates().await?);
    Ok(Json(ResourceTemplateList { templates, next }))
}

/// Two servers may have the same URI, so a position names both.
fn cut(page: &ByName, entries: Vec<Entry>) -> (Vec<mcpkeep::Json>, Option<String>) {
    let position = |entry: Entry| (format!("{}:{}", entry.server(), entry.name()), entry);
    let (shown, next) = page.cut(entries.into_iter().map(position).collect(), |it| &it.0);
    let shown = shown
        .iter()
        .map(|(_, entry)| entry.definition_with_server());
    (shown.collect(), next)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadResource {
    /// The name of the server to ask.
    server: String,
    /// A listed URI, one that fits a template, or one from a tool's result.
    uri: String,
}

/// Read a resource
///
/// It connects the server if need be. If a sign-in is needed, the error has an `auth_url`.
#[utoipa::path(post, path = "/v1/agents/{agent}/resources/read", tag = "resources",
    params(AgentPath), request_body = ReadResource,
    responses((status = 200, description = "The server's own result", body = openapi::ResourceResult)))]
pub(super) async fn read_resource(
    UsedAgent(agent, _): UsedAgent,
    Extension(meter): Extension<Meter>,
    InBody(ReadResource { server, uri }): InBody<ReadResource>,
) -> Reply<ResourceResult> {
    meter.begin_calls(1)?;
    Ok(Json(agent.read_resource(&server, &uri).await?))
}
