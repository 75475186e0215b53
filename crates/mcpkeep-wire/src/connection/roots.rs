//! Choosing the MCP session that has a caller's roots, before its call is sent.
//!
//! A server that remembers its roots gets one session for each set of them, so no host works with
//! another's folders.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::timeout;

use super::Shared;
use super::slot::{InUse, SessionSlot};
use crate::session::{Inbox, LIST_ROOTS, Outgoing, Roots, SessionHandle, await_answer};
use crate::{Failure, Object, Request, ServerRequest};

const PING_TIMEOUT: Duration = Duration::from_secs(2);

/// `usual` is the slot for the caller's capabilities.
pub(super) async fn choose_slot(
    shared: &Shared,
    usual: InUse,
    request: &Request,
    inbox: &Arc<Inbox>,
) -> Result<InUse, Failure> {
    let (capabilities, caller) = (usual.capabilities.clone(), request.caller);
    let find = |fits: &dyn Fn(&Roots) -> bool| shared.slots.find(&capabilities, fits);
    // A stateless host announces no change, so it is asked at each call.
    if !request.return_input_required
        && let Some(own) = find(&|roots| roots.are_confirmed_for(caller))
    {
        return Ok(own);
    }
    open(shared, &usual, inbox).await?;
    // A host is not asked anything while a person types.
    if !usual.calls.roots.are_remembered() || request.method == "completion/complete" {
        return Ok(usual);
    }
    let (asking, answered) = ServerRequest::new(LIST_ROOTS.to_owned(), Object::new());
    let pause = inbox.ask(asking);
    let wanted = await_answer(answered).await;
    drop(pause);
    let found = find(&|roots| roots.are(&wanted)).or_else(|| find(&|roots| roots.claim(caller)));
    let slot = found.map_or_else(|| shared.slots.add(capabilities.clone()), Ok)?;
    let roots = &slot.calls.roots;
    roots.join(caller);
    let session = open(shared, &slot, inbox).await?;
    roots.give(&session, caller, wanted).await;
    Ok(slot)
}

/// A server asks for roots as soon as its handshake is over, so by its next reply it has asked.
async fn open(
    shared: &Shared,
    slot: &Arc<SessionSlot>,
    inbox: &Arc<Inbox>,
) -> Result<SessionHandle, Failure> {
    let _active = slot.calls.join(shared.context.next_id(), inbox);
    let session = slot.session().await?;
    if !session.has_replied.load(Ordering::Relaxed) {
        let ping = Outgoing::new("ping", Object::new(), session.usual_on_401());
        let _ = timeout(PING_TIMEOUT, session.request(ping)).await;
    }
    Ok(session)
}
