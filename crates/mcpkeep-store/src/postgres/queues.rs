//! The queues in front of the pool. Each has connections of its own, so batches that wait for the
//! lock delay no read and no lease. One of the pool's connections is left for the change feed.

use std::sync::Arc;

use mcpkeep_core::Result;

use super::error::{DbError, for_any_caller};
use super::pool::Pool;
use super::{apply, leases, select};
use crate::sql::queue::{Limits, Queue, Reads};
use crate::sql::writes::{GROUP_WEIGHT, LeaseRequest};
use crate::{Batch, Commit, Key, Record};

const KEYS_PER_STATEMENT: usize = 64;

pub(super) struct Queues {
    pub batches: Arc<Queue<Batch, Result<Commit>>>,
    pub leases: Arc<Queue<LeaseRequest, Option<u64>>>,
    pub gets: Arc<Queue<Key, Option<Record>>>,
    pub scans: Reads,
}

impl Queues {
    pub(super) fn new(pool: &Arc<Pool>) -> Self {
        let limits = |workers, group_weight| Limits {
            workers,
            group_weight,
            // The other half of an operation's time is for running it.
            max_wait: pool.deadline / 2,
            busy: DbError::TimedOut.for_any_caller(),
        };
        let [for_batches, for_leases, for_gets] = [(); 3].map(|()| pool.clone());
        Self {
            batches: Queue::new(limits(1, GROUP_WEIGHT), move |group, since| {
                let pool = for_batches.clone();
                Box::pin(async move { apply::apply_each(&pool, &group, since).await })
            }),
            leases: Queue::new(limits(1, GROUP_WEIGHT), move |group, since| {
                let pool = for_leases.clone();
                Box::pin(async move {
                    for_any_caller(pool.timed_from(since, leases::apply(&pool, &group)).await)
                })
            }),
            gets: Queue::new(limits(2, KEYS_PER_STATEMENT), move |keys, since| {
                let pool = for_gets.clone();
                Box::pin(async move {
                    for_any_caller(pool.timed_from(since, select::get(&pool, &keys)).await)
                })
            }),
            scans: Reads::new(limits(3, 1)),
        }
    }
}
