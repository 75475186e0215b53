//! How much one tenant may publish through one replica. Messages expire, so this bounds the
//! storage.

use std::collections::HashMap;
use std::time::Duration;

use mcpkeep::{Code, Error, Result};
use parking_lot::Mutex;
use tokio::time::Instant;

/// Sizes are in bytes.
pub(super) struct Limits {
    period: Duration,
    total: usize,
    /// A smaller message counts as this much, which bounds the number of messages.
    min_size: usize,
    max_size: usize,
}

pub(super) const PUBLISHED: Limits = Limits {
    period: Duration::from_secs(60),
    total: 64 << 20,
    min_size: 8 << 10,
    max_size: 8 << 20,
};

pub(super) const RETAINED: Limits = Limits {
    period: Duration::from_secs(24 * 60 * 60),
    total: 32 << 20,
    min_size: 512,
    max_size: 256 << 10,
};

pub(super) struct Quota {
    limits: Limits,
    periods: Mutex<HashMap<String, Period>>,
}

#[derive(Clone, Copy)]
struct Period {
    ends: Instant,
    used: usize,
}

impl Quota {
    pub fn new(limits: Limits) -> Self {
        let periods = Mutex::default();
        Self { limits, periods }
    }

    /// Counts a message of `size` bytes, less the one that it replaces.
    pub fn charge(&self, tenant: &str, replaced: Option<usize>, size: usize) -> Result<()> {
        let (limits, now) = (&self.limits, Instant::now());
        if size > limits.max_size {
            let max = limits.max_size;
            let message = format!("at most {max} bytes of this can be passed between replicas");
            return Err(Error::new(Code::MessageTooLarge, message));
        }
        let counted = replaced.map_or(0, |replaced| replaced.max(limits.min_size));
        let added = size.max(limits.min_size).saturating_sub(counted);
        let fresh = Period {
            ends: now + limits.period,
            used: 0,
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
        if period.used + added > limits.total {
            let message = "this tenant has passed as much between replicas as it may for now";
            return Err(Error::new(Code::Overloaded, message)
                .with_hint("try again later")
                .with_retry_after(Some(period.ends - now)));
        }
        period.used += added;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(quota: &Quota, tenant: &str, size: usize) -> usize {
        let charge = |_: &usize| quota.charge(tenant, None, size).is_ok();
        (0..1_000_000).take_while(charge).count()
    }

    #[tokio::test(start_paused = true)]
    async fn each_tenant_has_its_own_number_and_size_of_messages_each_minute() {
        let published = Quota::new(PUBLISHED);
        assert_eq!(admitted(&published, "alice", 1), 8192);
        assert_eq!(admitted(&published, "bob", 8 << 20), 8);
        assert_eq!(admitted(&published, "carol", (8 << 20) + 1), 0);

        tokio::time::advance(Duration::from_secs(45)).await;
        let refusal = published.charge("alice", None, 1).unwrap_err();
        assert_eq!(refusal.retry_after(), Some(Duration::from_secs(15)));
        tokio::time::advance(Duration::from_secs(15)).await;
        assert_eq!(admitted(&published, "alice", 1), 8192);
    }

    #[tokio::test(start_paused = true)]
    async fn a_retained_message_that_does_not_grow_costs_nothing() {
        let retained = Quota::new(RETAINED);
        assert_eq!(admitted(&retained, "alice", 1), 65_536);
        retained.charge("alice", Some(1), 512).unwrap();
        retained.charge("alice", Some(4000), 3000).unwrap();
        retained.charge("alice", Some(4000), 4001).unwrap_err();
    }
}
