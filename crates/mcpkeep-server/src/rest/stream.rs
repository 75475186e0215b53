//! An agent's changes as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use mcpkeep::{Agent, Class, Json, Update, Watch};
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
    let events = stream::unfold(agent.watch().await?, async |mut watch| {
        Some((Ok::<_, Infallible>(next(&mut watch).await?), watch))
    });
    let events = events
        .take_until(owner.revoked())
        .take_until(api.service.closing.clone().cancelled_owned());
    // Without this, nginx holds events back.
    let unbuffered = [("x-accel-buffering", "no")];
    Ok((unbuffered, Sse::new(events).keep_alive(KeepAlive::new())).into_response())
}

async fn next(watch: &mut Watch) -> Option<Event> {
    loop {
        let (kind, data) = match watch.next().await {
            Ok(Update::Snapshot(servers)) => ("snapshot", json!({"servers": servers}).into()),
            Ok(Update::Status(status)) => ("status", Json::of(&status)),
            Ok(Update::Removed(name)) => ("removed", json!({"name": name}).into()),
            Ok(Update::Event(event)) => ("event", Json::of(&event)),
            Ok(_) => continue,
            Err(error) if error.class() == Class::Transient => {
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                continue;
            }
            Err(_) => return None,
        };
        return Some(Event::default().event(kind).data(data.as_str()));
    }
}
