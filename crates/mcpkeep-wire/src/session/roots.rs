//! The roots of one MCP session, for a handshake-era server that asks once and remembers them.
//!
//! Such a server asks outside any call, and a stateless host can be asked only during one. So its
//! request waits here until a call brings the roots. A server that asks during each call needs none
//! of this.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::server_request::{ANSWER_TIMEOUT, unanswerable};
use super::{Reply, Session};
use crate::{Notification, Object};

pub(crate) const LIST_ROOTS: &str = "roots/list";
/// A server says nothing when it has taken its roots in. The official one checks each on disk first.
const TIME_TO_APPLY: Duration = Duration::from_millis(250);
/// How long a server has to ask again, once it is told of a change.
const ASK_AGAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// A server that answers nothing for this long is taken to be waiting for its roots.
const BLOCKED_AFTER: Duration = Duration::from_secs(1);
const MAX_CONFIRMED: usize = 256;

#[derive(Default)]
pub(crate) struct Roots {
    state: watch::Sender<State>,
    /// Held from a change until the server has had time to apply it.
    changing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// The server has asked outside a call.
    are_remembered: bool,
    given: Option<Reply>,
    /// False once a host has announced a change.
    is_current: bool,
    owner: Owner,
    /// The callers that are known to have the given roots.
    confirmed: BTreeSet<u64>,
    open_requests: usize,
    answered_at: Option<Instant>,
}

/// Who has called with these roots. Only a sole owner may change them.
#[derive(Default, Clone, Copy, PartialEq)]
enum Owner {
    #[default]
    Nobody,
    One(u64),
    Several,
}

struct OpenRequest<'a>(&'a Roots);

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        self.0.state.send_modify(|state| state.open_requests -= 1);
    }
}

/// The server's side.
impl Roots {
    /// Notes that the server asks, and says whether [`Roots::answer`] is to deal with it.
    pub(super) fn note_request(&self, is_during_call: bool) -> bool {
        self.state
            .send_modify(|state| state.are_remembered |= !is_during_call);
        self.are_remembered()
    }

    pub(super) fn current(&self) -> Option<Reply> {
        let state = self.state.borrow();
        state.given.clone().filter(|_| state.is_current)
    }

    /// The answer of the host that was asked, or else the roots that the next call brings.
    pub(super) async fn answer(
        &self,
        session: &Session,
        from_host: oneshot::Receiver<Reply>,
    ) -> Reply {
        self.state.send_modify(|state| state.open_requests += 1);
        let (_open, mut changes) = (OpenRequest(self), self.state.subscribe());
        let asking = async {
            match from_host.await {
                Ok(answer) => self.state.send_modify(|state| state.set(answer)),
                Err(_) => blocked(session).await,
            }
        };
        let waiting = async {
            tokio::select! {
                () = asking => {}
                _ = changes.wait_for(|state| state.is_current) => {}
            }
        };
        let _ = timeout(ANSWER_TIMEOUT, waiting).await;
        self.state
            .send_modify(|state| state.answered_at = Some(Instant::now()));
        let given = self.state.borrow().given.clone();
        given.unwrap_or_else(|| Err(unanswerable()))
    }
}

async fn blocked(session: &Session) {
    loop {
        let oldest = session.waiting.lock().keys().next().copied();
        sleep(BLOCKED_AFTER).await;
        if oldest.is_some_and(|id| session.waiting.lock().contains_key(&id)) {
            return;
        }
    }
}

/// The callers' side.
impl Roots {
    pub fn are_remembered(&self) -> bool {
        self.state.borrow().are_remembered
    }

    pub fn are_confirmed_for(&self, caller: u64) -> bool {
        self.state.borrow().confirmed.contains(&caller)
    }

    pub fn are(&self, roots: &Reply) -> bool {
        self.state.borrow().given.as_ref() == Some(roots)
    }

    /// Takes the session for `caller`, unless another caller has it.
    pub fn claim(&self, caller: u64) -> bool {
        self.state.send_if_modified(|state| {
            let is_free = [Owner::Nobody, Owner::One(caller)].contains(&state.owner);
            if is_free {
                state.owner = Owner::One(caller);
            }
            is_free
        })
    }

    /// Keeps the roots as they are for `caller`, who has the same ones.
    pub fn join(&self, caller: u64) {
        if !self.claim(caller) {
            self.state.send_modify(|state| state.owner = Owner::Several);
        }
    }

    pub fn mark_changed(&self) {
        self.state.send_modify(|state| {
            state.is_current = false;
            state.confirmed.clear();
        });
    }

    /// Makes these the session's roots, and waits until the server has them.
    pub async fn give(&self, session: &Session, caller: u64, roots: Reply) {
        let _changing = self.changing.lock().await;
        let (is_change, mut changes) = (!self.are(&roots), self.state.subscribe());
        let (is_asking, answered_at) = {
            let state = self.state.borrow();
            (state.open_requests > 0, state.answered_at)
        };
        self.state.send_modify(|state| state.set(roots));
        if is_change && self.are_remembered() {
            let telling = async {
                if !is_asking {
                    let _ = session.notify(&Self::changed_notification().into()).await;
                }
                changes
                    .wait_for(|state| state.answered_at != answered_at)
                    .await
                    .map(drop)
            };
            let _ = timeout(ASK_AGAIN_TIMEOUT, telling).await;
        }
        let answered_at = self.state.borrow().answered_at;
        if let Some(at) = answered_at {
            sleep_until(at + TIME_TO_APPLY).await;
        }
        self.state.send_modify(|state| {
            if state.confirmed.len() >= MAX_CONFIRMED {
                state.confirmed.clear();
            }
            state.confirmed.extend(state.is_current.then_some(caller));
        });
    }

    pub fn changed_notification() -> Notification {
        Notification::new("notifications/roots/list_changed", Object::new())
    }
}

impl State {
    fn set(&mut self, roots: Reply) {
        if self.given.as_ref() != Some(&roots) {
            self.confirmed.clear();
        }
        (self.given, self.is_current) = (Some(roots), true);
    }
}
