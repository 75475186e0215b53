//! Listing and calling an agent's tools, and a person's say over one server's.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::{Extension, Json};
use mcpkeep::protocol::{Dispatch, Object};
use mcpkeep::{Code, Entry, Error, PendingTools, Status, ToolResult, ToolState};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::caller::{AgentPath, CalledAgent, Server, ServerPath, UsedAgent};
use super::input::{InBody, InPath, InQuery, decode, read_object};
use super::paging::{ByName, Limit};
use super::{Api, Reply, Routes, schema};
use crate::http::limits::Meter;
use crate::http::problem::Problem;
use crate::telemetry::Ending;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_tools))
        .routes(routes!(get_toolset))
        .routes(routes!(call_tool))
        .routes(routes!(list_server_tools))
        .routes(routes!(switch_tool))
        .routes(routes!(approve))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct ToolPath {
    /// The tool's name: the exposed one under an agent, and the server's own under a server.
    #[param(min_length = 1)]
    tool: String,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
struct ToolSearch {
    /// A few words or a name. The best matches come first, twenty by default, on one page.
    query: String,
}

#[derive(Serialize, ToSchema)]
struct ToolList {
    #[schema(value_type = Vec<schema::Tool>)]
    tools: Vec<Entry>,
    /// The `after` for the next page, if there is one.
    #[schema(required)]
    next: Option<String>,
}

/// List or search the tools of an agent's servers
///
/// It connects nothing: remembered tools are listed too.
#[utoipa::path(get, path = "/v1/agents/{agent}/tools", tag = "tools",
    params(AgentPath, ToolSearch, ByName),
    responses((status = 200, description = "MCP tools under their exposed names", body = ToolList)))]
async fn list_tools(
    UsedAgent(agent): UsedAgent,
    InQuery(search): InQuery<ToolSearch>,
    InQuery(page): InQuery<ByName>,
) -> Reply<ToolList> {
    let (tools, next) = match search.query.trim() {
        "" => page.cut(agent.tools().await?, Entry::name),
        query => (
            agent
                .search_tools(query, Limit::for_search(page.limit))
                .await?,
            None,
        ),
    };
    Ok(Json(ToolList { tools, next }))
}

#[derive(Serialize, ToSchema)]
struct Toolset {
    /// mcpkeep's own tools, and then the servers'.
    #[schema(value_type = Vec<schema::Tool>)]
    tools: Vec<mcpkeep::Json>,
    /// Text for the system prompt.
    instructions: String,
}

/// Get what a model should be shown
///
/// These are the tools that the MCP endpoint lists. It connects nothing.
#[utoipa::path(get, path = "/v1/agents/{agent}/toolset", tag = "tools", params(AgentPath),
    responses((status = 200, description = "Definitions and instructions", body = Toolset)))]
