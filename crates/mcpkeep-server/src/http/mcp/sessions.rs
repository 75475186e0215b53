//! MCP sessions of the handshake era.
//!
//! An id is the sealed terms of its handshake, so any process can take a session up. What is held
//! here is only this process's part of a live one: calls, questions and subscriptions.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use mcpkeep::{Json, Timestamp};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use crate::digest::digest;
use crate::in_flight::InFlight;
use crate::route::Route;
use crate::session::{Session, Sharing, Terms};

const LIFE_SECONDS: i64 = 30 * 24 * 60 * 60;
const IDLE_SECONDS: i64 = 60 * 60;
const SWEEP_SECONDS: u64 = 60;
/// Beyond this many, all that are not in use are let go.
const MAX_HELD: usize = 65_536;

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

struct Held {
    session: Arc<Session>,
    expires_at: i64,
    used_at: AtomicI64,
    _following: Option<AbortOnDropHandle<()>>,
}

impl Held {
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
}

impl Sessions {
    pub(super) async fn find(&self, id: &str, route: &Arc<Route>) -> Option<Arc<Session>> {
        let now = route.manager().now().as_second();
        let held = self.table.read().held.get(id).cloned();
        let held = held.or_else(|| self.take_up(id, route))?;
        if held.session.route.names() != route.names() || now >= held.expires_at {
            return None;
        }
        held.used_at.store(now, Relaxed);
        if now.abs_diff(self.swept_at.load(Relaxed)) >= SWEEP_SECONDS {
            self.swept_at.store(now, Relaxed);
            self.table.write().let_go(now - IDLE_SECONDS);
        }
        held.session.catch_up().await;
        (!held.session.is_deleted()).then(|| held.session.clone())
    }

    fn take_up(&self, id: &str, route: &Arc<Route>) -> Option<Arc<Held>> {
        let plain = route.manager().unseal(&purpose(route), id)?;
        let Sealed((expires_at, name), terms) = serde_json::from_slice(&plain).ok()?;
        let expiry = Timestamp::from_second(expires_at).ok()?;
        route.agent.expect_callers(terms.capabilities);
        let mut table = self.table.write();
        if table.held.len() >= MAX_HELD {
            table.let_go(i64::MAX);
        }
        let held = table.held.entry(id.to_owned()).or_insert_with(|| {
            let sharing = Sharing::new(route.agent.mailbox(&name), expiry);
            let session = Session::new(route.clone(), terms, InFlight::default(), Some(sharing));
            Arc::new(Held {
                _following: session.follow_replicas(),
                session,
                expires_at,
                used_at: AtomicI64::default(),
            })
        });
        Some(held.clone())
    }
}

impl Table {
    fn let_go(&mut self, unused_since: i64) {
        self.held
            .retain(|_, held| held.is_in_use() || held.used_at.load(Relaxed) > unused_since);
    }
}
