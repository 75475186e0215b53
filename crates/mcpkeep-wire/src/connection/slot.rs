//! Holds one MCP session. It is opened on demand, and when the server forgets it, it is replaced
//! once for all the callers that wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use mcpkeep_core::{Class, Code, Transport};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::dialer::{Address, Dialer};
use super::negotiate::OpenError;
use super::{listen, subscriptions};
use crate::session::{ActiveCalls, Context, OtherEra, Outgoing, Session, SessionHandle};
use crate::transport::{Fault, On401};
use crate::{Capabilities, Failure, Object, RpcError};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// An answer that may mean that the server has forgotten the MCP session.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ExpirySign {
    /// The 404 of the specification.
    Certain,
    /// A 400, 404 or 410, which may also be about the request.
    Refusal,
    /// A 401 with no challenge, which may also be about the token.
    Bare401,
    /// A 503, which may also mean that the server is down.
    Unavailable,
}

impl ExpirySign {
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

type Change = Shared<BoxFuture<'static, Result<SessionHandle, Failure>>>;

pub(super) struct SessionSlot {
    context: Arc<Context>,
    address: Arc<Address>,
    transport: Transport,
    /// With the era of the session.
    pub capabilities: Capabilities,
    pub calls: Arc<ActiveCalls>,
    /// The main session is the first. If it is lost, so is the connection.
    pub is_main: bool,
    pub is_in_other_era: bool,
    /// Counts the calls, listings and handshakes under way. A slot with none may be closed.
    users: AtomicUsize,
    /// Whether a tool has been called in it, which shows that a caller relies on its lists.
    pub is_called: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    session: Option<SessionHandle>,
    change: Option<Change>,
}

/// A slot that counts its holder as one of its users.
#[derive(derive_more::Deref)]
pub(super) struct InUse(Arc<SessionSlot>);

impl Drop for InUse {
    fn drop(&mut self) {
        self.users.fetch_sub(1, SeqCst);
    }
}

impl SessionSlot {
    pub async fn main(
        session: SessionHandle,
        address: Arc<Address>,
        calls: Arc<ActiveCalls>,
    ) -> Arc<Self> {
        let slot = Arc::new(Self {
            context: session.context.clone(),
            address,
            transport: session.transport(),
            capabilities: session.client(),
            calls,
            is_main: true,
            is_in_other_era: false,
            users: AtomicUsize::new(0),
            is_called: AtomicBool::new(false),
            state: Mutex::default(),
        });
        slot.install(&session).await;
        slot
    }

    /// A slot beside this main one, with no session yet.
    pub fn with_capabilities(&self, capabilities: Capabilities) -> Arc<Self> {
        Arc::new(Self {
            context: self.context.clone(),
            address: self.address.clone(),
            transport: self.transport,
            is_in_other_era: capabilities.is_stateless() != self.capabilities.is_stateless(),
            capabilities,
            calls: Arc::default(),
            is_main: false,
            users: AtomicUsize::new(0),
            is_called: AtomicBool::new(false),
            state: Mutex::default(),
        })
    }

    pub fn in_use(self: &Arc<Self>) -> InUse {
        self.users.fetch_add(1, SeqCst);
        InUse(self.clone())
    }

    pub fn is_idle(&self) -> bool {
        self.users.load(SeqCst) == 0
    }

    /// The latest session, even if it has ended.
    pub fn current(&self) -> Option<SessionHandle> {
        self.state.lock().session.clone()
    }

    pub fn is_stateless(&self) -> bool {
        self.capabilities.is_stateless() == Some(true)
    }

    /// The session, opened first if there is none.
    pub async fn session(self: &Arc<Self>) -> Result<SessionHandle, Failure> {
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
    pub fn repair(
        self: &Arc<Self>,
        suspect: &Arc<Session>,
        sign: ExpirySign,
    ) -> BoxFuture<'static, Result<SessionHandle, Failure>> {
        let mut state = self.state.lock();
        match state.session.clone() {
            Some(session) if Arc::ptr_eq(&session, suspect) => {
                self.change(&mut state, Some((session, sign))).boxed()
            }
            _ => {
                let slot = self.clone();
                async move { slot.session().await }.boxed()
            }
        }
    }

