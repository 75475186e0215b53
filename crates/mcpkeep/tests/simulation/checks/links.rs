//! Live links: each works once, and a forged, replayed or late callback does not.

use mcpkeep::{Clock, Code, Link, Result};

use crate::cast::Slot;
use crate::errand::{Answer, Errand, Task};
use crate::faults::MAX_SKEW;
use crate::simulation::Simulation;

#[derive(Default)]
pub struct Links {
    pub shown: Vec<Shown>,
    pub callbacks: Vec<Callback>,
}

pub struct Shown {
    pub slot: Slot,
    pub link: Link,
    pub is_opened: bool,
    /// One of its callbacks has been brought to a replica.
    is_brought: bool,
    /// Somebody was told that it is used, declined or cancelled.
    pub is_over: bool,
}

pub struct Callback {
    pub link: usize,
    pub url: String,
    is_forged: bool,
}

impl Links {
    /// Gives the link's number.
    pub fn learn(&mut self, slot: Slot, link: &Link) -> usize {
        let known = self.find(link.url()).unwrap_or_else(|| {
            self.shown.push(Shown {
                slot,
                link: link.clone(),
                is_opened: false,
                is_brought: false,
                is_over: false,
            });
            self.shown.len() - 1
        });
        let first = self.shown[known].slot;
        assert!(
            (first.owner.tenant, first.server) == (slot.owner.tenant, slot.server),
            "secrets stay put: {slot:?} shows the link of {first:?}"
        );
        known
    }

    fn find(&self, url: &str) -> Option<usize> {
        self.shown.iter().rposition(|shown| shown.link.url() == url)
    }

    pub fn add_callback(&mut self, link: &str, url: String) -> usize {
        self.callbacks.push(Callback {
            link: self.find(link).expect("a link that was shown"),
            url,
            is_forged: false,
        });
        self.callbacks.len() - 1
    }

    pub fn forge(&mut self, real: usize) -> usize {
        let Callback { link, url, .. } = &self.callbacks[real];
        self.callbacks.push(Callback {
            link: *link,
            url: url.replace("state=", "state=x"),
            is_forged: true,
        });
        self.callbacks.len() - 1
    }
}

impl Simulation {
    pub fn brings_useless_callback(&mut self, task: &Task) -> bool {
        let Task::Complete(_, callback) = task else {
            return false;
        };
        let callback = &self.links.callbacks[*callback];
        if callback.is_forged {
            return true;
        }
        let shown = &mut self.links.shown[callback.link];
        let is_late = shown.link.expires_at().unwrap() + MAX_SKEW < self.clock.now();
        shown.is_over |= is_late && !shown.is_brought;
        shown.is_brought = true;
        shown.is_over
    }

    pub fn check_link_answer(&mut self, errand: &Errand, answer: &Result<Answer>) {
        match (&errand.task, answer) {
            (Task::Complete(_, callback), _) => {
                let link = self.links.callbacks[*callback].link;
                assert!(
                    !(errand.must_fail && answer.is_ok()),
                    "live links: link {link} worked once too often"
                );
                self.tally.count(match answer {
                    Ok(_) => "sign-ins finished",
                    Err(_) if errand.must_fail => "callbacks refused",
                    Err(_) => "callbacks declined or failed",
                });
                let code = answer.as_ref().err().map(|error| error.code());
                self.links.shown[link].is_over |= matches!(code, None | Some(Code::SignInDeclined));
            }
            (Task::Cancel(_, link), Ok(_)) => {
                let shown = &mut self.links.shown[*link];
                shown.is_over |= !shown.is_brought;
            }
            (Task::Login(slot) | Task::ForceLogin(slot), Ok(answer)) => {
                if let Some(link) = &answer.link {
                    self.links.learn(*slot, link);
                }
            }
            _ => {}
        }
    }
}
