//! What goes wrong, and for how long.

use std::time::Duration;

use mcpkeep_testkit::{Intercept, Reply, Request, Site};

use crate::cast::LOCAL;
use crate::dice::Dice;
use crate::journal::Fact;
use crate::outside::spent_by;
use crate::simulation::{REPLICAS, Simulation};
use crate::storage::Fate;

pub const MAX_SKEW: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Crash,
    /// SIGSTOP: its timers are all overdue when it goes on.
    Pause,
    /// As a laptop does: its timers stand still too.
    Sleep,
    /// One replica's clock jumps ahead or back, and later jumps again to the right time.
    ClockSkew,
    /// All clocks jump ahead, and no timer fires.
    ClockLeap,
    StoreDown,
    StoreCutOff,
    /// Some of a replica's store calls fail, before or after they take effect.
    StoreFlaky,
    StoreSlow,
    /// A replica's commits wait seconds behind its backlog, while reads and leases stay quick.
    StoreBusy,
    /// The change feed forgets what a replica has not read yet.
    FeedTrimmed,
    Unreachable,
    IssuerDown,
    /// 5xx, 429, a broken connection, a lost reply or a long delay.
    IssuerRequests,
    /// As the issuer's, and 403.
    ServerRequests,
    ServerRestart,
    TokensExpired,
    GrantsRevoked,
    /// All tokens fall due at once. See `storm.rs`.
    RefreshStorm,
}

const FAULTS: [(Fault, usize); 19] = [
    (Fault::Crash, 4),
    (Fault::Pause, 4),
    (Fault::Sleep, 2),
    (Fault::ClockSkew, 2),
    (Fault::ClockLeap, 1),
    (Fault::StoreDown, 2),
    (Fault::StoreCutOff, 2),
    (Fault::StoreFlaky, 3),
    (Fault::StoreSlow, 3),
    (Fault::StoreBusy, 1),
    (Fault::FeedTrimmed, 1),
    (Fault::Unreachable, 2),
    (Fault::IssuerDown, 1),
    (Fault::IssuerRequests, 5),
    (Fault::ServerRequests, 5),
    (Fault::ServerRestart, 2),
    (Fault::TokensExpired, 2),
    (Fault::GrantsRevoked, 2),
    (Fault::RefreshStorm, 1),
];

pub fn mix(dice: &Dice) -> Vec<Fault> {
    dice.swarm(&FAULTS)
}

pub fn names() -> impl Iterator<Item = String> {
    FAULTS.into_iter().map(|(fault, _)| name(fault))
}

fn name(fault: Fault) -> String {
    format!("fault: {fault:?}")
}

/// A fault in force.
pub struct Spell {
    fault: Fault,
    replica: usize,
    ends: Duration,
    intercept: Option<Intercept>,
}

impl Simulation {
    pub fn inject(&mut self, fault: Fault) {
        // The lease lasts ten seconds, and a token request may take thirty.
        let lasts = self.dice.among([100..3_000, 3_000..15_000, 10_000..45_000]);
        self.inject_for(fault, self.dice.millis(lasts));
    }

    pub fn inject_for(&mut self, fault: Fault, lasts: Duration) {
        let exposed = self
            .processes()
            .find(|(_, it)| Some(it.pid) == self.exposed);
        let replica = exposed.map_or(self.dice.below(REPLICAS), |(replica, _)| replica);
        if self.suffers(replica, fault) {
            return;
        }
        self.tally.count(&name(fault));
        self.note(format_args!("{fault:?} for {lasts:?} (replica {replica})"));
        let server = self.dice.pick(&self.servers).unwrap();
        let (is_local, server) = (*server == LOCAL, self.outside.servers[server].clone());
        let mut intercept = None;
        match fault {
            Fault::Crash => self.kill(replica),
            Fault::ClockSkew => {
                let seconds = self.dice.below(MAX_SKEW.as_secs() as usize) as i64;
                let skew = self.dice.among([seconds, -seconds]);
                self.note(format_args!("  by {skew} s"));
                self.replicas[replica].clock.set_skew(skew);
                self.clocks_have_differed = true;
            }
            Fault::ClockLeap => self.leap(lasts * 2),
            Fault::RefreshStorm => self.begin_storm(replica),
            Fault::FeedTrimmed => self.store.forget_changes(),
            Fault::Unreachable => {
                let addresses = &self.outside.addresses;
                let address = [addresses[0], *self.dice.pick(addresses).unwrap()];
                intercept = Some(self.outside.network.refuse(self.dice.among(address)));
            }
            Fault::IssuerDown => {
                let rule = self.outside.issuer.intercept(self.striker(false));
                intercept = Some(rule.reply(Reply::status(503)));
            }
            Fault::IssuerRequests => intercept = Some(self.spoil(&self.outside.issuer, false)),
            Fault::ServerRequests | Fault::ServerRestart if is_local => server.drop_streams(),
            Fault::ServerRequests => intercept = Some(self.spoil(&server, true)),
            Fault::ServerRestart => {
                let machine = self.outside.machine.handle();
                machine.spawn(async move { server.restart().await });
            }
            Fault::TokensExpired => self.outside.issuer.expire_access_tokens(),
            Fault::GrantsRevoked => self.outside.issuer.revoke_grants(),
            _ => {}
        }
        self.spells.push(Spell {
            fault,
            replica,
            ends: self.now + lasts,
            intercept,
        });
        self.follow_spells();
    }

