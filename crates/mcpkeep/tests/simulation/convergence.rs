//! After the faults: everything settles by itself, and then a person can make every server work.

use std::time::Duration;

use mcpkeep::{Class, Code, Error, Result, State, Status};

use crate::cast::{LOCAL, Slot};
use crate::errand::{Answer, Task};
use crate::outside::TOKEN_LIFE;
use crate::replica::SIGN_IN_LIFE;
use crate::simulation::{REPLICAS, Simulation};

/// Outlasts a backoff that has grown for as long as the faults lasted.
const TIMEOUT: Duration = Duration::from_secs(900);
/// A server can be failed, then need a sign-in for its first call. An `add` that brings a new
/// header puts that need aside, until the next call.
const MAX_REPAIRS: usize = 3;

impl Simulation {
    pub fn converge(&mut self) {
        self.note("no more faults");
        self.wait_until(|it| complain_if(!it.spells.is_empty(), "a fault never ends"));
        self.wait_until(Self::unfinished_work);
        for replica in 0..REPLICAS {
            for owner in self.owners.clone() {
                self.perform(replica, Task::KeepConnected(owner)).unwrap();
            }
        }
        self.wait_until(|it| it.unsettled(names_what_to_do).or_else(|| it.leftovers()));
        self.has_converged = true;

        let slots = self.stored.servers.keys().copied();
        let wanted: Vec<_> = slots.filter(|slot| self.stored.wants(*slot)).collect();
        for slot in wanted {
            (0..REPLICAS).for_each(|replica| self.make_work(replica, slot));
        }
        let is_done =
            |status: &Status| matches!(status.state, State::Ready { .. } | State::Disabled);
        self.wait_until(|it| it.unsettled(is_done));
        self.wait(TOKEN_LIFE);
        self.wait_until(|it| it.unsettled(is_done).or_else(|| it.leftovers()));
        self.wait_until(Self::stray_connections);
    }

    fn wait_until(&mut self, complaint: impl Fn(&Self) -> Option<String>) {
        let give_up = self.now + TIMEOUT;
        while let Some(complaint) = complaint(self) {
            // Just after time has passed, it would only say that there is work to do.
            let grace = TIMEOUT * u32::from(self.is_busy());
            assert!(self.now < give_up + grace, "convergence: {complaint}");
            self.step();
        }
    }

