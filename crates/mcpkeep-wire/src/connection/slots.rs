//! The MCP sessions of one connection, and which of them serves a caller.
//!
//! A handshake-era server learns a client's capabilities once, so each set needs a session. A server
//! that speaks both eras may offer different things in each, so a caller is served in its own.

use std::sync::Arc;

use mcpkeep_core::Code;
use parking_lot::Mutex;

use super::slot::{InUse, SessionSlot};
use crate::session::{Context, OtherEra, Roots};
use crate::{Capabilities, Failure};

/// The limit on sessions besides the main one. For a local server, each is a process.
const MAX_EXTRA_SESSIONS: usize = 8;

pub(super) struct Slots {
    context: Arc<Context>,
    pub main: Arc<SessionSlot>,
    /// The least recently used comes first.
    extras: Mutex<Vec<Arc<SessionSlot>>>,
}

impl Slots {
    pub fn new(context: Arc<Context>, main: Arc<SessionSlot>) -> Self {
        Self {
            context,
            main,
            extras: Mutex::default(),
        }
    }

    pub fn all(&self) -> Vec<Arc<SessionSlot>> {
        let mut slots = self.extras.lock().clone();
        slots.push(self.main.clone());
        slots
    }

    /// A caller's capabilities, with the era that it is served in as far as is known.
    pub fn served_as(&self, caller: &Capabilities) -> Capabilities {
        let usual = self.main.is_stateless();
        let is_other = caller.is_stateless() == Some(!usual)
            && matches!(
                *self.context.other_era.lock(),
                OtherEra::Unknown | OtherEra::Spoken
            );
        caller.in_era(usual != is_other)
    }

    /// The slot for a caller. If its era is not the main session's, this finds out whether the
    /// server speaks it.
    pub async fn choose(&self, caller: Option<&Capabilities>) -> Result<InUse, Failure> {
        let Some(caller) = caller else {
            return Ok(self.main.in_use());
        };
        let chosen = self.get_or_add(self.served_as(caller))?;
        if chosen.is_in_other_era
            && let Err(failure) = Box::pin(chosen.session()).await
        {
            let served = self.served_as(caller);
            if served.is_stateless() == chosen.capabilities.is_stateless() {
                return Err(failure);
            }
            self.extras.lock().retain(|slot| !slot.is_in_other_era);
            return self.get_or_add(served);
        }
        Ok(chosen)
    }

    /// The slot that serves this caller, if there is one yet.
    pub fn get(&self, caller: &Capabilities) -> Option<InUse> {
        self.find(&self.served_as(caller), &|_| true)
    }

    fn get_or_add(&self, wanted: Capabilities) -> Result<InUse, Failure> {
        if serves(&self.main, &wanted) {
            return Ok(self.main.in_use());
        }
        let mut extras = self.extras.lock();
        let found = find_extra(&mut extras, &wanted, &|_| true);
        found.map_or_else(|| self.add_extra(&mut extras, wanted), Ok)
    }

    /// The first slot with these capabilities whose roots fit.
    pub fn find(&self, wanted: &Capabilities, fits: &dyn Fn(&Roots) -> bool) -> Option<InUse> {
        if serves(&self.main, wanted) && fits(&self.main.calls.roots) {
            return Some(self.main.in_use());
        }
        find_extra(&mut self.extras.lock(), wanted, fits)
    }

    pub fn add(&self, wanted: Capabilities) -> Result<InUse, Failure> {
        self.add_extra(&mut self.extras.lock(), wanted)
    }

    /// At the limit, this closes the least recently used session that has no users.
    fn add_extra(
        &self,
        extras: &mut Vec<Arc<SessionSlot>>,
        wanted: Capabilities,
    ) -> Result<InUse, Failure> {
        if extras.len() >= MAX_EXTRA_SESSIONS {
            let message = "too many kinds of client are calling this server at once";
            let idle = extras.iter().position(|slot| slot.is_idle());
            extras.remove(idle.ok_or_else(|| Failure::new(Code::Overloaded, message))?);
        }
        let slot = self.main.with_capabilities(wanted);
        extras.push(slot.clone());
        Ok(slot.in_use())
    }
}

/// A stateless server is told the capabilities with each request, so one session serves them all.
fn serves(slot: &SessionSlot, wanted: &Capabilities) -> bool {
    slot.is_stateless() && wanted.is_stateless() == Some(true) || slot.capabilities == *wanted
}

fn find_extra(
    extras: &mut Vec<Arc<SessionSlot>>,
    wanted: &Capabilities,
    fits: &dyn Fn(&Roots) -> bool,
) -> Option<InUse> {
    let index = extras
        .iter()
        .position(|slot| serves(slot, wanted) && fits(&slot.calls.roots))?;
    let slot = extras.remove(index);
    extras.push(slot.clone());
    Some(slot.in_use())
}
