//! Notices for the model, and events for people.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use mcpkeep::{Event, Notice};
use serde::Serialize;
use utoipa::ToSchema;

use super::caller::{AgentPath, Caller, Server, ServerPath, UsedAgent};
use super::input::InQuery;
use super::paging::ById;
use super::{Api, Reply, schema};
use crate::hints::for_caller;

const RECENT_EVENTS: usize = 100;

#[derive(Serialize, ToSchema)]
pub(super) struct NoticeFeed {
    notices: Vec<Notice>,
    /// The `after` for the next request. An empty page means that there is nothing more for now.
    next: u64,
}

/// Read the messages for the model
///
/// Store `next` together with what you did with them, and a crash neither loses nor doubles one.
#[utoipa::path(get, path = "/v1/agents/{agent}/notices", tag = "history", params(AgentPath, ById),
    responses((status = 200, description = "Oldest first", body = NoticeFeed),
        (status = 410, description = "Some after this id are gone; begin again after 0", body = schema::Failure)))]
pub(super) async fn list_notices(
    UsedAgent(agent, _): UsedAgent,
    InQuery(page): InQuery<ById>,
) -> Reply<NoticeFeed> {
    let (notices, next) = page.cut(agent.notices(page.after).await?, |notice| notice.id);
    Ok(Json(NoticeFeed { notices, next }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct EventFeed {
    events: Vec<Event>,
    /// The `after` for the next request. An empty page means that there is nothing more for now.
    next: u64,
}

/// Read what happened to the tenant
///
/// An admin key that names no tenant reads the events of all.
#[utoipa::path(get, path = "/v1/events", tag = "history", params(ById),
    responses((status = 200, description = "Oldest first", body = EventFeed),
        (status = 410, description = "Some after this id are gone; begin again after 0", body = schema::Failure)))]
pub(super) async fn list_events(
    State(api): State<Arc<Api>>,
    caller: Caller,
    InQuery(page): InQuery<ById>,
) -> Reply<EventFeed> {
    let events = match &caller.tenant {
        Some(tenant) => tenant.events(page.after).await?,
        None => api.manager().events(page.after).await?,
    };
    let (events, next) = page.cut(events, |event| event.id);
    let events = for_caller(events);
    Ok(Json(EventFeed { events, next }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct RecentEvents {
    events: Vec<Event>,
}

/// Read one server's most recent hundred events
#[utoipa::path(get, path = "/v1/agents/{agent}/servers/{name}/events", tag = "history",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "Oldest first", body = RecentEvents)))]
pub(super) async fn list_server_events(server: Server) -> Reply<RecentEvents> {
    server.agent.status(server.name()).await?;
    let events = server.agent.server_events(server.name(), RECENT_EVENTS);
    let events = for_caller(events.await?);
    Ok(Json(RecentEvents { events }))
}
