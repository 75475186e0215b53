//! Keeping the notification stream open: a GET, or a `subscriptions/listen`.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcpkeep_core::{Backoff, Class, Code};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::slot::{ExpirySign, SessionSlot};
use crate::session::{LISTEN, Outgoing, Session};
use crate::transport::streamable::relay;
use crate::transport::{Cursor, Fault, Link, On401};
use crate::{Event, Failure, Json, ListKind, Object, RpcError};

/// Some proxies hold back a stream's head until its first event, so opening waits only this long.
const OPENING_WAIT: Duration = Duration::from_secs(1);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(60));
/// A stream that lasted this long resets the backoff.
const STABLE_AFTER: Duration = Duration::from_secs(30);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// An open stream. Polling it relays its messages, and it resolves to where to resume.
pub(super) type Feed = BoxFuture<'static, Cursor>;

/// Opens the stream if the session needs one, and waits briefly for it to open.
pub(super) async fn start(slot: &Arc<SessionSlot>, session: &Arc<Session>) {
    let is_needed = match session.link {
        _ if session.is_stateless() => !filter(session).is_empty(),
        Link::Streamable(_) => true,
        _ => false,
    };
    if is_needed {
        session.lacks_stream.store(true, Ordering::Relaxed);
        let (opener, settled) = oneshot::channel();
        Listener::new(slot, session, Some(opener)).spawn(None);
        let _ = timeout(OPENING_WAIT, settled).await;
    }
}

/// Replaces the session's notification stream with one that is already open.
pub(super) fn adopt(slot: &Arc<SessionSlot>, session: &Arc<Session>, feed: Feed) {
    Listener::new(slot, session, None).spawn(Some(feed));
}

/// Reports every list as changed, for when notifications may have been missed.
pub(super) fn announce_changes(session: &Session) {
    for kind in ListKind::ALL {
        session.context.emit(Event::ListStale(kind));
    }
}

/// The notifications to ask for in `subscriptions/listen`.
pub(super) fn filter(session: &Session) -> Object {
    let mut filter = Object::new();
    for list in ["tools", "prompts", "resources"] {
        if session.declares(list, "listChanged") {
            filter.set(&format!("{list}ListChanged"), Json::TRUE);
        }
    }
    let uris = session.calls.subscriptions.lock();
    if !uris.is_empty() {
        filter.set("resourceSubscriptions", Json::of(&*uris));
    }
    filter
}

/// Sends `subscriptions/listen`, and returns the stream with its acknowledgement.
pub(super) async fn subscribe(session: &Arc<Session>) -> Result<(Feed, Object), Fault> {
    let params = Object::new().with("notifications", filter(session).to_json());
    let (acknowledged, acknowledgement) = oneshot::channel();
    let outgoing = Outgoing {
        acknowledged: Some(acknowledged),
        ..Outgoing::new(LISTEN, params, On401::Refresh)
    };
    let owned = session.clone();
    let mut request = async move { owned.request(outgoing).await }.boxed();
    let mut acknowledgement = acknowledgement.fuse();
    let outcome = tokio::select! {
        biased;
        Ok(params) = &mut acknowledgement => {
            return Ok((request.map(|_| Cursor::default()).boxed(), params));
        }
        outcome = &mut request => outcome,
    };
    if let Some(Ok(params)) = acknowledgement.now_or_never() {
        // It ended as soon as it began.
        return Ok((async { Cursor::default() }.boxed(), params));
    }
    let error = outcome?
        .err()
        .unwrap_or_else(|| RpcError::new(RpcError::METHOD_NOT_FOUND, "no subscription was opened"));
    let fault = Fault::answered(200, session.rejection(LISTEN, &error));
    Err(Fault {
        rpc: Some(error),
        ..fault
    })
}

struct Listener {
    slot: Weak<SessionSlot>,
    session: Arc<Session>,
    /// Tells [`start`] that the stream is open. If it no longer waits, changes may have been
    /// missed.
    opener: Option<oneshot::Sender<()>>,
    cursor: Cursor,
    on_401: On401,
    has_worked: bool,
}

enum Next {
    Retry(Option<Duration>),
    GiveUp,
}

impl Listener {
    fn new(
        slot: &Arc<SessionSlot>,
        session: &Arc<Session>,
        opener: Option<oneshot::Sender<()>>,
    ) -> Self {
        Self {
            slot: Arc::downgrade(slot),
            session: session.clone(),
            has_worked: opener.is_none(),
            opener,
            cursor: Cursor::default(),
            // A new session cannot have expired, so a 401 is about the token.
            on_401: On401::Refresh,
        }
    }

    fn spawn(self, feed: Option<Feed>) {
        let session = self.session.clone();
        let stop = session.ended.child_token();
        *session.listener.lock() = Some(stop.clone().drop_guard());
        let task = stop.run_until_cancelled_owned(self.run(feed));
        session.context.spawn(task.map(drop));
    }

