//! One server's past, for a person: its states, and the lines that it logged.

use axum::Json;
use mcpkeep::{History, LogLine};
use serde::Serialize;
use utoipa::ToSchema;

use super::caller::{AgentPath, Server, ServerPath};
use super::input::InQuery;
use super::paging::ById;
use super::{Reply, reply};
use crate::problem::Problem;

/// Read the states that a server has been in this week
///
/// A state that repeats the one before is left out, so routine use hides no outage.
#[utoipa::path(get, path = "/v1/agents/{agent}/servers/{name}/history", tag = "history",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "Its periods and events", body = History)))]
pub(super) async fn get_history(server: Server) -> Reply<History> {
    reply(server.agent.history(server.name()).await?)
}

#[derive(Serialize, ToSchema)]
pub(super) struct LogFeed {
    lines: Vec<LogLine>,
    /// The `after` for the next request. An empty page means that there is nothing more for now.
    next: u64,
}

/// Read what a server has lately logged, or written to stderr
///
/// Only an admin reads the log of a managed server.
#[utoipa::path(get, path = "/v1/agents/{agent}/servers/{name}/logs", tag = "history",
    params(AgentPath, ServerPath, ById),
    responses((status = 200, description = "Oldest first", body = LogFeed)))]
pub(super) async fn list_log_lines(server: Server, InQuery(page): InQuery<ById>) -> Reply<LogFeed> {
    if server.agent.status(server.name()).await?.managed && !server.is_admin {
        let message = "only an admin can read the log of a managed server";
        return Err(Problem::forbidden(message, "ask whoever runs mcpkeep"));
    }
    let lines = server.agent.logs(server.name(), page.after).await?;
    let (lines, next) = page.cut(lines, |line| line.id);
    Ok(Json(LogFeed { lines, next }))
}
