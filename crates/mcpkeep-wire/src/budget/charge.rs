//! Counting what one message, list or connection holds.

use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;

use super::{Budget, Resource};

/// The start of a message needs no reservation, so that small ones pass when memory is short.
const SMALL_BYTES: usize = 64 << 10;

/// An amount of a [`Resource`], which is given back when this is dropped.
#[derive(derive_more::Debug)]
#[debug("Charge({amount})")]
pub struct Charge {
    budget: Budget,
    resource: Resource,
    amount: usize,
}

struct Charged(Bytes, #[expect(dead_code, reason = "it is held")] Charge);

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Charge {
    pub(super) fn new(budget: Budget, resource: Resource, amount: usize) -> Self {
        let mut charge = Self {
            budget,
            resource,
            amount: 0,
        };
        charge.set(amount);
        charge
    }

    fn set(&mut self, amount: usize) {
        let (share, slot) = (&self.budget.0, self.resource as usize);
        let before = std::mem::replace(&mut self.amount, amount);
        for count in [&share.held[slot], &share.process.held[slot]] {
            count.fetch_add(amount.wrapping_sub(before), SeqCst);
        }
        if amount < before {
            share.process.released[slot].notify_waiters();
        }
    }

    /// Waits until this counts the `read` bytes so far of a message that has at most `max`. Call it
    /// before reading more. Cancel-safe.
    pub async fn cover(&mut self, read: usize, max: usize) {
        if !self.try_cover(read, max) {
            Box::pin(self.wait_to_cover(read, max)).await;
        }
    }

    async fn wait_to_cover(&mut self, read: usize, max: usize) {
        let (share, slot) = (self.budget.0.clone(), self.resource as usize);
        let _first = share.first_waiter[slot].lock().await;
        loop {
            let released = pin!(share.process.released[slot].notified());
            if self.try_cover(read, max) {
                return;
            }
            released.await;
        }
    }

    /// If unfinished messages could fill a share, each would wait for the others for ever. So they
    /// grow step by step only within a part of it. After that, one goes on only by reserving all
    /// that it may need, and then never waits again.
    fn try_cover(&mut self, read: usize, max: usize) -> bool {
        if self.amount >= read.max(1) {
            return true;
        }
        let (budget, resource) = (&self.budget, self.resource);
        let (held, free) = (budget.held(resource), budget.free(resource));
        let is_ample = held + read < free / 2 && free > budget.total(resource) / 2;
        match () {
            _ if held >= free => return false,
            _ if read <= SMALL_BYTES || is_ample => self.set(read),
            _ if max.saturating_sub(self.amount) <= free / 2 => self.set(max.max(read)),
            _ => return false,
        }
        true
    }

    /// Moves this charge to a finished message, where it lasts as long as any part of it is held.
    pub fn attach(&mut self, message: Bytes) -> Bytes {
        self.set(message.len());
        let next = self.budget.charge(self.resource, 0);
        Bytes::from_owner(Charged(message, std::mem::replace(self, next)))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.amount > 0 {
            self.set(0);
        }
    }
}
