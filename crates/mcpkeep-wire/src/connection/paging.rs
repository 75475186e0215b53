//! Fetching all pages of a list, from a server that may never stop.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpkeep_core::Code;
use tokio::time::Instant;

use super::Shared;
use super::call::{Call, timed_out};
use crate::session::Session;
use crate::{
    Capabilities, Failure, Item, Json, List, ListKind, Object, Request, RpcError, Withheld,
};

const MAX_PAGES: usize = 1000;
const MAX_ITEMS: usize = 20_000;
const MAX_WITHHELD: usize = 100;
/// All pages together may be this many times the limit of one message.
const LIST_SIZE_FACTOR: usize = 2;
/// How long a list is used if its server gives no `ttlMs`, and announces no changes.
const DEFAULT_TTL: Duration = Duration::from_secs(1);
/// A session that is busy with a call must not hold up another's list for long.
const OTHER_LIST_TIMEOUT: Duration = Duration::from_secs(5);

/// For whom a list was fetched, and how long it may be used.
pub(super) struct Listed {
    pub client: Capabilities,
    /// It also has items that only other clients are shown.
    pub is_merged: bool,
    session: Weak<Session>,
    at: Instant,
    ttl: Option<Duration>,
    /// The server declares `listChanged`.
    is_announced: bool,
}

impl Listed {
    pub fn is_stale(&self) -> bool {
        let has_stream = || {
            let session = self.session.upgrade();
            session.is_some_and(|session| !session.lacks_stream.load(Ordering::Relaxed))
        };
        match self.ttl {
            Some(ttl) => self.at.elapsed() >= ttl,
            None => !(self.is_announced && has_stream()) && self.at.elapsed() >= DEFAULT_TTL,
        }
    }
}

pub(super) async fn fetch(
    shared: &Shared,
    kind: ListKind,
    deadline: Duration,
) -> Result<List, Failure> {
    let main = &shared.slots.main.capabilities;
    let mut fetched = None;
    if let Some(client) = list_source(shared).filter(|client| client != main) {
        fetched = fetch_as(shared, &client, kind, deadline).await.ok();
        // A failure of an extra session is not reported. The main session is asked instead.
        if fetched.is_none() {
            *shared.context.list_source.lock() = None;
        }
    }
    let (mut list, mut listed) = match fetched {
        Some(fetched) => fetched,
        None => fetch_as(shared, main, kind, deadline).await?,
    };
    // Each session may have its own list, and one caller must not take another's items away.
    for client in called_clients(shared)
        .into_iter()
        .filter(|it| *it != listed.client)
    {
        let Ok((mut other, _)) =
            fetch_as(shared, &client, kind, deadline.min(OTHER_LIST_TIMEOUT)).await
        else {
            continue;
        };
        let known: HashSet<_> = list.items.iter().map(|item| &item.key).collect();
        other.items.retain(|item| !known.contains(&item.key));
        other.items.truncate(MAX_ITEMS - list.items.len());
        listed.is_merged |= !other.items.is_empty();
        list.items.append(&mut other.items);
    }
    shared.listed.lock()[kind as usize] = Some(listed);
    Ok(list)
}

/// The clients that have called a tool in a session that is still open.
fn called_clients(shared: &Shared) -> Vec<Capabilities> {
    let mut slots = shared.slots.all();
    slots.retain(|slot| {
        let is_open = slot.current().is_some_and(|it| !it.ended.is_cancelled());
        is_open && slot.is_called.load(Ordering::Relaxed)
    });
    slots.iter().map(|slot| slot.capabilities.clone()).collect()
}

/// The client whose lists count, unless its session has ended.
fn list_source(shared: &Shared) -> Option<Capabilities> {
    let client = shared.context.list_source.lock().clone()?;
    let session = shared.slots.get(&client)?.current();
    session
        .is_none_or(|session| !session.ended.is_cancelled())
        .then_some(client)
}

