//! One run: the parts, and the step that moves one of them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::{MasterKey, Result};
use mcpkeep_store::{Cipher, KeySource};
use mcpkeep_testkit::MemoryStore;

use crate::cast::{DOCS, MAIL, OWNERS, Owner, SERVERS, Slot, WIKI, crowd};
use crate::checks::{Approvals, Calls, Grants, Links, Listings};
use crate::clock::{OwnClock, TrueClock};
use crate::dice::Dice;
use crate::errand::{Answer, Errand};
use crate::faults::{self, Spell};
use crate::journal::{Journal, Pid};
use crate::outside::Outside;
use crate::replica::{Process, Replica};
use crate::stored::Stored;
use crate::trace::{self, Tally};
use crate::users;

pub const REPLICAS: usize = 3;
const TIME_OF_FAULTS: Duration = Duration::from_secs(120);
/// A run with a crowd takes many times as long as another.
const SEEDS_PER_CROWD: u64 = 12;
/// It is among the seeds that CI runs.
pub const FIRST_CROWD: u64 = 5;

pub struct Simulation {
    pub dice: Dice,
    pub tally: Tally,
    pub journal: Journal,
    /// Since the run began. No jump of a clock moves it.
    pub now: Duration,
    pub clock: Arc<TrueClock>,
    pub key: MasterKey,
    pub store: Arc<MemoryStore>,
    pub replicas: [Replica; REPLICAS],
    pub outside: Outside,

    pub owners: Vec<Owner>,
    pub servers: Vec<&'static str>,
    pub uses_vault: bool,

    pub errands: BTreeMap<usize, Errand>,
    pub errands_begun: usize,
    /// The last errand to return, and its answer.
    pub returned: Option<(usize, Result<Answer>)>,
    /// The value of the header that rotates.
    pub turn: usize,
    /// What the last user dealt with. The next one is likely to get in their way.
    pub focus: Slot,

    pub spells: Vec<Spell>,
    /// For each process, when a fault last kept it, and not all others, from the store.
    pub disturbed_at: Vec<Duration>,
    pub store_was_down_at: Duration,
    pub clocks_have_differed: bool,
    /// The process that did something delicate in the last step.
    pub exposed: Option<Pid>,
    pub has_converged: bool,

    pub stored: Stored,
    pub grants: Grants,
    pub links: Links,
    pub calls: Calls,
    pub approvals: Approvals,
    pub listings: Listings,
}

enum Move {
    RunOutside,
    Run(usize),
    /// Decides the fate of a replica's store call.
    Answer(usize, usize),
}

impl Simulation {
    pub fn new(seed: u64) -> Self {
        let (dice, clock, journal) = (Dice::new(seed), TrueClock::new(), Journal::default());
        let outside = Outside::new(&dice, clock.clone(), &journal);
        let (store, random) = (MemoryStore::new(clock.clone()), dice.generator());
        let key = MasterKey::generate(&*random);
        let source = KeySource::Given(key.clone());
        let cipher = (outside.machine).finish(Cipher::open(&*store, &source, random));
        // The fewer there are, the more often two users meet.
        let has_crowd = seed % SEEDS_PER_CROWD == FIRST_CROWD;
        let owners = match has_crowd {
            true => crowd().collect(),
            false => OWNERS[..=dice.below(OWNERS.len())].to_vec(),
        };
        let protected = dice.among([MAIL, DOCS, WIKI]);
        let mut servers = SERVERS.to_vec();
        servers.retain(|server| *server == protected || !has_crowd && dice.one_in(4));
        Self {
            tally: Tally::default(),
            journal,
            now: Duration::ZERO,
            key,
            store,
            replicas: std::array::from_fn(|_| Replica {
                clock: OwnClock::new(clock.clone()),
                process: None,
            }),
            clock,
            outside,
            focus: owners[0].slot(protected),
            owners,
            servers,
            uses_vault: dice.one_in(3),
            errands: BTreeMap::new(),
            errands_begun: 0,
            returned: None,
            turn: 0,
            spells: Vec::new(),
            disturbed_at: Vec::new(),
            store_was_down_at: Duration::ZERO,
            clocks_have_differed: false,
            exposed: None,
            has_converged: false,
            stored: Stored::new(cipher.unwrap()),
            grants: Grants::default(),
            links: Links::default(),
            calls: Calls::default(),
            approvals: Approvals::default(),
            listings: Listings::default(),
            dice,
        }
    }

