//! Resource subscriptions, in either era.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use mcpkeep_core::Code;
use tokio::time::timeout;

use super::call::{Call, timed_out};
use super::{Shared, listen};
use crate::session::{Context, Outgoing, Session};
use crate::{Failure, Json, Object, Request, RpcError};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_SUBSCRIPTIONS: usize = 4096;
const RESTORED_AT_ONCE: usize = 8;

type Outcome = Result<Result<(), RpcError>, Failure>;

fn naming(uri: &str) -> Object {
    Object::new().with("uri", Json::of(uri))
}

/// A subscription that is taken back unless the server accepts it.
struct Tentative<'a> {
    context: &'a Context,
    uri: &'a str,
    is_accepted: bool,
}

impl Drop for Tentative<'_> {
    fn drop(&mut self) {
        if !self.is_accepted {
            self.context.subscriptions.lock().remove(self.uri);
        }
    }
}

pub(super) async fn add(shared: &Shared, uri: &str) -> Outcome {
    let adding = async {
        let _turn = shared.subscribing.lock().await;
        {
            let mut uris = shared.context.subscriptions.lock();
            if uris.contains(uri) {
                return Ok(Ok(()));
            } else if uris.len() >= MAX_SUBSCRIPTIONS {
                let message = format!("the server already has {MAX_SUBSCRIPTIONS} subscriptions");
                return Err(Failure::new(Code::Overloaded, message));
            }
            uris.insert(uri.to_owned());
        }
        let mut tentative = Tentative {
            context: &shared.context,
            uri,
            is_accepted: false,
        };
        let outcome = tell_server(shared, "resources/subscribe", uri).await;
        tentative.is_accepted = matches!(outcome, Ok(Ok(())));
        outcome
    };
    let outcome = timeout(TIMEOUT, adding).await;
    outcome.unwrap_or_else(|_| Err(timed_out(TIMEOUT)))
}

/// If the server cannot be told, the subscription ends with its session or stream.
pub(super) async fn remove(shared: &Shared, uri: &str) {
    let turn = timeout(TIMEOUT, shared.subscribing.lock()).await;
    let was_subscribed = shared.context.subscriptions.lock().remove(uri);
    if was_subscribed && turn.is_ok() {
        let _ = timeout(TIMEOUT, tell_server(shared, "resources/unsubscribe", uri)).await;
    }
}

async fn tell_server(shared: &Shared, method: &str, uri: &str) -> Outcome {
    if !shared.is_stateless {
        let call = Call::new(Request::new(method, naming(uri), TIMEOUT), None);
        return Ok(call.run(shared).await?.map(drop));
    }
    let session = shared.main.session().await?;
    if listen::filter(&session).is_empty() {
        session.listener.lock().take();
        return Ok(Ok(()));
    }
    // The old stream stays until the new one is open, so that no notification is missed.
    let (feed, acknowledged) = match listen::subscribe(&session).await {
        Ok(opened) => opened,
        Err(mut fault) => {
            let error = fault.rpc.take().filter(|_| fault.is_rejection());
            return error.map(Err).ok_or_else(|| fault.into());
        }
    };
    let is_wanted = shared.context.subscriptions.lock().contains(uri);
    if is_wanted && leaves_out(&acknowledged, uri) {
        let message = "the server does not offer a subscription to this resource";
        return Ok(Err(RpcError::new(RpcError::METHOD_NOT_FOUND, message)));
    }
    listen::adopt(&shared.main, &session, feed);
    Ok(Ok(()))
}

fn leaves_out(acknowledged: &Object, uri: &str) -> bool {
    acknowledged.object("notifications").is_some_and(|granted| {
        let uris = granted.get("resourceSubscriptions");
        let mut uris = uris.and_then(Json::elements).into_iter().flatten();
        !uris.any(|granted| granted.string().as_deref() == Some(uri))
    })
}

/// Tells a new handshake-era session what the old one was subscribed to.
pub(super) async fn restore(session: &Arc<Session>) {
    let uris = session.context.subscriptions.lock().clone();
    let each = stream::iter(uris).for_each_concurrent(RESTORED_AT_ONCE, |uri| async move {
        let outgoing = Outgoing::new("resources/subscribe", naming(&uri), session.usual_on_401());
        let _ = session.request(outgoing).await;
    });
    let _ = timeout(TIMEOUT, each).await;
}
