//! A live connection to one server.
//!
//! [`Connection::open`] detects the transport and revision. [`Connection::request`] turns a
//! [`Request`] into an [`Exchange`], which yields the reply.

mod call;
mod dialer;
mod exchange;
mod input_required;
mod listen;
mod logging;
mod negotiate;
mod options;
mod paging;
mod slot;
mod subscriptions;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http::HeaderMap;
use mcpkeep_core::Code;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::DropGuard;
use tokio_util::task::task_tracker::TaskTrackerToken;

use self::call::Call;
use self::dialer::{Address, Dialer};
pub use self::exchange::{Exchange, Request, Step};
pub use self::options::{Dialect, Event, Options, ServerInfo};
use self::slot::SessionSlot;
use crate::session::{Context, Session};
use crate::{
    Capabilities, Failure, List, ListKind, Message, Notification, Object, RpcError, Target, Wire,
};

/// The limit on sessions besides the main one. For a local server, each is a process.
const MAX_EXTRA_SESSIONS: usize = 8;
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(15);

/// A server that has answered, in whichever era and over whichever transport.
///
/// It recovers by itself from a rejected token, a forgotten MCP session and a dropped notification
/// stream. After any other failure it is [lost](Event::Lost), and a new one is needed. It cleans up
/// when it is closed, or when its last clone and [`Exchange`] are dropped.
#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    context: Arc<Context>,
    address: Arc<Address>,
    is_stateless: bool,
    /// What the first session negotiated.
    first: (Dialect, ServerInfo),
    main: Arc<SessionSlot>,
    /// The least recently used comes first.
    extras: Mutex<Vec<Arc<SessionSlot>>>,
    subscribing: tokio::sync::Mutex<()>,
    _end: DropGuard,
}

fn description(session: &Session) -> Option<(Dialect, ServerInfo)> {
    let negotiated = session.negotiated.get()?;
    let dialect = Dialect {
        transport: session.transport(),
        revision: negotiated.revision,
    };
    Some((dialect, negotiated.server.clone()))
}

impl Connection {
    /// Finds out how the server speaks, and opens its notification stream. Dropping this future
    /// stops any child that it started.
    pub async fn open(wire: &Wire, target: Target, options: Options) -> Result<Self, Failure> {
        let context = Arc::new(Context::new(wire, &options));
        let end = context.over.clone().drop_guard();
        let address = Arc::new(Address::new(wire, target));
        let calls = Arc::default();
        let dialer = Dialer::new(&context, &address, options.capabilities, &calls);
        let session = Box::pin(dialer.detect(options.remembered)).await?;
        let first = description(&session).ok_or_else(|| session.cause())?;
        let main = Box::pin(SessionSlot::main(session, address.clone(), calls)).await;
        context.finish_opening()?;
        Ok(Self(Arc::new(Shared {
            context,
            address,
            is_stateless: first.0.revision.is_stateless(),
            first,
            main,
            extras: Mutex::default(),
            subscribing: tokio::sync::Mutex::default(),
            _end: end,
        })))
    }

    fn description(&self) -> (Dialect, ServerInfo) {
        let latest = self
            .0
            .main
            .current()
            .and_then(|session| description(&session));
        latest.unwrap_or_else(|| self.0.first.clone())
    }

    /// The transport and revision in use, for [`Options::remembered`] next time.
    pub fn dialect(&self) -> Dialect {
        self.description().0
    }

    /// What the server said about itself in its latest handshake, or in discovery.
    pub fn server(&self) -> ServerInfo {
        self.description().1
    }

    /// All pages of a list, within `deadline` in all. One that the server does not declare is
    /// empty, though tools are asked for anyway.
    pub async fn list(&self, kind: ListKind, deadline: Duration) -> Result<List, Failure> {
        Box::pin(paging::fetch(&self.0, kind, deadline)).await
    }

    /// Some servers offer a tool only to a client with certain capabilities. This makes lists come
    /// from the MCP session that declares these, and opens it if needed. By default they come from
    /// the session that last announced a change.
    pub fn list_as(&self, capabilities: Capabilities) {
        if self.0.slot_for(Some(capabilities)).is_ok() {
            *self.0.context.list_source.lock() = Some(capabilities);
        }
    }

    /// Prepares a request. It runs at most once: it is repeated only when the server provably
    /// refused it, over its token, its MCP session or its revision.
    pub fn request(&self, request: Request) -> Exchange {
        Exchange::new(self.clone(), request)
    }