    pub fn run(mut self) -> Tally {
        (0..REPLICAS).for_each(|replica| self.start(replica));
        let (deeds, faults) = (users::mix(&self.dice), faults::mix(&self.dice));
        let calm = self.dice.among([1, 1, 3]);
        if self.owners.len() > OWNERS.len() {
            self.begin_with_storm();
        }
        while self.now < TIME_OF_FAULTS {
            // Both come most often just when they can do the most harm.
            let (deed_odds, fault_odds) = match (self.step(), self.exposed) {
                (_, Some(_)) => (25, 12),
                (Pace::Idle, None) => (2, 10),
                (Pace::Busy, None) => (300, 400),
            };
            if self.dice.one_in(deed_odds) {
                self.act(self.dice.pick(deeds.iter().copied()).unwrap());
            }
            if self.dice.one_in(fault_odds * calm)
                && let Some(fault) = self.dice.pick(faults.iter().copied())
            {
                self.inject(fault);
            }
        }
        self.leave_work_undone();
        self.converge();
        let counters = self.outside.issuer.counters();
        for (what, amount) in [
            ("seeds", 1),
            ("simulated seconds", self.now.as_secs()),
            ("refreshes", counters.refreshes as u64),
            ("revocations", counters.revocations as u64),
            ("tokens or codes presented again", counters.reuses as u64),
        ] {
            self.tally.add(what, amount);
        }
        (0..REPLICAS).for_each(|replica| self.kill(replica));
        self.tally
    }

    /// Moves one thing that can move, or else time, and checks the guarantees.
    pub fn step(&mut self) -> Pace {
        self.tally.count("steps");
        self.exposed = None;
        let (pace, ran) = match self.dice.pick(self.moves()) {
            None => {
                self.pass(self.dice.millis(50..1000));
                (Pace::Idle, None)
            }
            Some(_) if self.dice.one_in(60) => {
                self.pass(self.dice.millis(1..30));
                (Pace::Busy, None)
            }
            Some(Move::RunOutside) => {
                self.outside.machine.run();
                (Pace::Busy, None)
            }
            Some(Move::Run(replica)) => (Pace::Busy, Some(replica)),
            Some(Move::Answer(replica, call)) => {
                self.decide_fate(replica, call);
                (Pace::Busy, Some(replica))
            }
        };
        if let Some(replica) = ran {
            let process = self.replicas[replica].process.as_mut().unwrap();
            process.machine.run();
        }
        self.check(ran);
        pace
    }

    fn moves(&self) -> Vec<Move> {
        let mut moves = Vec::from_iter(self.outside.machine.has_work().then_some(Move::RunOutside));
        for (replica, process) in self.processes().filter(|(at, _)| !self.is_paused(*at)) {
            moves.extend(process.machine.has_work().then_some(Move::Run(replica)));
            let waiting = process.store.waiting.lock();
            let due = (0..waiting.len()).filter(|call| waiting[*call].not_before <= self.now);
            moves.extend(due.map(|call| Move::Answer(replica, call)));
        }
        moves
    }

    pub fn pass(&mut self, time: Duration) {
        self.now += time;
        self.clock.advance(time);
        self.outside.machine.pass(time);
        for replica in 0..REPLICAS {
            let is_asleep = self.is_asleep(replica);
            if let (Some(process), false) = (&mut self.replicas[replica].process, is_asleep) {
                process.machine.pass(time);
            }
        }
        self.follow_spells();
    }

    pub fn processes(&self) -> impl Iterator<Item = (usize, &Process)> {
        let replicas = self.replicas.iter().enumerate();
        replicas.filter_map(|(at, replica)| Some((at, replica.process.as_ref()?)))
    }

    pub fn note(&self, what: impl Display) {
        trace::note(self.now, what);
    }
}

/// Whether a step found anything to do but wait.
pub enum Pace {
    Busy,
    Idle,
}