    pub fn leap(&mut self, time: Duration) {
        self.clock.advance(time);
        // Every lease has run out.
        (0..REPLICAS).for_each(|replica| self.disturb(replica));
    }

    /// Picks any request but the browser's, or only those that must not be repeated or forgotten.
    fn striker(&self, only_delicate: bool) -> impl Fn(&Request) -> bool + use<> {
        let journal = self.journal.clone();
        move |request: &Request| {
            if let Some(secret) = spent_by(request) {
                journal.record(Fact::Spoiled(secret));
            }
            let is_browsers = request.is_authorization() || request.path == "/consent";
            let is_delicate = request.is_token() || request.is_revocation() || request.is_call();
            !is_browsers && (is_delicate || !only_delicate)
        }
    }

    fn spoil(&self, site: &Site, may_forbid: bool) -> Intercept {
        let strikes = self.striker(self.dice.one_in(2));
        let rule = site.intercept(strikes).times(self.dice.among([1, 3, 1000]));
        let way = self.dice.below(7 + usize::from(may_forbid));
        self.note(format_args!("  at {}, in way {way}", site.origin()));
        match way {
            0 => rule.reply(Reply::status(503)),
            1 => rule.reply(Reply::status(429).header("retry-after", "5")),
            2 => rule.drop_connection(),
            3 => rule.drop_reply(),
            4 => rule.replace_reply(Reply::status(502)),
            5 => rule.hold(),
            6 => rule.hold_reply(),
            _ => rule.reply(Reply::status(403)),
        }
    }

    fn suffers(&self, replica: usize, fault: Fault) -> bool {
        let is_for_all = fault == Fault::StoreDown;
        let mut spells = self.spells.iter();
        spells.any(|spell| spell.fault == fault && (is_for_all || spell.replica == replica))
    }

    pub fn is_in_force(&self, fault: Fault) -> bool {
        self.spells.iter().any(|spell| spell.fault == fault)
    }

    pub fn is_paused(&self, replica: usize) -> bool {
        self.suffers(replica, Fault::Pause) || self.is_asleep(replica)
    }

    pub fn is_asleep(&self, replica: usize) -> bool {
        self.suffers(replica, Fault::Sleep)
    }

    fn disturb(&mut self, replica: usize) {
        if let Some(process) = &self.replicas[replica].process {
            self.disturbed_at[process.pid] = self.now;
        }
    }

    /// Notes whom the faults in force disturb, and ends those whose time is up.
    pub fn follow_spells(&mut self) {
        let was_down = self.is_in_force(Fault::StoreDown);
        for spell in std::mem::take(&mut self.spells) {
            match spell.fault {
                Fault::StoreDown => self.store_was_down_at = self.now,
                Fault::Pause
                | Fault::Sleep
                | Fault::StoreCutOff
                | Fault::StoreFlaky
                | Fault::StoreSlow => self.disturb(spell.replica),
                _ => {}
            }
            if self.now < spell.ends {
                self.spells.push(spell);
                continue;
            }
            self.note(format_args!(
                "{:?} ends (replica {})",
                spell.fault, spell.replica
            ));
            spell.intercept.iter().for_each(Intercept::release);
            match spell.fault {
                Fault::Crash => self.start(spell.replica),
                Fault::ClockSkew => self.replicas[spell.replica].clock.set_skew(0),
                _ => {}
            }
        }
        if was_down && !self.is_in_force(Fault::StoreDown) {
            self.retry_after_outage();
        }
    }

    pub fn decide_fate(&mut self, replica: usize, call: usize) {
        let suffers = |fault| self.suffers(replica, fault);
        let store = &self.replicas[replica].process.as_ref().unwrap().store;
        let mut waiting = store.waiting.lock();
        let slow = (self.spells.iter())
            .find(|spell| spell.fault == Fault::StoreSlow && spell.replica == replica);
        if let Some(slow) = slow.filter(|_| self.dice.one_in(4)) {
            waiting[call].not_before = slow.ends.min(self.now + self.dice.millis(1..30_000));
            return;
        }
        let is_busy = suffers(Fault::StoreBusy) && !suffers(Fault::StoreDown);
        if is_busy && std::mem::take(&mut waiting[call].is_new_commit) {
            waiting[call].not_before = self.now + self.dice.millis(1..6_000);
            return;
        }
        let fails = suffers(Fault::StoreDown)
            || suffers(Fault::StoreCutOff)
            || suffers(Fault::StoreFlaky) && self.dice.one_in(4);
        let fate = match fails {
            true => Fate::Fail,
            false => self.dice.among([Fate::Pass, Fate::Pass, Fate::Linger]),
        };
        // Its caller may have gone.
        let _ = waiting.remove(call).fate.send(fate);
        self.tally.add("store calls failed", u64::from(fails));
    }
}
