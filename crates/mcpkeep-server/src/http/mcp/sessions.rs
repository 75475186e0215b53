//! MCP sessions of the handshake era.
//!
//! An id is the sealed terms of its handshake, so any process can take a session up. What is held
//! here is only what a live one has gathered since: calls, questions and subscriptions.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use mcpkeep::Json;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::digest::digest;
use crate::in_flight::InFlight;
use crate::route::Route;
use crate::session::{Session, Terms};

const LIFE_SECONDS: i64 = 30 * 24 * 60 * 60;
const IDLE_SECONDS: i64 = 60 * 60;
const SWEEP_SECONDS: u64 = 60;
/// Beyond this many, all that are not in use are let go.
const MOST_HELD: usize = 65_536;
const MOST_ENDED: usize = 65_536;

/// When a session expires, in seconds, and what tells it from all others.
type Identity = (i64, String);

#[derive(Serialize, Deserialize)]
struct Sealed(Identity, Terms);

pub(super) fn issue(route: &Route, terms: Terms) -> String {
    let manager = route.manager();
    let identity = (
        manager.now().as_second() + LIFE_SECONDS,
        manager.random_id(),
    );
    manager.seal(
        &purpose(route),
        &Json::of(&Sealed(identity, terms)).into_bytes(),
    )
}

fn purpose(route: &Route) -> String {
    format!("mcp-session {:032x}", digest(route.names()))
}

pub(super) struct Held {
    pub session: Arc<Session>,
    id: String,
    identity: Identity,
    used_at: AtomicI64,
    stream: Mutex<CancellationToken>,
}

impl Held {
    /// Ends the stream before it, which may be one whose caller is long gone. A message must go out
    /// on one stream only.
    pub fn claim_stream(&self) -> CancellationToken {
        let ours = CancellationToken::new();
        std::mem::replace(&mut *self.stream.lock(), ours.clone()).cancel();
        ours
    }

    fn is_in_use(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1 || Arc::strong_count(&self.session) > 1
    }
}

#[derive(Default)]
pub(in crate::http) struct Sessions {
    table: RwLock<Table>,
    swept_at: AtomicI64,
}

#[derive(Default)]
struct Table {
    held: HashMap<String, Arc<Held>>,
    ended: BTreeSet<Identity>,
}

impl Sessions {
    pub(super) fn find(&self, id: &str, route: &Arc<Route>) -> Option<Arc<Held>> {
        let now = route.manager().now().as_second();
        let held = self.table.read().held.get(id).cloned();
        let held = held.or_else(|| self.take_up(id, route))?;
        let (expires_at, _) = held.identity;
        if held.session.route.names() != route.names() || now >= expires_at {
            return None;
        }
        held.used_at.store(now, Relaxed);
        if now.abs_diff(self.swept_at.load(Relaxed)) >= SWEEP_SECONDS {
            self.swept_at.store(now, Relaxed);
            self.table.write().let_go(now - IDLE_SECONDS);
        }
        Some(held)
    }

    fn take_up(&self, id: &str, route: &Arc<Route>) -> Option<Arc<Held>> {
        let plain = route.manager().unseal(&purpose(route), id)?;
        let Sealed(identity, terms) = serde_json::from_slice(&plain).ok()?;
        route.agent.expect_callers(terms.capabilities);
        let mut table = self.table.write();
        if table.ended.contains(&identity) {
            return None;
        }
        if table.held.len() >= MOST_HELD {
            table.let_go(i64::MAX);
        }
        let held = table.held.entry(id.to_owned()).or_insert_with(|| {
            Arc::new(Held {
                session: Session::new(route.clone(), terms, InFlight::default()),
                id: id.to_owned(),
                identity,
                used_at: AtomicI64::default(),
                stream: Mutex::default(),
            })
        });
        Some(held.clone())
    }

    pub(super) fn end(&self, held: &Held) {
        let mut table = self.table.write();
        table.held.remove(&held.id);
        table.ended.insert(held.identity.clone());
        if table.ended.len() > MOST_ENDED {
            table.ended.pop_first();
        }
        drop(table);
        held.session.ended.cancel();
        held.session.in_flight.cancel_all();
    }
}

impl Table {
    fn let_go(&mut self, unused_since: i64) {
        self.held
            .retain(|_, held| held.is_in_use() || held.used_at.load(Relaxed) > unused_since);
    }
}