pub(super) async fn fetch_as(
    shared: &Shared,
    caller: &Capabilities,
    kind: ListKind,
    deadline: Duration,
) -> Result<(List, Listed), Failure> {
    let slot = shared.slots.choose(Some(caller)).await?;
    let session = slot.session().await?;
    let mut listed = Listed {
        client: caller.in_era(slot.is_stateless()),
        is_merged: false,
        session: Arc::downgrade(&session),
        at: Instant::now(),
        ttl: None,
        is_announced: session.declares(kind.capability(), "listChanged"),
    };
    let is_declared = session.declared(kind.capability()).is_some();
    // Servers forget to declare their tools more often than they have none.
    if !is_declared && kind != ListKind::Tools {
        listed.ttl = Some(Duration::MAX);
        return Ok((List::default(), listed));
    }
    let message_limit = shared.context.wire.max_message_bytes;
    let mut pages = Pages::new(kind, message_limit.saturating_mul(LIST_SIZE_FACTOR));
    let mut params = Object::new();
    let start = Instant::now();
    loop {
        let left = deadline.saturating_sub(start.elapsed());
        let mut request = Request::new(kind.method(), params.clone(), left);
        request.capabilities = Some(listed.client.clone());
        let page = match Call::new(request, None).run(shared).await {
            Ok(Ok(page)) => page,
            Ok(Err(error)) if error.code == RpcError::METHOD_NOT_FOUND || !is_declared => break,
            Ok(Err(error)) => return Err(session.rejection(kind.method(), &error)),
            Err(failure)
                if failure.error.code() == Code::Timeout && start.elapsed() >= deadline =>
            {
                return Err(timed_out(deadline));
            }
            Err(failure) => return Err(failure),
        };
        match pages.add(&page)? {
            Some(cursor) => params.set("cursor", cursor),
            None => break,
        }
    }
    (listed.at, listed.ttl) = (Instant::now(), pages.ttl);
    Ok((pages.list, listed))
}

struct Pages {
    kind: ListKind,
    list: List,
    keys: HashSet<String>,
    cursors: HashSet<Json>,
    bytes_left: usize,
    /// The least `ttlMs`. SDKs send 0 when the author set none, so that does not count.
    ttl: Option<Duration>,
}

impl Pages {
    fn new(kind: ListKind, max_bytes: usize) -> Self {
        Self {
            kind,
            list: List::default(),
            keys: HashSet::new(),
            cursors: HashSet::new(),
            bytes_left: max_bytes,
            ttl: None,
        }
    }

    /// Takes in a page, and returns the cursor of the next if that is worth fetching.
    fn add(&mut self, page: &Json) -> Result<Option<Json>, Failure> {
        let Some(bytes_left) = self.bytes_left.checked_sub(page.as_str().len()) else {
            return Ok(self.cut_short(format!("{LIST_SIZE_FACTOR} times the message limit")));
        };
        self.bytes_left = bytes_left;
        let (field, members) = (
            self.kind.field(),
            page.is_object().then(|| Object::start_of(page)),
        );
        let given = |name| members.as_ref()?.get(name).filter(|value| !value.is_null());
        if members.is_none() || given(field).is_some_and(|items| !items.is_array()) {
            let message = format!("the server's `{field}` are not a list");
            return Err(Failure::new(Code::Protocol, message));
        }
        let millis = given("ttlMs").and_then(|ttl| ttl.as_str().parse::<f64>().ok());
        let ttl = millis.and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok());
        self.ttl = self
            .ttl
            .into_iter()
            .chain(ttl.filter(|ttl| !ttl.is_zero()))
            .min();
        for definition in given(field).and_then(Json::elements).into_iter().flatten() {
            match Item::new(self.kind, definition) {
                Ok(item) if !self.keys.insert(item.key.to_string()) => {}
                Ok(_) if self.list.items.len() == MAX_ITEMS => {
                    return Ok(self.cut_short(format!("{MAX_ITEMS} items")));
                }
                Ok(item) => self.list.items.push(item.into()),
                Err(withheld) => self.withhold(withheld),
            }
        }
        Ok(match given("nextCursor") {
            Some(cursor) if !self.cursors.insert(cursor.clone()) => None,
            Some(_) if self.cursors.len() == MAX_PAGES => {
                self.cut_short(format!("{MAX_PAGES} pages"))
            }
            cursor => cursor.cloned(),
        })
    }

    fn withhold(&mut self, withheld: Withheld) {
        let all = &mut self.list.withheld;
        if all.len() < MAX_WITHHELD && !all.contains(&withheld) {
            all.push(withheld);
        }
    }

    fn cut_short(&mut self, limit: String) -> Option<Json> {
        self.list.withheld.push(Withheld {
            name: "the rest of the list".into(),
            reason: format!("it is over the limit of {limit}"),
        });
        None
    }
}
