//! Switching a server, and asking it again.

use axum::Json;
use mcpkeep::Status;
use utoipa_axum::routes;

use super::caller::{AgentPath, Server, ServerPath};
use super::input::{InBody, Nothing};
use super::{Reply, Routes, schema};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(enable))
        .routes(routes!(disable))
        .routes(routes!(reconnect))
        .routes(routes!(check))
}

/// Switch a server on
///
/// Unless it is ready, this makes a new attempt.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/enable", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "Where it stands now", body = schema::Status)))]
async fn enable(server: Server, _: InBody<Nothing>) -> Reply<Status> {
    Ok(Json(
        server.after(server.agent.enable(server.name())).await?,
    ))
}

/// Switch a server off
///
/// It keeps its sign-in, and a reconcile leaves it off.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/disable", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "Where it stands now", body = schema::Status)))]
async fn disable(server: Server, _: InBody<Nothing>) -> Reply<Status> {
    Ok(Json(server.agent.disable(server.name()).await?))
}

/// Make a new connection
///
/// Every process that uses the server does so, even if it is ready.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/reconnect", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "Where it stands now", body = schema::Status)))]
async fn reconnect(server: Server, _: InBody<Nothing>) -> Reply<Status> {
    Ok(Json(
        server.after(server.agent.reconnect(server.name())).await?,
    ))
}

/// Check a server
///
/// It connects if need be, and a server that is ready has to show that it still answers.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/check", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "Where it stands now", body = schema::Status)))]
async fn check(server: Server, _: InBody<Nothing>) -> Reply<Status> {
    let checking = server.agent.recheck(server.name(), server.attempt_wait());
    Ok(Json(checking.await?))
}
