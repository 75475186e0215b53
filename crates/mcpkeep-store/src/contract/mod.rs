//! Tests that every [`Store`] has to pass. Run them with [`contract_tests!`](crate::contract_tests).

#![allow(
    missing_docs,
    clippy::panic,
    clippy::unwrap_used,
    reason = "these are tests, and their names say what they check"
)]

pub mod batches;
pub mod feed;
pub mod leases;
pub mod scans;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcpkeep_core::{Clock, Timestamp};

use crate::{Batch, Commit, Expect, Key, Store, Value, Version};

/// Defines one `#[tokio::test]` for each rule of the contract.
///
/// The argument is an async function that takes an `Arc<dyn Clock>` and returns a pair: an `Arc` of
/// an empty store on that clock, and anything that has to outlive the test, such as its folder.
#[macro_export]
macro_rules! contract_tests {
    ($open:path) => {
        $crate::contract_tests!(@each $open;
            batches::a_value_comes_back_exactly_as_it_was_put
            batches::keys_that_differ_in_any_part_are_different_records
            batches::a_version_is_never_used_again
            batches::every_expectation_is_checked_by_every_write
            batches::a_conflict_undoes_the_whole_batch
            batches::each_step_sees_the_steps_before_it
            batches::a_batch_that_changes_nothing_uses_no_version
            batches::a_shared_record_goes_with_its_last_user
            batches::racing_writers_lose_no_update
            scans::every_shape_of_scan_agrees_with_the_definition
            scans::a_scan_forgets_what_a_record_used_to_be
            scans::a_log_is_read_in_the_order_of_its_commits
            leases::a_lease_has_one_holder_and_is_not_re_entrant
            leases::a_lease_lasts_until_its_time_is_up
            leases::a_former_holder_cannot_disturb_the_next
            leases::a_fence_stops_a_holder_whose_lease_has_ended
            leases::one_of_many_racers_gets_a_lease
            feed::the_feed_has_every_put_and_delete_and_nothing_else
            feed::a_waiter_hears_of_a_commit
            feed::pages_are_bounded_and_hold_whole_commits
            feed::a_cursor_from_the_future_is_told_to_start_again
        );
    };
    (@each $open:path; $($group:ident::$rule:ident)*) => {$(
        #[tokio::test]
        async fn $rule() {
            let clock = ::std::sync::Arc::new($crate::contract::ManualClock::default());
            let (store, _guard) = $open(clock.clone()).await;
            let subject = $crate::contract::Subject::new(store, clock);
            $crate::contract::$group::$rule(&subject).await;
            subject.close().await;
        }
    )*};
}

/// A clock that moves only when told to.
#[derive(Debug)]
pub struct ManualClock(Mutex<Timestamp>);

impl Default for ManualClock {
    fn default() -> Self {
        Self(Mutex::new(Timestamp::constant(1_800_000_000, 0)))
    }
}

impl ManualClock {
    pub fn set(&self, now: Timestamp) {
        *self.0.lock().unwrap() = now;
    }

    pub fn advance(&self, by: Duration) {
        self.set(self.now() + by);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        *self.0.lock().unwrap()
    }
}

/// An empty store, and the clock that it runs on.
#[derive(Debug, Clone)]
pub struct Subject {
    store: Arc<dyn Store>,
    clock: Arc<ManualClock>,
}

impl Subject {
    pub fn new(store: Arc<dyn Store>, clock: Arc<ManualClock>) -> Self {
        Self { store, clock }
    }

    pub async fn close(self) {
        self.store.close().await;
    }

    async fn commit(&self, build: impl FnOnce(&mut Batch) -> &mut Batch) -> Commit {
        let mut batch = Batch::new();
        build(&mut batch);
        self.store.commit(batch).await.unwrap()
    }

    async fn apply(&self, build: impl FnOnce(&mut Batch) -> &mut Batch) -> Version {
        match self.commit(build).await {
            Commit::Applied(version) => version,
            Commit::Conflict => panic!("the batch should have been applied"),
        }
    }

    async fn put(&self, key: &Key, value: Value) -> Version {
        self.apply(|b| b.put(key.clone(), Expect::Any, value)).await
    }

    async fn body(&self, name: &str) -> Option<String> {
        let record = self.store.get(&key(name)).await.unwrap();
        record.map(|record| record.value.body)
    }
}

fn key(name: &str) -> Key {
    Key::new("kind", "tenant", "agent", name)
}

fn number(body: usize) -> Value {
    Value::new(body.to_string())
}

fn tagged(tag: &str) -> Value {
    let tags = vec![tag.to_owned()];
    Value { tags, ..number(0) }
}
