//! What one request holds of its tenant's limits, from its head to the last byte of its response.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::BodyExt;
use mcpkeep::{Code, Error, Result};
use mcpkeep_wire::{Budget, Charge, Resource};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::peers::{Busy, Peer};
use crate::problem::Problem;

const CALL_RETRY_AFTER: Duration = Duration::from_secs(1);
const STREAM_RETRY_AFTER: Duration = Duration::from_secs(10);

/// What all of a tenant's requests hold.
pub(super) struct Counts {
    requests: TaskTracker,
    calls: Arc<AtomicUsize>,
    streams: Arc<AtomicUsize>,
    budget: Budget,
    /// The large replies that are being written, other than calls' results.
    replies: Mutex<Vec<Weak<Bytes>>>,
}

/// Part of a count, which is given back when this is dropped. Unlike a semaphore's permit, it lets
/// the limit change from one request to the next.
struct Permit(Arc<AtomicUsize>, usize);

impl Permit {
    fn take(count: &Arc<AtomicUsize>, wanted: usize, max: usize) -> Option<Self> {
        let add = |held: usize| held.checked_add(wanted).filter(|sum| *sum <= max);
        count.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Self(count.clone(), wanted))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

/// One request. What it counts is given back when its last clone is dropped.
#[derive(Clone)]
pub(crate) struct Meter(Arc<Usage>);

struct Usage {
    counts: Arc<Counts>,
    max_calls: usize,
    max_streams: usize,
    calls: Mutex<Option<(Permit, Charge)>>,
    /// The request's body, whose charge stands for what was decoded from it.
    body: Mutex<Bytes>,
    _held: (TaskTrackerToken, Busy, Charge),
}

/// Part of a response, which keeps its request counted until it has been written.
struct Unwritten(
    Arc<Bytes>,
    #[expect(dead_code, reason = "it is held")] Meter,
);

impl AsRef<[u8]> for Unwritten {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Counts {
    pub fn new(budget: Budget) -> Arc<Self> {
        Arc::new(Self {
            requests: TaskTracker::new(),
            calls: Arc::default(),
            streams: Arc::default(),
            budget,
            replies: Mutex::default(),
        })
    }

    pub fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }
}

impl Meter {
    pub(super) fn new(
        counts: &Arc<Counts>,
        limits: [Option<usize>; 2],
        peer: &Arc<Peer>,
    ) -> Result<Self> {
        let [max_calls, max_streams] = limits.map(|max| max.unwrap_or(usize::MAX));
        let file = counts.budget.try_charge_request(1).map_err(retry_soon)?;
        let busy = peer.begin_request(Arc::as_ptr(counts).addr());
        Ok(Self(Arc::new(Usage {
            counts: counts.clone(),
            max_calls,
            max_streams,
            calls: Mutex::default(),
            body: Mutex::default(),
            _held: (counts.requests.token(), busy, file),
        })))
    }

    /// The tenant's.
    pub fn budget(&self) -> &Budget {
        &self.0.counts.budget
    }

    /// Counts the request as this many calls, each with a connection to its server.
    pub fn begin_calls(&self, count: usize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let max = self.0.max_calls;
        let permits = Permit::take(&self.0.counts.calls, count, max).ok_or_else(|| {
            let message = format!("a tenant may have {max} calls under way");
            overloaded(message, CALL_RETRY_AFTER)
        })?;
        let files = self.budget().try_charge_request(count);
        *self.0.calls.lock() = Some((permits, files.map_err(retry_soon)?));
        Ok(())
    }

    pub fn has_calls(&self) -> bool {
        self.0.calls.lock().is_some()
    }

    pub fn keep_body(&self, body: &Bytes) {
        self.0.body.lock().clone_from(body);
    }

    /// Counts part of the response until it has been written.
    ///
    /// A call's result takes the place of the server's message, for which there was room, so it is
    /// never refused. Anything else can be asked for again: it shares one copy with equal replies,
    /// and is refused if a new copy does not fit.
    pub fn hold(&self, reply: Bytes) -> Result<Bytes> {
        if reply.len() <= Budget::UNCOUNTED_BYTES {
            return Ok(reply);
        }
        let held = match self.has_calls() {
            true => Arc::new(self.budget().charge(Resource::Replies, 0).attach(reply)),
            false => self.share(reply).map_err(retry_soon)?,
        };
        Ok(Bytes::from_owner(Unwritten(held, self.clone())))
    }

    fn share(&self, reply: Bytes) -> Result<Arc<Bytes>> {
        let mut replies = self.0.counts.replies.lock();
        replies.retain(|other| other.strong_count() > 0);
        let mut others = replies.iter().filter_map(Weak::upgrade);
        if let Some(equal) = others.find(|other| **other == reply) {
            return Ok(equal);
        }
        let mut charge = self.budget().try_charge(Resource::Replies, reply.len())?;
        let held = Arc::new(charge.attach(reply));
        replies.push(Arc::downgrade(&held));
        Ok(held)
    }

    /// Runs `opening` if the tenant has room for one more stream, and counts the response as one
    /// until its body is dropped.
    pub async fn stream<E>(
        self,
        opening: impl Future<Output = Result<Response, E>>,
    ) -> Result<Response, E> {
        let open = match self.begin_stream() {
            Ok(open) => open,
            Err(error) => return Ok(Problem::from(error).into_response()),
        };
        let holding = move |frame| {
            let _held = (&open, &self);
            frame
        };
        let response = opening.await?;
        Ok(response.map(|body| Body::new(body.map_frame(holding))))
    }

    fn begin_stream(&self) -> Result<Permit> {
        // Streams leave part of the tenant's share of open files to its servers.
        let spare = self.budget().free(Resource::Files).div_ceil(8);
        let spared = self.budget().require(Resource::Files, spare);
        spared.map_err(|error| error.with_retry_after(Some(STREAM_RETRY_AFTER)))?;
        let max = self.0.max_streams;
        Permit::take(&self.0.counts.streams, 1, max).ok_or_else(|| {
            let message = format!("a tenant may have {max} streams open");
            overloaded(message, STREAM_RETRY_AFTER)
        })
    }
}

fn retry_soon(error: Error) -> Error {
    error.with_retry_after(Some(CALL_RETRY_AFTER))
}

pub(super) fn overloaded(message: String, wait: Duration) -> Error {
    Error::new(Code::Overloaded, message)
        .with_hint("this request did not run; send it again after the time in Retry-After")
        .with_retry_after(Some(wait))
}
