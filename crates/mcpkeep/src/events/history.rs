//! One server's week for a person: the states that it was in, and what happened to it.
//!
//! Every process logs the states of its own connection, so most events repeat the one before. A
//! process that is killed logs no end, so a state lasts only until that process's next event.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use mcpkeep_core::hint::{Reader, Worded};
use mcpkeep_core::{Error, State, Status, Timestamp};
use serde::Serialize;

use super::{Event, EventKind};

pub(super) const MAX_EVENTS: usize = 100;
const MAX_PERIODS: usize = 200;
const MAX_SIGHTINGS: usize = 50_000;
const IDLE: &str = "idle";
const DISABLED: &str = "disabled";
const STATES: [&str; 5] = ["ready", "needs_auth", "retrying", "failed", DISABLED];

/// What happened to one server in the last seven days, in any process.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct History {
    /// Oldest first. Each lasts until the next, and the last until now.
    pub periods: Vec<Period>,
    /// The last hundred, oldest first, without refreshes, approvals of calls and repeated states.
    pub events: Vec<Event>,
}

/// A time that a server spent in one state.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Period {
    /// The state's name in JSON. It is `idle` while no process is known to have used the server.
    pub state: &'static str,
    /// When it began.
    #[serde(serialize_with = "super::to_the_second")]
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub from: Timestamp,
}

impl Worded for History {
    fn worded(mut self, reader: &dyn Reader) -> Self {
        self.events = self.events.worded(reader);
        self
    }
}

/// A state that one process saw, or with no process, one that was stored for all.
struct Sighting {
    at: Timestamp,
    state: &'static str,
    process: Option<u64>,
}

/// Takes a server's events, oldest first.
#[derive(Default)]
pub(super) struct HistoryBuilder {
    sightings: VecDeque<Sighting>,
    events: VecDeque<Event>,
    last_listed: Option<(&'static str, Option<String>)>,
}

impl HistoryBuilder {
    pub fn add(&mut self, event: Event) {
        match event.kind {
            EventKind::State => {
                let state = known_state(event.state.as_deref().unwrap_or_default());
                self.saw(event.at, state, Some(&event.process));
                let why = event.error.as_ref().map(Error::message).map(str::to_owned);
                let listed = Some((state, why));
                if state == IDLE || self.last_listed == listed {
                    return;
                }
                self.last_listed = listed;
            }
            // What came before was another server of this name.
            EventKind::Added => *self = Self::default(),
            EventKind::Disabled => self.switched(event.at, DISABLED),
            EventKind::Enabled => self.switched(event.at, IDLE),
            EventKind::ApprovalRequested
            | EventKind::ApprovalAllowed
            | EventKind::ApprovalDenied => return,
            _ => {}
        }
        push_bounded(&mut self.events, event, MAX_EVENTS);
    }

    fn switched(&mut self, at: Timestamp, state: &'static str) {
        self.last_listed = None;
        self.saw(at, state, None);
    }

    fn saw(&mut self, at: Timestamp, state: &'static str, process: Option<&str>) {
        let sighting = Sighting {
            // Processes write their events a moment late, and their clocks differ.
            at: self.sightings.back().map_or(at, |last| at.max(last.at)),
            state,
            process: process.map(hash),
        };
        push_bounded(&mut self.sightings, sighting, MAX_SIGHTINGS);
    }

    /// `status` is what the process with the id `own` sees now.
    pub fn finish(mut self, of_grant: Vec<Event>, own: &str, status: &Status) -> History {
        if status.state != State::Connecting {
            let state = known_state(status.state.as_str());
            self.saw(status.since, state, Some(own));
        }
        let added = self.events.front().filter(|it| it.kind == EventKind::Added);
        let first_id = added.map_or(0, |event| event.id);
        let mut events = Vec::from(self.events);
        events.extend(of_grant.into_iter().filter(|event| event.id > first_id));
        events.sort_by_key(|event| event.id);
        events.drain(..events.len().saturating_sub(MAX_EVENTS));
        History {
            periods: periods(&self.sightings, hash(own)),
            events,
        }
    }
}

fn periods(sightings: &VecDeque<Sighting>, own: u64) -> Vec<Period> {
    let mut seen_later = HashSet::from([own]);
    let is_seen_again = |it: &Sighting| it.process.is_none_or(|id| !seen_later.insert(id));
    let lasts = Vec::from_iter(sightings.iter().rev().map(is_seen_again));

    let mut periods = VecDeque::<Period>::new();
    let mut lasting = Vec::<&Sighting>::new();
    for (sighting, lasts) in sightings.iter().zip(lasts.into_iter().rev()) {
        let Sighting { at, state, process } = *sighting;
        lasting.retain(|other| process.is_some() && other.process != process);
        if lasts && state != IDLE {
            lasting.push(sighting);
        }
        // A command that came and went gets a period only if it found something new.
        let last_known = periods.iter().rfind(|period| period.state != IDLE);
        let is_news = state != IDLE && last_known.is_none_or(|period| period.state != state);
        let afterwards = lasting.last().map_or(IDLE, |other| other.state);
        for state in is_news.then_some(state).into_iter().chain([afterwards]) {
            if periods.back().is_none_or(|last| last.state != state) {
                periods.push_back(Period { state, from: at });
            }
        }
        if periods.len() > MAX_PERIODS {
            make_room(&mut periods);
        }
    }
    periods.into()
}

/// Counts the oldest routine connection as idle time, so that outages are the last to go.
fn make_room(periods: &mut VecDeque<Period>) {
    let states = Vec::from_iter(periods.iter().map(|period| period.state));
    let routine = states.windows(3).position(|it| it == [IDLE, "ready", IDLE]);
    periods.drain(routine.map_or(0..2, |at| at + 1..at + 3));
}

fn known_state(name: &str) -> &'static str {
    STATES.into_iter().find(|it| *it == name).unwrap_or(IDLE)
}

fn hash(process: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(process)
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, max: usize) {
    if queue.len() == max {
        queue.pop_front();
    }
    queue.push_back(item);
}
