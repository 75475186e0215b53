//! How much one tenant may ask of one replica.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use mcpkeep::{Limits, Result};
use mcpkeep_wire::Budget;
use parking_lot::RwLock;
use tokio::time::Instant;

use super::meter::{Counts, Meter, overloaded};
use super::peers::Peer;

/// After a quiet time, a tenant may send this much time's worth of requests at once.
const BURST: Duration = Duration::from_secs(5);

/// What each tenant may ask of each replica. Past any, the answer is 429 with `Retry-After`.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct TenantLimits {
    /// Requests a second, of which five seconds' worth may come at once. The default is 200.
    pub requests_per_second: Option<u32>,
    /// Calls to servers that are under way at one time. The default is 128.
    pub concurrent_calls: Option<usize>,
    /// Streams of events or notifications that are open at one time. The default is 1024.
    pub open_streams: Option<usize>,
}

impl Default for TenantLimits {
    fn default() -> Self {
        Self {
            requests_per_second: Some(200),
            concurrent_calls: Some(128),
            open_streams: Some(1024),
        }
    }
}

impl TenantLimits {
    /// These, but for each that a tenant has its own of.
    fn with(self, own: Limits) -> Self {
        let count = |limit: NonZeroU32| limit.get() as usize;
        Self {
            requests_per_second: (own.requests_per_second.map(NonZeroU32::get))
                .or(self.requests_per_second),
            concurrent_calls: own.concurrent_calls.map(count).or(self.concurrent_calls),
            open_streams: own.open_streams.map(count).or(self.open_streams),
        }
    }
}

pub(crate) struct Limiter {
    limits: TenantLimits,
    budget: Budget,
    began: Instant,
    tenants: RwLock<HashMap<String, Tenant>>,
}

struct Tenant {
    /// When the requests so far would all have arrived at the allowed rate, in nanoseconds since
    /// the limiter began.
    next_at: AtomicU64,
    counts: Arc<Counts>,
}

impl Limiter {
    pub fn new(limits: TenantLimits, budget: Budget) -> Self {
        Self {
            limits,
            budget,
            began: Instant::now(),
            tenants: RwLock::default(),
        }
    }

    /// Counts one request of a caller who may act for this tenant, unless it is suspended.
    pub async fn admit(&self, tenant: &mcpkeep::Tenant, peer: &Arc<Peer>) -> Result<Meter> {
        let settings = tenant.settings().await?;
        let meter = self.charge(tenant.name(), settings.limits, peer)?;
        settings.check_active().map(|()| meter)
    }

    /// Counts a request of an admin who acts for no tenant. Its rate is not limited.
    pub fn admit_admin(&self, peer: &Arc<Peer>) -> Result<Meter> {
        self.charge("", Limits::default(), peer)
    }

    pub fn charge(&self, name: &str, own: Limits, peer: &Arc<Peer>) -> Result<Meter> {
        let (mut limits, now) = (self.limits.with(own), nanoseconds(self.began.elapsed()));
        limits.requests_per_second.take_if(|_| name.is_empty());
        if let Some(tenant) = self.tenants.read().get(name) {
            return tenant.admit(limits, now, peer);
        }
        let mut tenants = self.tenants.write();
        // Sweeping only when the map is about to grow keeps the cost of an insert constant.
        if tenants.len() == tenants.capacity() {
            tenants.retain(|_, it| {
                it.counts.has_requests() || it.next_at.load(Ordering::Relaxed) > now
            });
        }
        let fresh = || Tenant {
            next_at: AtomicU64::new(0),
            counts: Counts::new(self.budget.for_tenant(name)),
        };
        let tenant = tenants.entry(name.to_owned()).or_insert_with(fresh);
        tenant.admit(limits, now, peer)
    }
}

impl Tenant {
    /// This is the generic cell rate algorithm: one number for each tenant, and no timer.
    fn admit(&self, limits: TenantLimits, now: u64, peer: &Arc<Peer>) -> Result<Meter> {
        if let Some(rate) = limits.requests_per_second {
            let interval = 1_000_000_000 / u64::from(rate.max(1));
            let horizon = now + nanoseconds(BURST);
            let advance =
                |next_at: u64| Some(next_at.max(now) + interval).filter(|next| *next <= horizon);
            let advanced =
                (self.next_at).fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance);
            advanced.map_err(|next_at| {
                let wait = Duration::from_nanos(next_at + interval - horizon);
                overloaded(format!("a tenant may make {rate} requests a second"), wait)
            })?;
        }
        Meter::new(
            &self.counts,
            [limits.concurrent_calls, limits.open_streams],
            peer,
        )
    }
}

fn nanoseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX / 2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::peers::Peers;

    fn charge(limiter: &Limiter, tenant: &str) -> Result<Meter> {
        limiter.charge(tenant, Limits::default(), &Arc::<Peers>::default().add().0)
    }

    fn at_rate(rate: u32) -> Limiter {
        Limiter::new(
            TenantLimits {
                requests_per_second: Some(rate),
                ..TenantLimits::default()
            },
            Budget::default(),
        )
    }

    fn admitted(limiter: &Limiter, tenant: &str) -> usize {
        (0..1000)
            .take_while(|_| charge(limiter, tenant).is_ok())
            .count()
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_followed_by_the_rate_and_a_refusal_costs_nothing() {
        let limiter = at_rate(10);
        assert_eq!(admitted(&limiter, "alice"), 50);
        let wait = charge(&limiter, "alice")
            .err()
            .and_then(|e| e.retry_after());
        assert_eq!(wait, Some(Duration::from_millis(100)));
        assert_eq!(admitted(&limiter, "bob"), 50);

        tokio::time::advance(Duration::from_secs(2)).await;
        assert_eq!(admitted(&limiter, "alice"), 20);
        tokio::time::advance(Duration::from_secs(3600)).await;
        assert_eq!(admitted(&limiter, "alice"), 50);
    }

    #[tokio::test(start_paused = true)]
    async fn quiet_tenants_are_forgotten_but_not_one_with_a_call_under_way() {
        let limiter = at_rate(10);
        let calls = charge(&limiter, "busy").unwrap();
        calls.begin_calls(128).unwrap();
        for tenant in 0..1000 {
            charge(&limiter, &tenant.to_string()).unwrap();
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        assert!(limiter.tenants.read().len() < 20);
        assert!(charge(&limiter, "busy").unwrap().begin_calls(1).is_err());
        drop(calls);
        assert!(charge(&limiter, "busy").unwrap().begin_calls(1).is_ok());
    }
}
