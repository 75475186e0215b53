//! How much mail one tenant may have one process store. All mail expires, so this bounds its sum.

use std::collections::HashMap;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::too_large;

/// Sizes are in bytes.
pub(super) struct Terms {
    period: Duration,
    total: usize,
    /// What a smaller row counts as, which bounds their number.
    least: usize,
    largest: usize,
}

pub(super) const LETTERS: Terms = Terms {
    period: Duration::from_secs(60),
    total: 64 << 20,
    least: 8 << 10,
    largest: 8 << 20,
};

pub(super) const NOTES: Terms = Terms {
    period: Duration::from_secs(24 * 60 * 60),
    total: 32 << 20,
    least: 512,
    largest: 256 << 10,
};

pub(super) struct Allowance {
    terms: Terms,
    periods: Mutex<HashMap<String, Period>>,
}

#[derive(Clone, Copy)]
struct Period {
    ends: Instant,
    spent: usize,
}

impl Allowance {
    pub fn new(terms: Terms) -> Self {
        let periods = Mutex::default();
        Self { terms, periods }
    }

    /// Pays for a row of `size`, less the one that it replaces.
    pub fn spend(&self, tenant: &str, replaced: Option<usize>, size: usize) -> Result<()> {
        let (terms, now) = (&self.terms, Instant::now());
        if size > terms.largest {
            return Err(too_large(terms.largest));
        }
        let paid = replaced.map_or(0, |replaced| replaced.max(terms.least));
        let price = size.max(terms.least).saturating_sub(paid);
        let fresh = Period {
            ends: now + terms.period,
            spent: 0,
        };
        let mut periods = self.periods.lock();
        // Sweeping only when the map is about to grow keeps the cost of an insert constant.
        if periods.len() == periods.capacity() {
            periods.retain(|_, period| now < period.ends);
        }
        let period = periods.entry(tenant.to_owned()).or_insert(fresh);
        if period.ends <= now {
            *period = fresh;
        }
        if period.spent + price > terms.total {
            let message = "this tenant has passed as much between replicas as it may for now";
            return Err(Error::new(Code::Overloaded, message)
                .with_hint("try again later")
                .with_retry_after(Some(period.ends - now)));
        }
        period.spent += price;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(allowance: &Allowance, tenant: &str, size: usize) -> usize {
        let spend = |_: &usize| allowance.spend(tenant, None, size).is_ok();
        (0..1_000_000).take_while(spend).count()
    }

    #[tokio::test(start_paused = true)]
    async fn each_tenant_has_its_own_number_and_size_of_letters_each_minute() {
        let letters = Allowance::new(LETTERS);
        assert_eq!(admitted(&letters, "alice", 1), 8192);
        assert_eq!(admitted(&letters, "bob", 8 << 20), 8);
        assert_eq!(admitted(&letters, "carol", (8 << 20) + 1), 0);

        tokio::time::advance(Duration::from_secs(45)).await;
        let refusal = letters.spend("alice", None, 1).unwrap_err();
        assert_eq!(refusal.retry_after(), Some(Duration::from_secs(15)));
        tokio::time::advance(Duration::from_secs(15)).await;
        assert_eq!(admitted(&letters, "alice", 1), 8192);
    }

    #[tokio::test(start_paused = true)]
    async fn a_note_that_does_not_grow_costs_nothing() {
        let notes = Allowance::new(NOTES);
        assert_eq!(admitted(&notes, "alice", 1), 65_536);
        notes.spend("alice", Some(1), 512).unwrap();
        notes.spend("alice", Some(4000), 3000).unwrap();
        notes.spend("alice", Some(4000), 4001).unwrap_err();
    }
}
