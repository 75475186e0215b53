//! What people and programs do, at any replica and with no regard for each other.

use crate::cast::Slot;
use crate::checks::Shown;
use crate::dice::Dice;
use crate::errand::Task;
use crate::faults::Fault;
use crate::journal::Fact;
use crate::simulation::{REPLICAS, Simulation};

#[derive(Clone, Copy, Debug)]
pub enum Deed {
    Add,
    Call,
    /// Makes a call that needs approval, in two places at once.
    Write,
    Decide,
    Approve,
    Remove,
    /// Adds a server if need be, and removes it while it connects.
    Regret,
    Reconcile,
    RotateHeader,
    Enable,
    Disable,
    Reconnect,
    Login,
    ForceLogin,
    Logout,
    Decline,
    Cancel,
    /// Brings any callback so far, used or not.
    Replay,
    Forge,
    /// Drops the future of an errand under way.
    Abandon,
    KeepConnected,
}

/// No run does without these.
const STAPLES: [(Deed, usize); 5] = [
    (Deed::Add, 8),
    (Deed::Call, 20),
    (Deed::Write, 8),
    (Deed::Decide, 6),
    (Deed::Approve, 40),
];
const EXTRAS: [(Deed, usize); 16] = [
    (Deed::Remove, 1),
    (Deed::Regret, 3),
    (Deed::Reconcile, 4),
    (Deed::RotateHeader, 1),
    (Deed::Enable, 4),
    (Deed::Disable, 1),
    (Deed::Reconnect, 3),
    (Deed::Login, 3),
    (Deed::ForceLogin, 3),
    (Deed::Logout, 2),
    (Deed::Decline, 4),
    (Deed::Cancel, 4),
    (Deed::Replay, 3),
    (Deed::Forge, 1),
    (Deed::Abandon, 3),
    (Deed::KeepConnected, 1),
];

pub fn mix(dice: &Dice) -> Vec<Deed> {
    let staples = STAPLES
        .iter()
        .flat_map(|&(deed, weight)| vec![deed; weight]);
    staples.chain(dice.swarm(&EXTRAS)).collect()
}

pub fn names() -> impl Iterator<Item = String> {
    STAPLES
        .into_iter()
        .chain(EXTRAS)
        .map(|(deed, _)| name(deed))
}

fn name(deed: Deed) -> String {
    format!("user: {deed:?}")
}

impl Simulation {
    pub fn act(&mut self, deed: Deed) {
        if self.dice.one_in(2) {
            let owner = self.dice.pick(&self.owners).unwrap();
            self.focus = owner.slot(self.dice.pick(&self.servers).unwrap());
        }
        // Most deeds come to nothing where there is no server.
        let is_missing = !self.stored.servers.contains_key(&self.focus);
        let deed = if is_missing && self.dice.one_in(3) {
            Deed::Add
        } else {
            deed
        };
        if self.attempt(deed, self.focus).is_some() {
            self.tally.count(&name(deed));
        }
    }

    /// Nobody comes after these users, so what fails for them must be retried unasked.
    pub fn leave_work_undone(&mut self) {
        self.inject(Fault::IssuerDown);
        for owner in self.owners.clone() {
            for slot in self
                .servers
                .clone()
                .into_iter()
                .map(|name| owner.slot(name))
            {
                let tasks = [Task::Call, Task::Logout, Task::Remove];
                let task = match self.stored.servers.contains_key(&slot) {
                    true => self.dice.among(tasks)(slot),
                    false => Task::Add(slot),
                };
                self.begin(self.dice.below(REPLICAS), task);
            }
        }
    }

    fn attempt(&mut self, deed: Deed, slot: Slot) -> Option<()> {
        let task = match deed {
            Deed::Add => Task::Add(slot),
            Deed::Call => Task::Call(slot),
            Deed::Write => {
                self.begin(self.dice.below(REPLICAS), Task::Write(slot));
                Task::Write(slot)
            }
            Deed::Decide => Task::Decide(slot.owner, !self.dice.one_in(5)),
            Deed::Remove => Task::Remove(slot),
            Deed::Regret => {
                if !self.stored.servers.contains_key(&slot) {
                    self.begin(self.dice.below(REPLICAS), Task::Add(slot))?;
                    for _ in 0..self.dice.below(40) {
                        self.step();
                    }
                }
                Task::Remove(slot)
            }
            Deed::Enable => Task::Enable(slot),
            Deed::Disable => Task::Disable(slot),
            Deed::Reconnect => Task::Reconnect(slot),
            Deed::Login => Task::Login(slot),
            Deed::ForceLogin => Task::ForceLogin(slot),
            Deed::Logout => Task::Logout(slot),
            Deed::KeepConnected => Task::KeepConnected(slot.owner),
            Deed::Reconcile => {
                let all = self.servers.iter().map(|server| slot.owner.slot(server));
                Task::Reconcile {
                    owner: slot.owner,
                    desired: all.filter(|_| !self.dice.one_in(3)).collect(),
                    prune: self.dice.one_in(2),
                }
            }
            Deed::RotateHeader => {
                self.turn += 1;
                return Some(());
            }
            Deed::Approve | Deed::Decline => {
                self.open(self.some_link()?, matches!(deed, Deed::Approve));
                return Some(());
            }
            Deed::Cancel => {
                let link = self.some_link()?;
                Task::Cancel(self.links.shown[link].slot, link)
            }
            Deed::Replay => self.bringing(self.dice.pick(0..self.links.callbacks.len())?),
            Deed::Forge => {
                let real = self.dice.pick(0..self.links.callbacks.len())?;
                let forged = self.links.forge(real);
                self.bringing(forged)
            }
            Deed::Abandon => {
                let number = *self.dice.pick(self.errands.keys())?;
                self.note(format_args!("#{number} is abandoned"));
                self.errands[&number].abort.abort();
                return Some(());
            }
        };
        self.begin(self.dice.below(REPLICAS), task).map(drop)
    }

    /// Mostly one that is on show, and that nobody has opened yet.
    fn some_link(&self) -> Option<usize> {
        let is_fresh = |shown: &Shown| {
            let mut statuses = self.processes().flat_map(|(_, it)| it.view.values());
            !shown.is_opened && statuses.any(|status| status.state.link() == Some(&shown.link))
        };
        let any = self.dice.one_in(5);
        let latest = (0..self.links.shown.len()).rev().take(4);
        (self.dice).pick(latest.filter(|link| any || is_fresh(&self.links.shown[*link])))
    }

    pub fn open(&mut self, link: usize, approves: bool) {
        self.note(format_args!("link {link} is opened; approved: {approves}"));
        self.links.shown[link].is_opened = true;
        let url = self.links.shown[link].link.url().to_owned();
        let (browser, journal) = (self.outside.browser.clone(), self.journal.clone());
        self.outside.machine.handle().spawn(async move {
            let callback = match approves {
                true => browser.approve(&url).await,
                false => browser.decline(&url).await,
            };
            journal.record(Fact::Redirected(url, callback));
        });
    }

    /// The browser follows the redirect, unless the person has gone away.
    pub fn follow_redirect(&mut self, callback: usize) {
        if !self.has_converged && !self.dice.one_in(8) {
            self.begin(self.dice.below(REPLICAS), self.bringing(callback));
        }
    }

    pub fn bringing(&self, callback: usize) -> Task {
        let link = self.links.callbacks[callback].link;
        Task::Complete(self.links.shown[link].slot, callback)
    }
}
