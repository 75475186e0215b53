//! One process's live link to one server.

mod call;
mod dialer;
mod exchange;
mod input_required;
mod listen;
mod logging;
mod negotiate;
mod options;
mod paging;
mod seat;
mod subscriptions;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use http::HeaderMap;
use mcpkeep_core::Code;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

use self::call::Call;
use self::dialer::{Address, Dialer};
pub use self::exchange::{Exchange, Request, Step};
pub use self::options::{Dialect, Event, Options, ServerInfo};
use self::seat::Seat;
use crate::session::{Context, Session};
use crate::{
    Capabilities, Failure, List, ListKind, Message, Notification, Object, RpcError, Target, Wire,
};

/// Beside the connection's own. For a command, each is a process.
const MAX_EXTRA_SESSIONS: usize = 8;
const CHECK_DEADLINE: Duration = Duration::from_secs(10);
const CLOSE_DEADLINE: Duration = Duration::from_secs(15);

/// A server that has answered, in whichever era and over whichever transport.
///
/// It repairs what it can do without a decision: a rejected token, a forgotten MCP session, a
/// dropped notification stream. Beyond that it is [lost](Event::Lost), and a new one is needed.
/// It cleans up when it is closed, or when its last clone and [`Exchange`] are dropped.
#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    context: Arc<Context>,
    address: Arc<Address>,
    is_stateless: bool,
    /// What the first session settled.
    first: (Dialect, ServerInfo),
    main: Arc<Seat>,
    extras: Mutex<Vec<Arc<Seat>>>,
    subscribing: tokio::sync::Mutex<()>,
    _end: DropGuard,
}

fn description(session: &Session) -> Option<(Dialect, ServerInfo)> {
    let terms = session.terms.get()?;
    let dialect = Dialect {
        transport: session.transport(),
        revision: terms.revision,
    };
    Some((dialect, terms.server.clone()))
}

impl Connection {
    /// Finds out how the server speaks, and opens its notification stream. Dropping this future
    /// stops any child that it started.
    pub async fn open(wire: &Wire, target: Target, options: Options) -> Result<Self, Failure> {
        let context = Arc::new(Context::new(wire, &options));
        let end = context.over.clone().drop_guard();
        let address = Arc::new(Address::new(wire, target));
        let audience = Arc::default();
        let dialer = Dialer::new(&context, &address, options.capabilities, &audience);
        let session = Box::pin(dialer.detect(options.remembered)).await?;
        let first = description(&session).ok_or_else(|| session.cause())?;
        let main = Box::pin(Seat::main(session, address.clone(), audience)).await;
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
        let latest = self.0.main.current().and_then(|held| description(&held));
        latest.unwrap_or_else(|| self.0.first.clone())
    }

    /// What to remember for next time.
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

    /// Has lists come from the MCP session with these capabilities, which is opened if need be: some
    /// servers offer a tool only to a client that can answer its questions. They otherwise come from
    /// the session that last announced a change.
    pub fn list_as(&self, capabilities: Capabilities) {
        if self.0.seat_for(Some(capabilities)).is_ok() {
            *self.0.context.lister.lock() = Some(capabilities);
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
        let mut seats = self.0.extras.lock().clone();
        seats.push(self.0.main.clone());
        let sessions: Vec<_> = seats.iter().filter_map(|seat| seat.current()).collect();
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
        let _ = timeout(CHECK_DEADLINE, join_all(told)).await;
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
        let call = Call::of_our_own(method, Object::new(), CHECK_DEADLINE);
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
        let _ = timeout(CLOSE_DEADLINE, self.0.context.close()).await;
    }
}

impl Shared {
    /// The extra session whose lists count, while it lasts.
    fn lister(&self) -> Option<Arc<Seat>> {
        let wanted = (*self.context.lister.lock())?;
        let seat = self
            .extras
            .lock()
            .iter()
            .find(|seat| seat.capabilities == wanted)
            .cloned()?;
        seat.current()
            .is_none_or(|session| !session.ended.is_cancelled())
            .then_some(seat)
    }
    /// A handshake-era server learns a client's capabilities once, so each set needs a session.
    fn seat_for(&self, capabilities: Option<Capabilities>) -> Result<Arc<Seat>, Failure> {
        let differs = |wanted: &Capabilities| *wanted != self.main.capabilities;
        let Some(wanted) = capabilities.filter(|wanted| !self.is_stateless && differs(wanted))
        else {
            return Ok(self.main.clone());
        };
        let mut extras = self.extras.lock();
        let seat = match extras.iter().find(|seat| seat.capabilities == wanted) {
            Some(seat) => seat.clone(),
            None => {
                make_room(&mut extras)?;
                let seat = self.main.beside(wanted);
                extras.push(seat.clone());
                seat
            }
        };
        seat.touch();
        Ok(seat)
    }
}

/// Gives up the session that has been idle longest, if there are too many.
fn make_room(extras: &mut Vec<Arc<Seat>>) -> Result<(), Failure> {
    if extras.len() < MAX_EXTRA_SESSIONS {
        return Ok(());
    }
    let idle = (0..extras.len()).filter(|&place| Arc::strong_count(&extras[place]) == 1);
    let oldest = idle.min_by_key(|&place| extras[place].last_used.load(Ordering::Relaxed));
    let oldest = oldest.ok_or_else(|| {
        let message = "too many kinds of client are calling this server at once";
        Failure::new(Code::Overloaded, message)
    })?;
    extras.swap_remove(oldest);
    Ok(())
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.dialect()).finish()
    }
}
