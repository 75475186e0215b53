//! Notices for the model, and events for people.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use mcpkeep::text::excerpt;
use mcpkeep::{Event, EventKind, Notice};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::{IntoParams, ToSchema};

use super::caller::{AgentPath, Caller, Server, ServerPath, UsedAgent};
use super::input::{InQuery, wait_in};
use super::paging::{ById, Limit};
use super::{Api, Reply, schema};
use crate::access::meter::Meter;
use crate::hints::for_caller;
use crate::problem::Problem;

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

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct EventQuery {
    /// The id of the last event seen, or `now` for only those that have yet to happen.
    #[param(pattern = "^(now|[0-9]{1,18})$")]
    after: Option<String>,
    /// Only these kinds, separated by commas.
    #[param(example = "signed_out")]
    kind: Option<String>,
    /// If there are none, wait up to this many seconds for one.
    #[param(minimum = 0, maximum = 300)]
    wait: Option<f64>,
    /// The most events to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    limit: Option<Limit>,
}

/// Read what happened to the tenant
///
/// An admin key that names no tenant reads the events of all.
#[utoipa::path(get, path = "/v1/events", tag = "history", params(EventQuery),
    responses((status = 200, description = "Oldest first", body = EventFeed),
        (status = 410, description = "Some after this id are gone; begin again after 0", body = schema::Failure)))]
pub(super) async fn list_events(
    State(api): State<Arc<Api>>,
    caller: Caller,
    Extension(meter): Extension<Meter>,
    InQuery(query): InQuery<EventQuery>,
) -> Result<Response, Problem> {
    let kinds = query
        .kind
        .map(|names| event_kinds(names.split(','), "kind"));
    let (kinds, wait) = (kinds.transpose()?, query.wait.map(wait_in).transpose()?);
    let mut next = match query.after.as_deref().unwrap_or("0") {
        "now" => api.manager().latest_event_id().await?,
        id => id
            .parse::<i64>()
            .ok()
            .and_then(|id| id.try_into().ok())
            .ok_or_else(|| {
                Problem::invalid(
                    "`after` is not an event's id",
                    "give the last `next`, or `now`",
                )
                .about("after")
            })?,
    };
    let deadline = Instant::now() + wait.unwrap_or_default();
    let reading = async {
        let mut events = Vec::new();
        while events.is_empty() {
            let left = deadline.saturating_duration_since(Instant::now());
            tokio::select! {
                biased;
                page = events_after(&caller, next, left) => events = page?,
                () = caller.key.revoked() => break,
                () = api.service.closing.cancelled(), if wait.is_some() => break,
            }
            let Some(last) = events.last() else { break };
            next = last.id;
            events.retain(|event| kinds.as_ref().is_none_or(|it| it.contains(&event.kind)));
        }
        let limit = Limit::for_list(query.limit);
        if events.len() > limit {
            events.truncate(limit);
            next = events.last().map_or(next, |event| event.id);
        }
        let events = for_caller(events);
        Ok(Json(EventFeed { events, next }).into_response())
    };
    match wait {
        Some(_) => meter.stream(reading).await,
        None => reading.await,
    }
}

async fn events_after(caller: &Caller, after: u64, wait: Duration) -> mcpkeep::Result<Vec<Event>> {
    match &caller.tenant {
        Some(tenant) => tenant.next_events(after, wait).await,
        None => caller.manager.next_events(after, wait).await,
    }
}

/// A misspelt kind would match nothing, and its events would be missed in silence.
pub(super) fn event_kinds<'a>(
    names: impl Iterator<Item = &'a str>,
    field: &str,
) -> Result<Vec<EventKind>, Problem> {
    let refuse = |message| {
        Problem::invalid(message, "name kinds such as `added` or `signed_out`").about(field)
    };
    let kind = |name: &str| match serde_json::from_value(name.trim().into()) {
        Ok(EventKind::Other) | Err(_) => Err(refuse(format!(
            "`{}` is no kind of event",
            excerpt(name, 60)
        ))),
        Ok(kind) => Ok(kind),
    };
    let kinds: Vec<_> = names.map(kind).collect::<Result<_, _>>()?;
    match kinds.is_empty() {
        true => Err(refuse(format!("`{field}` is empty"))),
        false => Ok(kinds),
    }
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
