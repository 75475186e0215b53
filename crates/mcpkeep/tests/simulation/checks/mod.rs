//! The guarantees, checked after every step. A complaint begins with its guarantee's name.

mod approvals;
mod calls;
mod grants;
mod intent;
mod links;
mod status;

use mcpkeep::store::{Batch, Key, Value, Write};
use mcpkeep::{Code, Result};
use mcpkeep_testkit::SECRET_MARKER;

pub use self::approvals::Approvals;
pub use self::calls::Calls;
pub use self::grants::Grants;
pub use self::links::{Links, Shown};
pub use self::status::Listings;
use crate::errand::{Answer, Task};
use crate::journal::{Fact, Pid};
use crate::simulation::Simulation;
use crate::storage::VAULT;
use crate::stored::Change;

impl Simulation {
    /// `ran` is the replica that has just had a turn, if one has.
    pub fn check(&mut self, ran: Option<usize>) {
        let facts = self.journal.take();
        let has_spent = facts.iter().any(|fact| matches!(fact, Fact::Presented(..)));
        for fact in facts {
            match fact {
                Fact::Committed(pid, batch) => self.check_commit(pid, &batch),
                Fact::Leased(pid, name) => {
                    self.note(format_args!("p{pid} leases {name:.10}"));
                    self.exposed = Some(pid);
                }
                Fact::Returned(number, answer) => self.check_answer(number, *answer),
                Fact::Redirected(link, url) => {
                    let callback = self.links.add_callback(&link, url);
                    self.follow_redirect(callback);
                }
                Fact::Dialled(pid, connection) => self.grants.note_caller(connection, pid),
                Fact::Presented(connection, secret) => self.check_presented(connection, secret),
                Fact::Spoiled(secret) => self.grants.note_spoiled(&secret),
                Fact::Visited(visit) => {
                    self.check_token(&visit);
                    self.check_visit(&visit);
                }
                Fact::Allowing(write, id) => self.approvals.note_allowed(write, id),
                Fact::Wrote(write) => {
                    self.tally.count("approved writes run");
                    self.approvals.check_run(write);
                }
                Fact::Ran(call) => self.calls.check_run(call),
            }
        }
        // Those that were abandoned.
        (self.errands).retain(|_, errand| !errand.abort.is_finished());
        self.grants.follow(&self.outside.issuer, has_spent);
        if let Some(replica) = ran {
            self.check_view(replica);
        }
    }

    fn check_commit(&mut self, pid: Pid, batch: &Batch) {
        for write in batch.writes() {
            let (key, value) = match write {
                Write::Put { key, value, .. } => (key, Some(value)),
                Write::Delete { key, .. } => (key, None),
                _ => continue,
            };
            self.check_write(key, value);
            let Some(change) = self.stored.apply(key, value) else {
                continue;
            };
            match change {
                Change::Server(slot, old, new) => {
                    self.note(format_args!("p{pid} writes {slot:?} {new:?}"));
                    self.check_server(pid, slot, old.is_some(), new.is_some());
                    if old.map(|it| it.source) != new.map(|it| it.source) {
                        self.note_change_by_name(pid, slot);
                    }
                }
                Change::Account(id, old, new) => {
                    self.note(format_args!("p{pid} writes {:.4} {new:?}", id.1));
                    self.check_account(pid, &id, old, new);
                }
                Change::Grant(id, old, new) => {
                    self.note(format_args!("p{pid} writes {:.4} {new:?}", id.1));
                    self.check_grant(&id, old, new);
                }
            }
            self.exposed = Some(pid);
        }
        self.follow_effects();
    }

    fn check_write(&self, key: &Key, value: Option<&Value>) {
        assert!(
            !(self.uses_vault && key.kind == "grant"),
            "one path: a grant was written past the auth factory"
        );
        if let Some(value) = value.filter(|_| key.kind != VAULT) {
            let sealed = String::from_utf8_lossy(value.secret.as_deref().unwrap_or_default());
            assert_no_secret(&format!("{key:?} {} {:?} {sealed}", value.body, value.tags));
        }
    }

    fn check_answer(&mut self, number: usize, answer: Result<Answer>) {
        let errand = self.errands.remove(&number).expect("an errand");
        match &answer {
            Ok(Answer { status, .. }) => {
                let state = status.as_ref().map_or("", |status| status.state.as_str());
                self.note(format_args!("#{number} is done {state}"));
                assert!(errand.took_effect, "#{number} was acknowledged, not stored");
            }
            Err(error) => {
                self.note(format_args!("#{number} fails: {} {error}", error.code()));
                let is_bug = matches!(
                    error.code(),
                    Code::Internal | Code::UnreadableRecord | Code::Closed
                );
                assert!(!is_bug, "truthful status: no fault explains {error:?}");
            }
        }
        assert_no_secret(&format!("{answer:?}"));
        self.check_link_answer(&errand, &answer);
        if let Task::Call(_) = errand.task {
            self.tally.count(self.calls.check_answer(number, &answer));
        }
        self.returned = Some((number, answer));
    }
}

fn assert_no_secret(text: &str) {
    assert!(!text.contains(SECRET_MARKER), "secrets stay put: {text}");
}
