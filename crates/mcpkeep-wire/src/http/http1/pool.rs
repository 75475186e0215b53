//! Idle HTTP/1.1 connections, by origin.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Connection;
use crate::http::outgoing::{Outgoing, origin_of};

pub(in crate::http) const MAX_IDLE_PER_ORIGIN: usize = 256;
const SWEEP_EVERY: Duration = Duration::from_secs(1);

pub(in crate::http) struct Pool {
    state: Mutex<State>,
    max_idle: usize,
}

#[derive(Default)]
struct State {
    /// The most recently used is last.
    idle: HashMap<Arc<str>, Vec<Idle>>,
    count: usize,
    generation: u64,
    sweeping: bool,
}

struct Idle {
    connection: Box<Connection>,
    expires: Instant,
}

impl State {
    fn take_newest(&mut self, request: &Outgoing<'_>) -> Option<Idle> {
        let idle = self.idle.get_mut(origin_of(&request.url))?;
        let newest = idle
            .iter()
            .rposition(|i| i.connection.destination.may_carry(request))?;
        self.count -= 1;
        Some(idle.remove(newest))
    }
}

impl Pool {
    pub fn new(max_idle: usize) -> Self {
        Self {
            state: Mutex::default(),
            max_idle,
        }
    }

    /// A connection that `request` may use.
    pub fn take(&self, request: &Outgoing<'_>) -> Option<Box<Connection>> {
        loop {
            let idle = self.state.lock().take_newest(request)?;
            if Instant::now() < idle.expires {
                return Some(idle.connection);
            }
        }
    }

    /// Keeps the connection if it can be used again and there is room, and closes it otherwise.
    pub fn put(self: &Arc<Self>, connection: Box<Connection>) {
        if !connection.is_reusable() {
            return;
        }
        let expires = Instant::now() + connection.idle_timeout;
        let mut state = self.state.lock();
        if connection.generation != state.generation || state.count >= self.max_idle {
            return;
        }
        let idle = state.idle.entry(connection.origin.clone()).or_default();
        if idle.len() >= MAX_IDLE_PER_ORIGIN {
            return;
        }
        idle.push(Idle {
            connection,
            expires,
        });
        state.count += 1;
        if !state.sweeping
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            state.sweeping = true;
            drop(state);
            runtime.spawn(sweep(Arc::downgrade(self)));
        }
    }

    pub fn generation(&self) -> u64 {
        self.state.lock().generation
    }

    /// Closes the idle connections now, and those in use when they come back.
    pub fn forget(&self) {
        let mut state = self.state.lock();
        state.generation += 1;
        state.count = 0;
        state.idle.clear();
    }
}

/// Closes expired connections, and ends when none is left to watch.
async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(pool) = pool.upgrade() else { return };
        let now = Instant::now();
        let mut state = pool.state.lock();
        state.idle.retain(|_, idle| {
            idle.retain(|idle| now < idle.expires);
            !idle.is_empty()
        });
        state.count = state.idle.values().map(Vec::len).sum();
        if state.count == 0 {
            state.sweeping = false;
            return;
        }
    }
}