    /// Asks for `notifications/resources/updated`, also in any later MCP session or stream.
    pub async fn subscribe(&self, uri: &str) -> Result<Result<(), RpcError>, Failure> {
        Box::pin(subscriptions::add(&self.0, uri)).await
    }

    /// Ends a subscription, however often it was asked for.
    pub async fn unsubscribe(&self, uri: &str) {
        Box::pin(subscriptions::remove(&self.0, uri)).await;
    }

    /// Tells the handshake-era sessions that declared roots. A stateless server asks each time.
    pub async fn roots_changed(&self) {
        let mut slots = self.0.extras.lock().clone();
        slots.push(self.0.main.clone());
        let sessions: Vec<_> = slots.iter().filter_map(|slot| slot.current()).collect();
        let changed = Notification::new("notifications/roots/list_changed", Object::new());
        let changed = Message::from(changed);
        let mut told = Vec::new();
        for session in &sessions {
            let has_roots = session
                .capabilities
                .can_answer("roots/list", &Object::new());
            if has_roots && !session.is_stateless() && !session.ended.is_cancelled() {
                told.push(session.notify(&changed));
            }
        }
        let _ = timeout(CHECK_TIMEOUT, join_all(told)).await;
    }

    /// Replaces the configured headers, from the next request on.
    pub fn set_headers(&self, headers: HeaderMap) {
        if let Address::Url(endpoint, _) = &*self.0.address {
            endpoint.set_headers(headers);
        }
    }

    /// Whether the server still answers, if only with an error. Repairs a forgotten MCP session.
    pub async fn check(&self) -> Result<(), Failure> {
        let session = self.0.main.session().await?;
        let method = listen::probe_method(&session);
        let call = Call::new(Request::new(method, Object::new(), CHECK_TIMEOUT), None);
        Box::pin(call.run(&self.0)).await.map(drop)
    }

    /// Drops pooled sockets and opens the notification streams anew, since after a sleep they may
    /// be dead without a sign. An HTTP+SSE stream is its session, so only a check can tell there.
    pub fn reopen_streams(&self) {
        if let Address::Url(..) = *self.0.address {
            self.0.context.wire.http.forget_connections();
            self.0.context.reopen.notify_waiters();
        }
    }

    /// Fails the requests in flight, ends the MCP sessions and stops any children. Bounded.
    pub async fn close(&self) {
        let _ = timeout(CLOSE_TIMEOUT, self.0.context.close()).await;
    }
}

/// A slot, with the token that counts its holder as one of its users.
type InUse = (Arc<SessionSlot>, TaskTrackerToken);

impl Shared {
    /// The extra slot that lists come from, unless its session has ended.
    fn list_source(&self) -> Option<InUse> {
        let wanted = (*self.context.list_source.lock())?;
        let extras = self.extras.lock();
        let slot = extras.iter().find(|slot| slot.capabilities == wanted)?;
        let has_ended = slot.current().is_some_and(|s| s.ended.is_cancelled());
        (!has_ended).then(|| (slot.clone(), slot.users.token()))
    }

    /// A handshake-era server learns a client's capabilities once, so each set needs a session.
    fn slot_for(&self, capabilities: Option<Capabilities>) -> Result<InUse, Failure> {
        let wanted = capabilities.unwrap_or(self.main.capabilities);
        if self.is_stateless || wanted == self.main.capabilities {
            return Ok((self.main.clone(), self.main.users.token()));
        }
        let mut extras = self.extras.lock();
        let slot = match extras.iter().position(|slot| slot.capabilities == wanted) {
            Some(index) => extras.remove(index),
            None => {
                make_room(&mut extras)?;
                self.main.with_capabilities(wanted)
            }
        };
        extras.push(slot.clone());
        Ok((slot.clone(), slot.users.token()))
    }
}

/// At the limit, closes the least recently used session that has no users.
fn make_room(extras: &mut Vec<Arc<SessionSlot>>) -> Result<(), Failure> {
    if extras.len() >= MAX_EXTRA_SESSIONS {
        let message = "too many kinds of client are calling this server at once";
        let idle = extras.iter().position(|slot| slot.users.is_empty());
        extras.remove(idle.ok_or_else(|| Failure::new(Code::Overloaded, message))?);
    }
    Ok(())
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.dialect()).finish()
    }
}
