//! One refresh, outages lose nothing, and a grant that is given up is revoked and deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcpkeep::Clock;
use mcpkeep_testkit::TestIssuer;

use crate::errand::Task;
use crate::journal::{Pid, Visit};
use crate::outside::TOKEN_LIFE;
use crate::simulation::Simulation;
use crate::stored::{Account, AccountId, Grant};

/// Grants go by their place in the issuer's list.
#[derive(Default)]
pub struct Grants {
    /// The issuer's list after the last step in which it issued or was shown a token.
    issued: Vec<mcpkeep_testkit::Grant>,
    tokens_issued: usize,
    by_token: BTreeMap<String, usize>,
    /// The tenant that stored each.
    tenants: BTreeMap<usize, String>,
    /// The process behind each of the issuer's connections.
    callers: BTreeMap<usize, Pid>,
    /// For each refresh token and code, the last time that it was sent.
    sent: BTreeMap<String, Sending>,
    to_revoke: BTreeSet<usize>,
}

struct Sending {
    pid: Pid,
    at: Duration,
    /// Whether it fell into the window in which a reply can be lost, once that is known.
    was_cut_short: Option<bool>,
}

impl Grants {
    pub fn follow(&mut self, issuer: &TestIssuer, was_shown_token: bool) {
        let counters = issuer.counters();
        let issued = counters.exchanges + counters.refreshes;
        if std::mem::replace(&mut self.tokens_issued, issued) == issued && !was_shown_token {
            return;
        }
        self.issued = issuer.grants();
        for (index, grant) in self.issued.iter().enumerate() {
            for token in grant.refresh_token.iter().chain([&grant.access_token]) {
                self.by_token.insert(token.clone(), index);
            }
        }
    }

    pub fn note_caller(&mut self, connection: usize, pid: Pid) {
        self.callers.insert(connection, pid);
    }

    pub fn note_spoiled(&mut self, secret: &str) {
        self.sent.get_mut(secret).unwrap().was_cut_short = Some(true);
    }
}

impl Simulation {
    pub fn check_presented(&mut self, connection: usize, secret: String) {
        let pid = self.grants.callers[&connection];
        self.note(format_args!("p{pid} presents {secret}"));
        self.exposed = Some(pid);
        self.check_need(&secret);
        let mut was_cut_short = None;
        if let Some(earlier) = self.grants.sent.get(&secret) {
            let grant = self.grants.by_token.get(&secret);
            assert!(
                self.was_cut_short(earlier)
                    || grant.is_some_and(|it| !self.grants.issued[*it].alive),
                "one refresh: p{} had spent that, and nothing kept it from storing the reply",
                earlier.pid
            );
            // A code that may be spent is rejected, and may be tried until that is stored.
            was_cut_short = grant.is_none().then_some(true);
        }
        let sending = Sending {
            pid,
            at: self.now,
            was_cut_short,
        };
        let is_refresh = self.grants.by_token.contains_key(&secret);
        self.grants.sent.insert(secret, sending);
        if is_refresh {
            self.interrupt_storm();
        }
    }

    fn check_need(&self, refresh_token: &str) {
        let is_needless = |grant: &Grant| {
            grant.refresh == refresh_token
                && self.clock.now() < grant.obtained_at + TOKEN_LIFE / 2
                && self.outside.issuer.accepts(&grant.access)
        };
        assert!(
            self.clocks_have_differed || !self.stored.grants.values().any(is_needless),
            "one refresh: that token was neither due nor rejected"
        );
    }

    /// An outage of the whole store is no excuse, nor is a busy one: the reply waits in memory.
    fn was_cut_short(&self, sending: &Sending) -> bool {
        (sending.was_cut_short).unwrap_or(self.disturbed_at[sending.pid] >= sending.at)
    }

    fn is_alive(&self, grant: usize) -> bool {
        self.outside.issuer.grants()[grant].alive
    }

    pub fn check_account(
        &mut self,
        pid: Pid,
        id: &AccountId,
        old: Option<Account>,
        new: Option<Account>,
    ) {
        let (Some(old), Some(grant)) = (old, self.stored.grants.get(id)) else {
            return;
        };
        let stands = new.is_some_and(|new| new.signed_in && new.generation == old.generation);
        if stands || !old.signed_in || grant.generation != old.generation {
            return;
        }
        let grant = self.grants.by_token[&grant.refresh];
        let gives_it_up = |task: &Task| matches!(task, Task::Logout(slot) | Task::Remove(slot) if slot.owner.tenant == id.0);
        if self.is_doing(pid, gives_it_up) {
            self.grants.to_revoke.insert(grant);
        } else {
            assert!(
                !self.is_alive(grant),
                "outages lose nothing: a grant was ended that the issuer still honours"
            );
            self.tally.count("grants ended by the issuer");
        }
    }

    pub fn check_grant(&mut self, id: &AccountId, old: Option<Grant>, new: Option<Grant>) {
        if let Some(new) = &new {
            let grant = self.grants.by_token[&new.refresh];
            self.grants.tenants.entry(grant).or_insert(id.0.clone());
        }
        let Some(old) = old else { return };
        let is_kept = new
            .as_ref()
            .is_some_and(|new| new.generation == old.generation);
        assert!(
            is_kept || !self.stored.is_in_force(id, &old),
            "outages lose nothing: a grant in force was deleted"
        );
        match new {
            // Revoking a grant that a new sign-in has replaced could end the new one too.
            Some(new) if new.id != old.id => {
                (self.grants.to_revoke).remove(&self.grants.by_token[&old.refresh]);
            }
            Some(new) if new.refresh != old.refresh => {
                assert!(
                    !self.grants.sent.contains_key(&new.refresh),
                    "one refresh: a spent token was written over a newer one"
                );
                let was_cut_short = self.was_cut_short(&self.grants.sent[&old.refresh]);
                let sending = self.grants.sent.get_mut(&old.refresh).unwrap();
                sending.was_cut_short = Some(was_cut_short);
            }
            _ => {}
        }
    }

    /// A token goes only to its own server, for its own tenant, and only once it is stored.
    pub fn check_token(&self, visit: &Visit) {
        let Some(token) = &visit.token else { return };
        let grant = self.grants.by_token[token];
        let tenant = self.grants.tenants.get(&grant).map(String::as_str);
        let server = self.outside.servers[visit.server].url();
        assert!(
            tenant == Some(visit.slot.owner.tenant)
                && self.grants.issued[grant].resource == Some(server),
            "secrets stay put: {:?} was sent a token of {tenant:?}",
            visit.slot
        );
    }

    /// Clean-up that is still to be done.
    pub fn leftovers(&self) -> Option<String> {
        let mut grants = self.stored.grants.iter();
        if let Some(void) = grants.find(|(id, grant)| !self.stored.is_in_force(id, grant)) {
            return Some(format!("a void grant is never deleted: {void:?}"));
        }
        if let Some(account) = self.stored.accounts.iter().find(|(_, it)| it.removed) {
            return Some(format!("a removed account is never deleted: {account:?}"));
        }
        let alive = self.grants.to_revoke.iter().find(|it| self.is_alive(**it));
        alive.map(|grant| format!("grant {grant} is never revoked"))
    }
}
