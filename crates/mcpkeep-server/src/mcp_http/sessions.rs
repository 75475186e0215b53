//! The MCP sessions of handshake hosts.
//!
//! A session id is the encrypted handshake, so any replica can restore the session from it. Only
//! this replica's calls, pending requests and subscriptions are kept in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use foldhash::HashMap;
use mcpkeep::{Json, Timestamp};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use crate::access::sealed;
use crate::digest::digest;
use crate::mcp::in_flight::InFlight;
use crate::mcp::route::Route;
use crate::mcp::session::replication::{self, Replication};
use crate::mcp::session::{Handshake, Session};

const TTL_SECONDS: i64 = 30 * 24 * 60 * 60;
const IDLE_SECONDS: i64 = 60 * 60;
/// Covers the time from finding a session until its request counts as a user.
const JUST_FOUND_SECONDS: i64 = 3;
const SWEEP_SECONDS: u64 = 60;
/// Past this many sessions in memory, all that are not in use are dropped.
const MAX_SESSIONS: usize = 65_536;

/// A session's expiry, in Unix seconds, and its unique name.
type Identity = (i64, String);

#[derive(Serialize, Deserialize)]
struct Sealed(Identity, Handshake);

pub(super) fn issue(route: &Route, handshake: Handshake) -> String {
    let manager = route.manager();
    let expires_at = manager.now().as_second() + TTL_SECONDS;
    let plain = Json::of(&Sealed((expires_at, manager.db().random_id()), handshake));
    sealed::seal(manager, &purpose(route), &plain.into_bytes())
}

fn purpose(route: &Route) -> String {
    format!("mcp-session {:032x}", digest(route.names()))
}

struct Cached {
    session: Arc<Session>,
    expires_at: i64,
    used_at: AtomicI64,
    _replication: Option<AbortOnDropHandle<()>>,
}

impl Cached {
    fn is_in_use(&self, now: i64) -> bool {
        !self.session.users.is_empty() || self.used_at.load(Relaxed) >= now - JUST_FOUND_SECONDS
    }
}

#[derive(Default)]
pub(crate) struct Sessions {
    table: RwLock<HashMap<String, Arc<Cached>>>,
    swept_at: AtomicI64,
}

impl Sessions {
    pub(super) async fn find(&self, id: &str, route: &Arc<Route>) -> Option<Arc<Session>> {
        let now = route.manager().now().as_second();
        let cached = self.table.read().get(id).cloned();
        let cached = cached.or_else(|| self.restore(id, route, now))?;
        if *cached.session.route != **route || now >= cached.expires_at {
            return None;
        }
        cached.used_at.store(now, Relaxed);
        if now.abs_diff(self.swept_at.load(Relaxed)) >= SWEEP_SECONDS {
            self.swept_at.store(now, Relaxed);
            let is_recent = |cached: &Cached| cached.used_at.load(Relaxed) > now - IDLE_SECONDS;
            (self.table.write()).retain(|_, cached| cached.is_in_use(now) || is_recent(cached));
        }
        cached.session.catch_up().await;
        (!cached.session.is_deleted()).then(|| cached.session.clone())
    }

    fn restore(&self, id: &str, route: &Arc<Route>, now: i64) -> Option<Arc<Cached>> {
        // A session id grants nothing without an API key, so it may outlive a rekey.
        let plain = sealed::unseal_with_any_key(route.manager(), &purpose(route), id)?;
        let Sealed((expires_at, name), handshake) = serde_json::from_slice(&plain).ok()?;
        let expiry = Timestamp::from_second(expires_at).ok()?;
        route
            .agent
            .gateway()
            .expect_callers(handshake.capabilities(route));
        let mut table = self.table.write();
        if table.len() >= MAX_SESSIONS {
            table.retain(|_, cached| cached.is_in_use(now));
        }
        let cached = table.entry(id.to_owned()).or_insert_with(|| {
            let replication = Replication {
                topic: route.topic(&name),
                expires_at: expiry,
                is_loaded: Default::default(),
            };
            let session = Session::new(
                route.clone(),
                &handshake,
                InFlight::default(),
                Some(replication),
            );
            Arc::new(Cached {
                _replication: replication::follow(&session),
                session,
                expires_at,
                used_at: AtomicI64::new(now),
            })
        });
        Some(cached.clone())
    }
}