async fn get_toolset(State(api): State<Arc<Api>>, UsedAgent(agent): UsedAgent) -> Reply<Toolset> {
    let toolset = (api.service.endpoint.toolset)(&agent);
    Ok(Json(Toolset {
        tools: toolset.definitions().await?,
        instructions: toolset.instructions().await?,
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Call {
    /// They reach the server exactly as they are written.
    #[schema(value_type = Option<Object>)]
    arguments: Option<mcpkeep::Json>,
}

/// Call a tool
///
/// It connects the server if need be, and hanging up cancels the call. After `outcome_unknown` the
/// tool may have run. If a sign-in is needed, the error has an `auth_url`.
#[utoipa::path(post, path = "/v1/agents/{agent}/tools/{tool}/call", tag = "tools",
    params(AgentPath, ToolPath), request_body = Option<Call>,
    responses((status = 200, description = "The server's own result", body = schema::ToolResult)))]
async fn call_tool(
    State(api): State<Arc<Api>>,
    CalledAgent(agent, origin): CalledAgent,
    Extension(meter): Extension<Arc<Meter>>,
    InPath(ToolPath { tool }): InPath<ToolPath>,
    request: Request,
) -> Reply<ToolResult> {
    let endpoint = &api.service.endpoint;
    let Call { arguments } = decode(&read_object(request, endpoint.max_message_bytes).await?)?;
    let mut params = Object::new().with("name", mcpkeep::Json::of(&tool));
    let watch = endpoint.telemetry.watch(&agent, &origin, &mut params);
    if arguments.as_ref().is_some_and(|given| !given.is_object()) {
        watch.end(Ending::invalid());
        let error = Error::new(
            Code::InvalidArguments,
            "a tool's arguments must be a JSON object",
        );
        return Err(
            Problem::from(error.with_hint(r#"write {"arguments": {"name": "value"}}"#))
                .about("arguments"),
        );
    }
    let toolset = (endpoint.toolset)(&agent);
    let calling = async {
        let _under_way = meter.begin_calls(1)?;
        match toolset.dispatch(&tool, arguments.as_ref()).await? {
            Dispatch::Server {
                server,
                tool,
                arguments,
                ..
            } => {
                watch.goes_to(&server, &tool);
                let arguments = arguments.unwrap_or_else(|| json!({}).into());
                let meta = params.object("_meta");
                agent
                    .call_tool_with_meta(&server, &tool, arguments, meta)
                    .await
            }
            Dispatch::Done(result) => Ok(result),
            Dispatch::SignIn(prompt) => Ok(prompt.finish(None).await),
            _ => Err(Error::new(
                Code::UnknownTool,
                "this route cannot run that tool",
            )),
        }
    };
    let outcome: mcpkeep::Result<ToolResult> = calling.await;
    watch.end(match &outcome {
        Ok(result) => Ending::of_result(&Object::parse(result.json()).unwrap_or_default()),
        Err(error) => Ending::of_error(error),
    });
    Ok(Json(outcome?))
}

#[derive(Serialize, ToSchema)]
struct ServerTools {
    #[schema(value_type = Vec<schema::ToolState>)]
    tools: Vec<ToolState>,
    #[schema(value_type = schema::PendingTools)]
    pending: PendingTools,
}

/// List all of one server's tools, offered or not
#[utoipa::path(get, path = "/v1/agents/{agent}/servers/{name}/tools", tag = "tools",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "What it last listed", body = ServerTools)))]
async fn list_server_tools(server: Server) -> Reply<ServerTools> {
    Ok(Json(ServerTools {
        pending: server.agent.pending_tools(server.name()).await?,
        tools: server.agent.tool_states(server.name()).await?,
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Switch {
    enabled: bool,
}

/// Switch one tool on or off
///
/// The switch survives a reconcile, and cannot let through a tool that the spec denies.
#[utoipa::path(put, path = "/v1/agents/{agent}/servers/{name}/tools/{tool}", tag = "tools",
    params(AgentPath, ServerPath, ToolPath), request_body = Switch,
    responses((status = 200, description = "The server's status", body = schema::Status)))]
async fn switch_tool(
    server: Server,
    InPath(ToolPath { tool }): InPath<ToolPath>,
    InBody(Switch { enabled }): InBody<Switch>,
) -> Reply<Status> {
    Ok(Json(
        server
            .agent
            .set_tool_enabled(server.name(), &tool, enabled)
            .await?,
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Approval {
    /// That of the `pending` which was shown. If the tools have changed since, nothing is approved.
    fingerprint: Option<String>,
}

/// Approve a pinned server's new and changed tools
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/approve", tag = "tools",
    params(AgentPath, ServerPath), request_body = Option<Approval>,
    responses((status = 200, description = "The server's status", body = schema::Status)))]
async fn approve(server: Server, InBody(approval): InBody<Approval>) -> Reply<Status> {
    let fingerprint = match approval.fingerprint {
        Some(fingerprint) => fingerprint,
        None => server.agent.pending_tools(server.name()).await?.fingerprint,
    };
    Ok(Json(
        server.agent.approve(server.name(), &fingerprint).await?,
    ))
}
