//! An agent's changes as server-sent events.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use mcpkeep::{Agent, Class, Json, Update};
use serde_json::json;

use super::Api;
use super::caller::{AgentPath, OwnedAgent, Owner};
use crate::access::limits::Meter;
use crate::problem::Problem;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// Follow an agent
///
/// First comes `snapshot`, with `{"servers": [Status]}`. Then come `status` with a Status, `removed`
/// with `{"name"}`, and `event` with an Event. The stream ends when its key is revoked or the
/// service stops; open it again for a new snapshot. It connects nothing.
#[utoipa::path(get, path = "/v1/agents/{agent}/events", tag = "history", params(AgentPath),
    responses((status = 200, description = "Server-sent events", content_type = "text/event-stream")))]
pub(super) async fn watch_agent(
    State(api): State<Arc<Api>>,
    owner: Owner,
    OwnedAgent(agent): OwnedAgent,
    Extension(meter): Extension<Arc<Meter>>,
) -> Result<Response, Problem> {
    meter.stream(open(&api, owner, agent)).await
}

async fn open(api: &Api, owner: Owner, agent: Agent) -> Result<Response, Problem> {
    let events = agent.watch().await?.take_while(|update| {
        ready(
            update
                .as_ref()
                .err()
                .is_none_or(|error| error.class() == Class::Transient),
        )
    });
    let events = events.filter_map(event_for).map(Ok::<_, Infallible>);
    let events = events
        .take_until(owner.revoked())
        .take_until(api.service.closing.clone().cancelled_owned());
    // Without this, nginx holds events back.
    let unbuffered = [("x-accel-buffering", "no")];
    Ok((unbuffered, Sse::new(events).keep_alive(KeepAlive::new())).into_response())
}

async fn event_for(update: mcpkeep::Result<Update>) -> Option<Event> {
    let Ok(update) = update else {
        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        return None;
    };
    let (kind, data) = match update {
        Update::Snapshot(servers) => ("snapshot", json!({"servers": servers}).into()),
        Update::Status(status) => ("status", Json::of(&status)),
        Update::Removed(name) => ("removed", json!({"name": name}).into()),
        Update::Event(event) => ("event", Json::of(&event)),
        _ => return None,
    };
    Some(Event::default().event(kind).data(data.as_str()))
}
