//! The place of one MCP session: opened on demand, and replaced once for everyone when the server
//! forgets it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use mcpkeep_core::{Code, Transport};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::dialer::{Address, Dialer};
use super::negotiate::Miss;
use super::{listen, subscriptions};
use crate::session::{Audience, Context, Held, Outgoing, Session};
use crate::transport::{Fault, On401};
use crate::{Capabilities, Failure, Object, RpcError};

const PROBE_DEADLINE: Duration = Duration::from_secs(10);

/// An answer that may mean that the server has forgotten the MCP session.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symptom {
    /// The 404 of the specification.
    Certain,
    /// It may also be about the request.
    Refusal,
    /// It may also be about the token.
    Bare401,
    /// The server may also be down.
    Unavailable,
}

impl Symptom {
    pub fn of(session: &Session, fault: &Fault) -> Option<Self> {
        match fault.status.filter(|_| session.can_be_forgotten())? {
            404 if !fault.names_request => Some(Self::Certain),
            400 | 404 | 410 => Some(Self::Refusal),
            401 if fault.is_bare_401() => Some(Self::Bare401),
            503 => Some(Self::Unavailable),
            _ => None,
        }
    }
}

type Change = Shared<BoxFuture<'static, Result<Held, Failure>>>;

pub(super) struct Seat {
    context: Arc<Context>,
    address: Arc<Address>,
    transport: Transport,
    pub capabilities: Capabilities,
    pub audience: Arc<Audience>,
    /// The connection's own session, which lists and subscribes, and whose loss is the connection's.
    is_main: bool,
    pub last_used: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    session: Option<Held>,
    change: Option<Change>,
}

impl Seat {
    pub async fn main(session: Held, address: Arc<Address>, audience: Arc<Audience>) -> Arc<Self> {
        let seat = Arc::new(Self {
            context: session.context.clone(),
            address,
            transport: session.transport(),
            capabilities: session.capabilities,
            audience,
            is_main: true,
            last_used: AtomicU64::new(0),
            state: Mutex::default(),
        });
        seat.install(&session).await;
        seat
    }

    /// An empty seat at the same server.
    pub fn beside(&self, capabilities: Capabilities) -> Arc<Self> {
        Arc::new(Self {
            context: self.context.clone(),
            address: self.address.clone(),
            transport: self.transport,
            capabilities,
            audience: Arc::default(),
            is_main: false,
            last_used: AtomicU64::new(0),
            state: Mutex::default(),
        })
    }

    pub fn touch(&self) {
        let now = self.context.next_id();
        self.last_used.store(now, Ordering::Relaxed);
    }

    /// The latest session, even if it has ended.
    pub fn current(&self) -> Option<Held> {
        self.state.lock().session.clone()
    }

    /// The session, opened first if there is none.
    pub async fn session(self: &Arc<Self>) -> Result<Held, Failure> {
        let change = {
            let mut state = self.state.lock();
            match &state.session {
                Some(session) if !session.ended.is_cancelled() => return Ok(session.clone()),
                Some(session) if self.is_main => return Err(session.cause()),
                _ => self.change(&mut state, None),
            }
        };
        change.await
    }

    /// Replaces `suspect` if the server has forgotten it, and returns the session to use.
    pub fn mend(
        self: &Arc<Self>,
        suspect: &Arc<Session>,
        symptom: Symptom,
    ) -> BoxFuture<'static, Result<Held, Failure>> {
        let mut state = self.state.lock();
        match state.session.clone() {
            Some(held) if Arc::ptr_eq(&held, suspect) => {
                self.change(&mut state, Some((held, symptom))).boxed()
            }
            _ => {
                let seat = self.clone();
                async move { seat.session().await }.boxed()
            }
        }
    }

    /// Joins the change under way, or starts one. It is a task, so no waiter can hold it up.
    fn change(self: &Arc<Self>, state: &mut State, suspect: Option<(Held, Symptom)>) -> Change {
        if let Some(change) = &state.change {
            return change.clone();
        }
        let (done, outcome) = oneshot::channel();
        let seat = self.clone();
        self.context.spawn(async move {
            let work = match suspect {
                Some((suspect, symptom)) => seat.replace_if_forgotten(suspect, symptom).boxed(),
                None => seat.open().boxed(),
            };
            let outcome = seat.context.over.run_until_cancelled(work).await;
            seat.state.lock().change = None;
            if let Some(outcome) = outcome {
                let _ = done.send(outcome);
            }
        });
        let context = self.context.clone();
        let outcome = outcome.map(move |sent| sent.unwrap_or_else(|_| Err(context.cause())));
        state.change.insert(outcome.boxed().shared()).clone()
    }

    async fn handshake(&self, on_401: On401) -> Result<Held, Miss> {
        let (context, audience) = (&self.context, &self.audience);
        let dialer = Dialer::new(context, &self.address, self.capabilities, audience);
        dialer.handshake(self.transport, on_401).await
    }

    async fn open(self: &Arc<Self>) -> Result<Held, Failure> {
        let session = self.handshake(On401::Refresh).await?;
        self.install(&session).await;
        Ok(session)
    }

    async fn replace_if_forgotten(
        self: &Arc<Self>,
        suspect: Held,
        symptom: Symptom,
    ) -> Result<Held, Failure> {
        if symptom != Symptom::Certain && !fails_probe(&suspect).await {
            return Ok(suspect);
        }
        // If the same token opens a new session, then the token was not what the 401 was about.
        let on_401 = match symptom {
            Symptom::Bare401 => On401::Report,
            _ => On401::Refresh,
        };
        let failure = match (self.handshake(on_401).await, symptom) {
            (Ok(session), _) => {
                suspect.retire();
                self.install(&session).await;
                if self.is_main {
                    listen::announce_changes(&session);
                }
                return Ok(session);
            }
            (Err(_), Symptom::Bare401 | Symptom::Unavailable) => return Ok(suspect),
            (Err(Miss::Stop(fault)), _) => fault.into(),
            (Err(Miss::WrongDialect(failure)), _) => Failure {
                error: failure.error.with_code(Code::ConnectionLost),
                ..failure
            },
        };
        if self.is_main {
            self.context.lose(failure.clone());
        }
        suspect.retire();
        self.state.lock().session = None;
        Err(failure)
    }

    async fn install(self: &Arc<Self>, session: &Held) {
        if self.is_main {
            session.make_vital();
            subscriptions::restore(session).await;
        }
        listen::start(self, session).await;
        let replaced = self.state.lock().session.replace(session.clone());
        drop(replaced);
    }
}

/// Whether a `ping`, which no live session turns down, has the symptom too.
async fn fails_probe(session: &Arc<Session>) -> bool {
    let ping = session.request(Outgoing::new("ping", Object::new(), On401::Report));
    let Ok(Err(fault)) = timeout(PROBE_DEADLINE, ping).await else {
        return false;
    };
    let lacks_ping = |error: &RpcError| error.code == RpcError::METHOD_NOT_FOUND;
    Symptom::of(session, &fault).is_some() && !fault.rpc.as_ref().is_some_and(lacks_ping)
}
