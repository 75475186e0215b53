//! The life of one server in one process, as a state machine with no I/O.
//!
//! It is never told why something changed. It is shown the stored [`Facts`], compares them with
//! what it has, and answers with the one [`Effect`] that closes the gap. So add, enable, reconnect
//! and restart cannot differ.

mod state;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;

pub use self::state::SignInProgress;
use crate::{Backoff, Class, Error, after, until};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(60));
/// A connection that lasted this long has earned a fresh backoff.
const HEALTHY_SPELL: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// What the store says of a server.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Facts {
    /// Whether it is wanted at all.
    pub enabled: bool,
    /// Changes with whatever calls for a new connection: the target, the sign-in, a reconnect.
    pub identity: String,
    /// Changes with the headers, which a live connection can take over.
    pub headers: String,
    /// Rises each time somebody asks again.
    pub attempt: u64,
    /// Why a person must sign in, if one must.
    pub need: Option<Need>,
    /// The need is new, and no process has made its link yet.
    pub link_owed: bool,
}

/// A stored reason to sign in.
#[derive(Debug, Clone, PartialEq)]
pub struct Need {
    /// What to tell the person.
    pub error: Error,
    /// When it arose.
    pub since: Timestamp,
    /// It holds even if a handshake succeeds, as when only calls are challenged.
    pub binding: bool,
}

/// How badly this process wants the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    /// Keep it connected, at the backoff's pace.
    Keep,
    /// Somebody is waiting: skip the backoff.
    Now,
    /// Somebody asked again: make a real attempt, and a link if one is needed.
    Ask,
}

/// Names one attempt and the connection that came of it, so that late news of it can be ignored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Run(u64);

/// What happened.
#[derive(Debug, Clone)]
pub enum Event {
    /// The store was read.
    Observed(Facts),
    /// This process has a use for the server.
    Demanded(Demand),
    /// This process has had no use for it for a while.
    Rested,
    /// The attempt completed a handshake and a listing, in this protocol revision.
    Connected(Run, &'static str),
    /// The attempt, or the connection that came of it, failed.
    Broke(Run, Error),
    /// [`Lifecycle::deadline`] may have passed.
    Tick,
    /// The wall clock jumped, as after sleep.
    ClockJumped,
}

/// What to do about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Drop any connection and start this attempt.
    Connect {
        /// The name to report back under.
        run: Run,
        /// Whether somebody asked for a sign-in link.
        make_link: bool,
    },
    /// Drop the connection or attempt.
    Disconnect,
    /// Give the connection its new headers, and list again.
    Update,
    /// Find out whether the connection still works.
    Check,
}

#[derive(Debug, Clone, PartialEq)]
enum Phase {
    Idle,
    Connecting {
        make_link: bool,
        is_retry: bool,
        old_headers: bool,
    },
    Ready {
        protocol_version: &'static str,
    },
    NeedsAuth {
        error: Error,
    },
    Retrying {
        error: Error,
        at: Timestamp,
    },
    Failed {
        error: Error,
    },
    Disabled,
}

/// One server's state machine.
#[derive(Debug, Clone)]
pub struct Lifecycle {
    facts: Facts,
    phase: Phase,
    since: Timestamp,
    run: Run,
    in_use: bool,
    link_asked: bool,
    failures: u32,
}

impl Lifecycle {
    /// Starts with no connection, whatever any process had before.
    pub fn new(facts: Facts, now: Timestamp) -> Self {
        let phase = if facts.enabled {
            Phase::Idle
        } else {
            Phase::Disabled
        };
        Self {
            facts,
            phase,
            since: now,
            run: Run(0),
            in_use: false,
            link_asked: false,
            failures: 0,
        }
    }

    /// Takes one step. `jitter` is any random number.
    pub fn step(&mut self, event: Event, now: Timestamp, jitter: u64) -> Option<Effect> {
        match (event, &self.phase) {
            (Event::Observed(facts), _) => self.observe(facts, now),
            (Event::Demanded(demand), _) => self.demand(demand, now),
            (Event::Rested, _) => self.rest(now),
            (Event::Connected(run, protocol_version), &Phase::Connecting { old_headers, .. })
                if run == self.run =>
            {
                if self.is_bound_to_sign_in() {
                    return self.connect(now);
                }
                self.link_asked = false;
                self.enter(Phase::Ready { protocol_version }, now);
                old_headers.then_some(Effect::Update)
            }
            (Event::Broke(run, error), _) if self.is_current(run) => self.broke(error, now, jitter),
            (Event::Tick, Phase::Retrying { at, .. }) if *at <= now => self.connect(now),
            (Event::ClockJumped, Phase::Retrying { .. }) => self.connect(now),
            (Event::ClockJumped, Phase::Ready { .. }) => Some(Effect::Check),
            _ => None,
        }
    }

    /// When it next needs an [`Event::Tick`].
    pub fn deadline(&self) -> Option<Timestamp> {
        match self.phase {
            Phase::Retrying { at, .. } => Some(at),
            _ => None,
        }
    }

    /// The facts that it last saw.
    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// Whether this run is the attempt under way or the live connection.
    pub fn is_current(&self, run: Run) -> bool {
        run == self.run && matches!(self.phase, Phase::Connecting { .. } | Phase::Ready { .. })
    }

    /// Whether this process has a use for the server.
    pub fn is_in_use(&self) -> bool {
        self.in_use
    }

