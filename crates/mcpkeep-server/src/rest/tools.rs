//! Listing, calling, enabling and approving tools.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use mcpkeep::protocol::{Dispatch, Ending, Object, meta};
use mcpkeep::{Code, Entry, Error, PendingTools, Progress, Status, ToolResult, ToolState};
use mcpkeep_core::openapi;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;
use utoipa::{IntoParams, ToSchema};

use super::caller::{AgentPath, Server, ServerPath, UsedAgent};
use super::input::{InBody, InPath, InQuery, decode, read_object};
use super::paging::{ByName, Limit};
use super::{Api, Reply, progress, reply, schema};
use crate::access::meter::Meter;
use crate::problem::Problem;
use crate::telemetry::CallRecorder;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct ToolPath {
    /// The tool's name: the exposed one under an agent, and the server's own under a server.
    #[param(min_length = 1)]
    tool: String,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub(super) struct ToolSearch {
    /// A few words or a name. The best matches come first, twenty by default, on one page.
    query: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ToolList {
    #[schema(value_type = Vec<openapi::Tool>)]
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
pub(super) async fn list_tools(
    UsedAgent(agent, _): UsedAgent,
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
pub(super) struct Toolset {
    /// mcpkeep's own tools, and then the servers'.
    #[schema(value_type = Vec<openapi::Tool>)]
    tools: Vec<mcpkeep::Json>,
    /// Text for the system prompt.
    instructions: String,
}

/// Get what a model should be shown
///
/// These are the tools that the MCP endpoint lists. It connects nothing.
#[utoipa::path(get, path = "/v1/agents/{agent}/toolset", tag = "tools", params(AgentPath),
    responses((status = 200, description = "Definitions and instructions", body = Toolset)))]
pub(super) async fn get_toolset(
    State(api): State<Arc<Api>>,
    UsedAgent(agent, _): UsedAgent,
) -> Reply<Toolset> {
    let toolset = (api.service.config.toolset)(&agent);
    Ok(Json(Toolset {
        tools: toolset.definitions().await?,
        instructions: toolset.instructions().await?,
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Call {
    /// They reach the server exactly as they are written.
    #[schema(value_type = Option<Object>)]
    arguments: Option<mcpkeep::Json>,
}

/// Call a tool
///
/// It connects the server if need be, and hanging up cancels the call. After `outcome_unknown` the
/// tool may have run. If a sign-in is needed, the error has an `auth_url`. After `approval_needed`,
/// repeat the call once a person has decided its `approval_id`.
#[utoipa::path(post, path = "/v1/agents/{agent}/tools/{tool}/call", tag = "tools",
    params(AgentPath, ToolPath), request_body = Option<Call>,
    responses((status = 200, description = "The server's own result", body = openapi::ToolResult)))]
pub(super) async fn call_tool(
    State(api): State<Arc<Api>>,
    used: UsedAgent,
    Extension(meter): Extension<Meter>,
    InPath(ToolPath { tool }): InPath<ToolPath>,
    request: Request,
) -> Result<Json<ToolResult>, Problem> {
    let arguments = read_arguments(&api, request).await?;
    let is_malformed = is_malformed(&arguments);
    match run_call(api, used, meter, tool, arguments, None).await {
        Ok(result) => Ok(Json(result)),
        Err(error) if is_malformed => Err(Problem::from(error).about("arguments")),
        Err(error) => Err(error.into()),
    }
}

/// Call a tool, and follow its progress
///
/// The server-sent events are any number of `progress`, with `{"progress", "total", "message"}`, and
/// then `result` or `error`. If the stream ends without either, the tool may have run.
#[utoipa::path(post, path = "/v1/agents/{agent}/tools/{tool}/stream", tag = "tools",
    params(AgentPath, ToolPath), request_body = Option<Call>,
    responses((status = 200, description = "The call's events", content_type = "text/event-stream")))]
pub(super) async fn stream_call(
    State(api): State<Arc<Api>>,
    used: UsedAgent,
    Extension(meter): Extension<Meter>,
    InPath(ToolPath { tool }): InPath<ToolPath>,
    request: Request,
) -> Result<Response, Problem> {
    let arguments = read_arguments(&api, request).await?;
    let (is_malformed, (report, reports)) = (is_malformed(&arguments), watch::channel(None));
    let call = run_call(api, used, meter, tool, arguments, Some(report));
    if is_malformed {
        // Running it logs the refusal.
        let refused = call.await.map(|result| Json(result).into_response());
        return refused.map_err(|error| Problem::from(error).about("arguments"));
    }
    Ok(progress::stream(call, reports))
}

fn is_malformed(arguments: &Option<mcpkeep::Json>) -> bool {
    arguments.as_ref().is_some_and(|given| !given.is_object())
}

async fn read_arguments(api: &Api, request: Request) -> Result<Option<mcpkeep::Json>, Problem> {
    let body = read_object(request, api.service.config.max_message_bytes).await?;
    decode(&body).map(|Call { arguments }| arguments)
}

async fn run_call(
    api: Arc<Api>,
    UsedAgent(agent, origin): UsedAgent,
    meter: Meter,
    tool: String,
    arguments: Option<mcpkeep::Json>,
    report: Option<watch::Sender<Option<Progress>>>,
) -> mcpkeep::Result<ToolResult> {
    let config = &api.service.config;
    let mut params = Object::new().with("name", mcpkeep::Json::of(&tool));
    arguments
        .iter()
        .for_each(|it| params.set("arguments", it.clone()));
    if report.is_some() {
        params.set("_meta", json!({meta::PROGRESS_TOKEN: 0}).into());
    }
    let mut recorder = CallRecorder::start(&config.telemetry, &agent, &origin, &mut params);
    if is_malformed(&arguments) {
        let message = "a tool's arguments must be a JSON object";
        let hint = r#"write {"arguments": {"name": "value"}}"#;
        let error = Error::new(Code::InvalidArguments, message).with_hint(hint);
        recorder.end(Ending::Error(&error));
        return Err(error);
    }
    let toolset = (config.toolset)(&agent);
    let calling = async {
        meter.begin_calls(1)?;
        match toolset.dispatch(&tool, arguments.as_ref()).await? {
            Dispatch::Server {
                server,
                tool,
                arguments,
                ..
            } => {
                let arguments = arguments.unwrap_or_else(|| json!({}).into());
                let meta = params.object("_meta");
                let on_progress = |progress| {
                    if let Some(report) = &report {
                        report.send_replace(Some(progress));
                    }
                };
                agent
                    .gateway()
                    .call_recorded(
                        [&server, &tool],
                        &arguments,
                        meta.as_ref(),
                        &recorder,
                        on_progress,
                    )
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
    recorder.end_with(&outcome);
    outcome
}

#[derive(Serialize, ToSchema)]
pub(super) struct ServerTools {
    tools: Vec<ToolState>,
    pending: PendingTools,
}

/// List all of one server's tools, offered or not
#[utoipa::path(get, path = "/v1/agents/{agent}/servers/{name}/tools", tag = "tools",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "What it last listed", body = ServerTools)))]
pub(super) async fn list_server_tools(server: Server) -> Reply<ServerTools> {
    Ok(Json(ServerTools {
        pending: server.agent.pending_tools(server.name()).await?,
        tools: server.agent.tool_states(server.name()).await?,
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Switch {
    enabled: bool,
}

/// Switch one tool on or off
///
/// The switch survives a reconcile, and cannot let through a tool that the spec denies.
#[utoipa::path(put, path = "/v1/agents/{agent}/servers/{name}/tools/{tool}", tag = "tools",
    params(AgentPath, ServerPath, ToolPath), request_body = Switch,
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn switch_tool(
    server: Server,
    InPath(ToolPath { tool }): InPath<ToolPath>,
    InBody(Switch { enabled }): InBody<Switch>,
) -> Reply<Status> {
    let changing = server.agent.set_tool_enabled(server.name(), &tool, enabled);
    reply(changing.await?)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Approval {
    /// The fingerprint of the `pending` that was shown. If the tools have changed since, nothing is
    /// approved.
    fingerprint: Option<String>,
    /// Approve only the changes to these tools, by the server's own names.
    tools: Option<Vec<String>>,
}

/// Approve a pinned server's new and changed tools
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/approve", tag = "tools",
    params(AgentPath, ServerPath), request_body = Option<Approval>,
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn approve(server: Server, InBody(approval): InBody<Approval>) -> Reply<Status> {
    let fingerprint = match approval.fingerprint {
        Some(fingerprint) => fingerprint,
        None => server.agent.pending_tools(server.name()).await?.fingerprint,
    };
    let (agent, name) = (&server.agent, server.name());
    reply(match approval.tools {
        Some(tools) => agent.approve_tools(name, &fingerprint, &tools).await?,
        None => agent.approve(name, &fingerprint).await?,
    })
}
