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
use mcpkeep::hint::{Reader, Worded};
use mcpkeep::{Class, EventKind, Json, Update};
use serde_json::json;

use super::Api;
use super::caller::{AgentPath, Caller, OwnedAgent};
use crate::access::meter::Meter;
use crate::hints;
use crate::problem::Problem;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// Follow an agent
///
/// First comes `snapshot`, with `{"servers": [Status]}`. Then come `status` with a Status, `removed`
/// with `{"name"}`, and `event` with an Event. The stream ends when its key is revoked or the
/// service stops; open it again for a new snapshot. While it is open, connected remote servers
/// are checked every twenty seconds, and those that are down are retried. It connects no other.
#[utoipa::path(get, path = "/v1/agents/{agent}/events", tag = "history", params(AgentPath),
    responses((status = 200, description = "Server-sent events", content_type = "text/event-stream")))]
pub(super) async fn watch_agent(
    State(api): State<Arc<Api>>,
    caller: Caller,
    OwnedAgent(agent): OwnedAgent,
    Extension(meter): Extension<Meter>,
) -> Result<Response, Problem> {
    let (reader, closing) = (hints::current_reader(), api.service.closing.clone());
    let is_transient = |error: &mcpkeep::Error| error.class() == Class::Transient;
    let (keys, key) = (api.service.keys.clone(), caller.key.clone());
    let precedes_revocation = move |update: &mcpkeep::Result<Update>| {
        let revokes = matches!(update, Ok(Update::Event(it)) if it.kind == EventKind::KeyRevoked);
        let (keys, key) = (keys.clone(), key.clone());
        async move { !(revokes && keys.is_revoked(&key).await) }
    };
    let opening = async {
        let events = (agent.watch().await?)
            .take_while(move |update| ready(update.as_ref().err().is_none_or(is_transient)))
            .take_while(precedes_revocation)
            .filter_map(move |update| event_for(update, reader))
            .map(Ok::<_, Infallible>)
            .take_until(async move { caller.key.revoked().await })
            .take_until(closing.cancelled_owned());
        // Without this, nginx holds events back.
        let unbuffered = [("x-accel-buffering", "no")];
        Ok((unbuffered, Sse::new(events).keep_alive(KeepAlive::new())).into_response())
    };
    meter.stream(opening).await
}

async fn event_for(update: mcpkeep::Result<Update>, reader: &(dyn Reader + Sync)) -> Option<Event> {
    let Ok(update) = update else {
        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        return None;
    };
    let (kind, data) = match update.worded(reader) {
        Update::Snapshot(servers) => ("snapshot", json!({"servers": servers}).into()),
        Update::Status(status) => ("status", Json::of(&status)),
        Update::Removed(name) => ("removed", json!({"name": name}).into()),
        Update::Event(event) => ("event", Json::of(&event)),
        _ => return None,
    };
    Some(Event::default().event(kind).data(data.as_str()))
}
