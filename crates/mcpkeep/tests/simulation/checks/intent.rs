//! Removed stays removed: servers come and go only as somebody asks, and as they were told.

use std::collections::BTreeSet;

use mcpkeep::Source;

use crate::cast::Slot;
use crate::errand::Task;
use crate::journal::Pid;
use crate::simulation::Simulation;

impl Simulation {
    pub fn check_server(&self, pid: Pid, slot: Slot, was_there: bool, is_there: bool) {
        let asks_for_it = |task: &Task| match task {
            Task::Add(meant) => is_there && *meant == slot,
            Task::Remove(meant) => !is_there && *meant == slot,
            Task::Reconcile { owner, desired, .. } => {
                *owner == slot.owner && desired.contains(&slot) == is_there
            }
            _ => false,
        };
        assert!(
            was_there == is_there || self.is_doing(pid, asks_for_it),
            "removed stays removed: nobody asked for this write of {slot:?}"
        );
    }

    pub fn note_change_by_name(&mut self, pid: Pid, slot: Slot) {
        let names_it =
            |task: &Task| matches!(task, Task::Add(it) | Task::Remove(it) if *it == slot);
        if self.is_doing(pid, names_it) {
            for errand in self.errands.values_mut() {
                errand.overtaken.insert(slot);
            }
        }
    }

    pub fn is_doing(&self, pid: Pid, matches: impl Fn(&Task) -> bool) -> bool {
        (self.errands.values()).any(|errand| errand.pid == pid && matches(&errand.task))
    }

    /// Whether the store is now as this task wants it.
    pub fn is_in_effect(&self, task: &Task, overtaken: &BTreeSet<Slot>) -> bool {
        let servers = &self.stored.servers;
        match task {
            Task::Add(slot) | Task::Enable(slot) => self.stored.wants(*slot),
            Task::Disable(slot) => servers.contains_key(slot) && !self.stored.wants(*slot),
            Task::Remove(slot) => !servers.contains_key(slot),
            Task::Logout(slot) => servers.contains_key(slot) && !self.stored.is_signed_in(*slot),
            Task::Reconcile {
                owner,
                desired,
                prune,
            } => {
                let ours = servers.iter().filter(|(slot, server)| {
                    slot.owner == *owner && (*prune || server.source == Source::Applied)
                });
                let ours: BTreeSet<_> = ours.map(|(slot, _)| slot).collect();
                let desired = desired.iter().collect();
                (ours.symmetric_difference(&desired)).all(|slot| overtaken.contains(slot))
            }
            _ => true,
        }
    }

    pub fn follow_effects(&mut self) {
        let mut errands = std::mem::take(&mut self.errands);
        for errand in errands.values_mut() {
            errand.took_effect |= self.is_in_effect(&errand.task, &errand.overtaken);
        }
        self.errands = errands;
    }
}
