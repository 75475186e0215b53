//! The life of one server in one process, as a state machine with no I/O.
//!
//! [`Lifecycle::step`] takes an [`Event`] and returns the [`Effect`] to carry out. It is given the
//! stored [`Facts`] and not the reason that they changed, so adding, enabling, reconnecting and
//! restarting all take the same path.

mod state;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;

pub use self::state::SignInProgress;
use crate::{Backoff, Class, Error, after, until};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(60));
/// A connection that lasted this long resets the backoff.
const STABLE_AFTER: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// What the store says of a server.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Facts {
    /// Whether the server is enabled.
    pub enabled: bool,
    /// A fingerprint of all that needs a new connection: the target, the sign-in, a reconnect.
    pub identity: String,
    /// A fingerprint of the headers, which can change without a new connection.
    pub headers: String,
    /// Counts the explicit requests to connect.
    pub attempt: u64,
    /// Why a person must sign in, if one must.
    pub need: Option<Need>,
    /// A sign-in has just become necessary, and no process has made its link yet.
    pub link_owed: bool,
}

/// A stored reason to sign in.
#[derive(Debug, Clone, PartialEq)]
pub struct Need {
    /// What to tell the person.
    pub error: Error,
    /// When it arose.
    pub since: Timestamp,
    /// Whether a sign-in is needed even if a handshake succeeds, as when only calls get a 401.
    pub binding: bool,
}

/// How urgently this process needs the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    /// Keep it connected, and respect the backoff.
    Keep,
    /// A caller is waiting, so skip the backoff.
    Now,
    /// An explicit request: try even a failed server, and make a sign-in link if one is needed.
    Ask,
}

/// Identifies an attempt and its connection, so that events from an older one can be ignored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Run(u64);

