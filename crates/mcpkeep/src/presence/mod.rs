//! Keeping only what is in use: a quiet agent's connections go idle, it leaves memory, and, if the
//! operator wants, it is at last deleted.

mod expiry;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

pub(crate) use self::expiry::{UsageRow, delete_unused_agents, record_all_use};
use crate::roster::Roster;
use crate::shared::Shared;

const MAX_SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// The signs of life of one agent. Requests only raise flags, and a sweep reads the clock.
pub(crate) struct Presence {
    /// A connection was wanted since the last sweep.
    wanted: AtomicBool,
    /// Anything at all was asked of the agent since the last sweep.
    visited: AtomicBool,
    last_wanted: Mutex<Instant>,
    stamp: Mutex<expiry::Stamp>,
}

impl Presence {
    pub fn new() -> Self {
        Self {
            wanted: AtomicBool::new(false),
            visited: AtomicBool::new(false),
            last_wanted: Mutex::new(Instant::now()),
            stamp: Mutex::default(),
        }
    }

    pub fn want(&self) {
        self.wanted.store(true, Ordering::SeqCst);
        self.visit();
    }

    pub fn visit(&self) {
        self.visited.store(true, Ordering::Relaxed);
    }

    pub fn is_wanted(&self) -> bool {
        self.wanted.load(Ordering::SeqCst)
    }
}

pub(crate) async fn keep_sweeping(shared: Arc<Shared>) {
    let settings = &shared.settings;
    let interval = (settings.idle_after.map(|quiet| quiet / 4).into_iter())
        .chain(settings.delete_agents_after.map(expiry::precision))
        .fold(MAX_SWEEP_INTERVAL, Duration::min);
    loop {
        sleep(interval).await;
        for roster in shared.loaded_rosters() {
            rest_if_quiet(&roster);
        }
        record_all_use(&shared).await;
        // Nobody can get a handle while this is locked, so one that has none stays that way.
        let mut unloaded = Vec::new();
        shared.rosters.lock().retain(|_, roster| {
            let stays = roster.presence.stamp.lock().is_fresh() || !roster.is_abandoned();
            unloaded.extend((!stays).then(|| roster.clone()));
            stays
        });
        unloaded.iter().for_each(|roster| roster.retire_all());
    }
}

fn rest_if_quiet(roster: &Roster) {
    let presence = &roster.presence;
    if roster.has_listeners() || roster.known().iter().any(|server| server.is_busy()) {
        presence.want();
    }
    let mut last_wanted = presence.last_wanted.lock();
    if presence.wanted.swap(false, Ordering::SeqCst) {
        *last_wanted = Instant::now();
    }
    let quiet_for = last_wanted.elapsed();
    if (roster.shared.settings.idle_after).is_some_and(|spell| quiet_for >= spell) {
        roster.rest();
    }
}