    /// Opens or replaces the session, or joins the task that is already doing so. It runs as a task
    /// so that it does not depend on any one caller polling it.
    fn change(
        self: &Arc<Self>,
        state: &mut State,
        suspect: Option<(SessionHandle, ExpirySign)>,
    ) -> Change {
        if let Some(change) = &state.change {
            return change.clone();
        }
        let (done, outcome) = oneshot::channel();
        let slot = self.in_use();
        self.context.spawn(async move {
            let work = match suspect {
                Some((suspect, sign)) => slot.replace_if_forgotten(suspect, sign).boxed(),
                None => slot.open().boxed(),
            };
            let outcome = slot.context.over.run_until_cancelled(work).await;
            slot.state.lock().change = None;
            drop(slot);
            if let Some(outcome) = outcome {
                let _ = done.send(outcome);
            }
        });
        let context = self.context.clone();
        let outcome = outcome.map(move |sent| sent.unwrap_or_else(|_| Err(context.cause())));
        state.change.insert(outcome.boxed().shared()).clone()
    }

    async fn handshake(&self, on_401: On401) -> Result<SessionHandle, OpenError> {
        let (context, calls) = (&self.context, &self.calls);
        let dialer = Dialer::new(context, &self.address, &self.capabilities, calls);
        dialer.open(self.transport, on_401).await
    }

    async fn open(self: &Arc<Self>) -> Result<SessionHandle, Failure> {
        let opened = self.handshake(On401::Refresh).await;
        if self.is_in_other_era {
            let mut other_era = self.context.other_era.lock();
            *other_era = match (&opened, *other_era) {
                (Ok(_), _) => OtherEra::Spoken,
                (Err(OpenError::WrongDialect(failure)), _)
                    if failure.error.class() != Class::Transient =>
                {
                    OtherEra::Refused
                }
                (Err(_), OtherEra::Unknown) => OtherEra::Failed,
                (Err(_), known) => known,
            };
        }
        let session = opened?;
        self.install(&session).await;
        Ok(session)
    }

    async fn replace_if_forgotten(
        self: &Arc<Self>,
        suspect: SessionHandle,
        sign: ExpirySign,
    ) -> Result<SessionHandle, Failure> {
        if sign != ExpirySign::Certain && !fails_probe(&suspect).await {
            return Ok(suspect);
        }
        // If the same token opens a new session, then the token was not what the 401 was about.
        let on_401 = match sign {
            ExpirySign::Bare401 => On401::Report,
            _ => On401::Refresh,
        };
        let failure = match (self.handshake(on_401).await, sign) {
            (Ok(session), _) => {
                suspect.retire();
                self.install(&session).await;
                if self.is_main {
                    listen::announce_changes(&session);
                }
                return Ok(session);
            }
            (Err(_), ExpirySign::Bare401 | ExpirySign::Unavailable) => return Ok(suspect),
            (Err(OpenError::Stop(fault)), _) => fault.into(),
            (Err(OpenError::WrongDialect(failure)), _) => Failure {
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

    async fn install(self: &Arc<Self>, session: &SessionHandle) {
        if self.is_main {
            session.make_main();
        }
        if !session.is_stateless() {
            subscriptions::restore(session).await;
        }
        listen::start(self, session).await;
        let replaced = self.state.lock().session.replace(session.clone());
        drop(replaced);
    }
}

/// Whether a `ping` also looks like an expired session. A live session would accept it.
async fn fails_probe(session: &Arc<Session>) -> bool {
    let ping = session.request(Outgoing::new("ping", Object::new(), On401::Report));
    let Ok(Err(fault)) = timeout(PROBE_TIMEOUT, ping).await else {
        return false;
    };
    let lacks_ping = |error: &RpcError| error.code == RpcError::METHOD_NOT_FOUND;
    ExpirySign::of(session, &fault).is_some() && !fault.rpc.as_ref().is_some_and(lacks_ping)
}
