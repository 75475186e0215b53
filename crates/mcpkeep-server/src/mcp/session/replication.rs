//! Keeping one MCP session in step on several replicas, any of which may get its next message.
//!
//! The host's settings are the retained message of the session's topic, so a replica that joins
//! later finds them. An event that concerns a call or request on another replica is broadcast.

use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpkeep::protocol::{Object, RpcError};
use mcpkeep::{Json, Result, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::settings::Settings;
use super::{Session, get_stream, server_requests};
use crate::cluster::{Message, Subscriber, Topic};

const STORE_RETRY_DELAY: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(super) enum SessionEvent {
    Answer(Json, Result<Json, RpcError>),
    /// With the parameters of `notifications/cancelled`.
    Cancelled(Object),
    RootsChanged,
    StreamOpened(u64),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Broadcast {
    pub from: String,
    #[serde(rename = "news")]
    pub event: SessionEvent,
}

pub(crate) struct Replication {
    pub topic: Topic,
    pub expires_at: Timestamp,
    /// Cancelled once the stored settings are loaded, or requests should stop waiting for them.
    pub is_loaded: CancellationToken,
}

/// Keeps up with the other replicas, until the handle is dropped.
pub fn follow(session: &Arc<Session>) -> Option<AbortOnDropHandle<()>> {
    let Replication {
        topic, is_loaded, ..
    } = session.replication.as_ref()?;
    // Subscribe before loading the settings, so that no change falls between the two.
    let (subscriber, session) = (topic.subscribe(), Arc::downgrade(session));
    let looking = Box::pin(load_settings(
        topic.clone(),
        is_loaded.clone(),
        session.clone(),
    ));
    Some(AbortOnDropHandle::new(tokio::spawn(async move {
        looking.await;
        listen(subscriber, session).await;
    })))
}

async fn on_broadcast(session: &Session, Broadcast { from, event }: Broadcast) {
    match event {
        SessionEvent::StreamOpened(number) => get_stream::on_opened(session, &from, number),
        _ if from == session.name => {}
        SessionEvent::Answer(id, answer) => server_requests::resolve(session, &id, answer),
        SessionEvent::Cancelled(params) => _ = session.in_flight.cancel(&params),
        SessionEvent::RootsChanged => session.route.agent.gateway().roots_changed().await,
    }
}

async fn load_settings(topic: Topic, is_loaded: CancellationToken, session: Weak<Session>) {
    loop {
        let retained = topic.retained().await;
        if let (Ok(retained), Some(session)) = (&retained, session.upgrade()) {
            session.adopt(Settings::read(retained.as_deref()));
        }
        is_loaded.cancel();
        if retained.is_ok() {
            return;
        }
        sleep(STORE_RETRY_DELAY).await;
    }
}

async fn listen(mut subscriber: Subscriber, session: Weak<Session>) {
    while let Some(message) = subscriber.next().await
        && let Some(session) = session.upgrade()
    {
        match message {
            Message::Retained(retained) => session.adopt(Settings::read(Some(&retained))),
            Message::Published(message) => {
                if let Ok(message) = serde_json::from_str(&message) {
                    Box::pin(on_broadcast(&session, message)).await;
                }
            }
        }
    }
}
