//! Resource subscriptions, in either era. They are made in the main session, unless the server offers
//! them only in its other era.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use mcpkeep_core::Code;
use tokio::time::timeout;

use super::call::{Call, timed_out};
use super::slot::SessionSlot;
use super::{Shared, listen};
use crate::session::{Outgoing, Session};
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
    slot: &'a SessionSlot,
    uri: &'a str,
    is_accepted: bool,
}

impl Drop for Tentative<'_> {
    fn drop(&mut self) {
        if !self.is_accepted {
            self.slot.calls.subscriptions.lock().remove(self.uri);
        }
    }
}

pub(super) async fn add(shared: &Shared, uri: &str) -> Outcome {
    let adding = async {
        let mut other = shared.subscribing.lock().await;
        if other
            .as_ref()
            .is_some_and(|slot| slot.calls.subscriptions.lock().contains(uri))
        {
            return Ok(Ok(()));
        }
        let main = &shared.slots.main;
        let mut refusal = None;
        if main.session().await?.declares("resources", "subscribe") {
            match add_in(shared, main, uri).await? {
                Err(error) if error.code == RpcError::METHOD_NOT_FOUND => refusal = Some(error),
                outcome => return Ok(outcome),
            }
        }
        if other.is_none() {
            let client = main.capabilities.in_era(!main.is_stateless());
            let slot = shared.slots.choose(Some(&client)).await?;
            let offers = slot.session().await?.declares("resources", "subscribe");
            *other = (slot.is_in_other_era && offers).then_some(slot);
        }
        match (&*other, refusal) {
            (Some(slot), _) => add_in(shared, slot, uri).await,
            (None, Some(refusal)) => Ok(Err(refusal)),
            (None, None) => add_in(shared, main, uri).await,
        }
    };
    let outcome = timeout(TIMEOUT, adding).await;
    outcome.unwrap_or_else(|_| Err(timed_out(TIMEOUT)))
}

async fn add_in(shared: &Shared, slot: &Arc<SessionSlot>, uri: &str) -> Outcome {
    {
        let mut uris = slot.calls.subscriptions.lock();
        if uris.contains(uri) {
            return Ok(Ok(()));
        } else if uris.len() >= MAX_SUBSCRIPTIONS {
            let message = format!("the server already has {MAX_SUBSCRIPTIONS} subscriptions");
            return Err(Failure::new(Code::Overloaded, message));
        }
        uris.insert(uri.to_owned());
    }
    let mut tentative = Tentative {
        slot,
        uri,
        is_accepted: false,
    };
    let outcome = tell_server(shared, slot, "resources/subscribe", uri).await;
    tentative.is_accepted = matches!(outcome, Ok(Ok(())));
    outcome
}

/// If the server cannot be told, the subscription ends with its session or stream.
pub(super) async fn remove(shared: &Shared, uri: &str) {
    let turn = timeout(TIMEOUT, shared.subscribing.lock()).await;
    for slot in shared.slots.all() {
        let was_subscribed = slot.calls.subscriptions.lock().remove(uri);
        if was_subscribed && turn.is_ok() {
            let telling = tell_server(shared, &slot, "resources/unsubscribe", uri);
            let _ = timeout(TIMEOUT, telling).await;
        }
    }
}

async fn tell_server(shared: &Shared, slot: &Arc<SessionSlot>, method: &str, uri: &str) -> Outcome {
    if !slot.is_stateless() {
        let mut request = Request::new(method, naming(uri), TIMEOUT);
        request.capabilities = Some(slot.capabilities.clone());
        return Ok(Call::new(request, None).run(shared).await?.map(drop));
    }
    let session = slot.session().await?;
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
    let is_wanted = slot.calls.subscriptions.lock().contains(uri);
    if is_wanted && leaves_out(&acknowledged, uri) {
        let message = "the server does not offer a subscription to this resource";
        return Ok(Err(RpcError::new(RpcError::METHOD_NOT_FOUND, message)));
    }
    listen::adopt(slot, &session, feed);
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
    let uris = session.calls.subscriptions.lock().clone();
    let each = stream::iter(uris).for_each_concurrent(RESTORED_AT_ONCE, |uri| async move {
        let outgoing = Outgoing::new("resources/subscribe", naming(&uri), session.usual_on_401());
        let _ = session.request(outgoing).await;
    });
    let _ = timeout(TIMEOUT, each).await;
}