    async fn run(mut self, mut feed: Option<Feed>) {
        let context = self.session.context.clone();
        let mut failures = 0;
        loop {
            let reopen = context.reopen.notified();
            let once = async {
                let Next::Retry(asked) = self.listen(feed.take(), &mut failures).await else {
                    return false;
                };
                self.opener = None;
                let backoff = BACKOFF.wait(failures, context.jitter());
                failures = failures.saturating_add(1);
                let asked = asked.max(self.cursor.retry).unwrap_or_default();
                sleep(backoff.max(asked)).await;
                true
            };
            tokio::select! {
                biased;
                () = reopen => failures = 0,
                again = once => if !again {
                    return;
                },
            }
        }
    }

    async fn listen(&mut self, feed: Option<Feed>, failures: &mut u32) -> Next {
        let feed = match feed {
            Some(feed) => feed,
            None => match Box::pin(self.open_in_turn()).await {
                Ok(feed) => feed,
                Err(next) => return next,
            },
        };
        let opened = Instant::now();
        self.cursor = feed.await;
        if opened.elapsed() >= STABLE_AFTER {
            *failures = 0;
        }
        Next::Retry(None)
    }

    /// The first stream is part of opening the session, which has had its turn.
    async fn open_in_turn(&mut self) -> Result<Feed, Next> {
        let pacer = self.session.context.wire.pacer.clone();
        let (pacer, mut outcome) = (pacer.filter(|_| self.opener.is_none()), None);
        let opening = async {
            outcome = Some(match self.open().await {
                Ok(feed) => Ok(feed),
                Err(fault) => Err(Box::pin(self.diagnose(fault)).await),
            });
        };
        match pacer {
            Some(pacer) => pacer.pace(opening.boxed()).await,
            None => opening.await,
        }
        outcome.unwrap_or(Err(Next::Retry(None)))
    }

    async fn open(&mut self) -> Result<Feed, Fault> {
        let session = self.session.clone();
        let on_401 = std::mem::replace(&mut self.on_401, session.usual_on_401());
        let feed = match &session.link {
            Link::Streamable(link) if !session.is_stateless() => {
                let opened = link.open_events(&session, self.cursor.clone(), on_401);
                let mut events = opened.await?;
                async move {
                    let ended = relay(&session, &mut events, None).await;
                    let mut cursor = events.into_cursor();
                    // Resuming would only bring the same event again.
                    if ended.is_err_and(|error| error.code() == Code::MessageTooLarge) {
                        cursor.last_id = None;
                    }
                    cursor
                }
                .boxed()
            }
            _ => subscribe(&session).await?.0,
        };
        self.has_worked = true;
        self.session.lacks_stream.store(false, Ordering::Relaxed);
        let is_in_time = self.opener.take().is_some_and(|tx| tx.send(()).is_ok());
        if !is_in_time && self.session.is_main() {
            announce_changes(&self.session);
        }
        Ok(feed)
    }

    async fn diagnose(&mut self, fault: Fault) -> Next {
        let error = &fault.failure.error;
        let retry = Next::Retry(error.retry_after());
        if self.has_worked
            && let Some(sign) = ExpirySign::of(&self.session, &fault)
            && let Some(slot) = self.slot.upgrade()
        {
            // A GET gets a 404 for other reasons too. If the session is replaced, this task ends.
            let sign = match sign {
                ExpirySign::Certain => ExpirySign::Refusal,
                other => other,
            };
            let _ = slot.repair(&self.session, sign).await;
            if sign == ExpirySign::Refusal {
                self.cursor.last_id = None;
            } else if fault.wants_new_token() {
                self.on_401 = On401::AlreadyRejected(fault.token);
                return retry;
            }
        }
        let (is_gone, is_locked_out) = match error.code() {
            Code::Unreachable | Code::Tls | Code::AddressBlocked => (true, false),
            Code::CredentialRejected | Code::NewTokenRejected => (false, true),
            Code::InsufficientScope => (false, false),
            code => (false, code.class() == Class::SignIn),
        };
        if is_gone || is_locked_out && !takes_requests(&self.session).await {
            self.session.fail(Failure::from(fault));
            return Next::GiveUp;
        }
        let is_unsupported = fault.status == Some(501) || error.class() != Class::Transient;
        let gives_up = is_unsupported && !self.has_worked;
        // If only the stream gets a 401, it is tried once more, since each try may cost a refresh.
        self.has_worked &= !is_locked_out;
        if gives_up {
            self.session.lacks_stream.store(true, Ordering::Relaxed);
            return Next::GiveUp;
        }
        if error.class() == Class::Transient && error.code() != Code::RateLimited {
            self.session.context.emit(Event::StreamFailed);
        }
        retry
    }
}

/// Whether requests still work. Some gateways answer 401 for any route that they do not know.
async fn takes_requests(session: &Arc<Session>) -> bool {
    let outgoing = Outgoing::new(probe_method(session), Object::new(), On401::Report);
    let outcome = timeout(PROBE_TIMEOUT, session.request(outgoing)).await;
    matches!(outcome, Ok(Ok(_)))
}

/// A request that changes nothing.
pub(super) fn probe_method(session: &Session) -> &'static str {
    if session.is_stateless() {
        "server/discover"
    } else {
        "ping"
    }
}