    fn wait(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.step();
        }
    }

    pub fn perform(&mut self, replica: usize, task: Task) -> Result<Answer> {
        self.wait_until(Self::unfinished_work);
        let number = self.begin(replica, task).expect("a replica that is up");
        self.wait_until(|it| complain_if(it.errands.contains_key(&number), "an errand hangs"));
        self.returned.take().expect("an answer").1
    }

    fn unfinished_work(&self) -> Option<String> {
        if let Some(number) = self.errands.keys().next() {
            return Some(format!("#{number} never returns"));
        }
        complain_if(self.is_busy(), "it never rests")
    }

    fn is_busy(&self) -> bool {
        self.outside.machine.has_work() || self.processes().any(|(_, it)| !it.is_at_rest())
    }

    fn unsettled(&self, is_settled: impl Fn(&Status) -> bool) -> Option<String> {
        self.unfinished_work().or_else(|| {
            self.processes().find_map(|(_, process)| {
                let (slot, status) = process.view.iter().find(|(_, it)| !is_settled(it))?;
                Some(format!("p{} has {slot:?} {:?}", process.pid, status.state))
            })
        })
    }

    /// Children and notification streams that belong to no ready server.
    fn stray_connections(&self) -> Option<String> {
        self.outside.servers.iter().find_map(|(name, server)| {
            let views = self.processes().flat_map(|(_, process)| &process.view);
            let ready = views.filter(|(slot, it)| slot.server == *name && it.state.is_ready());
            let (ready, open) = match *name {
                LOCAL => (ready.count(), self.outside.spawner.running()),
                _ => (ready.count(), server.listeners()),
            };
            (open > ready).then(|| format!("{name} has {open} connections for {ready} servers"))
        })
    }

    fn make_work(&mut self, replica: usize, slot: Slot) {
        for repairs in 0.. {
            let Err(error) = self.call_when_allowed(replica, slot) else {
                return;
            };
            let needs_person = error.class() == Class::SignIn || is_for_a_person(error.code());
            assert!(
                needs_person && repairs < MAX_REPAIRS,
                "convergence: a call fails with no fault: {error:?}"
            );
            self.repair(replica, slot);
        }
    }

    /// A `Retry-After` may outlast the fault that sent it.
    fn call_when_allowed(&mut self, replica: usize, slot: Slot) -> Result<Answer> {
        let answer = self.perform(replica, Task::Call(slot));
        let Some(rest) = answer.as_ref().err().and_then(Error::retry_after) else {
            return answer;
        };
        self.wait(rest);
        self.perform(replica, Task::Call(slot))
    }

    fn repair(&mut self, replica: usize, slot: Slot) {
        let Some(mut link) = self.ask_again(replica, slot) else {
            return;
        };
        while self.dice.one_in(2) {
            self.tally.count("dead ends tried");
            match self.dice.below(7) {
                0 => self.wait(SIGN_IN_LIFE),
                1..4 => {
                    let declined = self.sign_in(link, false).unwrap_err();
                    assert_eq!(declined.code(), Code::SignInDeclined);
                }
                _ => drop(self.perform(replica, Task::Cancel(slot, link)).unwrap()),
            }
            let Some(next) = self.ask_again(replica, slot) else {
                return;
            };
            link = next;
        }
        let status = self
            .sign_in(link, true)
            .expect("live links: a new one works");
        let is_ready = status.status.is_none_or(|it| it.state != State::Idle);
        assert!(is_ready, "live links: a sign-in is followed by an attempt");
    }

    /// Gives the link, unless the server is now ready.
    pub fn ask_again(&mut self, replica: usize, slot: Slot) -> Option<usize> {
        let ways = [Task::Add, Task::Enable, Task::Login, Task::Reconnect];
        let answer = self.perform(replica, self.dice.among(ways)(slot));
        // `login` has then mended a server that has no sign-in, and says both.
        let has_no_sign_in = answer
            .as_ref()
            .is_err_and(|it| it.code() == Code::SignInUnsupported);
        let mut views = self.processes().filter(|(at, _)| *at == replica);
        if has_no_sign_in && views.any(|(_, it)| it.view[&slot].state.is_ready()) {
            return None;
        }
        drop(views);
        let answer = answer.expect("no dead ends: asking again works");
        let is_ready = answer.status.as_ref().is_some_and(|it| it.state.is_ready());
        assert!(
            is_ready || answer.link.is_some(),
            "no dead ends: asking again gave {answer:?}"
        );
        answer.link.map(|link| self.links.learn(slot, &link))
    }

    pub fn sign_in(&mut self, link: usize, approves: bool) -> Result<Answer> {
        let callback = self.links.callbacks.len();
        self.open(link, approves);
        self.wait_until(|it| complain_if(it.links.callbacks.len() == callback, "no redirect"));
        self.perform(self.dice.below(REPLICAS), self.bringing(callback))
    }
}

fn complain_if(is_wrong: bool, complaint: &str) -> Option<String> {
    is_wrong.then(|| complaint.to_owned())
}

/// The only lasting failures that the faults can cause.
pub fn is_for_a_person(code: Code) -> bool {
    matches!(code, Code::Forbidden | Code::NewTokenRejected)
}

fn names_what_to_do(status: &Status) -> bool {
    match &status.state {
        // These two come with a link, and give way to another reason when it ends.
        State::NeedsAuth { error, link, .. } => {
            link.is_some() || !matches!(error.code(), Code::SignInRequired | Code::GrantRevoked)
        }
        State::Ready { .. } | State::Disabled | State::Failed { .. } => true,
        _ => false,
    }
}
