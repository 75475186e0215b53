//! How much one tenant may ask of one replica.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use mcpkeep::{Code, Error, Result};
use parking_lot::RwLock;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::problem::Problem;

/// After a quiet time, a tenant may send this much time's worth of requests at once.
const BURST: Duration = Duration::from_secs(5);
const CALL_RETRY_AFTER: Duration = Duration::from_secs(1);
const STREAM_RETRY_AFTER: Duration = Duration::from_secs(10);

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

pub(crate) struct Limiter {
    limits: TenantLimits,
    began: Instant,
    meters: RwLock<HashMap<String, Arc<Counts>>>,
}

/// One request's hold on its tenant's counts, which are kept for as long as any request has one.
#[derive(Clone)]
pub(crate) struct Meter {
    counts: Arc<Counts>,
    _user: TaskTrackerToken,
}

struct Counts {
    users: TaskTracker,
    /// When the requests so far would all have arrived at the allowed rate, in nanoseconds since
    /// the limiter began.
    next_at: AtomicU64,
    limits: TenantLimits,
    calls: Arc<Semaphore>,
    streams: Arc<Semaphore>,
}

impl Limiter {
    pub fn new(limits: TenantLimits) -> Self {
        Self {
            limits,
            began: Instant::now(),
            meters: RwLock::default(),
        }
    }

    /// Counts one request of a caller who may act for `tenant`.
    ///
    /// This is the generic cell rate algorithm: one number for each tenant, and no timer.
    pub fn charge(&self, tenant: &str) -> Result<Meter> {
        let now = nanoseconds(self.began.elapsed());
        let meter = self.meter(tenant, now);
        let Some(rate) = self.limits.requests_per_second else {
            return Ok(meter);
        };
        let interval = 1_000_000_000 / u64::from(rate.max(1));
        let horizon = now + nanoseconds(BURST);
        let advance =
            |next_at: u64| Some(next_at.max(now) + interval).filter(|next| *next <= horizon);
        match (meter.counts.next_at).fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance) {
            Ok(_) => Ok(meter),
            Err(next_at) => Err(overloaded(
                format!("a tenant may make {rate} requests a second"),
                Duration::from_nanos(next_at + interval - horizon),
            )),
        }
    }

    fn meter(&self, tenant: &str, now: u64) -> Meter {
        if let Some(meter) = self.meters.read().get(tenant) {
            return Meter::of(meter);
        }
        let mut meters = self.meters.write();
        // Sweeping only when the map is about to grow keeps the cost of an insert constant.
        if meters.len() == meters.capacity() {
            meters.retain(|_, counts| counts.is_active(now));
        }
        let semaphore = |limit| Arc::new(Semaphore::new(permits(limit)));
        let fresh = || Counts {
            users: TaskTracker::new(),
            next_at: AtomicU64::new(0),
            limits: self.limits,
            calls: semaphore(self.limits.concurrent_calls),
            streams: semaphore(self.limits.open_streams),
        };
        let meter = meters.entry(tenant.to_owned());
        Meter::of(meter.or_insert_with(|| Arc::new(fresh())))
    }
}

impl Counts {
    fn is_active(&self, now: u64) -> bool {
        !self.users.is_empty()
            || self.next_at.load(Ordering::Relaxed) > now
            || self.calls.available_permits() < permits(self.limits.concurrent_calls)
            || self.streams.available_permits() < permits(self.limits.open_streams)
    }
}

impl Meter {
    fn of(counts: &Arc<Counts>) -> Self {
        Self {
            _user: counts.users.token(),
            counts: counts.clone(),
        }
    }

    /// Counts this many calls as under way, until the permit is dropped.
    pub fn begin_calls(&self, count: usize) -> Result<OwnedSemaphorePermit> {
        let count = count.try_into().unwrap_or(u32::MAX);
        (self.counts.calls.clone().try_acquire_many_owned(count)).map_err(|_| {
            let max = permits(self.counts.limits.concurrent_calls);
            let message = format!("a tenant may have {max} calls under way");
            overloaded(message, CALL_RETRY_AFTER)
        })
    }

    /// Runs `opening` if the tenant has room for one more stream, and counts the response as one
    /// until its body is dropped.
    pub async fn stream<E>(
        self,
        opening: impl Future<Output = Result<Response, E>>,
    ) -> Result<Response, E> {
        let Ok(open) = self.counts.streams.clone().try_acquire_owned() else {
            let max = permits(self.counts.limits.open_streams);
            let message = format!("a tenant may have {max} streams open");
            return Ok(Problem::from(overloaded(message, STREAM_RETRY_AFTER)).into_response());
        };
        let holding = move |frame| {
            let _held = &open;
            frame
        };
        let response = opening.await?;
        Ok(response.map(|body| Body::new(body.map_frame(holding))))
    }
}

fn permits(limit: Option<usize>) -> usize {
    limit.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS)
}

fn nanoseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX / 2)
}

fn overloaded(message: String, wait: Duration) -> Error {
    Error::new(Code::Overloaded, message)
        .with_hint("this request did not run; send it again after the time in Retry-After")
        .with_retry_after(Some(wait))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_rate(rate: u32) -> Limiter {
        Limiter::new(TenantLimits {
            requests_per_second: Some(rate),
            ..TenantLimits::default()
        })
    }

    fn admitted(limiter: &Limiter, tenant: &str) -> usize {
        (0..1000)
            .take_while(|_| limiter.charge(tenant).is_ok())
            .count()
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_followed_by_the_rate_and_a_refusal_costs_nothing() {
        let limiter = at_rate(10);
        assert_eq!(admitted(&limiter, "alice"), 50);
        let wait = limiter.charge("alice").err().and_then(|e| e.retry_after());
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
        let calls = limiter.charge("busy").unwrap().begin_calls(128).unwrap();
        for tenant in 0..1000 {
            limiter.charge(&tenant.to_string()).unwrap();
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        assert!(limiter.meters.read().len() < 20);
        assert!(limiter.charge("busy").unwrap().begin_calls(1).is_err());
        drop(calls);
        assert!(limiter.charge("busy").unwrap().begin_calls(1).is_ok());
    }
}
