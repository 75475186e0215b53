//! Truthful status: what a process says, against what the servers saw and the store holds.

use std::collections::BTreeSet;
use std::time::Duration;

use mcpkeep::{Clock, Code, Error, Link, State, Status};

use super::assert_no_secret;
use crate::cast::{LOCAL, Slot};
use crate::convergence::is_for_a_person;
use crate::journal::{Pid, Visit};
use crate::replica::Process;
use crate::simulation::Simulation;

const TIME_TO_AGREE: Duration = Duration::from_secs(1);

/// Who has been given a server's tools.
#[derive(Default)]
pub struct Listings(BTreeSet<(Pid, Slot)>);

impl Simulation {
    pub fn check_visit(&mut self, visit: &Visit) {
        assert!(
            !self.has_converged || visit.is_parting || self.stored.wants(visit.slot),
            "removed stays removed: p{} still talks to {:?}",
            visit.pid,
            visit.slot
        );
        if visit.may_list {
            self.listings.0.insert((visit.pid, visit.slot));
        }
    }

    pub fn check_view(&mut self, replica: usize) {
        let process = self.replicas[replica].process.as_mut().unwrap();
        let (pid, view) = (process.pid, process.look());
        let before = std::mem::take(&mut process.view);
        for (slot, status) in &view {
            let link = status.state.link();
            let link = link.map(|link| self.links.learn(*slot, link));
            if before.get(slot).map(|status| &status.state) != Some(&status.state) {
                let (state, code) = (&status.state, status.state.error().map(|it| it.code()));
                self.note(format_args!(
                    "p{pid} shows {slot:?} {state} {code:?} {link:?}"
                ));
                assert_no_secret(&format!("{status:?}"));
            }
            self.check_status(replica, pid, *slot, status);
        }
        self.replicas[replica].process.as_mut().unwrap().view = view;
        let process = self.replicas[replica].process.as_ref().unwrap();
        if self.is_caught_up(process) {
            self.check_agreement(process);
            self.tally.count("views compared with the store");
        }
    }

    fn check_status(&self, replica: usize, pid: Pid, slot: Slot, status: &Status) {
        match &status.state {
            State::Ready { .. } => assert!(
                slot.server == LOCAL || self.listings.0.contains(&(pid, slot)),
                "truthful status: {slot:?} is ready, and never gave p{pid} its tools"
            ),
            State::NeedsAuth {
                link: Some(link), ..
            } => assert!(
                Some(self.replicas[replica].clock.now()) < link.expires_at(),
                "live links: {slot:?} shows an expired one"
            ),
            State::Failed { error, .. } => assert!(
                // The latter, for the moment before the process hears of the removal.
                is_for_a_person(error.code()) || error.code() == Code::UnknownServer,
                "truthful status: no fault explains {error:?}"
            ),
            _ => {}
        }
    }

    fn is_caught_up(&self, process: &Process) -> bool {
        let troubled_at = self.disturbed_at[process.pid].max(self.store_was_down_at);
        process.is_at_rest() && troubled_at + TIME_TO_AGREE <= self.now
    }

    fn check_agreement(&self, process: &Process) {
        let Process { pid, view, .. } = process;
        assert!(
            view.keys().eq(self.stored.servers.keys()),
            "truthful status: p{pid} has {:?}, and the store {:?}",
            view.keys(),
            self.stored.servers.keys()
        );
        for (slot, status) in view {
            // A process whose new token the server has rejected does not claim to be signed in.
            let is_rejected = status.state.error().map(Error::code) == Some(Code::NewTokenRejected);
            let is_signed_in = self.stored.is_signed_in(*slot) && !is_rejected;
            let stored = (self.stored.wants(*slot), is_signed_in);
            let is_true = (status.state != State::Disabled, status.signed_in) == stored;
            let is_ready = status.state.is_ready() && !self.stored.is_half_signed_in(*slot);
            let is_too_hopeful = is_ready && slot.lists_only_when_signed_in() && !status.signed_in;
            assert!(
                is_true && !is_too_hopeful,
                "truthful status: (enabled, signed in) is {stored:?}, and p{pid} says {status:?}"
            );
            let link = status.state.link();
            let is_dead =
                |it: &Link| (self.links.shown.iter()).any(|of| of.is_over && of.link == *it);
            assert!(
                !link.is_some_and(is_dead),
                "live links: p{pid} shows a dead one for {slot:?}"
            );
            let others = self.processes().filter(|(_, it)| self.is_caught_up(it));
            for (_, other) in others.filter(|_| is_ready) {
                let theirs = &other.view[slot].state;
                assert!(
                    !matches!(theirs, State::NeedsAuth { .. }),
                    "truthful status: {slot:?} is ready in p{pid}, and in p{} {theirs:?}",
                    other.pid
                );
            }
        }
    }
}
