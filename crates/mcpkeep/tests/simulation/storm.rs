//! Many grants that fall due together, and a store that fails in the middle of their refreshes.

use std::time::Duration;

use crate::cast::Slot;
use crate::errand::Task;
use crate::faults::Fault;
use crate::outside::TOKEN_LIFE;
use crate::simulation::{REPLICAS, Simulation};

impl Simulation {
    /// Signs every owner in to the first server, and has a storm with no other fault, since most
    /// faults would excuse a token that is sent twice.
    pub fn begin_with_storm(&mut self) {
        self.tally.count("runs with a crowd");
        // No browser brings its callback by itself meanwhile.
        self.has_converged = true;
        for owner in self.owners.clone() {
            let slot = owner.slot(self.servers[0]);
            self.perform(0, Task::Add(slot)).unwrap();
            self.perform(0, Task::Call(slot)).ok();
            let link = self.ask_again(0, slot).expect("a link");
            self.sign_in(link, true).unwrap();
        }
        self.has_converged = false;
        self.inject_for(Fault::RefreshStorm, Duration::from_secs(5));
        while !self.spells.is_empty() {
            self.step();
        }
    }

    /// Makes every token expire, and calls for each at one replica.
    pub fn begin_storm(&mut self, replica: usize) {
        self.leap(TOKEN_LIFE);
        // The leap excuses a reply that is lost at the same instant.
        self.pass(Duration::from_millis(1));
        self.call_all_signed_in(replica);
    }

    /// A refresh token has just been sent. In a storm, the store may now go down for longer than a
    /// lease lasts, and the sender is left with a backlog.
    pub fn interrupt_storm(&mut self) {
        let is_first = self.is_in_force(Fault::RefreshStorm) && !self.is_in_force(Fault::StoreBusy);
        if is_first && self.dice.one_in(5) {
            let outage = self.dice.millis(10_000..15_000);
            self.inject_for(Fault::StoreDown, outage);
            self.inject_for(Fault::StoreBusy, outage + Duration::from_secs(20));
            self.tally.count("outages in a storm");
        }
    }

    /// The callers whom an outage failed try again, at every replica.
    pub fn retry_after_outage(&mut self) {
        if self.is_in_force(Fault::StoreBusy) {
            (0..REPLICAS).for_each(|replica| self.call_all_signed_in(replica));
        }
    }

    fn call_all_signed_in(&mut self, replica: usize) {
        let slots = self.stored.servers.keys().copied();
        let slots: Vec<Slot> = slots.filter(|it| self.stored.is_signed_in(*it)).collect();
        for slot in slots {
            self.begin(replica, Task::Call(slot));
        }
    }
}