/// An input to the state machine.
#[derive(Debug, Clone)]
pub enum Event {
    /// The store was read.
    Observed(Facts),
    /// This process needs the server.
    Demanded(Demand),
    /// This process has not used the server for a while.
    WentIdle,
    /// The attempt completed a handshake and a listing, in this protocol revision.
    Connected(Run, &'static str),
    /// The attempt, or the connection that came of it, failed.
    Failed(Run, Error),
    /// [`Lifecycle::deadline`] may have passed.
    Tick,
    /// The wall clock jumped, as after sleep.
    ClockJumped,
}

/// What the state machine's owner must do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Drop any connection and start this attempt.
    Connect {
        /// Identifies this attempt in later events.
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
    Connecting(Attempt),
    Ready(&'static str),
    NeedsAuth(Error),
    Retrying { error: Error, at: Timestamp },
    Failed(Error),
    Disabled,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Attempt {
    make_link: bool,
    is_retry: bool,
    /// The headers changed after the attempt began.
    old_headers: bool,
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
    /// Starts with no connection.
    pub fn new(facts: Facts, now: Timestamp) -> Self {
        let phase = match facts.enabled {
            true => Phase::Idle,
            false => Phase::Disabled,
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
            (Event::WentIdle, _) => self.go_idle(now),
            (Event::Connected(run, protocol_version), &Phase::Connecting(attempt))
                if run == self.run =>
            {
                if self.must_sign_in() {
                    return self.connect(now);
                }
                self.link_asked = false;
                self.enter(Phase::Ready(protocol_version), now);
                attempt.old_headers.then_some(Effect::Update)
            }
            (Event::Failed(run, error), _) if self.is_current(run) => self.fail(error, now, jitter),
            (Event::Tick, Phase::Retrying { at, .. }) if *at <= now => self.connect(now),
            (Event::ClockJumped, Phase::Retrying { .. }) => self.connect(now),
            (Event::ClockJumped, Phase::Ready(_)) => Some(Effect::Check),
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
        run == self.run && matches!(self.phase, Phase::Connecting(_) | Phase::Ready(_))
    }

    /// Whether this process has a use for the server.
    pub fn is_in_use(&self) -> bool {
        self.in_use
    }

    /// Whether any attempt is under way.
    pub fn is_connecting(&self) -> bool {
        self.attempt().is_some()
    }

    /// Whether no first attempt is under way. Callers that wait for servers do not wait for
    /// retries.
    pub fn is_settled(&self) -> bool {
        self.attempt().is_none_or(|attempt| attempt.is_retry)
    }

    fn attempt(&self) -> Option<Attempt> {
        match self.phase {
            Phase::Connecting(attempt) => Some(attempt),
            _ => None,
        }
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
            return self.try_again(now);
        }
        // Headers may change often, so a change neither restarts an attempt nor ends a backoff.
        if let Phase::Connecting(attempt) = &mut self.phase {
            attempt.old_headers |= new_headers;
        }
        let newly_owed = self.owes_link() && !(before.link_owed && before.need.is_some());
        match self.phase {
            Phase::Ready(_) if self.must_sign_in() => self.connect(now),
            // Other processes report that a sign-in is needed until a new connection succeeds.
            Phase::Ready(_) if new_headers && self.facts.need.is_some() => self.connect(now),
            Phase::Ready(_) => new_headers.then_some(Effect::Update),
            _ if asked => self.demand(Demand::Ask, now),
            Phase::NeedsAuth(_) if newly_owed || new_headers => self.try_again(now),
            Phase::Failed(_) if new_headers => self.try_again(now),
            _ => None,
        }
    }

    fn demand(&mut self, demand: Demand, now: Timestamp) -> Option<Effect> {
        self.in_use = true;
        let starts = match self.phase {
            Phase::Ready(_) | Phase::Disabled => return None,
            Phase::Connecting(_) => false,
            Phase::Idle => true,
            Phase::Retrying { .. } => demand != Demand::Keep,
            Phase::NeedsAuth(_) | Phase::Failed(_) => demand == Demand::Ask,
        };
        self.link_asked |= demand == Demand::Ask;
        if starts { self.connect(now) } else { None }
    }

    /// Disconnects. `NeedsAuth` and `Failed` have no connection, and stay so that status shows
    /// them.
    fn go_idle(&mut self, now: Timestamp) -> Option<Effect> {
        (self.in_use, self.link_asked, self.failures) = (false, false, 0);
        let is_active = self.is_current(self.run) || self.deadline().is_some();
        is_active.then(|| self.stop(Phase::Idle, now))
    }

    fn fail(&mut self, error: Error, now: Timestamp, jitter: u64) -> Option<Effect> {
        let was_ready = matches!(self.phase, Phase::Ready(_));
        if was_ready && until(self.since, now) >= STABLE_AFTER {
            self.failures = 0;
        }
        if error.class() == Class::Transient {
            let asked_for = error.retry_after().unwrap_or_default().min(MAX_RETRY_AFTER);
            let at = after(now, BACKOFF.wait(self.failures, jitter).max(asked_for));
            self.failures = self.failures.saturating_add(1);
            return Some(self.stop(Phase::Retrying { error, at }, now));
        }
        if self.attempt().is_some_and(|attempt| attempt.old_headers) {
            return self.connect(now);
        }
        if error.class() != Class::SignIn {
            self.link_asked = false;
            return Some(self.stop(Phase::Failed(error), now));
        }
        // A caller asked for a sign-in link during an attempt that makes none, so try again.
        let joined = self.link_asked && self.attempt().is_some_and(|attempt| !attempt.make_link);
        if joined || (was_ready && self.owes_link()) {
            return self.connect(now);
        }
        self.link_asked = false;
        Some(self.stop(Phase::NeedsAuth(error), now))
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
        let attempt = Attempt {
            make_link,
            is_retry,
            old_headers: false,
        };
        self.enter(Phase::Connecting(attempt), now);
        let run = self.run;
        Some(Effect::Connect { run, make_link })
    }

    fn stop(&mut self, phase: Phase, now: Timestamp) -> Effect {
        self.enter(phase, now);
        Effect::Disconnect
    }

    fn enter(&mut self, phase: Phase, now: Timestamp) {
        self.phase = phase;
        self.since = now;
    }

    fn must_sign_in(&self) -> bool {
        self.facts.need.as_ref().is_some_and(|need| need.binding)
    }

    fn owes_link(&self) -> bool {
        self.facts.link_owed && self.facts.need.is_some()
    }
}