    /// Whether any attempt is under way.
    pub fn is_connecting(&self) -> bool {
        matches!(self.phase, Phase::Connecting { .. })
    }

    /// Whether no first attempt is under way. A retry never holds up a turn.
    pub fn is_settled(&self) -> bool {
        !matches!(
            self.phase,
            Phase::Connecting {
                is_retry: false,
                ..
            }
        )
    }

    fn observe(&mut self, facts: Facts, now: Timestamp) -> Option<Effect> {
        let before = std::mem::replace(&mut self.facts, facts);
        if !self.facts.enabled {
            self.link_asked = false;
            return (self.phase != Phase::Disabled).then(|| self.stop(Phase::Disabled, now));
        }
        let new_headers = before.headers != self.facts.headers;
        let asked = self.in_use && before.attempt != self.facts.attempt;
        if !before.enabled || before.identity != self.facts.identity {
            self.failures = 0;
            self.link_asked = asked;
            self.phase = Phase::Idle;
            return if self.in_use {
                self.connect(now)
            } else {
                Some(self.stop(Phase::Idle, now))
            };
        }
        // Headers may change on every turn, so they neither cut an attempt short nor end a backoff.
        if let Phase::Connecting { old_headers, .. } = &mut self.phase {
            *old_headers |= new_headers;
        }
        let newly_owed = self.owes_link() && !(before.link_owed && before.need.is_some());
        match self.phase {
            Phase::Ready { .. } if self.is_bound_to_sign_in() => self.connect(now),
            // Other processes show the need until a connection with the new headers disproves it.
            Phase::Ready { .. } if new_headers && self.facts.need.is_some() => self.connect(now),
            Phase::Ready { .. } => new_headers.then_some(Effect::Update),
            _ if asked => self.demand(Demand::Ask, now),
            Phase::NeedsAuth { .. } if newly_owed || new_headers => self.try_again(now),
            Phase::Failed { .. } if new_headers => self.try_again(now),
            _ => None,
        }
    }

    fn demand(&mut self, demand: Demand, now: Timestamp) -> Option<Effect> {
        self.in_use = true;
        let starts = match self.phase {
            Phase::Ready { .. } | Phase::Disabled => return None,
            Phase::Connecting { .. } => false,
            Phase::Idle => true,
            Phase::Retrying { .. } => demand != Demand::Keep,
            Phase::NeedsAuth { .. } | Phase::Failed { .. } => demand == Demand::Ask,
        };
        self.link_asked |= demand == Demand::Ask;
        if starts { self.connect(now) } else { None }
    }

    /// A state that waits for a person holds no connection, and stays to say so.
    fn rest(&mut self, now: Timestamp) -> Option<Effect> {
        (self.in_use, self.link_asked, self.failures) = (false, false, 0);
        matches!(
            self.phase,
            Phase::Connecting { .. } | Phase::Ready { .. } | Phase::Retrying { .. }
        )
        .then(|| self.stop(Phase::Idle, now))
    }

    fn broke(&mut self, error: Error, now: Timestamp, jitter: u64) -> Option<Effect> {
        let was_ready = matches!(self.phase, Phase::Ready { .. });
        if was_ready && until(self.since, now) >= HEALTHY_SPELL {
            self.failures = 0;
        }
        if error.class() == Class::Transient {
            let asked_for = error.retry_after().unwrap_or_default().min(MAX_RETRY_AFTER);
            let at = after(now, BACKOFF.wait(self.failures, jitter).max(asked_for));
            self.failures = self.failures.saturating_add(1);
            return Some(self.stop(Phase::Retrying { error, at }, now));
        }
        if matches!(
            self.phase,
            Phase::Connecting {
                old_headers: true,
                ..
            }
        ) {
            return self.connect(now);
        }
        if error.class() != Class::SignIn {
            self.link_asked = false;
            return Some(self.stop(Phase::Failed { error }, now));
        }
        // Somebody who joined this attempt wanted a link that it was not told to make.
        let joined = self.link_asked
            && matches!(
                self.phase,
                Phase::Connecting {
                    make_link: false,
                    ..
                }
            );
        if joined || (was_ready && self.owes_link()) {
            return self.connect(now);
        }
        self.link_asked = false;
        Some(self.stop(Phase::NeedsAuth { error }, now))
    }

    fn try_again(&mut self, now: Timestamp) -> Option<Effect> {
        if self.in_use {
            self.connect(now)
        } else {
            Some(self.stop(Phase::Idle, now))
        }
    }

    fn connect(&mut self, now: Timestamp) -> Option<Effect> {
        let is_retry = matches!(self.phase, Phase::Retrying { .. });
        let make_link = self.link_asked;
        self.run = Run(self.run.0 + 1);
        self.enter(
            Phase::Connecting {
                make_link,
                is_retry,
                old_headers: false,
            },
            now,
        );
        Some(Effect::Connect {
            run: self.run,
            make_link,
        })
    }

    fn stop(&mut self, phase: Phase, now: Timestamp) -> Effect {
        self.enter(phase, now);
        Effect::Disconnect
    }

    fn enter(&mut self, phase: Phase, now: Timestamp) {
        self.phase = phase;
        self.since = now;
    }

    fn is_bound_to_sign_in(&self) -> bool {
        self.facts.need.as_ref().is_some_and(|need| need.binding)
    }

    fn owes_link(&self) -> bool {
        self.facts.link_owed && self.facts.need.is_some()
    }
}
