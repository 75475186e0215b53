//! A tenant's agents, and an agent's servers as a whole.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use futures_util::future::join_all;
use mcpkeep::{Code, ReconcileOptions, Reconciled, Status};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::caller::{AgentPath, Caller, OwnedAgent};
use super::input::{InBody, InQuery, Nothing, read_object, wait_in};
use super::paging::{ByName, Limit};
use super::{Api, Reply, reply, schema, spec};
use crate::hints::for_caller;
use crate::problem::Problem;

const MAX_SET_BYTES: usize = 8 << 20;

#[derive(Serialize, ToSchema)]
pub(super) struct AgentList {
    agents: Vec<AgentName>,
    /// The `after` for the next page, if there is one.
    #[schema(required)]
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct AgentName {
    name: String,
}

/// List the agents that have a server
#[utoipa::path(get, path = "/v1/agents", tag = "agents", params(ByName),
    responses((status = 200, description = "In the order of their names", body = AgentList)))]
pub(super) async fn list_agents(
    caller: Caller,
    InQuery(page): InQuery<ByName>,
) -> Reply<AgentList> {
    let one_more = Limit::for_list(page.limit) + 1;
    let names = caller.tenant()?.agents(page.after.as_deref(), one_more);
    let (names, next) = page.cut(names.await?, String::as_str);
    let agents = names.into_iter().map(|name| AgentName { name }).collect();
    Ok(Json(AgentList { agents, next }))
}

/// Delete an agent
///
/// All its servers are detached. Their sign-ins are kept for thirty days.
#[utoipa::path(delete, path = "/v1/agents/{agent}", tag = "agents", params(AgentPath),
    responses((status = 204, description = "It has no servers now")))]
pub(super) async fn delete_agent(OwnedAgent(agent): OwnedAgent) -> Result<StatusCode, Problem> {
    agent.delete().await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
pub(super) struct ServerList {
    #[schema(value_type = Vec<schema::Status>)]
    servers: Vec<Status>,
    /// The `after` for the next page, if there is one.
    #[schema(required)]
    next: Option<String>,
}

/// List an agent's servers
///
/// It connects nothing.
#[utoipa::path(get, path = "/v1/agents/{agent}/servers", tag = "agents", params(AgentPath, ByName),
    responses((status = 200, description = "In the order of their names", body = ServerList)))]
pub(super) async fn list_servers(
    OwnedAgent(agent): OwnedAgent,
    InQuery(page): InQuery<ByName>,
) -> Reply<ServerList> {
    let (servers, next) = page.cut(agent.statuses().await?, |status| status.name.as_str());
    let servers = for_caller(servers);
    Ok(Json(ServerList { servers, next }))
}

/// Check all of an agent's servers
///
/// They are checked in parallel, each as by its own `check`.
#[utoipa::path(post, path = "/v1/agents/{agent}/check", tag = "agents", params(AgentPath),
    responses((status = 200, description = "All of them, on one page", body = ServerList)))]
pub(super) async fn check_servers(
    State(api): State<Arc<Api>>,
    OwnedAgent(agent): OwnedAgent,
    _: InBody<Nothing>,
) -> Reply<ServerList> {
    let (before, wait) = (agent.statuses().await?, api.options.attempt_wait);
    let checks = before
        .iter()
        .map(|status| agent.recheck(status.name.as_str(), wait));
    // A server that was removed meanwhile fails its check, and is left out of the reply.
    join_all(checks).await;
    let (servers, next) = (for_caller(agent.statuses().await?), None);
    Ok(Json(ServerList { servers, next }))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub(super) struct ReconcileQuery {
    /// Connect all the servers, and wait up to this many seconds for their first attempts.
    #[param(minimum = 0, maximum = 300)]
    wait: Option<f64>,
    /// Also detach, or take over by name, the servers that no reconcile added.
    prune: bool,
    /// Only say what would change.
    dry_run: bool,
}

/// Reconcile an agent's servers
///
/// Makes the applied servers equal to the set, in one transaction. Call it on every turn: an
/// unchanged set writes nothing. If any entry is bad, nothing changes.
#[utoipa::path(put, path = "/v1/agents/{agent}/servers", tag = "agents",
    params(AgentPath, ReconcileQuery), request_body = spec::DesiredSet,
    responses((status = 200, description = "What changed", body = schema::Reconciled)))]
pub(super) async fn reconcile(
    State(api): State<Arc<Api>>,
    OwnedAgent(agent): OwnedAgent,
    InQuery(query): InQuery<ReconcileQuery>,
    request: Request,
) -> Reply<Reconciled> {
    let wait = query.wait.map(wait_in).transpose()?;
    let desired = spec::read_set(&api, &read_object(request, MAX_SET_BYTES).await?).await?;
    let mut options = ReconcileOptions::default();
    (options.prune, options.dry_run) = (query.prune, query.dry_run);
    let reconciling = agent.reconcile_with(desired, options);
    let mut reconciled = reconciling.await.map_err(|error| match error.code() {
        Code::ServerExists => Problem::from(error).about("servers"),
        _ => error.into(),
    })?;
    if let Some(wait) = wait.filter(|_| !query.dry_run) {
        agent.wait_settled(wait).await?;
        reconciled.servers = agent.statuses().await?;
    }
    reply(reconciled)
}
