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
mod roots;
mod slot;
mod slots;
mod subscriptions;
mod tasks;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

use self::call::Call;
use self::dialer::{Address, Dialer};
pub use self::exchange::{Exchange, Request, Step};
pub use self::options::{Dialect, Event, Options, ServerInfo};
use self::paging::Listed;
use self::slot::{InUse, SessionSlot};
use self::slots::Slots;
use crate::session::{Context, OtherEra, Roots, Session};
use crate::{Capabilities, Failure, List, ListKind, Notification, Object, RpcError, Target, Wire};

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
    /// What the first session negotiated.
    first: (Dialect, ServerInfo),
    slots: Slots,
    /// The latest [`Connection::list`] of each kind.
    listed: Mutex<[Option<Listed>; 4]>,
    /// Locked while subscribing. It holds the slot in the other era, if that has subscriptions.
    subscribing: tokio::sync::Mutex<Option<InUse>>,
    _end: DropGuard,
}

fn description(session: &Session) -> Option<(Dialect, ServerInfo)> {
    let negotiated = session.negotiated.get()?;
    let dialect = Dialect {
        transport: session.transport(),
        revision: negotiated.revision,
        has_both_eras: match *session.context.other_era.lock() {
            OtherEra::Spoken => Some(true),
            OtherEra::Refused => Some(false),
            OtherEra::Unknown | OtherEra::Failed => None,
        },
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
        let dialer = Dialer::new(&context, &address, &options.capabilities, &calls);
        let session = Box::pin(dialer.detect(options.remembered)).await?;
        let first = description(&session).ok_or_else(|| session.cause())?;
        let main = Box::pin(SessionSlot::main(session, address.clone(), calls)).await;
        context.finish_opening()?;
        Ok(Self(Arc::new(Shared {
            slots: Slots::new(context.clone(), main),
            context,
            address,
            first,
            listed: Mutex::default(),
            subscribing: tokio::sync::Mutex::default(),
            _end: end,
        })))
    }

    fn description(&self) -> (Dialect, ServerInfo) {
        let latest = self
            .0
            .slots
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

    /// What the server says about itself in the era that such a caller is served in, and whether
    /// that is the stateless one.
    pub async fn server_for(&self, caller: &Capabilities) -> Result<(ServerInfo, bool), Failure> {
        let slots = &self.0.slots;
        let slot = match slots.get(caller).filter(|slot| slot.current().is_some()) {
            Some(open) => open,
            None if self.dialect().may_differ_for(caller) => slots.choose(Some(caller)).await?,
            None => slots.choose(None).await?,
        };
        let described = slot.current().and_then(|session| description(&session));
        let (dialect, server) = described.unwrap_or_else(|| self.description());
        Ok((server, dialect.revision.is_stateless()))
    }

    /// All pages of a list, within `deadline` in all. One that the server does not declare is
    /// empty, though tools are asked for anyway.
    pub async fn list(&self, kind: ListKind, deadline: Duration) -> Result<List, Failure> {
        Box::pin(paging::fetch(&self.0, kind, deadline)).await
    }

    /// The same list as such a caller is shown it. It has no effect on later lists.
    pub async fn list_for(
        &self,
        kind: ListKind,
        caller: &Capabilities,
        deadline: Duration,
    ) -> Result<List, Failure> {
        Ok(Box::pin(paging::fetch_as(&self.0, caller, kind, deadline))
            .await?
            .0)
    }

    /// Whether the latest [`Connection::list`] of this kind was made for such a caller.
    pub fn was_listed_for(&self, kind: ListKind, caller: &Capabilities) -> bool {
        let (served, listed) = (self.0.slots.served_as(caller), self.0.listed.lock());
        listed[kind as usize]
            .as_ref()
            .is_none_or(|listed| listed.client == served && !listed.is_merged)
    }

    /// Whether the latest [`Connection::list`] of this kind has outlived its `ttlMs`, or may have
    /// changed without an announcement.
    pub fn is_stale(&self, kind: ListKind) -> bool {
        self.0.listed.lock()[kind as usize]
            .as_ref()
            .is_some_and(Listed::is_stale)
    }

    /// Some servers offer a tool only to a client with certain capabilities. This makes lists come
    /// from the MCP session that declares these, and opens it if needed. By default they come from
    /// the session that last announced a change.
    pub async fn list_as(&self, caller: &Capabilities) {
        if self.0.slots.choose(Some(caller)).await.is_ok() {
            *self.0.context.list_source.lock() = Some(self.0.slots.served_as(caller));
        }
    }

    /// Sends a caller's notification in the MCP session that serves it, or else in the main one.
    pub async fn notify(
        &self,
        notice: Notification,
        caller: Option<&Capabilities>,
    ) -> Result<(), Failure> {
        let sending = async {
            let slot = self.0.slots.choose(caller).await?;
            Ok(slot.session().await?.notify(&notice.into()).await?)
        };
        let sent = timeout(CHECK_TIMEOUT, sending).await;
        sent.unwrap_or_else(|_| Err(call::timed_out(CHECK_TIMEOUT)))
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
        let mut slots = self.0.slots.all();
        slots.retain(|slot| slot.capabilities.has_roots() && !slot.is_stateless());
        slots
            .iter()
            .for_each(|slot| slot.calls.roots.mark_changed());
        let sessions: Vec<_> = slots.iter().filter_map(|slot| slot.current()).collect();
        let changed = Roots::changed_notification().into();
        let open = sessions
            .iter()
            .filter(|session| !session.ended.is_cancelled());
        let told = open.map(|session| session.notify(&changed));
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
        let session = self.0.slots.main.session().await?;
        let method = listen::probe_method(&session);
        let mut call = Call::new(Request::new(method, Object::new(), CHECK_TIMEOUT), None);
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

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.dialect()).finish()
    }
}
